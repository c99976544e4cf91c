"""Dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which made up a large part of
`import maponce`. Here only `__init__` is compiled, and mypy is what refuses an assignment.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def mutable(cls: type[_T]) -> type[_T]:
    """Make a dataclass whose objects change, and so are equal only to themselves."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out its signature
    return dataclass(eq=False, repr=False)(cls)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def unique(cls: type[_T]) -> type[_T]:
    """Make a frozen dataclass that is too large to compare, and so is equal only to itself."""
    return mutable(cls)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[_T]) -> type[_T]:
    """Make a frozen dataclass that is compared, hashed and shown by its fields."""
    made: Any = mutable(cls)
    compared = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))

    def equals(self: Any, other: Any) -> Any:
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    methods = {"__eq__": equals, "__hash__": lambda self: hash(compared(self)), "__repr__": _repr}
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
