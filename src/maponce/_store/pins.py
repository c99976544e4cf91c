"""Pins: the files by which a process tells `gc` that it uses a folder of the cache."""

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from maponce._platform import after_fork
from maponce._store import layout, locks
from maponce._store.layout import Cache

# How long a pin counts when locks cannot tell whether its owner lives.
_UNKNOWN_OWNER_LIFE_S = 7 * 24 * 3600

# All of a process's pins on one folder share a file, which goes with the last of them.
_holders: Counter[Path] = Counter()
_last_actions: dict[Path, Callable[[], None]] = {}
_guard = threading.RLock()  # re-entrant, since the garbage collector can end a pin anywhere


@after_fork
def _renew_guard() -> None:
    global _guard
    _guard = threading.RLock()


class Pin:
    """Keeps `gc` away from a folder for as long as this object lives.

    Making one raises `OSError` if the cache is read-only or the folder is gone. A pin that is
    unpickled pins the folder for the process that receives it.
    """

    def __init__(self, cache: Cache, folder: Path) -> None:
        self._cache = cache
        self._file = folder / f"{locks.sign_in(cache)}.pin"
        with _guard:
            _holders[self._file] += 1
        weakref.finalize(self, _release, self._file, os.getpid())
        self._file.touch()

    def at_end(self, action: Callable[[], None]) -> None:
        """Do this when the process's last pin on the folder goes, or at exit."""
        _last_actions[self._file] = action

    def __reduce__(self) -> tuple[Any, ...]:
        return try_pin, (self._cache, self._file.parent)


def try_pin(cache: Cache, folder: Path) -> Pin | None:
    """Pin a folder, or return None if the cache is read-only or the folder is gone."""
    try:
        return Pin(cache, folder) if folder.is_dir() else None
    except OSError:
        return None


def users(cache: Cache, folder: Path) -> list[str]:
    """Return the owners that have pinned a folder and may be alive."""
    found = []
    for match in filter(None, map(layout.PIN.fullmatch, layout.names_in(folder))):
        is_alive = locks.is_alive(cache, match[1])
        with suppress(OSError):
            age = time.time() - (folder / match[0]).stat().st_mtime
            if is_alive or (is_alive is None and age < _UNKNOWN_OWNER_LIFE_S):
                found.append(match[1])
    return found


def _release(file: Path, pid: int) -> None:
    if pid != os.getpid():  # a forked child has copies of its parent's pins
        return
    with _guard, suppress(OSError):
        _holders[file] -= 1
        if not _holders[file]:
            del _holders[file]
            action = _last_actions.pop(file, None)
            file.unlink(missing_ok=True)
            if action:
                action()
