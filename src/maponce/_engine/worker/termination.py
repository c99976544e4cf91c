"""SIGTERM and Ctrl-C, put off until the finished rows are committed, and then passed on.

Either one breaks off the user's function. In our own code it only sets a flag, since an exception
in the middle of a commit would lose the rows in it. A second Ctrl-C is never put off.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import field
from typing import Any

from maponce._frozen import mutable
from maponce._platform import after_fork


class Terminated(BaseException):
    """Breaks off the call that is under way. It is no failure of that row."""


@mutable
class _State:
    come: int | None = None  # the signal that has yet to be passed on
    depth: int = 0  # of maps inside the functions of other maps
    previous: dict[int, Any] = field(default_factory=dict)  # the handlers that ours stands in for
    may_break_off: Callable[[], bool] | None = None
    ctrl_c: KeyboardInterrupt | None = None  # its traceback shows where the function was
    last_words: Callable[[], None] | None = None


_state = _State()


@after_fork
def _forget_the_parent() -> None:
    global _state
    _restore_handlers()  # for processes that the function starts
    _state = _State()


def has_come() -> bool:
    return _state.come is not None


def is_requested() -> bool:
    """Whether it is for this thread to act on the signal."""
    return has_come() and _is_main_thread()


@contextmanager
def deferred() -> Iterator[None]:
    """Within this, a signal only sets a flag. Python lets no other thread handle one."""
    if not _is_main_thread():
        yield
        return
    if not _state.depth:
        _take_handlers()
    _state.depth += 1
    outer, _state.may_break_off = _state.may_break_off, None
    try:
        yield
    finally:
        _state.may_break_off = outer
        try:
            if has_come():
                pass_on()
        finally:
            _state.depth -= 1
            if not _state.depth:
                _restore_handlers()


def pass_on() -> None:
    """Do what the signal would have done. If the user's handler returns, the work goes on."""
    if _state.depth > 1:  # the outer map has yet to commit
        _break_off()
        raise Terminated
    number, ctrl_c, _state.come, _state.ctrl_c = _state.come, _state.ctrl_c, None, None
    if number == signal.SIGINT:
        raise ctrl_c or KeyboardInterrupt
    _restore_handlers()  # so a second signal cuts the last words short
    try:
        if _state.last_words:
            _state.last_words()
        signal.raise_signal(signal.SIGTERM)
    finally:
        _take_handlers()


@contextmanager
def last_words(action: Callable[[], None]) -> Iterator[None]:
    """Within this, do something after the commit and before SIGTERM is passed on."""
    is_outermost = _is_main_thread() and not _state.depth
    if is_outermost:
        _state.last_words = action
    try:
        yield
    finally:
        if is_outermost:
            _state.last_words = None


@contextmanager
def interrupting(may_break_off: Callable[[], bool]) -> Iterator[None]:
    """Within this, a signal raises `Terminated` or `KeyboardInterrupt`, if the function agrees."""
    if not _is_main_thread():
        yield
        return
    _state.may_break_off = may_break_off
    try:
        if has_come():
            _break_off()
        yield
    finally:
        _state.may_break_off = None


def allowing_ctrl_c() -> AbstractContextManager[None]:
    """For a long wait in which nothing can be lost."""
    return interrupting(lambda: _state.come == signal.SIGINT)


def _take_handlers() -> None:
    if signal.getsignal(signal.SIGTERM) not in (signal.SIG_IGN, None):
        _state.previous[signal.SIGTERM] = signal.signal(signal.SIGTERM, _note)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _state.previous[signal.SIGINT] = signal.signal(signal.SIGINT, _note)


def _restore_handlers() -> None:
    while _state.previous:
        number, handler = _state.previous.popitem()
        if signal.getsignal(number) is _note:  # or else the function has set its own
            signal.signal(number, handler)


def _note(number: int, _frame: object) -> None:
    if number == signal.SIGINT and has_come():
        raise KeyboardInterrupt
    _state.come = number
    _break_off()


def _break_off() -> None:
    if _state.may_break_off is not None and _state.may_break_off():
        _state.may_break_off = None
        _state.ctrl_c = KeyboardInterrupt() if _state.come == signal.SIGINT else None
        raise _state.ctrl_c or Terminated


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
