"""Notice a function that changes what it reads, as one that deduplicates with a set does."""

import dataclasses
import enum
import numbers
import os
import sys
from collections.abc import Callable, Iterator, Sized
from types import FunctionType
from typing import Any, NamedTuple

from maponce._identity import installed, objects
from maponce._identity.declarations import Scope
from maponce._identity.graph import Node
from maponce._identity.origin import (
    STANDARD,
    is_module,
    is_user_class,
    is_user_function,
    origin_of_name,
)
from maponce._identity.plain import SCALARS
from maponce._identity.reach import Reach, Slot
from maponce._identity.registry import Fields, Rule, nothing, rule_for
from maponce._identity.usage import usage_of
from maponce._identity.values import ValueHasher

# A dict with more entries than this holds data, and not a few models loaded on first use.
_FEW_MODELS = 8
_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
_GENERATORS = ("Generator", "RandomState", "Random")


class Mutations(NamedTuple):
    changed: tuple[str, ...]
    loaded: int  # how many objects have been loaded lazily, which is not a change


class _ByAddress:
    """Code is watched through its slots, so within a value only its address matters."""

    def label(self, value: Any, described: bool) -> str | None:
        is_code = is_module(value) or objects.is_class(value) or is_user_function(value)
        return (
            str(id(value)) if is_code or value is os.environ or installed.name_of(value) else None
        )

    def note_wrapper(self, function: FunctionType) -> None:
        pass


class _StateHasher(ValueHasher):
    """Hashes what use can change, as it would be without the objects that were loaded lazily."""

    def __init__(self, watch: "Watch", scope: Scope) -> None:
        super().__init__(_ByAddress(), scope, watch.sentinels)
        self._watch = watch

    def identity_from(self, rule: Rule, kind: type) -> Callable[[Any], object] | None:
        return rule.state or rule.identity

    def mapping(self, value: dict[Any, Any]) -> Node:
        if len(value) <= _FEW_MODELS:
            value = self._watch.without_loads(value, value, is_attribute=False)
        return super().mapping(value)

    def fields(self, header: bytes, fields: Fields, owner: object) -> Node:
        values = dict(fields.values)
        if owner is not None:
            values = self._watch.without_loads(owner, values, is_attribute=True)
            if not is_user_class(type(owner)):  # a library's memo is its own business
                values = {key: item for key, item in values.items() if not _names_a_memo(key)}
        return super().fields(header, Fields(values), owner)


class _Sight(NamedTuple):
    value: Any
    token: bytes
    parts: dict[str, bytes]


class Watch:
    """Remembers the state within a function's reach, and says what differs from it."""

    def __init__(self, reach: Reach) -> None:
        self.sentinels: dict[int, int] = {}
        functions = [each for each in reach.functions() if each.__name__ not in _CONSTRUCTORS]
        self._overwritten = set().union(*(usage_of(each.__code__).overwrites for each in functions))
        self._contents: dict[int, tuple[object, dict[Any, Any]]] | None = {}
        self._earlier: dict[int, tuple[object, dict[Any, Any]]] = {}
        self._loads: dict[int, object] = {}
        self._slots = [slot for slot in reach.slots.values() if slot.watched_under is not None]
        self._before = dict(self._look())
        self._earlier, self._contents = self._contents, None

    def mutations(self) -> Mutations:
        changed: list[str] = []
        for slot, now in self._look():
            before = self._before[slot]
            if now.token != before.token:
                steps = {**before.parts, **now.parts}
                parts = [step for step in steps if before.parts.get(step) != now.parts.get(step)]
                is_named = parts and is_user_class(type(now.value)) and now.value is before.value
                changed += [slot.name + step for step in parts] if is_named else [slot.name]
        return Mutations(tuple(dict.fromkeys(changed)), len(self._loads))

    def without_loads(
        self, owner: object, values: dict[Any, Any], *, is_attribute: bool
    ) -> dict[Any, Any]:
        if self._contents is not None:
            self._contents[id(owner)] = (owner, dict(values))
            return values
        if id(owner) not in self._earlier:
            return values
        earlier, values = self._earlier[id(owner)][1], dict(values)
        for key, value in list(values.items()):
            name = key if is_attribute else None
            if earlier.get(key) is None and self._is_load(value, name):
                if key in earlier:
                    values[key] = None
                else:
                    del values[key]
        return values

    def _look(self) -> Iterator[tuple[Slot, _Sight]]:
        hashers: dict[Scope, _StateHasher] = {}
        for slot in self._slots:
            value, scope = slot.place.read(), slot.watched_under or Scope()
            was_vacant = slot.value is None or slot.value is objects.ABSENT
            if was_vacant and self._is_load(value, slot.place.key):
                value = slot.value
            if not slot.whole:
                yield slot, _Sight(value, b"%d" % id(value), {})
                continue
            if scope not in hashers:
                hashers[scope] = _StateHasher(self, scope)
            parts: dict[str, bytes] = {}
            yield slot, _Sight(value, hashers[scope].digest(value, slot.name, parts).token, parts)

    def _is_load(self, value: Any, name: str | None) -> bool:
        """`name` is that of a variable or attribute; an entry of a dict has none."""
        if name is None:
            is_load = _is_tool(value) and (callable(value) or not is_user_class(type(value)))
        elif name in self._overwritten:  # it may be the previous row's, unless it is a model
            is_load = _is_tool(value) and (callable(value) or is_module(value))
        else:
            is_load = _is_tool(value) or _is_table(value)
        if is_load:
            self._loads[id(value)] = value
        return is_load


def is_mutable(slot: Slot) -> bool:
    return slot.watched_under is not None and (
        slot.rebound or (slot.whole and _can_change(slot.value))
    )


def _can_change(value: Any, depth: int = 4) -> bool:
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return not depth or any(_can_change(item, depth - 1) for item in value)
    if kind in SCALARS or value is objects.ABSENT or _ByAddress().label(value, False):
        return False
    return rule_for(kind).state is not nothing


def _is_tool(value: Any) -> bool:
    """Whether a value is something like a model or a client, as opposed to data or a counter."""
    kind = type(value)
    if kind is tuple:
        return any(type(item) is not tuple and _is_tool(item) for item in value)
    if kind in installed.DATA or value is objects.ABSENT or kind.__name__ in _GENERATORS:
        return False
    if callable(value) or is_module(value):
        return True
    if issubclass(kind, Sized | Iterator | numbers.Number | enum.Enum) or dataclasses.is_dataclass(
        kind
    ):
        return False
    if is_user_class(kind):
        return True
    if origin_of_name(kind.__module__) is STANDARD:
        return kind.__name__ in ("Pattern", "Connection", "Logger", "ThreadPoolExecutor")
    return kind.__module__ != "numpy"


def _is_table(value: Any) -> bool:
    """Arrays, frames and the like: loaded once, or replaced row by row, as the code decides."""
    kind = type(value)
    top = str(kind.__module__).partition(".")[0]
    is_library = top not in sys.stdlib_module_names and top != "maponce" and not is_user_class(kind)
    return is_library and issubclass(kind, Sized)


def _names_a_memo(name: str) -> bool:
    return "cache" in name.lower() or "memo" in name.lower().split("_")
