"""What code keeps from one map to the next, which no fingerprint shows."""

import inspect
import os
from collections.abc import Iterable, Mapping
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from maponce._digest import FileStat, stat_of
from maponce._identity.code import bindings
from maponce._identity.code.footprint import Footprint, Slot
from maponce._identity.code.walk import Walk, walk_until_stable
from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_user_function
from maponce._identity.values.hasher import SurveyHasher
from maponce._observe.state import holds_state

# What each function that keeps its result has read. It will not read it again in a later map.
_read_once: WeakKeyDictionary[CodeType, dict[str, FileStat | None]] = WeakKeyDictionary()
# What each `lru_cache` reached when a map last ran with it.
_filled_under: WeakKeyDictionary[Any, object] = WeakKeyDictionary()
# The process in which each `setup=` has run. A forked worker runs it again.
_set_up_in: dict[int, tuple[object, int]] = {}


def set_up(footprint: Footprint) -> bool:
    """Call each `setup=` that this process has not yet called, and say whether there was one."""
    called = False
    for setup in footprint.setups():
        if _set_up_in.get(id(setup), (None, 0))[1] != os.getpid():
            setup()
            _set_up_in[id(setup)], called = (setup, os.getpid()), True
    return called


def keepers_of(footprint: Footprint) -> set[CodeType]:
    """The code that may keep what it has read: memoised functions, and those that store a value."""
    functions = footprint.functions()
    if any(declaration.pure for declaration in footprint.declarations):
        return {function.__code__ for function in functions}
    keepers = {each.__code__ for each in functions if usage_of(each.__code__).stores}
    values = (slot.value for slot in footprint.slots.values())
    memoised = [
        *footprint.memos,
        *footprint.setups(),
        *(each.func for each in values if objects.is_cached_property(each)),
    ]
    return keepers.union(filter(None, map(_user_code_in, memoised)))


def remember_reads(keepers: Iterable[CodeType], files: Mapping[str, FileStat | None]) -> None:
    for code in keepers:
        _read_once.setdefault(code, {}).update(files)


def read_earlier(footprint: Footprint) -> dict[str, FileStat | None]:
    """What this code has read and kept in earlier maps of this process."""
    return {
        path: found
        for code in keepers_of(footprint)
        for path, found in _read_once.get(code, {}).items()
    }


def inherit_reads(footprint: Footprint, files: dict[str, FileStat | None]) -> None:
    """Take over `read_earlier` from the process that sent the code along with what it kept."""
    for code in keepers_of(footprint):
        _read_once[code] = dict(files)


def clear_stale_memos(footprint: Footprint) -> None:
    """Empty each `lru_cache` whose code, values or files have changed since an earlier map.

    Its old answers would be stored under the new fingerprint. One that no map has met is left
    alone: it may hold a model that the workers are meant to inherit.
    """
    memos = {memo: code for memo in footprint.memos if (code := _user_code_in(memo))}
    for memo in [memo for memo in memos if _has_changed(memo)]:
        memo.cache_clear()
        _read_once.pop(memos[memo], None)


def _has_changed(memo: Any) -> bool:
    footprint = walk_until_stable(lambda: Walk(SurveyHasher).call(memo, {}))
    now = (
        {code.digest for code in footprint.code.values()},
        {slot.name: _unless_self_made(slot) for slot in footprint.slots.values()},
        {name: os.environ.get(name) for name in footprint.environment.literal},
    )
    before, _filled_under[memo] = _filled_under.get(memo, now), now
    files = read_earlier(footprint)
    return before != now or any(stat_of(path) != then for path, then in files.items())


def _unless_self_made(slot: Slot) -> object:
    """What stands for a value, without the changes that calling the memo may make to it."""
    if slot.rebound:
        return None
    if holds_state(slot):
        is_variable = slot.binding.reader in (bindings.read_global, objects.cell_value)
        return id(slot.value) if is_variable else None
    return slot.tokens


def _user_code_in(memoised: Any) -> CodeType | None:
    inner = inspect.unwrap(memoised)
    inner = inner.__func__ if inspect.ismethod(inner) else inner
    return inner.__code__ if is_user_function(inner) else None
