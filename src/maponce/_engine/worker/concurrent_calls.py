"""Calls that run side by side, or against the clock. Each answer is emitted as it arrives."""

import heapq
import itertools
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any

from maponce._engine.spec import Job, Rows
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Task
from maponce._engine.worker.recovery import Call, Recovery
from maponce._engine.worker.rounds import Emit, Round, calls_at_once, is_async
from maponce._engine.worker.runners import TICK_SECONDS, Flight, Runner, Tasks, Threads
from maponce._observe import Observer


class ConcurrentCaller:
    """Calls stay under way from one `run` to the next, so no task ends in a lull."""

    def __init__(
        self,
        job: Job,
        function: Callable[..., Any],
        new_round: Callable[[Rows], Round],
        observer: Observer,
        recovery: Recovery,
        emit: Emit,
    ) -> None:
        self._job, self._new_round = job, new_round
        self._recovery, self._emit = recovery, emit
        kind = Tasks if is_async(function) else Threads
        self._runner: Runner = kind(function, observer)
        self._limit = calls_at_once(job, function)
        self._flying: dict[Flight, None] = {}  # oldest first
        self._again: list[tuple[float, int, Call]] = []  # a heap
        self._serial = itertools.count()
        self._task: Task

    @property
    def under_way(self) -> list[Rows]:
        return [each.call.rows for each in self._flying] + [call.rows for *_, call in self._again]

    @property
    def abandoned(self) -> int:
        return self._runner.abandoned

    def run(self, task: Task) -> int:
        self._task = task
        started, deadline = 0, time.monotonic() + task.seconds
        while True:
            started += self._launch(task.rows[started:])
            wants_rows = len(task.rows) and started == len(task.rows) and self._has_room()
            if wants_rows or not (self._flying or self._again):
                return started
            self._land(self._seconds_to_wait(deadline))
            is_late = time.monotonic() > deadline
            if is_late or termination.is_requested() or self._recovery.has_much_to_report(task):
                return started

    def give_up(self) -> None:
        for flight in self._runner.finish():
            if flight in self._flying and flight.error is None:
                with suppress(Exception):  # the map is ending with an earlier error
                    self._settle(flight)
        self._flying.clear()
        self._again.clear()

    def _has_room(self) -> bool:
        """A call that waits to be retried keeps its place, or a throttled server would get more."""
        return len(self._flying) + len(self._again) < self._limit

    def _launch(self, rows: Rows) -> int:
        now, taken = time.monotonic(), 0
        while self._again and self._again[0][0] <= now and len(self._flying) < self._limit:
            self._start(heapq.heappop(self._again)[-1])
        while taken < len(rows) and self._has_room():
            call = Call(rows[taken : taken + self._job.unit])
            self._start(call)
            taken += len(call.rows)
        return taken

    def _start(self, call: Call) -> None:
        flight = Flight(call, self._new_round(call.rows))
        self._flying[flight] = None
        self._runner.start(flight)

    def _seconds_to_wait(self, deadline: float) -> float:
        may_retry = self._again and len(self._flying) < self._limit
        until = min(deadline, self._again[0][0] if may_retry else math.inf)
        return max(0.0, min(until - time.monotonic(), TICK_SECONDS))

    def _land(self, seconds: float) -> None:
        self._runner.wait(seconds)
        while (flight := self._runner.next_landed()) is not None:
            if flight in self._flying:  # and has not been given up
                self._settle(flight)
        limit = self._job.policy.timeout or math.inf
        too_early = time.monotonic() - limit
        for flight in list(itertools.takewhile(lambda each: each.began < too_early, self._flying)):
            where = _traceback_through(self._runner.frames_of(flight))
            if self._runner.cancel(flight):
                error = TimeoutError(f"no answer within timeout={limit:g} seconds")
                self._fail(flight, error.with_traceback(where))

    def _settle(self, flight: Flight) -> None:
        if flight.error is not None:
            self._fail(flight, flight.error)
            return
        del self._flying[flight]
        _, fault = flight.round.conclude([flight.result], self._task.final_types, self._emit)
        if fault is not None:
            self._put_off(self._recovery.after(flight.call, fault, may_pass=False))

    def _fail(self, flight: Flight, error: BaseException) -> None:
        del self._flying[flight]
        flight.round.blame(error, 0)
        self._put_off(self._recovery.after(flight.call, error))

    def _put_off(self, calls: list[Call]) -> None:
        for call in calls:
            heapq.heappush(self._again, (call.due, next(self._serial), call))


def _traceback_through(frames: Iterable[FrameType]) -> TracebackType | None:
    inner = None
    for frame in reversed(list(frames)):
        inner = TracebackType(inner, frame, frame.f_lasti, frame.f_lineno or 0)
    return inner
