"""Notice a function that changes what it reads, as one that deduplicates with a set does."""

import os
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from maponce._identity.code import bindings, installed, memos, user_code
from maponce._identity.code.bindings import Binding
from maponce._identity.code.footprint import Footprint, Place, Slot
from maponce._identity.declarations import Scope
from maponce._identity.identity import Identity
from maponce._identity.inspect import objects
from maponce._identity.inspect.origin import is_module, is_user_function, origin_of_name
from maponce._identity.values.bulk import SCALARS, is_flat
from maponce._identity.values.graph import Node
from maponce._identity.values.hasher import ValueHasher
from maponce._identity.values.registry import Fields, Rule, nothing, rule_for
from maponce._observe.lazy_loads import LoadJudge, getter_results, may_load

# A dict with more entries than this holds data, and not a few models loaded on first use.
_FEW_MODELS = 8
_MOST_LOADS = 64


class _Snapshot(NamedTuple):
    value: Any  # held, so that its address stays its own
    token: bytes
    parts: dict[str, bytes]


class _Load(NamedTuple):
    name: str
    value: object
    place: Place | None = None  # where it lies, if that is inside another value


class Watch:
    """Remembers the state that a function can reach, and later says which parts have changed.

    It must be made before the function's first call. An object that the function loads on first
    use, such as a model, is no change, but is itself watched from then on.
    """

    def __init__(self, footprint: Footprint) -> None:
        self.sentinels: dict[int, int] = {}
        self._footprint = footprint
        self._judge = LoadJudge(footprint)
        self.awaits_loads = may_load(footprint)
        self._slots = {
            slot: holds_state(slot) for slot in footprint.slots.values() if _is_watched(slot)
        }
        self._members = {
            code: set(user_code.members_of(code.value))
            for code in footprint.code.values()
            if not code.scope.pure and type(code.value) is not FunctionType
        }
        self._contents: dict[int, tuple[object, dict[Any, Any]]] = {}
        self._loads: dict[tuple[int, object], _Load] = {}
        self._loaded_as: dict[tuple[int, object], bytes] = {}
        self._looking_at, self._is_first_look = "", True
        self._before = dict(self._look())

    def note_loads(self) -> None:
        """Look at what the first call has loaded, before later calls can change it."""
        if self.awaits_loads:
            self.mutations()

    def loaded_places(self) -> list[Place]:
        return [load.place for load in self._loads.values() if load.place]

    def mutations(self) -> tuple[str, ...]:
        """The user's names for what has changed."""
        self.awaits_loads = False
        self._is_first_look = False
        changed = [name for slot, now in self._look() for name in self._differences(slot, now)]
        changed += self._new_members()
        for name, value, is_changed_by_code in getter_results(self._footprint):
            changed += [name] if is_changed_by_code else []
            if len(self._loads) < _MOST_LOADS and _can_change(value):
                self._loads[id(value), name] = _Load(name, value)
        # What was loaded is watched in its turn, from when it was first seen.
        for place, load in list(self._loads.items()):
            self._looking_at, self._is_first_look = load.name, place not in self._loaded_as
            token = _StateHasher(self, Scope()).digest(load.value, load.name).token
            if self._loaded_as.setdefault(place, token) != token:
                changed.append(load.name)
        return tuple(dict.fromkeys(changed))

    def without_loads(
        self, owner: object, values: dict[Any, Any], *, named: bool
    ) -> dict[Any, Any]:
        """An object's attributes or a dict's entries, less those loaded since it was first seen."""
        if id(owner) not in self._contents:
            if self._is_first_look:
                self._contents[id(owner)] = (owner, values)
            return values
        earlier = self._contents[id(owner)][1]
        for key, value in list(values.items()):
            if earlier.get(key) is None and self._is_load(owner, key, value, named=named):
                binding = Binding(
                    objects.own_attribute if named else bindings.read_item, owner, key
                )
                place = Place(binding, earlier.get(key, objects.ABSENT))
                self._loads[id(owner), key] = _Load(self._looking_at, value, place)
                if key in earlier:
                    values[key] = None
                else:
                    del values[key]
        return values

    def _look(self) -> Iterator[tuple[Slot, _Snapshot]]:
        hashers: dict[Scope, _StateHasher] = {}
        for slot, has_state in self._slots.items():
            self._looking_at = slot.name
            value, scope = slot.binding.read(), slot.watched_under or Scope()
            _, holder, key = slot.binding
            if slot.is_empty and (
                key in memos.cached_properties(type(holder))
                or self._is_load(
                    holder, key, value, named=slot.binding.reader is not bindings.read_item
                )
            ):
                value = slot.value
            if not has_state and not slot.rebound and value is slot.value:
                yield slot, _Snapshot(value, b"", {})
                continue
            if scope not in hashers:
                hashers[scope] = _StateHasher(self, scope)
            parts: dict[str, bytes] = {}
            yield (
                slot,
                _Snapshot(value, hashers[scope].digest(value, slot.name, parts).token, parts),
            )

    def _differences(self, slot: Slot, now: _Snapshot) -> list[str]:
        before = self._before[slot]
        if now.token == before.token:
            return []
        old, new = before.parts, now.parts
        steps = [step for step in {**old, **new} if old.get(step) != new.get(step)]
        is_the_users = now.value is before.value and not _is_from_a_library(now.value)
        attributes = (step for step in steps if step[1:].isidentifier() and step[1:3] != "__")
        names = [slot.name + step for step in attributes if is_the_users]
        return names or [slot.name]

    def _new_members(self) -> Iterator[str]:
        """Name what `setattr` and the like have added to a class or a module. It has no slot."""
        for code, known in self._members.items():
            for key in user_code.members_of(code.value):
                self._looking_at = name = f"{code.name}.{key}"
                is_new = key not in known and not code.scope.ignores(name)
                if is_new and not self._is_load(code.value, key, vars(code.value)[key], named=True):
                    yield name

    def _is_load(self, owner: object, key: Any, value: object, *, named: bool) -> bool:
        if not self._judge.is_load(value, key if named else None):
            return False
        self._loads[id(owner), key] = _Load(self._looking_at, value)
        return True


