"""Everything that depends on the operating system, each with a fallback."""

import functools
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, AnyStr, TypeVar, cast

if TYPE_CHECKING:
    import asyncio
    import ctypes

_T = TypeVar("_T")
_PR_SET_PDEATHSIG = 1

CAN_FORK_SAFELY = sys.platform == "linux"
MOST_HANDLES_IN_A_WAIT = 60 if os.name == "nt" else sys.maxsize


def process_exists(pid: int) -> bool:
    """Whether a process may be running: False only if it is certainly gone."""
    if os.name != "posix":
        return True  # on Windows, signal 0 would be Ctrl-C
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except (PermissionError, OverflowError):
        pass
    return True


@functools.cache
def boot_id() -> str | None:
    """Return an id that differs between machines and boots, or None if the system has none."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None


def force_to_disk(path: str | os.PathLike[str]) -> None:
    with open(path, "rb" if os.name == "posix" else "r+b") as file:  # Windows needs write access
        os.fsync(file.fileno())


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def die_with_parent(parent_pid: int) -> None:
    """End this process when its parent ends, however that happens.

    On Linux the signal also comes when the *thread* that started this process ends.
    """
    if sys.platform == "linux":
        import ctypes

        if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)) == 0:
            if os.getppid() != parent_pid:
                os._exit(1)
            return
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    for library in filter(None, map(sys.modules.get, ("multiprocess", "multiprocessing"))):
        if parent := library.parent_process():
            parent.join()
            os._exit(1)


def after_fork(action: Callable[[], None]) -> Callable[[], None]:
    """Run this in each forked child, where there are forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)
    return action


def event_loop() -> "asyncio.AbstractEventLoop":
    """This thread's loop for all maps, since clients and semaphores stay bound to their first."""
    return _loop_of(os.getpid(), threading.get_ident())


@functools.cache
def _loop_of(_pid: int, _thread: int) -> "asyncio.AbstractEventLoop":
    import asyncio

    return asyncio.new_event_loop()


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """A regular expression that few maps need. It is compiled when it is first used."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(source, flags))


class _LazyPattern:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self._source, self._flags), name)
        return found


def cached_property(method: Callable[[Any], _T]) -> functools.cached_property[_T]:
    """Make a `functools.cached_property` without 3.11's lock, which a fork can inherit held."""
    made = functools.cached_property(method)
    vars(made)["lock"] = nullcontext()
    return made


@contextmanager
def folder_lock(folder: Path, *, shared: bool = False) -> Iterator[bool]:
    """Lock a folder itself, which leaves no lock file, and say whether the system could."""
    locked = False
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
                locked = True
        yield locked


def open_for_writing() -> set[str]:
    """The real paths that this process is writing to, such as its log. Known on Linux only."""
    found = set()
    with suppress(OSError):
        for number in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                link = f"/proc/self/fd/{number}"
                if os.lstat(link).st_mode & (stat.S_IRUSR | stat.S_IWUSR) == stat.S_IWUSR:
                    found.add(os.readlink(link))
    return found


def loaded_libraries(prefix: str) -> "list[ctypes.CDLL]":
    """The shared libraries in this process whose file names start so. Known on Linux only."""
    import ctypes

    found = []
    with suppress(OSError):
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
        paths = {line.split(None, 5)[5] for line in maps.splitlines() if f"/{prefix}" in line}
        for path in paths:
            with suppress(OSError):  # deleted since, or no library
                found.append(ctypes.CDLL(path, os.RTLD_NOLOAD))
    return found


def was_replaced(library: str) -> bool:
    """Whether a shared library was rebuilt after this process loaded it. Known on Linux only."""
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            return f"{os.path.realpath(library)} (deleted)" in maps.read()
    except OSError:
        return False
