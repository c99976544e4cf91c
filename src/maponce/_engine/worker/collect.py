"""What the function returned, and what it did to its input, turned into an `Output`."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import repeat
from typing import Any, Literal

import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.admission import feature_of
from maponce._arrow.convert import Mode
from maponce._arrow.decode import decode
from maponce._arrow.features import NULL, storage_type
from maponce._arrow.frames import admit_pandas, admit_polars, repeats_cells
from maponce._arrow.gather import combine
from maponce._arrow.portion import Portion
from maponce._arrow.schema import Features, admit_table, detach_table
from maponce._arrow.traits import holds_json, is_scalar
from maponce._engine.spec import Job, Rows
from maponce._engine.worker import masks
from maponce._engine.worker.encoding import Encoder
from maponce._engine.worker.lazy_rows import (
    DELETED,
    LazyBatch,
    LazyRow,
    MediaCells,
    Window,
    edits_if_view,
)
from maponce._engine.worker.outputs import Output
from maponce._extras import is_instance
from maponce._messages import rows_text

_ABSENT: Any = object()


class Collector:
    """Turns the results of the calls on one window into one output.

    It merges what each call returned with what the call assigned to, or deleted from, its input.
    """

    def __init__(self, job: Job, window: Window, rows: Rows, final_types: Features) -> None:
        self._job, self._window, self._rows = job, window, rows
        self._encoder = Encoder(job, window, rows, final_types)
        self._nulls: dict[str, Literal["gaps", "both"]] = {}  # of the columns that some rows lack

    def from_rows(self, results: list[Any], spread: dict[str, list[Any]]) -> Output:
        """`spread` holds the values of the first results, as `codec.call_each` leaves them."""
        if self._job.spec.operation == "filter":
            return masks.of_rows(results, self._rows)
        count = min(len(results), *map(len, spread.values())) if spread else 0
        spread = {name: cells[:count] for name, cells in spread.items()}
        found: dict[str, Any] | None = spread
        is_edited = self._window.has_deletions or any(self._window.edits)
        if count < len(results) or is_edited:
            results = codec.rows_of(list(spread), list(spread.values())) + results[count:]
            found = None if is_edited else codec.columns_of(results)
        if found is None and (table := self._stacked(results)) is not None:
            return self._from_table(table)
        removes = found is None and self._any_is_the_input(results)
        if found is None:
            found = self._merged_columns(results)
        for name in self._window.cells if self._job.gives_lazy_rows else ():
            if name not in found and self._is_mutable_and_kept(name):
                found[name] = self._input_cells(name, results)
        returned = any(result is not None for result in results)
        output = self._encoder.output(found, len(results), returned=returned)
        marked = {
            name: replace(portion, nulls=self._nulls[name])
            for name, portion in output.written.items()
            if name in self._nulls
        }
        return replace(output, written={**output.written, **marked}, removes=removes)

    def from_batch(self, result: Any) -> Output:
        if self._job.spec.operation == "filter":
            return masks.of_batch(result, self._rows, self._job.spec.batched)
        if result is None:
            return self._encoder.output({}, self._common_length({}), returned=False)
        if type(result) is not dict and (table := _as_arrow(result, self._job)) is not None:
            return self._from_table(table)
        found = self._updates(result, 0)
        if not self._job.spec.batched:  # a frame of one row was given, and a row came back
            found = {name: [value] for name, value in found.items()}
        if self._job.format.gives_frames:  # whatever comes back replaces a frame
            self._window.saw_whole_row = True
            found |= {name: DELETED for name in self._job.kept if name not in found}
        for name, values in self._window.lists.items():
            if name in self._job.kept:
                found.setdefault(name, values)
        output = self._encoder.output(found, self._common_length(found))
        return replace(output, removes=True) if self._any_is_the_input([result]) else output

    def _any_is_the_input(self, results: list[Any]) -> bool:
        """Whether a call returned its row or batch, where that takes columns away."""
        return bool(self._job.spec.remove_columns) and any(
            result is codec.OWN_ROW or type(result) in (LazyRow, LazyBatch) for result in results
        )

    def _stacked(self, results: list[Any]) -> pa.Table | None:
        """The results as one table, if each call returned a table or a frame of its one row."""
        tables = []
        for row, result in zip(self._rows, results, strict=False):
            if (table := _as_arrow(result, self._job)) is None:
                return None
            if len(table) != 1:
                raise ValueError(
                    f"the function returned {len(table)} rows for row {row}: "
                    "to change the number of rows, pass batched=True"
                )
            tables.append(table)
        return pa.concat_tables(tables, promote_options="permissive") if tables else None

    def _merged_columns(self, results: list[Any]) -> dict[str, Any]:
        """The columns that any call set or deleted, where the calls did more than return dicts."""
        updates = self._own_edits(results) or [
            self._updates(result, at) for at, result in enumerate(results)
        ]
        found = codec.columns_of(updates)
        if found is None:
            names = dict.fromkeys(name for update in updates for name in update)
            found = {name: [update.get(name, _ABSENT) for update in updates] for name in names}
        elif not self._window.has_deletions:
            return found
        return {name: self._filled(name, cells, results) for name, cells in found.items()}

    def _own_edits(self, results: list[Any]) -> list[dict[str, Any]] | None:
        """A shortcut for `_updates`, for when the calls gave back their rows."""
        if not any(self._window.edits):  # those that were made have come as dicts
            updates: list[Any] = [{} if result is codec.OWN_ROW else result for result in results]
            return updates if {*map(type, updates)} == {dict} else None
        if not codec.same_objects(results, [codec.OWN_ROW] * len(results)):
            return None
        edits = [each or {} for each in self._window.edits[: len(results)]]
        edits += [{}] * (len(results) - len(edits))
        removed = self._job.spec.remove_columns
        return None if removed and not set().union(*edits).isdisjoint(removed) else edits

    def _updates(self, result: Any, at: int) -> dict[str, Any]:
        """The columns that one call set or deleted."""
        edits, removed = self._window.edits_of(at), self._job.spec.remove_columns
        if (returned_edits := edits_if_view(result, self._window, at)) is not None:
            if returned_edits is not edits:  # a copy: what it deletes is still in the input
                edits = (edits or {}) | {
                    n: v for n, v in returned_edits.items() if v is not DELETED
                }
            result = {}
        elif result is None:
            return {}
        elif type(result) is not dict and not isinstance(result, Mapping):
            rows = self._rows if self._job.spec.batched else self._rows[at : at + 1]
            raise TypeError(
                f"the function returned a {type(result).__name__} for {rows_text(rows)}: "
                "it must return a dict of columns, or None"
            )
        if edits and removed:
            for name in edits.keys() & removed:  # an input without it would keep the edit
                self._window.array(name)
            edits = {name: value for name, value in edits.items() if name not in removed}
        return {**edits, **result} if edits else dict(result)

    def _filled(self, name: str, cells: list[Any], results: list[Any]) -> Any:
        """Fill the gaps in a column that only some rows set, with their input or with None."""
        kept = name in self._job.kept
        if all(cell is DELETED or (cell is _ABSENT and not kept) for cell in cells):
            return DELETED
        old: Any = repeat(None)
        if kept and any(cell is _ABSENT for cell in cells):
            old = self._input_cells(name, results)
        pairs = zip(cells, old, strict=False)
        filled = [was if now is _ABSENT else None if now is DELETED else now for now, was in pairs]
        if gaps := sum(cell is DELETED or (cell is _ABSENT and not kept) for cell in cells):
            self._nulls[name] = "gaps" if gaps == sum(cell is None for cell in filled) else "both"
        return filled

    def _input_cells(self, name: str, results: list[Any]) -> list[Any]:
        """A column's input, with the changes made in place by calls that returned something."""
        cells = self._window[name]
        is_lazy = self._job.gives_lazy_rows
        counts = [is_lazy and result is not None for result in results]
        if isinstance(cells, MediaCells):
            return [
                (cells.current if count else cells.stored)(at) for at, count in enumerate(counts)
            ]
        if all(counts) or not self._is_mutable_and_kept(name):
            return list(cells[: len(results)])
        fresh = decode(self._window.array(name), self._job.table.features[name])
        return [cells[at] if count else fresh[at] for at, count in enumerate(counts)]

    def _is_mutable_and_kept(self, name: str) -> bool:
        return name in self._job.kept and not is_scalar(self._job.table.features[name])

    def _common_length(self, found: Mapping[str, Any]) -> int:
        lengths = {name: len(self._rows) for name in self._job.kept if name not in found}
        untouched = list(lengths)
        for name, values in found.items():
            if values is DELETED:
                continue
            if not _is_column(values):
                raise TypeError(
                    f"column {name!r} for {rows_text(self._rows)} is a {type(values).__name__}: "
                    "with batched=True each column must be a list, array or tensor"
                )
            lengths[name] = len(values)
        if len(set(lengths.values())) > 1:
            fix = f"; to change the number of rows, pass remove_columns={untouched}"
            fault = f"the columns for {rows_text(self._rows)} differ in length: {lengths}"
            raise ValueError(fault + fix if untouched else fault)
        return next(iter(lengths.values()), 0)

    def _from_table(self, table: pa.Table) -> Output:
        """Take a table that the function returned as the whole output, in place of the batch."""
        self._window.saw_whole_row = True  # it would drop any further column too
        features = Features.from_arrow_schema(table.schema)
        found: dict[str, Any] = dict.fromkeys(self._job.kept, DELETED)
        for name, feature in features.items():
            array = combine(table[name])
            if self._is_json_text(name, array):
                feature = self._job.table.features[name]
                array = array.cast(storage_type(feature))
            found[name] = array
            if self._job.spec.features is not None:
                if holds_json(feature):
                    found[name] = decode(array, feature)
            elif feature != feature_of(array.type):
                # Its schema says more than its type, such as label names.
                fits = feature == self._job.preferred(name)
                found[name] = Portion(array, feature, feature, fits, typed=True)
        return self._encoder.output(found, len(table), order=tuple(features))

    def _is_json_text(self, name: str, array: pa.Array) -> bool:
        """Whether these are input cells of a `Json` column, which Arrow and polars show as text."""
        return (
            self._job.format.type in ("arrow", "polars")
            and holds_json(self._job.table.features.get(name, NULL))
            and array.null_count < len(array)
            and repeats_cells(array, self._window.array(name))
        )


def _is_column(values: Any) -> bool:
    if type(values) is list:
        return True
    is_sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) != 0
    return is_sized and not isinstance(values, str | bytes | Mapping | set)


def _as_arrow(result: Any, job: Job) -> pa.Table | None:
    if is_instance(result, "pandas", "DataFrame"):
        return admit_pandas(result, job.table.features, Mode.FIT, preserve_index=False)
    if is_instance(result, "polars", "DataFrame"):
        return admit_polars(result)
    if isinstance(result, pa.RecordBatch):
        result = pa.Table.from_batches([result])
    return detach_table(admit_table(result)) if isinstance(result, pa.Table) else None
