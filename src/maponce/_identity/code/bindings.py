"""Bindings: the globals, closure cells, defaults and attributes from which code gets values."""

import builtins
import operator
import types
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import Access
from maponce._identity.inspect.objects import ABSENT, annotations_of, lookup, virtual_subclasses
from maponce._identity.inspect.origin import is_module, namespace_of

# What `lazy import` binds until the name is first used, from Python 3.15.
_LAZY_IMPORT = getattr(types, "LazyImportType", None)


class Binding(NamedTuple):
    """One name in one holder. It can be read again later, to see whether a run has changed it."""

    reader: Callable[[Any, str], Any]
    holder: Any
    key: str

    def read(self) -> Any:
        return self.reader(self.holder, self.key)

    @property
    def tag(self) -> str:
        """How the kind of this binding is spelled in a digest."""
        return _TAGS[self.reader]

    @property
    def address(self) -> tuple[int, str]:
        return id(self.holder), f"[{self.key}]" if self.reader is read_item else self.key


class Route(NamedTuple):
    """The attributes that lead from an installed module or class to a setting or a patch."""

    owner: Any
    path: tuple[str, ...]


# For a value that tells of a library's state. Like a setting it is not watched, nor is it sent.
NOWHERE = Route(None, ())


class Edge(NamedTuple):
    """A binding that some code uses, the name shown for it, and what the code does with it."""

    binding: Binding
    name: str
    accesses: Sequence[Access]
    route: Route | None = None
    position: int | None = None  # stands for the name of a variable, which may be changed freely


def read_global(namespace: dict[str, Any], name: str) -> Any:
    value = namespace[name] if name in namespace else vars(builtins).get(name, ABSENT)
    return value.resolve() if type(value) is _LAZY_IMPORT else value


def read_member(cls: type, name: str) -> Any:
    return vars(cls).get(name, ABSENT)


def read_installed(owner: Any, name: str) -> Any:
    if not is_module(owner):
        return lookup(owner, name)[1]
    return read_global(namespace_of(owner), name) if name in namespace_of(owner) else ABSENT


def read_setting(owner: Any, dotted: str) -> Any:
    """Read through a library's own properties, as for `torch.backends.cudnn.benchmark`."""
    try:
        return operator.attrgetter(dotted)(owner)
    except Exception:
        return ABSENT


def read_item(mapping: Any, key: str) -> Any:
    return mapping[key] if key in mapping else ABSENT  # noqa: SIM401 (`get` may be missing)


def read_option(config: Any, name: str) -> Any:
    """Ask a library's configuration object, which may resolve the value only now."""
    return getattr(config, name, ABSENT)


def read_default(function: FunctionType, name: str) -> Any:
    return defaults_of(function).get(name, ABSENT)


def read_shape(code: Any, name: str) -> Any:
    """Read a class's bases, or the annotations of a class or a function."""
    if name == "__bases__":
        return type(code), code.__bases__, virtual_subclasses(code)
    return annotations_of(code)


def read_fixed(holder: Any, _name: str) -> Any:
    return holder


def fixed(value: object, key: str) -> Binding:
    """A binding that always holds `value`, such as an argument of the call."""
    return Binding(read_fixed, value, key)


def defaults_of(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    positional = zip(names, reversed(function.__defaults__ or ()), strict=False)
    return {**dict(positional), **(function.__kwdefaults__ or {})}


# These strings are in every stored key. Rename the functions freely, but never the tags.
_TAGS: dict[Callable[[Any, str], Any], str] = {
    read_global: "read_global",
    read_member: "read_member",
    read_installed: "read_installed",
    read_setting: "read_setting",
    read_item: "read_item",
    read_option: "read_option",
    read_default: "read_default",
    read_shape: "read_shape",
    read_fixed: "read_fixed",
    objects.cell_value: "cell_value",
    objects.own_attribute: "own_attribute",
}
