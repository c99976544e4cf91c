"""Workers as child processes, supervised directly: a Pool never returns a dead worker's task."""

import importlib.util
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import current_process
from types import ModuleType
from typing import Any, NamedTuple

from maponce._engine import tuning
from maponce._engine.scheduling.executors import forking
from maponce._engine.scheduling.executors.child import serve
from maponce._engine.scheduling.executors.errors import unpack_reply
from maponce._engine.spec import Job
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Death, Reply, Task
from maponce._identity import Identity
from maponce._observe.state import watch_of
from maponce._platform import MOST_HANDLES_IN_A_WAIT, after_fork, usable_cores

_EXIT_PATIENCE_S = 2.0

_starting = threading.Lock()


class _Child(NamedTuple):
    process: Any
    connection: Any


class LocalPool:
    """Runs tasks in child processes, one for each lane.

    A worker starts when its lane gets a task, so a map with no work starts none. Each task is
    answered by one `Reply` or one `Death`, and no worker outlives this process.
    """

    def __init__(self, job: Job, identity: Identity, size: int) -> None:
        self._job, self._identity, self._size = job, identity, size
        self._children: dict[int, _Child] = {}
        self._busy: set[int] = set()
        self._interrupted: set[int] = set()
        self._unsent: dict[int, list[bytes]] = {}
        self._shipment: list[bytes] = []
        self._library = _process_library()
        self._began = time.monotonic()
        if shipment := forking.shipment_unless_forked(job, identity):
            self._shipment = [pickle.dumps(job), shipment]

    def lanes(self, calls_left: int) -> range:
        """Return the lanes that may take work. Those beyond the cores join only a long job."""
        is_long = len(self._job.table) > self._size * tuning.FIRST_TASK_ROWS
        is_young = time.monotonic() - self._began < tuning.EXTRA_WORKERS_AFTER_SECONDS
        if is_long and is_young and not self._job.spec.with_rank:
            return range(min(self._size, usable_cores()))
        return range(self._size)

    def submit(self, lane: int, task: Task) -> None:
        messages = [pickle.dumps(task)]
        if lane not in self._children:
            self._children[lane] = self._start(lane)
            messages = [*self._shipment, *messages]
        self._busy.add(lane)
        if len(messages) > 1:  # sending blocks until the child is up: let the others start first
            self._unsent[lane] = messages
        else:
            self._send(lane, messages)

    def wait(self, seconds: float) -> list[tuple[int, Reply | Death]]:
        while self._unsent:
            with termination.allowing_ctrl_c():
                self._send(*self._unsent.popitem())
        children = self._children.values()
        ends = [end for child in children for end in (child.connection, child.process.sentinel)]
        if not ends:
            time.sleep(seconds)
            return []
        ready = self._library.connection.wait(ends[:MOST_HANDLES_IN_A_WAIT], seconds)
        news: list[tuple[int, Reply | Death]] = []
        for lane, child in list(self._children.items()):
            is_unwatched = len(ends) > MOST_HANDLES_IN_A_WAIT and child.connection.poll()
            if child.connection in ready or is_unwatched or not child.process.is_alive():
                self._busy.discard(lane)
                news.append((lane, self._receive(lane, child)))
        return news

    def interrupt(self, lane: int) -> None:
        if lane in self._busy and lane not in self._interrupted and os.name == "posix":
            self._interrupted.add(lane)
            self._children[lane].process.terminate()

    def dismiss(self, lane: int) -> None:
        self._busy.discard(lane)
        self._reap(lane, 0)

    def close(self) -> None:
        for lane, child in self._children.items():
            if lane in self._busy:
                child.process.kill()
            else:
                self._send(lane, [b""])
        deadline = time.monotonic() + _EXIT_PATIENCE_S
        while self._children:
            self._reap(next(iter(self._children)), max(0.0, deadline - time.monotonic()))

    def _start(self, lane: int) -> _Child:
        forks = not self._shipment
        context = self._library.get_context("fork" if forks else "spawn")
        ours, theirs = context.Pipe()
        threads = max(1, usable_cores() // self._size)
        inherited = (self._job, self._identity) if forks else None
        if forks:
            # What each would otherwise work out for itself.
            self._job.table.resolve_rows()
            watch_of(self._identity)
            forking.stop_openmp_threads()
        # A `Manager` of the standard module admits only processes that have its key.
        key = bytes(current_process().authkey)
        arguments = theirs, os.getpid(), key, lane, threads, inherited
        process = context.Process(target=serve, args=arguments)
        with _ready_to_start(self._library, forks):
            process.start()
        theirs.close()
        return _Child(process, ours)

    def _send(self, lane: int, messages: list[bytes]) -> None:
        with suppress(OSError):  # `wait` reports the death
            for message in messages:
                self._children[lane].connection.send_bytes(message)

    def _receive(self, lane: int, child: _Child) -> Reply | Death:
        with suppress(EOFError, OSError):
            if child.connection.poll():
                return unpack_reply(child.connection.recv_bytes())
        code = self._reap(lane, _EXIT_PATIENCE_S)
        if code >= 0:
            return Death(f"exited with status {code}")
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return Death(f"was killed by {name}")

    def _reap(self, lane: int, patience: float) -> int:
        process, connection = self._children.pop(lane)
        self._interrupted.discard(lane)
        process.join(patience)
        process.kill()
        process.join()
        connection.close()
        return int(process.exitcode or 0)


def _process_library() -> Any:
    """Import `multiprocess`, or the standard module on a Python that it has no release for."""
    name = next(filter(importlib.util.find_spec, forking.PROCESS_LIBRARIES))
    importlib.import_module(f"{name}.connection")
    return sys.modules[name]


@contextmanager
def _ready_to_start(library: Any, forks: bool) -> Iterator[None]:
    """Let a worker start from a daemon or a script with no main guard, and leave no trace of it.

    Starting a process would otherwise fix the start method, which the user may yet want to set.
    """
    current, main = library.current_process(), sys.modules["__main__"]
    with _starting, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork.* may lead to deadlocks", DeprecationWarning)
        was_daemon, method = current.daemon, library.get_start_method(allow_none=True)
        current.daemon = False  # ours cannot be orphaned: they die with their parent
        if not forks:  # or the child would run the user's script again
            sys.modules["__main__"] = ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            current.daemon = was_daemon
            library.set_start_method(method, force=True)


@after_fork
def _unlock_in_child() -> None:
    global _starting
    _starting = threading.Lock()
