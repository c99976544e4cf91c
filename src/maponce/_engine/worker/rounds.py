"""A round: the calls on one window, from their arguments to one output."""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sized
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, Protocol, TypeAlias

from maponce._arrow import codec
from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.collect import Collector
from maponce._engine.worker.lazy_rows import Lazy, LazyBatch, LazyRow, Window, views_of
from maponce._engine.worker.outputs import Output
from maponce._engine.worker.protocol import Task
from maponce._identity import Identity
from maponce._messages import FUNCTION_ERROR_NOTE, rows_text
from maponce._view.selection import as_array

Emit: TypeAlias = Callable[[Window, Output], None]


class Caller(Protocol):
    """Makes a worker's calls, and emits their outputs."""

    @property
    def under_way(self) -> list[Rows]:
        """The rows of the calls that are running, or wait for a retry."""

    @property
    def abandoned(self) -> int:
        """How many calls have timed out and are still running."""

    def run(self, task: Task) -> int:
        """Work until the rows or the time run out. Return how many rows were taken on."""

    def give_up(self) -> None:
        """Emit what has been answered, and forget the other calls."""


class Round:
    """A worker's rounds share `watched`. A column leaves it once it has been written."""

    def __init__(
        self, job: Job, identity: Identity, rank: int | None, watched: set[str], rows: Rows
    ) -> None:
        self.window = Window(job.table, rows, watched)
        self._job, self._identity, self._rank, self._watched = job, identity, rank, watched
        self._is_one_call = not job.is_row_wise
        self._spread: dict[str, list[Any]] = {}  # see `codec.call_each`

    def call(self, function: Callable[..., Any], results: list[Any], stop: Sized) -> None:
        """Make the calls one after the other, until `stop` is no longer empty."""
        spec = self._job.spec
        spread = self._spread if not self._is_one_call and spec.operation == "map" else None
        # `remove_columns` applies to a row that is given back, and not to a returned dict.
        takes_edits = spread is not None and not spec.remove_columns
        codec.call_each(function, self.arguments(), results, spread, stop, takes_edits)

    def arguments(self) -> list[Iterable[Any]]:
        """For each parameter, what it gets in each call. Only the first one ends."""
        spec, rows = self._job.spec, self.window.rows
        columns = self._formatted() if self._job.format.type else self._plain()
        if spec.with_indices:
            numbers = as_array(rows).tolist()
            columns.append([numbers] if spec.batched else numbers)
        if spec.with_rank:
            columns.append(repeat(self._rank))
        if spec.split is not None:
            columns.append(repeat(spec.split))
        return columns

    def rows_of_call(self, index: int) -> Rows:
        return self.window.rows if self._is_one_call else self.window.rows[index : index + 1]

    def blame(self, error: BaseException, index: int) -> None:
        rows = self.rows_of_call(index)
        place = rows_text(rows if len(rows) else self.window.rows)
        note = f"{FUNCTION_ERROR_NOTE}{self._identity.name} on {place}"
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)

    def conclude(
        self, results: list[Any], final_types: Features, emit: Emit
    ) -> tuple[int, Exception | None]:
        """Emit the results up to the first that cannot be stored. Return their count, and why."""
        count, fault = len(results), None
        output = self._collect(results, final_types) if results else None
        if isinstance(output, Exception):
            count = bisect_left(
                range(1, count),
                True,
                key=lambda size: isinstance(self._collect(results[:size], final_types), Exception),
            )
            narrowed = self._collect(results[: count + 1], final_types)
            fault = narrowed if isinstance(narrowed, Exception) else output
            output = self._collect(results[:count], final_types) if count else None
        if isinstance(output, Output):
            self._watched.difference_update(output.written)
            emit(self.window, output)
        return count, fault

    def _collect(self, results: list[Any], final_types: Features) -> Output | Exception:
        rows = self.window.rows if self._is_one_call else self.window.rows[: len(results)]
        collector = Collector(self._job, self.window, rows, final_types)
        try:
            if self._is_one_call:
                return collector.from_batch(results[0])
            return collector.from_rows(results, self._spread)
        except Exception as error:
            return error

    def _view_kind(self) -> type[Lazy] | None:
        if self._is_one_call:
            return LazyBatch
        is_filter = self._job.spec.operation == "filter"  # to which `datasets` gives real dicts
        return None if is_filter and self._identity.needs_real_dict else LazyRow

    def _plain(self) -> list[Iterable[Any]]:
        window, names = self.window, self._job.spec.input_columns
        if names is not None:
            return [[list(window[name])] if self._is_one_call else window[name] for name in names]
        kind = self._view_kind()
        views = views_of(window, kind or LazyRow, 1 if self._is_one_call else len(window.rows))
        return [views if kind else map(dict, views)]

    def _formatted(self) -> list[Iterable[Any]]:
        format, names = self._job.format, self._job.spec.input_columns
        if self._identity.transform is not None:
            format = replace(format, options={"transform": self._identity.transform})
        needed = self.window.names() if names is None or format.transform else names
        arrays = {name: self.window.array(name) for name in needed}
        features = self._job.table.features
        try:
            if self._is_one_call:
                given = [format.batch_of(arrays, features)]
            else:
                given = format.rows_of(arrays, features)
        except Exception:
            self.window.is_undecodable = True
            raise
        return [given] if names is None else [[one[name] for one in given] for name in names]


def bound_function(identity: Identity) -> Callable[..., Any]:
    function: Callable[..., Any] = identity.function
    return partial(function, **identity.kwargs) if identity.kwargs else function


def calls_at_once(job: Job, function: Callable[..., Any]) -> int:
    usual = max(2, min(tuning.ASYNC_CALLS, tuning.ASYNC_ROWS // job.unit))
    return job.policy.max_concurrency or (usual if is_async(function) else 1)


def is_async(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
