"""File locks, which tell whether a process is alive and give short mutexes.

An *owner* is a process that uses the cache. It holds its own lock file until it ends, so a free
lock means a dead owner. Locks only save work: results stay right where they do nothing.
"""

import atexit
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache as memoized
from pathlib import Path
from typing import TYPE_CHECKING

from maponce._digest import digest_of
from maponce._platform import process_exists
from maponce._store.layout import Cache

if TYPE_CHECKING:
    from filelock import BaseFileLock

# A mutex is held for about a millisecond. One that is held this long has a stopped holder.
MUTEX_PATIENCE_S = 5.0
# The holder of a turn shows every so often that it runs. After six missed signs it is passed over.
_TURN_SIGN_S = 10.0

TURN_LOCK = "turn.lock"

_stuck: set[Path] = set()  # mutexes that timed out last time, and are not waited for again
_owner_locks: dict[Path, "BaseFileLock | None"] = {}
_owner_guards: dict[int, threading.RLock] = {}


def own_name() -> str:
    """Return the owner name of this process, which no other process has had or will have."""
    return _name_of(os.getpid())


def sign_in(cache: Cache) -> str:
    """Hold this process's owner lock from now until exit, and return its name."""
    path = cache.owner_lock(own_name())
    with _owner_guards.setdefault(os.getpid(), threading.RLock()):
        if path not in _owner_locks or not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            lock = _try_lock(path)
            # Some network filesystems grant every request. Their locks prove nothing.
            _owner_locks[path] = lock if lock and _is_held(path) else None
            atexit.register(_sign_out, path, os.getpid())
    return own_name()


def is_alive(cache: Cache, owner: str) -> bool | None:
    """Whether a process lives, or None if that cannot be told from here."""
    if owner == own_name():
        return True
    path = cache.owner_lock(owner)
    its_host, pid, _ = owner.split(".")
    # A lock file that is gone says nothing: someone may have cleared the folder.
    if is_held := _is_held(path) if path.exists() else None:
        return True
    if its_host != host():
        return None
    with suppress(OSError):
        if is_held is not None and _owner_locks.get(cache.owner_lock(sign_in(cache))):
            return False  # locks work here, and nobody holds this one
    return None if process_exists(int(pid)) else False


@contextmanager
def mutex(cache: Cache, key: str) -> Iterator[None]:
    """Exclude other holders of the key. If the lock cannot be had in time, go on without it."""
    path = cache.mutex(key)
    lock = _try_lock(path, 0 if path in _stuck else MUTEX_PATIENCE_S)
    (_stuck.discard if lock else _stuck.add)(path)
    try:
        yield
    finally:
        if lock:
            with suppress(OSError):
                lock.release()


@contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Wait for other processes' turns in a folder, however long, and then have one's own.

    As with a mutex, the block also runs if locks do not work or their holder has stopped.
    """
    lock, over = _new_lock(folder / TURN_LOCK), threading.Event()

    def show_signs_of_life() -> None:
        while not over.wait(_TURN_SIGN_S):
            with suppress(OSError):
                os.utime(folder)

    with suppress(OSError):
        os.utime(folder)
    with suppress(OSError, NotImplementedError):
        while not lock.is_locked and time.time() - folder.stat().st_mtime < 6 * _TURN_SIGN_S:
            with suppress(TimeoutError):
                lock.acquire(timeout=_TURN_SIGN_S)
    threading.Thread(target=show_signs_of_life, name="maponce-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        over.set()
        with suppress(OSError):
            lock.release()


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Wait for a lock among a user's files, and leave no file. Without locks the block runs too."""
    lock = _new_lock(path)
    with suppress(OSError, NotImplementedError):
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()  # while it is held, so that a waiter sees that it must start anew
        with suppress(OSError):
            lock.release()


def _try_lock(path: Path, patience: float = 0) -> "BaseFileLock | None":
    lock = _new_lock(path)
    try:
        lock.acquire(timeout=patience, poll_interval=0.001)
    except (OSError, NotImplementedError):
        return None
    return lock


def _is_held(path: Path) -> bool | None:
    """Whether someone holds a lock, or None if we may not try it, as with another user's."""
    try:
        with _new_lock(path).acquire(timeout=0):
            return False
    except TimeoutError:
        return True
    except (OSError, NotImplementedError):
        return None


def _new_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # not needed by `import maponce`

    return FileLock(path, thread_local=False, preserve_lock_file=True)


def _sign_out(path: Path, pid: int) -> None:
    if pid == os.getpid():
        with suppress(OSError):
            if lock := _owner_locks.pop(path, None):
                lock.release()
            path.unlink()


@memoized
def _name_of(pid: int) -> str:
    return f"{host()}.{pid}.{os.urandom(4).hex()}"


@memoized
def host() -> str:
    return digest_of(platform.node())[:8]
