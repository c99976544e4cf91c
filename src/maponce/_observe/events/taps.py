"""Wrappers that raise audit events for what Python does without one."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from maponce._identity.code import environment
from maponce._observe.events import charging
from maponce._platform import after_fork

VARIABLE, SWEEP, ARGUMENTS, STAT, LINK = (
    f"maponce.{name}" for name in ("variable", "sweep", "arguments", "stat", "link")
)
_EVENTS = {"stat": STAT, "access": STAT, "readlink": LINK}  # by the function of `os`

_lock = threading.RLock()
after_fork(lambda: globals().update(_lock=threading.RLock()))


def _announce(event: str, *names: object) -> None:
    if charging.is_listening() and all(isinstance(name, str | bytes) for name in names):
        sys.audit(event, *map(os.fsdecode, names))  # type: ignore[arg-type]


# What `torch.compiler.assume_constant_result` sets. Otherwise a compiled graph would break here.
vars(_announce)["_dynamo_marked_constant"] = True


def tap_environment() -> None:
    """Wrap the methods of `os.environ` for good. They do nothing more while no function runs."""
    cls: Any = type(os.environ)
    get, iterate = cls.__getitem__, cls.__iter__

    @functools.wraps(get)
    def get_aloud(self: Any, name: Any) -> Any:
        _announce(VARIABLE, name)
        return get(self, name)

    @functools.wraps(iterate)
    def iterate_aloud(self: Any) -> Any:
        _announce(SWEEP)
        return iterate(self)

    def noting(change: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(change)
        def change_and_note(self: Any, name: Any, *value: Any) -> None:
            before = environment.as_given(os.fsdecode(name))
            change(self, name, *value)
            environment.note_change(os.fsdecode(name), before, by_a_map=charging.is_observed())

        return change_and_note

    cls.__getitem__, cls.__iter__ = get_aloud, iterate_aloud
    cls.__setitem__, cls.__delitem__ = noting(cls.__setitem__), noting(cls.__delitem__)


class _Arguments(list[str]):
    """Stands in for `sys.argv`. Many libraries ask for the program's name, which does not count."""

    def __init__(self, original: list[str]) -> None:
        super().__init__(original)
        self.original = original

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            sys.audit(ARGUMENTS)
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        sys.audit(ARGUMENTS)
        return super().__iter__()

    def copy(self) -> list[str]:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (super().copy(),)


class _Stat:
    """Stands in for a function of `os`, on which `exists`, `resolve` and the like rest."""

    def __init__(self, name: str, original: Callable[..., Any]) -> None:
        self.__name__, self.original = name, original

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            sys.audit(_EVENTS[self.__name__], path)
        return self.original(path, *arguments, **options)

    # `shutil` looks for the function in sets such as `os.supports_fd`.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self.original

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (os, self.__name__)


def update() -> None:
    """Put the stand-ins in place while any function runs, and the originals back otherwise."""
    with _lock:
        for name in _EVENTS:
            function = getattr(os, name)
            if bool(charging.entered) != isinstance(function, _Stat):
                setattr(os, name, _Stat(name, function) if charging.entered else function.original)
        if charging.entered and type(sys.argv) is list:
            sys.argv = _Arguments(sys.argv)
        elif not charging.entered and isinstance(tapped := sys.argv, _Arguments):
            tapped.original[:] = list.copy(tapped)
            sys.argv = tapped.original
