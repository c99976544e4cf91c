"""Look inside objects and classes without running their code."""

import abc
import contextlib
import functools
import struct
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeVar

from maponce._identity.inspect.origin import find, is_module, namespace_of, origin_of_name


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"


T = TypeVar("T")
ABSENT: Any = _Absent()
LRU_CACHE = type(functools.lru_cache(len))
_POINTER = struct.calcsize("P")
_PICKLE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
GLOBAL_GENERATORS = ("random", "numpy.random")
# Where a class stands in its file, and what Python derives from its other members.
BOOKKEEPING = frozenset(
    {
        *("__dict__", "__weakref__", "__module__", "__qualname__", "__doc__", "__firstlineno__"),
        *("__static_attributes__", "__slotnames__", "_abc_impl", "__classdictcell__"),
        *("__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__"),
    }
)


def per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """Cache the results of a function that takes a class."""
    return functools.lru_cache(maxsize=1024)(function)  # type: ignore[return-value, unused-ignore]


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def type_name(cls: type) -> str:
    """The shortest dotted name by which a class can be imported."""
    parts = str(cls.__module__).split(".")
    for end in range(1, len(parts)):
        if find(module := ".".join(parts[:end]), cls.__qualname__) is cls:
            return f"{module}.{cls.__qualname__}"
    return f"{cls.__module__}.{cls.__qualname__}"


def lookup(cls: type, name: str) -> tuple[type, Any]:
    """The class in the MRO that defines a name, and the member. ABSENT if none does."""
    for base in cls.__mro__:
        if name in vars(base):
            return base, vars(base)[name]
    return cls, ABSENT


def instance_dict(value: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if issubclass(type(found), dict) else {}


def is_slot(member: object) -> bool:
    return type(member) is MemberDescriptorType or type(member).__name__ == "_tuplegetter"


def is_cached_property(member: object) -> bool:
    return type(member) is functools.cached_property


def own_attribute(value: object, name: str) -> Any:
    """An attribute that is stored on the instance, or ABSENT."""
    member = lookup(type(value), name)[1]
    if not is_slot(member):
        return instance_dict(value).get(name, ABSENT)
    try:
        return member.__get__(value)
    except AttributeError:
        return ABSENT


def attributes_of(value: object) -> dict[str, Any]:
    """Everything stored on the instance, less what `cached_property` has remembered."""
    slots, cached = _storage(type(value))
    attributes = {key: item for key, item in instance_dict(value).items() if key not in cached}
    for name, slot in slots:
        with contextlib.suppress(AttributeError):
            attributes[name] = slot.__get__(value)
    return attributes


@per_class
def _storage(cls: type) -> tuple[list[tuple[str, Any]], frozenset[str]]:
    members = [(base, *item) for base in cls.__mro__ for item in vars(base).items()]
    declared = ((name, member) for base, name, member in members if "__slots__" in vars(base))
    slots = [(name, member) for name, member in declared if type(member) is MemberDescriptorType]
    cached = (name for _, name, member in members if is_cached_property(member))
    return slots, frozenset(name for name in cached if is_cached_property(lookup(cls, name)[1]))


def has_plain_layout(cls: type) -> bool:
    """Whether `attributes_of` sees all that an instance holds: no part of it is native."""
    pointers = len(_storage(cls)[0]) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return not cls.__itemsize__ and cls.__basicsize__ == object.__basicsize__ + pointers * _POINTER


def pickling_author(cls: type) -> type | None:
    """The nearest class in the MRO that customises pickling, if any does."""
    bases = cls.__mro__[:-1]
    return next((base for base in bases if not vars(base).keys().isdisjoint(_PICKLE_HOOKS)), None)


def annotations_of(owner: Any) -> dict[str, Any]:
    """The annotations of a function or a class, even if one names something not yet defined."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    found = vars(owner).get("__annotations__") if is_class(owner) else owner.__annotations__
    return found if isinstance(found, dict) else {}


def virtual_subclasses(cls: type) -> set[type]:
    """The classes that were given to an abstract class's `register`."""
    if not isinstance(cls, abc.ABCMeta):
        return set()
    references = abc._get_dump(cls)[0]  # type: ignore[attr-defined]
    return {found for reference in references if (found := reference())}


def cell_value(cell: Any, _name: object = None) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def closure_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    return zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)


def installed_name(value: Any) -> tuple[str, str] | None:
    """The module and name under which an installed callable can be imported."""
    kind = type(value)
    if kind in (MethodType, BuiltinFunctionType):
        for home in GLOBAL_GENERATORS:  # by name, since the global seed is in no fingerprint
            if find(home, key := getattr(value, "__name__", "")) is value:
                return home, key
    if kind is MethodType or not callable(value) or lookup(kind, "__getattr__")[1] is not ABSENT:
        return None
    module = getattr(value, "__module__", None)
    if kind is BuiltinFunctionType and module is None and is_module(value.__self__):
        module = value.__self__.__name__
    if isinstance(module, str) and not origin_of_name(module).is_user:
        for attribute in ("__qualname__", "__name__"):
            name = getattr(value, attribute, None)
            if isinstance(name, str) and find(module, name) is value:
                return module, name
    return None


def installed_constant(value: object) -> tuple[str, str] | None:
    """Where an installed module keeps this very object. For sentinels, which have no content."""
    if type(value) is object:
        return _home_of_sentinel(value)
    return home_among(value, [str(type(value).__module__)])


def installed_singleton(value: object) -> tuple[str, str] | None:
    """Where the module of its class, or a package above that, keeps this very object."""
    parts = str(type(value).__module__).split(".")
    return home_among(value, [".".join(parts[:end]) for end in range(1, len(parts) + 1)])


@functools.lru_cache(maxsize=256)
def _home_of_sentinel(value: object) -> tuple[str, str] | None:
    # A module moves to the end when its import is over, so the one that made it comes first.
    return home_among(value, list(sys.modules))


def home_among(value: object, modules: list[str]) -> tuple[str, str] | None:
    for name in modules:
        module: Any = sys.modules.get(name)
        namespace = namespace_of(module) if is_module(module) else {}
        if id(value) in map(id, namespace.values()) and not origin_of_name(name).is_user:
            return name, next(key for key, item in namespace.items() if item is value)
    return None


def module_name(module: ModuleType) -> str:
    return str(namespace_of(module).get("__name__"))
