"""What code keeps from one map to the next, which no fingerprint shows."""

import contextlib
import inspect
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import product
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from maponce._identity.code.footprint import Footprint
from maponce._identity.code.walk import Walk, walk_until_stable
from maponce._identity.fills import remember_fills
from maponce._identity.identity import Identity
from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.values.hasher import SurveyHasher
from maponce._observe.facts import Seen, is_as_seen
from maponce._observe.lazy_loads import may_load
from maponce._observe.state import watch_of

# What each function that keeps its result has read. It will not read it again in a later map.
_read_once: WeakKeyDictionary[CodeType, dict[str, Seen]] = WeakKeyDictionary()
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
    """The code that may keep what it has read: memos, and functions that store a value."""
    codes = (function.__code__ for function in footprint.functions())
    return memos_of(footprint) | {code for code in codes if usage_of(code).stores}


def memos_of(footprint: Footprint) -> set[CodeType]:
    """The code that may keep any number of results. Under `pure=True` that is all of it."""
    if any(declaration.pure for declaration in footprint.declarations):
        return {function.__code__ for function in footprint.functions()}
    values = (slot.value for slot in footprint.slots.values())
    memoised = [
        *footprint.memos,
        *footprint.setups(),
        *(each.func for each in values if objects.is_cached_property(each)),
    ]
    return set(filter(None, map(_code_in, memoised)))


def remember_reads(keepers: Iterable[CodeType], files: Mapping[str, Seen]) -> None:
    for code in keepers:
        _read_once.setdefault(code, {}).update(files)


def forget_reads(keepers: Iterable[CodeType], paths: Collection[str]) -> None:
    for code, path in product(keepers, paths):
        _read_once.get(code, {}).pop(path, None)


def read_earlier(footprint: Footprint) -> dict[str, Seen]:
    """What this code has read and kept in earlier maps of this process."""
    each_read = (_read_once.get(code, {}) for code in keepers_of(footprint))
    return {path: found for read in each_read for path, found in read.items()}


def inherit_reads(footprint: Footprint, files: dict[str, Seen]) -> None:
    """Take over `read_earlier` from the process that sent the code along with what it kept."""
    for code in keepers_of(footprint):
        _read_once[code] = dict(files)


@contextlib.contextmanager
def running(identity: Identity) -> Iterator[None]:
    """Surround a run, so that it neither uses outdated memos nor changes later fingerprints."""
    footprint = identity.footprint
    for memo, counted in footprint.memos.items():
        if not counted and _forget_outdated_reads(memo):
            memo.cache_clear()
    for setup in filter(_forget_outdated_reads, footprint.setups()):
        _set_up_in.pop(id(setup), None)
    if not may_load(footprint):
        yield
        return
    watch_of(identity)
    try:
        yield
    finally:
        watch = watch_of(identity)  # a set-up renews it
        if not watch.mutations():
            is_covered = remember_fills(footprint, watch.loaded_places())
            if not is_covered or any(each.pure or each.setup for each in footprint.declarations):
                identity.remember_alias()


def _forget_outdated_reads(keeper: Any) -> bool:
    """Say whether something that it has read has changed since, so that it must run again."""
    if (code := _code_in(keeper)) is None or not _read_once:
        return False
    footprint = walk_until_stable(lambda: Walk(SurveyHasher).call(keeper, {}))
    reads = read_earlier(footprint) | _read_once.get(code, {})
    if is_outdated := not all(is_as_seen(key, seen) for key, seen in reads.items()):
        _read_once.pop(code, None)
    return is_outdated


def _code_in(memoised: Any) -> CodeType | None:
    inner = inspect.unwrap(memoised)
    inner = inner.__func__ if inspect.ismethod(inner) else inner
    return inner.__code__ if inspect.isfunction(inner) else None
