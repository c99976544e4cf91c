"""Calling the user's function on a stretch of rows."""

import gc
import inspect
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, Protocol, TypeAlias

from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.collect import Collector
from maponce._engine.outputs import Output
from maponce._engine.spec import Job
from maponce._identity import Identity, Observer
from maponce._messages import rows_text
from maponce._view.lazy import FilterRow, Lazy, LazyBatch, LazyRow, Window, views_of

Emit: TypeAlias = Callable[[Window, Output], None]


class Caller(Protocol):
    promised: int  # calls are under way up to this row

    def run(self, span: range, seconds: float, settled: Features, emit: Emit) -> None:
        """Emit outputs from the start of the span on, until it ends or the time is up."""

    def abandon(self) -> None:
        """Give up the calls that are under way."""


class Round:
    """The calls on one window: their arguments, and what to make of their results."""

    def __init__(self, job: Job, identity: Identity, rank: int | None, span: range) -> None:
        self.window = Window(job.table, span)
        self._job, self._identity, self._rank = job, identity, rank
        self._is_one_call = not job.is_row_wise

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
        self, results: list[Any], error: BaseException | None, settled: Features, emit: Emit
    ) -> None:
        """Emit what the finished calls made, then raise what the next one raised."""
        span = self.window.rows
        done = span if self._is_one_call and results else span[: len(results)]
        if error is not None:
            failed = span if self._is_one_call else span[len(done) : len(done) + 1]
            error.add_note(f"while running {self._identity.name} on {rows_text(failed or span)}")
        try:
            if results:
                collector = Collector(self._job, self.window, done, settled)
                collect = collector.from_batch if self._is_one_call else collector.from_rows
                emit(self.window, collect(results[0] if self._is_one_call else results))
        finally:
            if error is not None:
                raise error

    def _plain(self) -> list[Iterable[Any]]:
        window, names = self.window, self._job.spec.input_columns
        if names is not None:
            return [[list(window[name])] if self._is_one_call else window[name] for name in names]
        if self._is_one_call:
            return [views_of(window, LazyBatch, 1)]
        if self._job.spec.operation == "map":
            return [views_of(window, LazyRow, len(window.rows))]
        rows = views_of(window, FilterRow, len(window.rows))
        return [map(_as_dict, rows) if self._identity.serialises else rows]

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
        self._new_round = partial(Round, job, identity, rank)
        self._function = bound_function(identity)
        self._observer = observer
        self._is_quick = False
        self._most_rows = job.window_rows
        self._is_row_wise = job.is_row_wise
        self._rows = (
            min(tuning.FIRST_WINDOW_ROWS, job.window_rows) if self._is_row_wise else job.unit
        )

    def run(self, span: range, seconds: float, settled: Features, emit: Emit) -> None:
        deadline = time.monotonic() + seconds
        while span:
            began = time.monotonic()
            with _collecting_rarely(self._is_quick):
                span = span[self._run_window(span, deadline, settled, emit) :]
            self._is_quick = time.monotonic() - began < tuning.QUICK_WINDOW_SECONDS
            if time.monotonic() > deadline:
                return

    def _run_window(self, span: range, deadline: float, settled: Features, emit: Emit) -> int:
        round_ = self._new_round(span[: self._rows])
        results, error = self._call(round_, deadline)
        round_.conclude(results, error, settled, emit)
        if not self._is_row_wise:
            return self._rows
        self._resize(round_.window, len(results))
        return len(results)

    def abandon(self) -> None:
        pass

    def _call(self, round_: Round, deadline: float) -> tuple[list[Any], BaseException | None]:
        results: list[Any] = []
        function, keep, now = self._function, results.append, time.monotonic
        try:
            with self._observer:
                inputs, *more = round_.arguments()
                if more:
                    inputs, function = zip(inputs, *more, strict=False), partial(_spread, function)
                for given in inputs:
                    result = function(given)
                    # A function may fill the same dict again for the next row.
                    keep(result.copy() if type(result) is dict else result)
                    if now() > deadline:
                        break
        except BaseException as error:
            return results, error
        return results, None

    def _resize(self, window: Window, done: int) -> None:
        """Follow the function's pace, and keep what is decoded at one time small."""
        wanted = 4 * max(done, self._rows if done == len(window.rows) else 1)
        fitting = tuning.WINDOW_BYTES * len(window.rows) // (window.weight() + 1)
        self._rows = max(1, min(wanted, fitting, self._most_rows))


def _as_dict(row: Lazy) -> dict[str, Any]:
    return {name: row[name] for name in row}


def _spread(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)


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
