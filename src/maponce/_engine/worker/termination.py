"""SIGTERM, put off until the finished rows are committed, and then passed on as it came."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from maponce._platform import after_fork


class Terminated(BaseException):
    """Breaks off the call that is under way. It is no failure of that row."""


@dataclass
class _State:
    is_requested: bool = False
    depth: int = 0  # of maps inside the functions of other maps
    previous: Any = None  # the handler that ours stands in for
    interrupt: Callable[[], None] | None = None
    last_words: Callable[[], None] | None = None


_state = _State()


@after_fork
def _forget_the_parent() -> None:
    global _state
    if _state.depth and signal.getsignal(signal.SIGTERM) is _note:
        signal.signal(signal.SIGTERM, _state.previous)  # for processes that the function starts
    _state = _State()


def has_come() -> bool:
    return _state.is_requested


def is_requested() -> bool:
    """Whether it is for this thread to act on the signal."""
    return _state.is_requested and _is_main_thread()


@contextmanager
def deferred() -> Iterator[None]:
    """Within this, the signal only sets a flag. Python lets no other thread handle it."""
    current = signal.getsignal(signal.SIGTERM)
    if not _is_main_thread() or current in (signal.SIG_IGN, None):
        yield
        return
    if not _state.depth:
        _state.previous = signal.signal(signal.SIGTERM, _note)
    _state.depth += 1
    outer, _state.interrupt = _state.interrupt, None
    try:
        yield
    finally:
        try:
            if _state.is_requested:
                pass_on()
        finally:
            _state.depth, _state.interrupt = _state.depth - 1, outer
            if not _state.depth and signal.getsignal(signal.SIGTERM) is _note:
                signal.signal(signal.SIGTERM, _state.previous)


def pass_on() -> None:
    """Die of the signal, or run the user's handler. If that returns, the work goes on."""
    if _state.depth > 1:
        raise Terminated  # the outer map has yet to commit
    _state.is_requested = False
    signal.signal(signal.SIGTERM, _state.previous)  # so a second signal cuts the last words short
    if _state.last_words:
        _state.last_words()
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        _state.previous = signal.signal(signal.SIGTERM, _note)


@contextmanager
def last_words(action: Callable[[], None]) -> Iterator[None]:
    """Within this, do something after the commit and before the signal is passed on."""
    is_outermost = _is_main_thread() and not _state.depth
    if is_outermost:
        _state.last_words = action
    try:
        yield
    finally:
        if is_outermost:
            _state.last_words = None


@contextmanager
def interrupting(before: Callable[[], None]) -> Iterator[None]:
    """Within this, the signal runs `before` and raises `Terminated`."""
    if not _is_main_thread():
        yield
        return
    _state.interrupt = before
    try:
        yield
    finally:
        _state.interrupt = None


def _note(*_: object) -> None:
    _state.is_requested = True
    before, _state.interrupt = _state.interrupt, None
    if before is not None:
        before()
        raise Terminated


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
