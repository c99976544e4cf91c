"""Everything that depends on the operating system, each with a fallback."""

import functools
import os
import signal
import sys
import threading
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_ORPHAN_CHECK_S = 0.5

CAN_FORK_SAFELY = sys.platform == "linux"


def process_exists(pid: int) -> bool:
    """False only if the process is certainly gone."""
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
    """Differs on another machine and after a reboot. None where the system does not say."""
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
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


def _exit_when_orphaned(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_ORPHAN_CHECK_S)
    os._exit(1)