class _ByAddress:
    """Code is watched through its slots, so within a value only its address matters."""

    def label(self, value: Any, described: bool) -> str | None:
        return str(id(value)) if _is_code(value) else None

    def note_wrapper(self, function: FunctionType) -> None:
        pass

    def contents(self, owner: object, values: Mapping[Any, Any]) -> Mapping[Any, Any]:
        return values


class _StateHasher(ValueHasher):
    """Hashes only the parts of a value that calls can change, leaving out lazy loads."""

    def __init__(self, watch: Watch, scope: Scope) -> None:
        super().__init__(_ByAddress(), scope, watch.sentinels)
        self._watch = watch

    def identity_from(self, rule: Rule, kind: type) -> Callable[[Any], object] | None:
        return rule.state or rule.identity

    def is_sentinel(self, value: object) -> bool:
        return type(value) is object  # any other may yet be given attributes

    def mapping(self, value: Mapping[Any, Any]) -> Node:
        if len(value) <= _FEW_MODELS:
            value = self._watch.without_loads(value, dict(value), named=False)
        return super().mapping(value)

    def fields(self, header: bytes, fields: Fields, owner: object) -> Node:
        values = dict(fields.values)
        if owner is not None:
            values = self._watch.without_loads(owner, values, named=True)
            if _is_from_a_library(owner):  # a library's own memo does not affect rows
                values = {key: item for key, item in values.items() if not _names_a_memo(key)}
        return super().fields(header, Fields(values), owner)


def is_mutable(slot: Slot) -> bool:
    return _is_watched(slot) and (slot.rebound or holds_state(slot))


def _is_watched(slot: Slot) -> bool:
    return slot.watched_under is not None and not slot.is_total


def holds_state(slot: Slot) -> bool:
    """Whether the value itself can change, as opposed to which value the place holds."""
    if not slot.whole or (slot.only_looked_up and is_flat(slot.value)):
        return False
    return _can_change(slot.value)


def _can_change(value: Any, depth: int = 4) -> bool:
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return not depth or any(_can_change(item, depth - 1) for item in value)
    if kind in SCALARS or value is objects.ABSENT or _is_code(value):
        return False
    return rule_for(kind).state is not nothing


def _is_code(value: object) -> bool:
    if is_module(value) or objects.is_class(value) or is_user_function(value):
        return True
    return value is os.environ or installed.name_of(value) is not None


def _is_from_a_library(value: object) -> bool:
    return origin_of_name(type(value).__module__).distribution is not None


def _names_a_memo(name: str) -> bool:
    return "cache" in name.lower() or "memo" in name.lower().split("_")


_watches: "WeakKeyDictionary[Identity, Watch]" = WeakKeyDictionary()


def watch_of(identity: Identity, *, anew: bool = False) -> Watch:
    """Return the function's one `Watch`, made on first use so that a hit never pays for it."""
    if anew or identity not in _watches:
        _watches[identity] = Watch(identity.footprint)
    return _watches[identity]


def may_keep_state(identity: Identity) -> bool:
    """Whether the function reaches anything that it could change."""
    footprint = identity.footprint
    return bool(footprint.memos) or any(map(is_mutable, footprint.slots.values()))
