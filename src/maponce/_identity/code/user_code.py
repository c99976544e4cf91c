"""The bindings that the user's functions, classes and modules use, and their names."""

import enum
import functools
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from maponce._identity.code import bindings, queries
from maponce._identity.code.bindings import Binding, Edge
from maponce._identity.code.resolving import resolved
from maponce._identity.declarations import ATTRIBUTE
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import HELD, WHOLE, Access, How
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import STANDARD, is_module, namespace_of, origin_of_namespace

_METHOD_WRAPPERS = (
    *(staticmethod, classmethod, property, objects.LRU_CACHE),
    *(functools.cached_property, functools.singledispatchmethod),
)
_NAMESPACE_READERS = ("globals", "eval", "exec")
_MODULE_HOOKS = frozenset({"__getattr__", "__all__", "__version__"})
_NOTEBOOK_HISTORY = frozenset({"In", "Out", "exit", "quit", "get_ipython", "open", "_oh", "_dh"})
# Members that follow from the others, and that hold addresses or grow with use.
_DERIVED = frozenset(
    {
        *(ATTRIBUTE, "_value2member_map_", "__signature__"),
        *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
        *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"),
    }
)
_COMPILER_MARKS = ("_torchdynamo", "_is_torch_compile")


def local_name(value: Any) -> str:
    """The name of a function, class or module, without the functions that enclose it."""
    if is_module(value):
        return objects.module_name(value)
    # functools.wraps overwrites a function's name, and dataclasses generate code with none.
    name: str = value.__qualname__ if objects.is_class(value) else value.__code__.co_qualname
    name = value.__qualname__ if name.startswith("__create_fn__") else name
    return name.rpartition("<locals>.")[2]


def display_name(value: Any) -> str:
    if is_module(value):
        return local_name(value)
    module = value.__module__ if objects.is_class(value) else value.__globals__.get("__name__")
    return _qualified(module, local_name(value))


def name_of_binding(binding: Binding, parent: str = "") -> str:
    if binding.reader is bindings.read_global:
        return _qualified(binding.holder.get("__name__"), binding.key)
    if binding.reader is bindings.read_member:
        return f"{display_name(binding.holder)}.{binding.key}"
    if binding.reader is bindings.read_item:
        return f"{parent}[{binding.key!r:.40}]"
    return "self" if (parent, binding.key) == ("fn", "__self__") else f"{parent}.{binding.key}"


def function_edges(function: FunctionType, described: bool) -> Iterator[Edge]:
    namespace, usage = function.__globals__, usage_of(function.__code__)
    title = display_name(function)
    for name, accesses in usage.globals.items():
        binding = Binding(bindings.read_global, namespace, name)
        yield Edge(binding, name_of_binding(binding), resolved(function, accesses))
    for name in queries.globals_named_by(function):
        binding = Binding(bindings.read_global, namespace, name)
        yield Edge(binding, name_of_binding(binding), [WHOLE])
    cells = dict(objects.closure_of(function))
    for position, name in enumerate(usage.free):
        accesses = resolved(function, usage.variables.get(name) or [HELD])
        yield Edge(Binding(objects.cell_value, cells[name], name), name, accesses, None, position)
    for name in bindings.defaults_of(function):
        accesses = resolved(function, usage.variables.get(name) or [WHOLE])
        binding = Binding(bindings.read_default, function, name)
        position = function.__code__.co_varnames.index(name)
        yield Edge(binding, f"{title}.{name}", accesses, None, position)
    for name in function_attributes(function):
        access = HELD if name == "__wrapped__" else WHOLE
        yield Edge(Binding(objects.own_attribute, function, name), f"{title}.{name}", [access])
    if not usage.names.isdisjoint(("f_globals", "__globals__")) or any(
        name in usage.globals and name not in namespace for name in _NAMESPACE_READERS
    ):
        yield from namespace_edges(namespace)
    if described and objects.annotations_of(function):
        binding = Binding(bindings.read_shape, function, "__annotations__")
        yield Edge(binding, f"{title}.{binding.key}", [WHOLE])


def function_attributes(function: FunctionType) -> list[str]:
    return [name for name in vars(function) if not name.startswith((ATTRIBUTE, *_COMPILER_MARKS))]


