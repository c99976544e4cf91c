"""Where concurrent calls run: as tasks on an event loop, or on threads."""

import asyncio
import contextvars
import math
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import dropwhile
from queue import SimpleQueue
from types import FrameType
from typing import Any

from maponce._engine import tuning
from maponce._engine.worker import termination
from maponce._engine.worker.recovery import Call
from maponce._engine.worker.rounds import Round
from maponce._frozen import mutable
from maponce._identity.settings import ambient
from maponce._observe import Observer, current_call
from maponce._platform import event_loop

TICK_SECONDS = 0.05  # the longest that a timeout or a signal goes unnoticed


@mutable
class Flight:
    """One try of one call."""

    call: Call
    round: Round
    began: float = math.inf  # by `time.monotonic`; waiting for its turn is not the call's time
    thread: int = 0
    result: Any = None
    error: BaseException | None = None
    has_landed: bool = False


class Runner:
    abandoned = 0  # calls that were cancelled, and could not be ended

    def __init__(self, function: Callable[..., Any], observer: Observer) -> None:
        self._function, self._observer = function, observer
        self._landed: deque[Flight] = deque()

    def start(self, flight: Flight) -> None:
        raise NotImplementedError

    def wait(self, seconds: float) -> None:
        """Return when a flight has landed, or the time is up."""
        raise NotImplementedError

    def frames_of(self, flight: Flight) -> Iterator[FrameType]:
        """Where a call is at this moment, from the outside in."""
        raise NotImplementedError

    def cancel(self, flight: Flight) -> bool:
        """False if it has just landed."""
        raise NotImplementedError

    def finish(self) -> list[Flight]:
        """Cancel what is running, and return what had landed. The runner can be used again."""
        return list(iter(self.next_landed, None))

    def next_landed(self) -> Flight | None:
        return self._landed.popleft() if self._landed else None

    @contextmanager
    def _flying(self, flight: Flight) -> Iterator[None]:
        flight.thread, flight.began = threading.get_ident(), time.monotonic()
        try:
            with self._observer:
                token = current_call.set(int(flight.call.rows[0]))
                try:
                    yield
                finally:
                    current_call.reset(token)
            if termination.has_come():  # which may have cut short a program that the call ran
                raise termination.Terminated
            if type(flight.result) is dict:  # the function may fill it again
                flight.result = flight.result.copy()
        except BaseException as error:
            flight.error = error
        flight.has_landed = True
        self._landed.append(flight)

    def _call(self, flight: Flight) -> Any:
        return self._function(*next(zip(*flight.round.arguments(), strict=False)))


class Threads(Runner):
    """Daemon threads, unlike those of an executor: one that hangs must not keep the process."""

    def __init__(self, function: Callable[..., Any], observer: Observer) -> None:
        super().__init__(function, observer)
        self._queue: SimpleQueue[Flight | None] = SimpleQueue()
        self._has_news = threading.Event()
        self._threads = 0
        self._busy: set[Flight] = set()
        self._cancelled: list[Flight] = []

    @property
    def abandoned(self) -> int:  # type: ignore[override]
        return sum(not flight.has_landed for flight in self._cancelled)

    def start(self, flight: Flight) -> None:
        self._busy.add(flight)
        if len(self._busy) > self._threads:
            self._threads += 1
            context = contextvars.copy_context()
            threading.Thread(
                target=context.run,
                args=(self._serve, self._queue, ambient.thread_initializer()),
                daemon=True,
            ).start()
        self._queue.put(flight)

    def wait(self, seconds: float) -> None:
        if not self._landed:
            self._has_news.wait(seconds)
        self._has_news.clear()

    def frames_of(self, flight: Flight) -> Iterator[FrameType]:
        innermost = sys._current_frames().get(flight.thread)
        frames = [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []
        return dropwhile(lambda frame: frame.f_code is not self._call.__code__, reversed(frames))

    def cancel(self, flight: Flight) -> bool:
        self._cancelled = [each for each in (*self._cancelled, flight) if not each.has_landed]
        return flight in self._cancelled

    def next_landed(self) -> Flight | None:
        if (flight := super().next_landed()) is not None:
            self._busy.discard(flight)
        return flight

    def finish(self) -> list[Flight]:
        for _ in range(self._threads):
            self._queue.put(None)
        self._queue, self._threads, self._busy = SimpleQueue(), 0, set()
        return super().finish()

    def _serve(self, queue: SimpleQueue[Flight | None], take_on_modes: Callable[[], None]) -> None:
        take_on_modes()  # such as torch's autocast, which each thread has for itself
        for flight in iter(queue.get, None):
            with self._flying(flight):
                flight.result = self._call(flight)
            self._has_news.set()


class _Pause(SystemExit):
    """Leaves the loop between two tasks, as only this base class and `KeyboardInterrupt` do."""


class Tasks(Runner):
    """The loop runs only inside `wait`, so nothing that the function shares needs a lock."""

    def __init__(self, function: Callable[..., Any], observer: Observer) -> None:
        super().__init__(function, observer)
        self._loop = event_loop()
        self._tasks: dict[Flight, asyncio.Task[None]] = {}
        self._until = 0.0
        self._driver: ThreadPoolExecutor | None = None
        if asyncio._get_running_loop():  # a notebook's, or that of an outer map
            self._driver = ThreadPoolExecutor(1, initializer=ambient.thread_initializer())
            if self._loop.is_running():
                self._loop = self._driver.submit(event_loop).result()

    def start(self, flight: Flight) -> None:
        self._tasks[flight] = self._loop.create_task(self._fly(flight))

    def wait(self, seconds: float) -> None:
        if self._driver is None:
            with termination.interrupting(lambda: asyncio.current_task(self._loop) is not None):
                self._run_loop(seconds)
        else:
            self._driver.submit(self._run_loop, seconds).result()

    def frames_of(self, flight: Flight) -> Iterator[FrameType]:
        awaited: Any = self._tasks[flight].get_coro() if flight in self._tasks else None
        while frame := getattr(awaited, "cr_frame", None):
            yield frame
            awaited = awaited.cr_await

    def cancel(self, flight: Flight) -> bool:
        return not flight.has_landed and self._tasks[flight].cancel()

    def finish(self) -> list[Flight]:
        landed = super().finish()  # first: a function that catches everything answers a cancel too
        tasks, self._tasks = [task for task in self._tasks.values() if task.cancel()], {}
        deadline = time.monotonic() + tuning.GRACE_SECONDS / 2
        while not all(task.done() for task in tasks) and time.monotonic() < deadline:
            self.wait(TICK_SECONDS)
        self._landed.clear()
        return landed

    async def _fly(self, flight: Flight) -> None:
        with self._flying(flight):
            flight.result = await self._call(flight)
        task = self._tasks.pop(flight, None)
        self._loop.stop()
        # That first runs every task that is ready, which takes long if the function blocks.
        if task and (time.monotonic() > self._until + TICK_SECONDS or termination.has_come()):
            raise _Pause(task)

    def _run_loop(self, seconds: float) -> None:
        self._until = time.monotonic() + seconds
        timer = self._loop.call_later(seconds, self._loop.stop)
        try:
            self._loop.run_forever()
        except _Pause as pause:
            pause.args[0].exception()  # or asyncio would log that nobody has looked at it
        finally:
            timer.cancel()
