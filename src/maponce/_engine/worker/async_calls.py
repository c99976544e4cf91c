"""Calling an `async def` function on many rows at once, with the results kept in order."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.spec import Job
from maponce._engine.worker.calls import Emit, Round, bound_function
from maponce._identity import Identity
from maponce._observe import Observer

_ROWS_PER_ROUND = 16


class AsyncCaller:
    """Calls stay under way from one `run` to the next, so no task ends in a lull."""

    def __init__(self, job: Job, identity: Identity, rank: int | None, observer: Observer) -> None:
        self.promised = 0
        self._new_round = partial(Round, job, identity, rank, job.worth_watching())
        self._function = bound_function(identity)
        self._observer = observer
        self._rows = _ROWS_PER_ROUND if job.is_row_wise else job.unit
        self._lookahead = job.async_lookahead
        self._slots = asyncio.Semaphore(tuning.ASYNC_CALLS)
        self._loop = _loop_for(os.getpid(), threading.get_ident())
        self._under_way: deque[tuple[Round, list[asyncio.Task[Any]]]] = deque()

    def run(self, span: range, seconds: float, final_types: Features, emit: Emit) -> None:
        deadline = time.monotonic() + seconds
        if not self._under_way:
            self.promised = span.start
        while span:
            with self._observer:
                self._launch(span[: self._lookahead])
                round_, tasks = self._under_way[0]
                if not all(task.done() for task in tasks):
                    self._drive(asyncio.wait(tasks, timeout=max(0.0, deadline - time.monotonic())))
            if all(task.done() for task in tasks):
                self._under_way.popleft()
                round_.conclude(*_results_of(tasks), final_types, emit)
                span = span[len(round_.window.rows) :]
            if time.monotonic() > deadline:
                return

    def abandon(self) -> None:
        tasks = [task for _, tasks in self._under_way for task in tasks]
        self._under_way.clear()
        self.promised = 0
        if tasks:
            self._drive(_cancel(tasks))

    def _launch(self, span: range) -> None:
        while self.promised < span.stop:
            rows = range(self.promised, min(self.promised + self._rows, span.stop))
            round_ = self._new_round(rows)
            tasks = [
                self._loop.create_task(self._call(given))
                for given in zip(*round_.arguments(), strict=False)
            ]
            self._under_way.append((round_, tasks))
            self.promised = rows.stop

    async def _call(self, arguments: tuple[Any, ...]) -> Any:
        async with self._slots:
            result = await self._function(*arguments)
        return result.copy() if type(result) is dict else result  # it may be filled again

    def _drive(self, work: Coroutine[Any, Any, Any]) -> None:
        if asyncio._get_running_loop() is None:
            self._loop.run_until_complete(work)
            return
        with ThreadPoolExecutor(1) as thread:  # a notebook's own loop has this thread
            thread.submit(self._loop.run_until_complete, work).result()


@cache
def _loop_for(pid: int, thread: int) -> asyncio.AbstractEventLoop:
    """One loop for all maps, since the user's clients and semaphores are bound to the first."""
    return asyncio.new_event_loop()


def _results_of(tasks: list[asyncio.Task[Any]]) -> tuple[list[Any], BaseException | None]:
    errors = [asyncio.CancelledError() if task.cancelled() else task.exception() for task in tasks]
    first = next((at for at, error in enumerate(errors) if error is not None), len(tasks))
    return [task.result() for task in tasks[:first]], next(iter(errors[first:]), None)


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    done, _ = await asyncio.wait(tasks, timeout=tuning.GRACE_SECONDS)
    _results_of(list(done))  # marks their exceptions as seen
