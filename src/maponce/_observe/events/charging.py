"""Decide which map, and which of its calls, an event belongs to.

An event is charged to the maps that are running in its context, which is its thread or task. A
thread with no map of its own works for the map that started it.
"""

import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary, WeakSet

from maponce._frozen import mutable
from maponce._platform import after_fork

# The first row of a call, or a function that tells it when an event comes.
Call: TypeAlias = int | Callable[[], int] | None


@mutable
class Account:
    """One function's claim on events."""

    listener: Any
    code: frozenset[CodeType]  # the user's code that it can run
    holds: Callable[[object], bool]
    under_way: dict[object, tuple[Call, int]] = field(default_factory=dict)  # with their start

    def calls(self) -> list[int]:
        """The first rows of the calls that are under way, in any thread."""
        return [row for call, _ in list(self.under_way.values()) for row in _rows_of(call)]

    def busy_since(self) -> int:
        """When the oldest call that is under way began, in nanoseconds; or else the time now."""
        return min([time.time_ns(), *(start for _, start in list(self.under_way.values()))])


class Charge(NamedTuple):
    """An event's place in one account."""

    account: Account
    frame: FrameType  # that raised it
    calls: list[int]  # any of these may have raised it; none if it belongs to the whole run
    is_certain: bool = True


@dataclass(eq=False, slots=True)
class _Entry:
    account: Account
    call: Call = None


_entries: ContextVar[tuple[_Entry, ...]] = ContextVar("maponce_entries", default=())
_started_by: WeakKeyDictionary[threading.Thread, WeakSet[Account]] = WeakKeyDictionary()
# One item for each `enter` that has not been left, in any thread.
entered: list[Account] = []


@after_fork
def _forget_the_parent() -> None:
    entered.clear()
    _entries.set(())


def enter(account: Account) -> None:
    entries = _entries.get()
    is_again = entries and entries[-1].account is account
    _entries.set((*entries, entries[-1] if is_again else _Entry(account)))
    entered.append(account)


def leave(account: Account) -> None:
    _entries.set(_entries.get()[:-1])
    if account in entered:  # not after a fork
        entered.remove(account)


def is_listening() -> bool:
    """Whether an event may be some map's. Its helper threads go on while it commits."""
    return bool(entered or _started_by)


def is_observed() -> bool:
    """Whether this code runs inside a function that is being observed."""
    return bool(_entries.get())


class _CurrentCall:
    """Names the call that is under way inside `with observer:`. Use it like a `ContextVar`."""

    def set(self, call: Call) -> Token[tuple[_Entry, ...]]:
        *outer, innermost = _entries.get()
        entry = _Entry(innermost.account, call)
        entry.account.under_way[entry] = call, time.time_ns()
        return _entries.set((*outer, entry))

    def reset(self, token: Token[tuple[_Entry, ...]]) -> None:
        for entry in _entries.get()[-1:]:
            entry.account.under_way.pop(entry, None)
        _entries.reset(token)


current_call = _CurrentCall()


def follow_new_threads() -> None:
    """From now on, note which maps each thread is started by. Python 3.11 raises no event."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_and_note(self: threading.Thread) -> None:
        if is_listening() and (
            sure := [each for each in charges(sys._getframe(1)) if each.is_certain]
        ):
            _started_by[self] = WeakSet(charge.account for charge in sure)
        start(self)

    threading.Thread.start = start_and_note  # type: ignore[method-assign]


def charges(caller: FrameType) -> list[Charge]:
    """The accounts that an event raised by this frame belongs to."""
    if entries := _entries.get():
        innermost = {entry.account: entry for entry in entries}
        return [
            # A task can outlive the call that made it.
            Charge(account, caller, _rows_of(entry.call) if entry in account.under_way else [])
            for account, entry in innermost.items()
        ]
    thread = threading.current_thread()
    if thread.name.startswith("maponce-"):
        return []
    parents = _started_by.get(thread)
    found = [Charge(account, caller, account.calls()) for account in parents or ()]
    for account in set(entered).difference(parents or ()):
        if _may_work_for(account, parents, caller):
            found.append(Charge(account, caller, account.calls(), is_certain=False))
    return found


def _may_work_for(account: Account, parents: WeakSet[Account] | None, caller: FrameType) -> bool:
    """Whether a thread that a map did not start may have been handed work by it, as pools are."""
    if parents is None:
        if any(frame.f_code in account.code for frame in stack(caller)):
            return True
    elif parents.isdisjoint(entered):
        return True  # an earlier map left it behind
    return any(
        account.holds(frame.f_locals["executor_reference"]())
        for frame in stack(caller)
        if "executor_reference" in frame.f_code.co_varnames[:1]
    )


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield a frame and its callers."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def _rows_of(call: Call) -> list[int]:
    try:
        return [] if call is None else [int(call() if callable(call) else call)]
    except IndexError:  # a helper thread asked just after the last call of a window
        return []
