"""Calling the user's function on a stretch of rows."""

import gc
import inspect
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, Protocol, TypeAlias

from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.spec import Job
from maponce._engine.worker.collect import Collector
from maponce._engine.worker.lazy_rows import (
    FilterRow,
    Lazy,
    LazyBatch,
    LazyRow,
    Window,
    call_on_views,
    views_of,
)
from maponce._engine.worker.outputs import Output
from maponce._identity import Identity
from maponce._messages import rows_text
from maponce._observe import Observer

Emit: TypeAlias = Callable[[Window, Output], None]


class Caller(Protocol):
    promised: int  # calls are under way up to this row

    def run(self, span: range, seconds: float, final_types: Features, emit: Emit) -> None:
        """Emit outputs from the start of the span on, until it ends or the time is up."""

    def abandon(self) -> None:
        """Give up the calls that are under way."""


class Round:
    """The calls on one window: their arguments, and what to make of their results.

    A worker's rounds share `watched`. A column leaves it once it has been written.
    """

    def __init__(
        self, job: Job, identity: Identity, rank: int | None, watched: set[str], span: range
    ) -> None:
        self.window = Window(job.table, span, watched)
        self._job, self._identity, self._rank, self._watched = job, identity, rank, watched
        self._is_one_call = not job.is_row_wise

    def call(self, function: Callable[..., Any], results: list[Any], time_is_up: Sized) -> None:
        spec = self._job.spec
        takes_more = spec.with_indices or spec.with_rank or spec.split is not None
        if (kind := self._view_kind()) and not takes_more:
            call_on_views(function, self.window, kind, self._call_count(), results, time_is_up)
            return
        for arguments in zip(*self.arguments(), strict=False):
            result = function(*arguments)
            results.append(result.copy() if type(result) is dict else result)
            if time_is_up:
                return

    def arguments(self) -> list[Iterable[Any]]:
        """For each parameter, what it gets in each call. Only the first one ends."""
        spec, span = self._job.spec, self.window.rows
        columns = self._formatted() if self._job.format.type else self._plain()
        if spec.with_indices:
            columns.append([list(span)] if spec.batched else span)
        if spec.with_rank:
            columns.append(repeat(self._rank))
        if spec.split is not None:
            columns.append(repeat(spec.split))
        return columns

    def conclude(
        self, results: list[Any], error: BaseException | None, final_types: Features, emit: Emit
    ) -> None:
        """Emit what the finished calls made, then raise what the next one raised."""
        span = self.window.rows
        done = span if self._is_one_call and results else span[: len(results)]
        if error is not None:
            failed = span if self._is_one_call else span[len(done) : len(done) + 1]
            error.add_note(f"while running {self._identity.name} on {rows_text(failed or span)}")
        try:
            if results:
                collector = Collector(self._job, self.window, done, final_types)
                collect = collector.from_batch if self._is_one_call else collector.from_rows
                output = collect(results[0] if self._is_one_call else results)
                self._watched.difference_update(output.written)
                emit(self.window, output)
        finally:
            if error is not None:
                raise error

    def _view_kind(self) -> type[Lazy] | None:
        if not self._job.gives_lazy_rows:
            return None
        if self._is_one_call:
            return LazyBatch
        if self._job.spec.operation == "map":
            return LazyRow
        return None if self._identity.needs_real_dict else FilterRow

    def _call_count(self) -> int:
        return 1 if self._is_one_call else len(self.window.rows)

    def _plain(self) -> list[Iterable[Any]]:
        window, names = self.window, self._job.spec.input_columns
        if names is not None:
            return [[list(window[name])] if self._is_one_call else window[name] for name in names]
        kind = self._view_kind()
        views = views_of(window, kind or LazyRow, self._call_count())
        return [views if kind else map(dict, views)]

    def _formatted(self) -> list[Iterable[Any]]:
        format, names = self._job.format, self._job.spec.input_columns
        if self._identity.transform is not None:
            format = replace(format, options={"transform": self._identity.transform})
        needed = self.window.names() if names is None or format.transform else names
        arrays = {name: self.window.array(name) for name in needed}
        features = self._job.table.features
        given = (
            [format.batch_of(arrays, features)]
            if self._is_one_call
            else format.rows_of(arrays, features)
        )
        return [given] if names is None else [[one[name] for one in given] for name in names]


class PlainCaller:
    promised = 0

    def __init__(self, job: Job, identity: Identity, rank: int | None, observer: Observer) -> None:
        self._new_round = partial(Round, job, identity, rank, job.worth_watching())
        self._function = bound_function(identity)
        self._observer = observer
        self._is_quick = False  # the last window
        self._most_rows = job.window_rows
        self._is_row_wise = job.is_row_wise
        self._rows = (
            min(tuning.FIRST_WINDOW_ROWS, job.window_rows) if self._is_row_wise else job.unit
        )

    def run(self, span: range, seconds: float, final_types: Features, emit: Emit) -> None:
        with _alarm(seconds) as time_is_up:
            while span:
                was_quick = self._is_quick
                with _collecting_rarely(was_quick):
                    while span and self._is_quick == was_quick:
                        began = time.monotonic()
                        span = span[self._run_window(span, time_is_up, final_types, emit) :]
                        self._is_quick = time.monotonic() - began < tuning.QUICK_WINDOW_SECONDS
                        if time_is_up:
                            return

    def abandon(self) -> None:
        pass

    def _run_window(self, span: range, time_is_up: Sized, final_types: Features, emit: Emit) -> int:
        round_, error = self._new_round(span[: self._rows]), None
        results: list[Any] = []
        began = time.monotonic()
        try:
            with self._observer:
                round_.call(self._function, results, time_is_up)
        except BaseException as raised:
            error = raised
        round_.conclude(results, error, final_types, emit)
        if not self._is_row_wise:
            return self._rows
        self._resize(round_.window, len(results), time.monotonic() - began)
        return len(results)

    def _resize(self, window: Window, done: int, seconds: float) -> None:
        """Follow the function's pace, and keep what is decoded at one time small."""
        paced = int(done * tuning.WINDOW_SECONDS / max(seconds, 1e-6))
        wanted = min(4 * self._rows, max(paced, min(4 * done, tuning.USUAL_WINDOW_ROWS)))
        fitting = tuning.WINDOW_BYTES * len(window.rows) // (window.weight() + 1)
        self._rows = max(1, min(wanted, fitting, self._most_rows))


@contextmanager
def _alarm(seconds: float) -> Iterator[Sized]:
    """A list that stops being empty when the time is up."""
    rung: list[bool] = []
    timer = threading.Timer(seconds, rung.append, [True])
    timer.daemon = True
    timer.start()
    try:
        yield rung
    finally:
        timer.cancel()


@contextmanager
def _collecting_rarely(is_wanted: bool) -> Iterator[None]:
    """Let a window's lists die by their reference counts, before the cycle collector walks them.

    Slow functions are left alone: their garbage may hold much memory, and they gain nothing.
    """
    young, *older = gc.get_threshold()
    if not is_wanted or not 0 < young < tuning.GC_THRESHOLD:
        yield
        return
    gc.set_threshold(tuning.GC_THRESHOLD, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def bound_function(identity: Identity) -> Callable[..., Any]:
    function: Callable[..., Any] = identity.function
    return partial(function, **identity.kwargs) if identity.kwargs else function


def is_async(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
