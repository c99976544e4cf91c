"""What the function returned, and what it did to its input, turned into an `Output`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from operator import is_, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import MisfitError, Mode, convert, encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import ClassLabel, Feature, Value, leaves, same_feature, storage_type
from maponce._arrow.gather import combine
from maponce._arrow.hashing import array_digest
from maponce._arrow.schema import Features, admit_table
from maponce._engine.columns import Portion
from maponce._engine.outputs import Output
from maponce._engine.spec import MASK, Job
from maponce._extras import is_instance
from maponce._messages import rows_text
from maponce._view.lazy import (
    DELETED,
    MediaCells,
    Window,
    edits_if_view,
)

_ABSENT: Any = object()
_ZERO_OR_ONE = bytes([0] + [1] * 255)
_BOOL, _TEXT = Value("bool"), Value("string")


class Collector:
    """Collects the results of the calls on one window.

    `settled` holds column types that are already known to be final.
    """

    def __init__(self, job: Job, window: Window, span: range, settled: Features) -> None:
        self._job, self._window, self._span, self._settled = job, window, span, settled

    def from_rows(self, results: list[Any]) -> Output:
        if self._job.spec.operation == "filter":
            return self._mask(self._truths(results))
        kinds = set(map(type, results))
        updates = results
        if kinds != {dict} or self._window.edits:
            updates = [self._updates(result, at) for at, result in enumerate(results)]
        found = _transposed(updates)
        if found is None:
            names = dict.fromkeys(name for update in updates for name in update)
            found = {name: [update.get(name, _ABSENT) for update in updates] for name in names}
            found = {name: self._filled(name, cells, results) for name, cells in found.items()}
        elif self._window.has_deletions:
            found = {name: self._filled(name, cells, results) for name, cells in found.items()}
        for name in self._window.cells if self._job.gives_lazy_rows else ():
            if name not in found and self._is_mutable_and_kept(name):
                found[name] = self._input_cells(name, results)
        return self._output(found, len(results), returned=kinds != {type(None)})

    def from_batch(self, result: Any) -> Output:
        if self._job.spec.operation == "filter":
            return self._batch_mask(result)
        if result is None:
            return self._output({}, self._common_length({}), returned=False)
        if (table := _as_arrow(result)) is not None:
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
        return self._output(found, self._common_length(found))

    def _updates(self, result: Any, at: int) -> dict[str, Any]:
        """The columns that one call set or deleted."""
        edits, removed = self._window.edits.get(at), self._job.spec.remove_columns
        if (returned_edits := edits_if_view(result, self._window, at)) is not None:
            if returned_edits is not edits:  # a copy: what it deletes is still in the input
                edits = (edits or {}) | {
                    n: v for n, v in returned_edits.items() if v is not DELETED
                }
            result = {}
        elif result is None:
            return {}
        elif type(result) is not dict and not isinstance(result, Mapping):
            rows = self._span if self._job.spec.batched else self._span[at : at + 1]
            raise TypeError(
                f"the function returned a {type(result).__name__} for {rows_text(rows)}: "
                "it must return a dict of columns, or None"
            )
        if edits and removed:
            for name in edits.keys() & removed:  # the edit would count, had the input lacked it
                self._window.array(name)
            edits = {name: value for name, value in edits.items() if name not in removed}
        return {**edits, **result} if edits else dict(result)

    def _filled(self, name: str, cells: list[Any], results: list[Any]) -> Any:
        """A column that only some rows set: the others keep their input, or hold None."""
        kept = name in self._job.kept
        if all(cell is DELETED or (cell is _ABSENT and not kept) for cell in cells):
            return DELETED
        old: Any = repeat(None)
        if kept and any(cell is _ABSENT for cell in cells):
            old = self._input_cells(name, results)
        pairs = zip(cells, old, strict=False)
        return [was if now is _ABSENT else None if now is DELETED else now for now, was in pairs]

    def _input_cells(self, name: str, results: list[Any]) -> list[Any]:
        """A column's input, with the changes made in place by calls that returned something."""
        cells = self._window[name]
        counts = [self._job.gives_lazy_rows and result is not None for result in results]
        if isinstance(cells, MediaCells):
            return [
                (cells.current if count else cells.stored)(at) for at, count in enumerate(counts)
            ]
        if all(counts) or not self._is_mutable_and_kept(name):
            return list(cells[: len(results)])
        fresh = decode(self._window.array(name), self._job.table.features[name])
        return [cells[at] if count else fresh[at] for at, count in enumerate(counts)]

    def _is_mutable_and_kept(self, name: str) -> bool:
        return name in self._job.kept and not _is_scalar(self._job.table.features[name])

    def _common_length(self, found: Mapping[str, Any]) -> int:
        lengths = {name: len(self._span) for name in self._job.kept if name not in found}
        untouched = list(lengths)
        for name, values in found.items():
            if values is DELETED:
                continue
            if (
                isinstance(values, str | bytes | Mapping | set)
                or not hasattr(values, "__len__")
                or getattr(values, "ndim", 1) == 0
            ):
                raise TypeError(
                    f"column {name!r} for {rows_text(self._span)} is a {type(values).__name__}: "
                    "with batched=True each column must be a list, array or tensor"
                )
            lengths[name] = len(values)
        if len(set(lengths.values())) > 1:
            fix = (
                f"; to change the number of rows, pass remove_columns={untouched}"
                if untouched
                else ""
            )
            raise ValueError(
                f"the columns for {rows_text(self._span)} differ in length: {lengths}{fix}"
            )
        return next(iter(lengths.values()), 0)

    def _from_table(self, table: pa.Table) -> Output:
        """A returned table replaces the batch."""
        self._window.saw_whole_row = True  # it would drop any further column too
        features = Features.from_arrow_schema(table.schema)
        found: dict[str, Any] = dict.fromkeys(self._job.kept, DELETED)
        for name, feature in features.items():
            array = combine(table[name])
            keeps_meaning = (
                feature != Features.from_arrow_schema(pa.schema([(name, array.type)]))[name]
            )
            typed = keeps_meaning and self._job.spec.features is None
            found[name] = (
                Portion(array, feature, feature, feature == self._job.preferred(name))
                if typed
                else array
            )
        return self._output(found, len(table), order=tuple(features))

    def _output(
        self,
        found: dict[str, Any],
        length: int,
        *,
        returned: bool = True,
        order: tuple[str, ...] | None = None,
    ) -> Output:
        resized = length != len(self._span)
        dropped = frozenset(n for n, v in found.items() if v is DELETED and n in self._job.kept)
        written = {}
        for name, values in found.items():
            if values is DELETED or (not resized and self._is_same_objects(name, values)):
                continue
            portion = values if isinstance(values, Portion) else self._encode(name, values)
            if resized or not self._is_unchanged(name, values, portion):
                written[name] = portion
        if (declared := self._job.spec.features) is not None:
            written |= self._declared_extras(
                declared, found.keys() - dropped, dropped, written, length
            )
        return Output(self._span, length, written, {}, dropped, order, returned, resized)

    def _declared_extras(
        self,
        declared: Features,
        given: set[str],
        dropped: frozenset[str],
        written: Mapping[str, Portion],
        length: int,
    ) -> dict[str, Portion]:
        """Under `features=`: passing columns that change type, and columns that nobody set."""
        passing = [name for name in self._job.kept if name not in written and name not in dropped]
        self._check_declared(passing)
        extras = {}
        for name, feature in declared.items():
            if name in passing and not same_feature(old := self._job.table.features[name], feature):
                with _naming(name, self._span):
                    extras[name] = convert(self._input_array(name), old, feature, Mode.CAST)
            elif name not in passing and name not in given:
                extras[name] = pa.nulls(length, storage_type(feature))
        return {
            name: Portion(array, declared[name], declared[name], True)
            for name, array in extras.items()
        }

    def _check_declared(self, names: Sequence[str]) -> None:
        if extra := [name for name in names if name not in (self._job.spec.features or ())]:
            raise ValueError(
                f"features= lacks the column {extra[0]!r} ({rows_text(self._span)}): "
                "add it there, or to remove_columns"
            )

    def _encode(self, name: str, values: Any) -> Portion:
        if not isinstance(name, str):
            raise TypeError(f"the column name {name!r} for {rows_text(self._span)} is not a string")
        if isinstance(cells := self._window.cells.get(name), MediaCells) and isinstance(
            values, list
        ):
            values = [
                cells.current(at) if cells.is_decoded_from(at, v) else v
                for at, v in enumerate(values)
            ]
        if self._job.spec.features is not None:
            self._check_declared([name])
        with _naming(name, self._span):
            if (declared := self._job.spec.features) is not None:
                return Portion(
                    encode_as(values, declared[name]), declared[name], declared[name], True
                )
            if name in self._settled:
                final = self._settled[name]
                fits = final == self._job.preferred(name)
                return Portion(encode_as(values, final, Mode.WIDEN), final, final, fits)
            return Portion.encode(
                name, values, self._job.preferred(name), self._job.spec.merge_keys
            )

    def _is_same_objects(self, name: str, values: Any) -> bool:
        if name not in self._window.cells or name not in self._job.kept or type(values) is not list:
            return False
        feature, given = self._job.table.features[name], self._window[name]
        if values is self._window.lists.get(name) and feature == _TEXT:
            with suppress(ValueError, TypeError, RuntimeError):  # arrays have been put in it
                return bool(values == given)  # ten times as fast as the test below
        return _is_scalar(feature) and all(map(is_, values, given))

    def _is_unchanged(self, name: str, values: Any, portion: Portion) -> bool:
        """Only a column that was read is compared, since comparing it makes it an input."""
        if name not in self._window.arrays or name not in self._job.kept or not portion.exact:
            return False
        feature, old = self._job.table.features[name], self._input_array(name)
        if not same_feature(portion.stored, feature):
            return False
        if portion.array.equals(old):  # which takes -0.0 for 0.0
            floats = any(pa.types.is_floating(storage_type(leaf)) for leaf in leaves(feature))
            return not floats or array_digest(portion.array) == array_digest(old)
        # Nanoseconds do not survive the way through Python.
        return (
            _holds_times(feature)
            and type(values) is list
            and repr(values) == repr(decode(old, feature))
        )

    def _input_array(self, name: str) -> pa.Array:
        return combine(self._window.array(name).slice(0, len(self._span)))

    def _truths(self, results: Sequence[Any]) -> bytes:
        """One byte for each result. Only booleans and small ints take the first way."""
        with suppress(TypeError, ValueError, RuntimeError):
            return bytes(results).translate(_ZERO_OR_ONE)
        return bytes(r if type(r) is bool else self._truth(r, at) for at, r in enumerate(results))

    def _truth(self, result: Any, at: int) -> bool:
        try:
            return bool(result.as_py() if isinstance(result, pa.Scalar) else result)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(
                f"the function returned a {type(result).__name__} for row {self._span[at]}, "
                f"which is neither true nor false: {error}"
            ) from None

    def _batch_mask(self, result: Any) -> Output:
        if isinstance(result, pa.Array | pa.ChunkedArray):
            result = result.to_pylist()
        elif isinstance(result, Iterator):
            result = list(result)
        elif hasattr(result, "tolist") or hasattr(result, "to_list"):
            result = result.tolist() if hasattr(result, "tolist") else result.to_list()
        if not self._job.spec.batched and not isinstance(result, list):
            result = [result]
        if not isinstance(result, list | tuple):
            raise TypeError(
                f"the function returned a {type(result).__name__} for {rows_text(self._span)}: "
                "with batched=True it must return one boolean for each row"
            )
        if len(result) != len(self._span):
            raise ValueError(
                f"the function returned {len(result)} booleans for {rows_text(self._span)}"
            )
        return self._mask(self._truths(result))

    def _mask(self, flags: bytes) -> Output:
        array = buffers.from_numpy(np.frombuffer(flags, bool))
        return Output(self._span, len(flags), {MASK: Portion(array, _BOOL, _BOOL)})


@contextmanager
def _naming(name: str, span: range) -> Iterator[None]:
    try:
        yield
    except (TypeError, MisfitError, pa.ArrowInvalid) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"column {name!r} in {rows_text(span)}: {error}") from None


def _transposed(rows: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Rows as columns, if they all have the same keys."""
    if len(set(map(len, rows))) > 1:
        return None
    try:
        return {name: list(map(itemgetter(name), rows)) for name in rows[0]}
    except KeyError:
        return None


def _as_arrow(result: Any) -> pa.Table | None:
    if is_instance(result, "pandas", "DataFrame"):
        result = pa.Table.from_pandas(result.copy(), preserve_index=False)
    elif is_instance(result, "polars", "DataFrame"):
        result = result.to_arrow()
    elif isinstance(result, pa.RecordBatch):
        result = pa.Table.from_batches([result])
    return admit_table(result) if isinstance(result, pa.Table) else None


def _is_scalar(feature: Feature) -> bool:
    return isinstance(feature, Value | ClassLabel)


def _holds_times(feature: Feature) -> bool:
    return any(pa.types.is_temporal(storage_type(leaf)) for leaf in leaves(feature))
