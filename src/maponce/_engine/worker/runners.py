"""Where concurrent calls run: as tasks on an event loop, or on threads."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from maponce._engine import tuning
from maponce._engine.worker import termination
from maponce._engine.worker.recovery import Call
from maponce._engine.worker.rounds import Round
from maponce._identity.settings import ambient
from maponce._observe import Observer, current_call
from maponce._platform import event_loop


@dataclass(eq=False)
class Flight:
    """One try of one call."""

    call: Call
    round: Round
    deadline: float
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


class Tasks(Runner):
    """The loop runs only inside `wait`, so nothing that the function shares needs a lock."""

    def __init__(self, function: Callable[..., Any], observer: Observer) -> None:
        super().__init__(function, observer)
        self._loop = event_loop()
        self._tasks: dict[Flight, asyncio.Task[None]] = {}
        self._news: asyncio.Future[None] | None = None
        # This thread may be running a loop already: a notebook's, or that of an outer map.
        self._driver = ThreadPoolExecutor(1) if asyncio._get_running_loop() else None
        if self._driver and self._loop.is_running():
            self._loop = self._driver.submit(event_loop).result()

    def start(self, flight: Flight) -> None:
        self._tasks[flight] = self._loop.create_task(self._fly(flight))

    def wait(self, seconds: float) -> None:
        self._drive(self._until_news(seconds))

    def cancel(self, flight: Flight) -> bool:
        return not flight.has_landed and self._tasks[flight].cancel()

    def finish(self) -> list[Flight]:
        landed = super().finish()  # first: a function that catches everything answers a cancel too
        if self._tasks:
            self._drive(self._cancel_all())
        self._landed.clear()
        return landed

    async def _fly(self, flight: Flight) -> None:
        with self._flying(flight):
            flight.result = await self._call(flight)
        self._tasks.pop(flight, None)
        self._wake()

    async def _until_news(self, seconds: float) -> None:
        self._news = self._loop.create_future()
        timer = self._loop.call_later(0 if self._landed else seconds, self._wake)
        await self._news
        timer.cancel()

    def _wake(self) -> None:
        if self._news is not None and not self._news.done():
            self._news.set_result(None)

    async def _cancel_all(self) -> None:
        tasks, self._tasks = list(self._tasks.values()), {}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=tuning.GRACE_SECONDS / 2)

    def _drive(self, work: Coroutine[Any, Any, None]) -> None:
        if self._driver is None:
            self._loop.run_until_complete(work)
        else:
            self._driver.submit(self._loop.run_until_complete, work).result()
