"""What a worker calls, while unpickling, to put an object back together."""

import functools
import importlib
from types import CellType
from typing import Any

from maponce._identity.inspect import objects


def installed(module: str, qualname: str) -> Any:
    return functools.reduce(getattr, qualname.split("."), importlib.import_module(module))


def cell() -> CellType:
    return CellType()


def instance(cls: type, native_base: Any, *arguments: object) -> object:
    """Make an instance without running its class's constructor."""
    return native_base.__new__(cls, *arguments)


def set_attributes(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def set_own_attributes(target: object, attributes: dict[str, Any]) -> None:
    """Store attributes on the instance itself, past any `__setattr__` or property."""
    for name, value in attributes.items():
        member = objects.lookup(type(target), name)[1]
        if objects.is_slot(member):
            member.__set__(target, value)
        else:
            objects.instance_dict(target)[name] = value


def recipe(
    maker: object, arguments: object, state: object, set_state: object = set_own_attributes
) -> tuple[object, ...]:
    """What `__reduce__` returns for an object that is first made, and then given its state."""
    return maker, arguments, state, None, None, set_state


def with_settings(target: object, settings: dict[str, Any]) -> object:
    """Set again what an object's own pickle has lost."""
    for name, value in settings.items():
        if getattr(target, name) != value:
            setattr(target, name, value)
    return target
