"""Tell state from a lazy load, which fills an empty variable once with a model or the like."""

import dataclasses
import enum
import numbers
import sys
from collections.abc import Iterator, Sized
from itertools import islice
from types import FunctionType
from typing import Any

from maponce._identity.code import installed, memos, shared
from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import STANDARD, is_module, is_user_class, origin_of_name

_GENERATORS = ("Generator", "RandomState", "Random")
_STANDARD_TOOLS = ("Pattern", "Connection", "Logger", "ThreadPoolExecutor", "Semaphore", "lock")
# A memo with more results than this has one for each word or row. Its oldest are a fair sample.
_RESULTS_WATCHED = 8


class LoadJudge:
    """Decides whether what a function has put into an empty variable is a lazy load."""

    def __init__(self, footprint: Footprint) -> None:
        functions = [
            each for each in footprint.functions() if each.__name__ not in objects.CONSTRUCTORS
        ]
        self._overwritten = set().union(*(usage_of(each.__code__).overwrites for each in functions))
        self._changed = _changed_through_loaders(functions)

    def is_load(self, value: Any, name: str | None) -> bool:
        """Judge a value found in the variable `name`, or in a dict if `name` is None."""
        if type(value) is tuple:
            return any(type(item) is not tuple and self.is_load(item, name) for item in value)
        if type(value) in installed.DATA or value is objects.ABSENT or name in self._changed:
            return False
        if callable(value) or is_module(value):
            return True
        if name is None:
            return _is_tool(type(value)) and not is_user_class(type(value))
        # Stored with no test for None, it may well be what the previous row left.
        return name not in self._overwritten and (_is_tool(type(value)) or _is_table(type(value)))


def _changed_through_loaders(functions: list[FunctionType]) -> set[str]:
    """The variables that one function fills and another changes, as in `get_index().add(row)`.

    That change may be over before there is any chance to look at what was loaded.
    """
    usages = [(each.__name__, usage_of(each.__code__)) for each in functions]
    return {
        variable
        for loader, usage in usages
        for variable in usage.stores
        if any(variable not in u.stores and {loader, variable} & u.changed for _, u in usages)
    }


def may_load(footprint: Footprint) -> bool:
    """Whether a run has the means to fill something that later fingerprints would see."""
    if footprint.memos or footprint.shared or any(each.pure for each in footprint.declarations):
        return True
    values = (slot.value for slot in footprint.slots.values())
    usages = (usage_of(each.__code__) for each in footprint.functions())
    return (
        any(map(objects.is_cached_property, values))
        or any(
            usage.stores
            or not usage.changed.isdisjoint((*usage.globals, *usage.free, *usage.names))
            for usage in usages
        )
        or bool(footprint.setups())
    )


def getter_results(footprint: Footprint) -> Iterator[tuple[str, Any, bool]]:
    """Yield what cached getters and libraries' default objects hold by now, each with a name.

    The flag says that the code is seen to change it. That may have happened before there was any
    chance to look at it.
    """
    changed = set().union(*(usage_of(each.__code__).changed for each in footprint.functions()))
    for slot in footprint.slots.values():
        _, holder, key = slot.binding
        if key == shared.KEY:
            yield slot.name, holder, False
        elif slot.watched_under is None:
            continue
        elif type(slot.value) is objects.LRU_CACHE:
            for value in islice(memos.results_of(slot.value).values(), _RESULTS_WATCHED):
                yield f"{slot.name}()", value, key in changed
        elif slot.is_empty and key in memos.cached_properties(type(holder)):
            value = slot.binding.read()
            yield slot.name, value, key in changed and value is not objects.ABSENT


def _is_tool(cls: type) -> bool:
    """Something like a model or a client, as opposed to a record, a counter or a container."""
    is_data = issubclass(cls, Sized | Iterator | numbers.Number | enum.Enum)
    if is_data or dataclasses.is_dataclass(cls) or cls.__name__ in _GENERATORS:
        return False
    if not is_user_class(cls) and origin_of_name(cls.__module__) is STANDARD:
        return cls.__name__ in _STANDARD_TOOLS
    return cls.__module__ != "numpy"


def _is_table(cls: type) -> bool:
    """A library's array, frame or index."""
    top = str(cls.__module__).partition(".")[0]
    is_library = top not in sys.stdlib_module_names and top != "maponce" and not is_user_class(cls)
    return is_library and issubclass(cls, Sized)
