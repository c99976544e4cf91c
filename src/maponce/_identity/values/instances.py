"""What an instance is made of, when no rule in the registry says."""

import contextlib
import copyreg
import itertools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values.registry import Fields, Lenient


def default_identity(cls: type) -> Callable[[Any], object]:
    """Choose how to describe the instances of a class: by their attributes or by their pickle.

    A library's pickle knows best what its objects hold. The user's may leave out too much.
    """
    if cls is FunctionType:
        return _unnamed_function
    if cls in copyreg.dispatch_table or not objects.has_plain_layout(cls):
        return _reduced
    author = objects.pickling_author(cls)
    if author is None:
        return lambda value: Fields(objects.attributes_of(value))
    is_reduced = not vars(author).keys().isdisjoint(("__reduce__", "__reduce_ex__"))
    return _reduced if is_reduced or not is_user_class(author) else _all_attributes


def _unnamed_function(function: FunctionType) -> Fields:
    """Describe an installed function that has no importable name, such as a decorator's wrapper."""
    code = function.__code__
    place = (function.__globals__.get("__name__"), code.co_qualname, usage_of(code).digest)
    closure = {name: objects.cell_value(cell) for name, cell in objects.closure_of(function)}
    defaults = (function.__defaults__, function.__kwdefaults__)
    # A retrying wrapper keeps the timings of its latest call there.
    attributes = {name: item for name, item in vars(function).items() if name != "statistics"}
    return Fields({"__code__": place, "__defaults__": defaults, **closure, **attributes})


def _all_attributes(value: Any) -> Fields:
    """What the user's `__getstate__` leaves out may still affect rows, so it counts if it can."""
    attributes = objects.attributes_of(value)
    try:
        kept = value.__getstate__()
    except Exception:
        kept = None
    if isinstance(kept, Mapping):
        for name, item in attributes.items():
            if kept.get(name, objects.ABSENT) is not item:
                attributes[name] = Lenient(item)
    return Fields(attributes)


def _reduced(value: Any) -> Fields:
    """Describe an object as pickle would, which is the only way to see native state."""
    cls = type(value)
    reducer = copyreg.dispatch_table.get(cls)
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        parts = {"__name__": (getattr(value, "__module__", None), reduced)}
    else:
        parts = _named_parts(cls, *reduced[:5])
        parts |= {name: item for name, item in native_settings(value).items() if name not in parts}
    if isinstance(reduced, str) or is_user_class(cls):
        extras = _beyond_the_reducer(value)
        return Fields({**{name: Lenient(item) for name, item in extras.items()}, **parts})
    return Fields(parts)


def native_settings(value: Any) -> dict[str, Any]:
    """The numbers and strings that can be set on a native object. Its pickle may lack some."""
    settings = {}
    for name in _native_properties(type(value)):
        with contextlib.suppress(Exception):  # one that does not apply to this object
            if type(setting := getattr(value, name)) in (bool, int, float, str):
                settings[name] = setting
    return settings


@objects.per_class
def _native_properties(cls: type) -> list[str]:
    """Those that SWIG, pybind11 and Boost make for the fields of a C++ class."""
    members = {name: item for base in reversed(cls.__mro__) for name, item in vars(base).items()}
    return sorted(
        name
        for name, member in members.items()
        if isinstance(member, property) and name[0] != "_" and member.fset is not None
        if not hasattr(member.fget, "__code__")
    )


def _named_parts(
    cls: type, maker: Any, arguments: Any, state: Any = None, items: Any = None, pairs: Any = None
) -> dict[str, Any]:
    if getattr(maker, "__name__", None) == "__newobj__" and arguments[0] is cls:
        maker, arguments = cls, arguments[1:]
    parts: dict[str, Any] = {"__new__": (None if maker is cls else maker, arguments)}
    if items is not None:
        parts["__iter__()"] = list(items)
    if pairs is not None:
        flat = list(itertools.chain.from_iterable(pairs))
        parts["keys()"], parts["values()"] = flat[::2], flat[1::2]
    if type(state) is dict and all(type(key) is str and key not in parts for key in state):
        parts.update(state)
    elif state is not None:
        parts["__getstate__()"] = state
    return parts


def _beyond_the_reducer(value: Any) -> dict[str, Any]:
    """Find what a pickle may miss: attributes that a subclass adds, or the items of its base."""
    cls = type(value)
    extras = {f"__dict__.{name}": item for name, item in objects.attributes_of(value).items()}
    if (author := objects.pickling_author(cls)) and is_user_class(author):
        for base in (dict, list):
            if issubclass(cls, base):
                extras["copy()"] = base.copy(value)
    return extras
