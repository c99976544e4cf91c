"""Calling a plain function on one row or batch after the other."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from maponce._arrow.unify import MixedTypesError
from maponce._engine import tuning
from maponce._engine.spec import Job, Rows
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Task
from maponce._engine.worker.recovery import Call, Recovery, is_failure
from maponce._engine.worker.rounds import Emit, Round
from maponce._memory import QUICK_SECONDS, collecting_rarely
from maponce._observe import Observer, current_call

_WINDOWS_SIZED_AT_ONCE = 8


class SerialCaller:
    """Retries come before new rows, so a function with state sees its rows in order."""

    abandoned = 0

    def __init__(
        self,
        job: Job,
        function: Callable[..., Any],
        new_round: Callable[[Rows], Round],
        observer: Observer,
        recovery: Recovery,
        emit: Emit,
    ) -> None:
        self._job, self._function, self._new_round = job, function, new_round
        self._observer, self._recovery, self._emit = observer, recovery, emit
        self._again: deque[Call] = deque()
        self._read = job.table  # the columns that the last window read
        self._fitting = 0  # so many of the task's next rows are known to fit in one window
        self._is_quick = False  # the last window
        first = 1 if observer.awaits_loads else min(tuning.FIRST_WINDOW_ROWS, job.window_rows)
        self._size = first if job.is_row_wise else job.unit

    @property
    def under_way(self) -> list[Rows]:
        return [call.rows for call in self._again]

    def run(self, task: Task) -> int:
        started, deadline, self._fitting = 0, time.monotonic() + task.seconds, 0
        with _alarm(task.seconds) as stop:
            while self._again or started < len(task.rows):
                began = time.monotonic()
                with collecting_rarely(self._is_quick):
                    if not self._again:
                        rows = task.rows[started:]
                        done = self._make(Call(rows[: self._window_size(rows)]), task, stop)
                        started, self._fitting = started + done, self._fitting - done
                    elif self._again[0].due <= began:
                        self._make(self._again.popleft(), task, stop)
                    else:
                        time.sleep(max(0, min(self._again[0].due, deadline) - began))
                self._is_quick = time.monotonic() - began < QUICK_SECONDS
                if stop or termination.is_requested() or self._recovery.has_much_to_report(task):
                    break
        return started

    def give_up(self) -> None:
        self._again.clear()

    def _make(self, call: Call, task: Task, stop: list[bool]) -> int:
        """Make the calls on one window. Return how many of its rows have been dealt with."""
        round_, began = self._new_round(call.rows), time.monotonic()
        results, error = self._results_of(round_, stop)
        done, fault = round_.conclude(results, task.final_types, self._emit)
        if self._job.is_row_wise:
            self._resize(round_, done, time.monotonic() - began)
        if fault is None and error is None:
            return done if self._job.is_row_wise else len(call.rows)
        if isinstance(error, termination.Terminated):
            raise error
        if self._job.is_row_wise and round_.window.is_undecodable and len(call.rows) > 1:
            self._size = len(call.rows) // 2  # the bad cell may be another row's: look closer
            return done
        if done and isinstance(fault, MixedTypesError) and self._job.policy.is_tolerant:
            return done  # it may clash only with its neighbours, which is no failure of this row
        failed = call._replace(rows=round_.rows_of_call(done))
        if error is not None and (fault is None or not is_failure(error)):
            round_.blame(error, len(results))
            again = self._recovery.after(failed, error)
        else:
            assert fault is not None
            again = self._recovery.after(failed, fault, may_pass=False)
        self._again.extendleft(reversed(again))
        return done + len(failed.rows)

    def _results_of(
        self, round_: Round, stop: list[bool]
    ) -> tuple[list[Any], BaseException | None]:
        results: list[Any] = []
        trusted: list[int] = []  # a function that catches everything would answer even an interrupt

        def break_off() -> bool:
            trusted.append(len(results))
            stop.append(True)
            return True

        with self._observer:
            token = current_call.set(lambda: int(round_.rows_of_call(len(results))[0]))
            try:
                with termination.interrupting(break_off):
                    round_.call(self._function, results, stop)
            except BaseException as error:
                if not trusted:
                    return results, error
            finally:
                current_call.reset(token)
        return (results[: trusted[0]], termination.Terminated()) if trusted else (results, None)

    def _window_size(self, rows: Rows) -> int:
        """Keep what is decoded at one time small, also where large rows follow small ones."""
        if not self._job.is_row_wise:
            return self._size
        if self._fitting < self._size:
            ahead = rows[: _WINDOWS_SIZED_AT_ONCE * self._size]
            self._fitting = self._read.rows_within(ahead, tuning.WINDOW_BYTES)
        return min(self._size, self._fitting)

    def _resize(self, round_: Round, done: int, seconds: float) -> None:
        """Follow the function's pace, and the weight of the media that it decodes."""
        if self._read.columns.keys() != (names := round_.window.arrays.keys()):
            self._read, self._fitting = self._job.table.only(names), 0
        paced = int(done * tuning.WINDOW_SECONDS / max(seconds, 1e-6))
        wanted = min(4 * self._size, max(paced, min(4 * done, tuning.USUAL_WINDOW_ROWS)))
        fitting = tuning.WINDOW_BYTES * len(round_.window.rows) // (round_.window.media_bytes() + 1)
        self._size = max(1, min(wanted, fitting, self._job.window_rows))


@contextmanager
def _alarm(seconds: float) -> Iterator[list[bool]]:
    """A list that stops being empty when the time is up."""
    rung: list[bool] = []
    timer = threading.Timer(seconds, rung.append, [True])
    timer.daemon = True
    timer.start()
    try:
        yield rung
    finally:
        timer.cancel()