def class_edges(cls: type, described: bool) -> Iterator[Edge]:
    title, as_part = display_name(cls), WHOLE if described else HELD
    for name in ("__bases__", "__annotations__"):
        if (binding := Binding(bindings.read_shape, cls, name)).read():
            yield Edge(binding, f"{title}.{name}", [as_part])
    for name in class_members(cls):
        is_code = is_method(vars(cls)[name]) or name.startswith("__")
        binding = Binding(bindings.read_member, cls, name)
        yield Edge(binding, f"{title}.{name}", [as_part if is_code else WHOLE])


def class_members(cls: type) -> list[str]:
    """The members that count: methods sorted, so that they can move, then fields as defined."""
    members = {
        name: member
        for name, member in vars(cls).items()
        if name not in objects.BOOKKEEPING and name not in _DERIVED and not objects.is_slot(member)
    }
    methods = sorted(name for name, member in members.items() if is_method(member))
    return methods + [name for name, member in members.items() if not is_method(member)]


def namespace_edges(namespace: dict[str, Any]) -> Iterator[Edge]:
    for name in _namespace_members(namespace):
        binding = Binding(bindings.read_global, namespace, name)
        yield Edge(binding, name_of_binding(binding), [WHOLE])


def notebook_class_edges() -> Iterator[Edge]:
    """Lead to the classes that a pickle may name, and that no source file can stand for."""
    namespace = namespace_of(sys.modules["__main__"])
    for name in () if "__file__" in namespace else _namespace_members(namespace):
        if objects.is_class(namespace[name]) and namespace[name].__module__ == "__main__":
            yield Edge(Binding(bindings.read_global, namespace, name), name, [HELD])


def members_of(owner: Any) -> list[str]:
    """The names that count in a class or a module."""
    return _namespace_members(vars(owner)) if is_module(owner) else class_members(owner)


def _namespace_members(namespace: dict[str, Any]) -> list[str]:
    in_notebook = "get_ipython" in namespace
    return [
        name
        for name in sorted(namespace)
        if name.isidentifier() and (not name.startswith("__") or name in _MODULE_HOOKS)
        if not (in_notebook and _is_history(name))
    ]


def is_described(value: Any, access: Access) -> bool:
    """Whether an access can show the names and docstrings of the code within a value."""
    if objects.is_class(value):
        return not issubclass(value, enum.Enum) if access.path else access.how is How.VALUE
    if access.path or access.how not in (How.CALL, How.HELD):
        return True
    if not is_method(value):
        return access.how is How.CALL
    for _ in range(64):
        if not _only_calls(value):
            break
        inner = value.__func__ if type(value) in (staticmethod, classmethod) else None
        if (value := inner or objects.instance_dict(value).get("__wrapped__")) is None:
            return False
    return True


def description(value: Any, mentions: set[str]) -> list[object]:
    """What a function, class or module shows of itself when it is used as a value."""
    doc = vars(value).get("__doc__") if objects.is_class(value) else value.__doc__
    if hasattr(value, "__dataclass_fields__") and str(doc).startswith(f"{value.__name__}("):
        doc = None  # generated from the signature, with the addresses of its defaults
    locations = [name for name in ("__module__", "__qualname__") if name in mentions]
    shown = [doc, *(getattr(value, name, None) for name in ("__name__", *locations))]
    return [item if isinstance(item, str) else None for item in shown]


def is_method(member: object) -> bool:
    return type(member) is FunctionType or type(member) in _METHOD_WRAPPERS


def _only_calls(wrapper: Any) -> bool:
    """Whether a decorator is known to ignore docstrings. Some libraries make prompts of them."""
    if type(wrapper) is not FunctionType:
        return type(wrapper) in _METHOD_WRAPPERS
    origin = origin_of_namespace(wrapper.__globals__)
    is_torch = getattr(origin.distribution, "name", "") == "torch"
    return origin.is_user or origin is STANDARD or is_torch


def _is_history(name: str) -> bool:
    return name in _NOTEBOOK_HISTORY or (name[0] == "_" and not name.strip("_ih0123456789"))


def _qualified(module: object, name: str) -> str:
    return name if module in (None, "__main__", "builtins") else f"{module}.{name}"
