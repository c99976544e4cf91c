"""Encoding the columns that a function wrote, and skipping those that it left as they were."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.convert import MisfitError, Mode, convert, encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import ClassLabel, Feature, Value, storage_type
from maponce._arrow.gather import combine
from maponce._arrow.hashing import array_digest
from maponce._arrow.nesting import with_leaves
from maponce._arrow.portion import Portion
from maponce._arrow.schema import Features
from maponce._arrow.traits import is_scalar, leaves, same_feature
from maponce._arrow.unify import MixedTypesError
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.lazy_rows import DELETED, MediaCells, Window
from maponce._engine.worker.outputs import Output
from maponce._messages import rows_text


class Encoder:
    """Encodes the columns of one output.

    A column gets the type that `features=` declares, else the one in `final_types`, which the
    rest of the run has already fixed, else the type that its values call for.
    """

    def __init__(self, job: Job, window: Window, rows: Rows, final_types: Features) -> None:
        self._job, self._window, self._rows, self._final_types = job, window, rows, final_types

    def output(
        self,
        found: dict[str, Any],
        length: int,
        *,
        returned: bool = True,
        order: tuple[str, ...] | None = None,
    ) -> Output:
        resized = length != len(self._rows)
        if resized and self._job.independent_rows and found:
            raise ValueError(
                f"the function returned {length} rows for {len(self._rows)} "
                f"({rows_text(self._rows)}), so its rows are not independent: "
                "leave out independent_rows=True"
            )
        dropped = frozenset(n for n, v in found.items() if v is DELETED and n in self._job.kept)
        written = {}
        for name, values in found.items():
            if values is DELETED or (not resized and self._is_untouched(name, values)):
                continue
            portion = values if isinstance(values, Portion) else self._encode(name, values)
            if resized or not self._is_unchanged(name, values, portion):
                written[name] = portion
        if (declared := self._job.spec.features) is not None:
            written |= self._declared_extras(
                declared, found.keys() - dropped, dropped, written, length
            )
        return Output(self._rows, length, written, {}, dropped, order, returned, resized)

    def _declared_extras(
        self,
        declared: Features,
        given: set[str],
        dropped: frozenset[str],
        written: Mapping[str, Portion],
        length: int,
    ) -> dict[str, Portion]:
        """Make the columns that `features=` adds: inputs cast to a new type, and unset ones."""
        passing = [name for name in self._job.kept if name not in written and name not in dropped]
        self._check_declared(passing)
        extras = {}
        for name, feature in declared.items():
            if name in passing and not same_feature(old := self._job.table.features[name], feature):
                # A label's number stays, as it does where the function has returned that number.
                old = with_leaves(old, lambda _, f: Value("int64") if type(f) is ClassLabel else f)
                with _Naming(name, self._rows):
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
                f"features= lacks the column {extra[0]!r} ({rows_text(self._rows)}): "
                "add it there, or to remove_columns"
            )

    def _encode(self, name: str, values: Any) -> Portion:
        if not isinstance(name, str):
            raise TypeError(f"the column name {name!r} for {rows_text(self._rows)} is not a string")
        cells = self._window.cells.get(name)
        if isinstance(cells, MediaCells) and isinstance(values, list):
            values = [
                cells.current(at) if cells.is_decoded_from(at, v) else v
                for at, v in enumerate(values)
            ]
        if self._job.spec.features is not None:
            self._check_declared([name])
        with _Naming(name, self._rows):
            if (declared := self._job.spec.features) is not None:
                return Portion(
                    encode_as(values, declared[name]), declared[name], declared[name], True
                )
            if name in self._final_types:
                final = self._final_types[name]
                fits = final == self._job.preferred(name)
                return Portion(encode_as(values, final, Mode.STORE), final, final, fits)
            return Portion.encode(
                name, values, self._job.preferred(name), self._job.spec.merge_keys
            )

    def _is_untouched(self, name: str, values: Any) -> bool:
        """Whether these are the cells that were decoded, which spares encoding them to find out."""
        if name not in self._window.cells or name not in self._job.kept or type(values) is not list:
            return False
        if is_scalar(self._job.table.features[name]):
            cells = self._window[name]
            is_whole = len(cells) == len(values)  # else a call has failed, or the time is up
            return codec.same_objects(values, cells if is_whole else cells[: len(values)])
        return name in self._window.watched and codec.decodes_to(
            self._window.array(name).slice(0, len(values)), values
        )

    def _is_unchanged(self, name: str, values: Any, portion: Portion) -> bool:
        """Whether a written column equals its input.

        A column that the function did not read is never compared: that would make it an input.
        """
        if name not in self._window.arrays or name not in self._job.kept or not portion.exact:
            return False
        feature, old = self._job.table.features[name], self._input_array(name)
        if not same_feature(portion.stored, feature):
            return False
        if portion.array.equals(old):  # which takes -0.0 for 0.0
            floats = any(pa.types.is_floating(storage_type(leaf)) for leaf in leaves(feature))
            return not floats or array_digest(portion.array) == array_digest(old)
        # Nanoseconds do not survive the way through Python.
        is_comparable = _holds_times(feature) and type(values) is list
        return is_comparable and repr(values) == repr(decode(old, feature))

    def _input_array(self, name: str) -> pa.Array:
        return combine(self._window.array(name).slice(0, len(self._rows)))


class _Naming:
    """Adds the column and the rows to an error about values."""

    def __init__(self, name: str, rows: Rows) -> None:
        self._name, self._rows = name, rows

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None and isinstance(error, TypeError | MisfitError | pa.ArrowInvalid):
            kind = next(
                (k for k in (MixedTypesError, TypeError) if isinstance(error, k)), ValueError
            )
            raise kind(f"column {self._name!r} in {rows_text(self._rows)}: {error}") from None


def _holds_times(feature: Feature) -> bool:
    return any(pa.types.is_temporal(storage_type(leaf)) for leaf in leaves(feature))
