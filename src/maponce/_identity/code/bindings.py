"""Bindings: the globals, closure cells, defaults and attributes from which code gets values."""

import builtins
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import Access
from maponce._identity.inspect.objects import ABSENT, annotations_of, lookup, virtual_subclasses
from maponce._identity.inspect.origin import is_module, namespace_of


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
        return id(self.holder), self.key


class Route(NamedTuple):
    """The attributes that lead from an installed module or class to a setting or a patch."""

    owner: Any
    path: tuple[str, ...]


class Edge(NamedTuple):
    """A binding that some code uses, the name shown for it, and what the code does with it."""

    binding: Binding
    name: str
    accesses: Sequence[Access]
    route: Route | None = None


def read_global(namespace: dict[str, Any], name: str) -> Any:
    return namespace[name] if name in namespace else vars(builtins).get(name, ABSENT)


def read_member(cls: type, name: str) -> Any:
    return vars(cls).get(name, ABSENT)


def read_installed(owner: Any, name: str) -> Any:
    return namespace_of(owner).get(name, ABSENT) if is_module(owner) else lookup(owner, name)[1]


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
    read_default: "read_default",
    read_shape: "read_shape",
    read_fixed: "read_fixed",
    objects.cell_value: "cell_value",
    objects.own_attribute: "own_attribute",
}
