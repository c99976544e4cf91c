"""The forms in which rows are handed out: Python values, tensors, frames, or a user's transform."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import partial
from types import FunctionType
from typing import Any, Self

import pyarrow as pa

from maponce._arrow.decode import decode, rows_of
from maponce._arrow.features import ArrayXD
from maponce._arrow.schema import Features
from maponce._arrow.traits import holds_media, is_opaque
from maponce._extras import require
from maponce._frozen import frozen
from maponce._platform import cached_property
from maponce._view.selection import Positions
from maponce._view.table import Table
from maponce._view.tensors import NumpyColumns, TorchColumns, shaped_cells
from maponce.exceptions import UnsupportedError

_SPELLINGS = {
    "python": None,
    "np": "numpy",
    "pt": "torch",
    "pytorch": "torch",
    "pa": "arrow",
    "pyarrow": "arrow",
    "pd": "pandas",
    "pl": "polars",
}
_FRAME_TYPES = ("arrow", "pandas", "polars")
_TYPES = (None, "numpy", "torch", "custom", *_FRAME_TYPES)
_READ_AHEAD_ROWS = 256


class _PythonColumns:
    batch = cells = staticmethod(decode)


@frozen
class Format:
    type: str | None = None
    columns: tuple[str, ...] | None = None  # None for all
    output_all_columns: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def choose(
        cls,
        table: Table,
        type: str | None,
        columns: str | Iterable[str] | None,
        output_all_columns: bool,
        options: Mapping[str, Any],
    ) -> Self:
        options = dict(options)
        options |= options.pop("format_kwargs", None) or {}
        type = _SPELLINGS.get(type or "python", type)
        if type in ("tensorflow", "tf", "jax"):
            raise UnsupportedError(f"there is no {type} format: use 'numpy', or to_hf()")
        if type not in _TYPES:
            raise ValueError(f"unknown format {type!r}: choose one of {_TYPES}")
        if type == "custom" and not callable(options.get("transform")):
            raise TypeError("the transform must be a function from a batch to a batch")
        if options and type in (None, *_FRAME_TYPES):
            raise TypeError(f"the format {type!r} takes no options, but got {list(options)}")
        if type in ("torch", "pandas", "polars"):
            require(type, f"The {type} format")
        columns = [columns] if isinstance(columns, str) else columns
        names = None if columns is None else tuple(columns)
        table.require(names or (), "columns")
        if type is None and names == tuple(table.columns):
            names = None
        return cls(type, names, output_all_columns, options)

    @property
    def transform(self) -> Callable[[Any], Any] | None:
        return self.options.get("transform") if self.type == "custom" else None

    @property
    def gives_frames(self) -> bool:
        return self.type in _FRAME_TYPES

    def following(
        self, before: Table, after: Table, renamed: Mapping[str, str] | None = None
    ) -> Self:
        """The format of a derived table. New columns join the formatted ones."""
        if self.columns is None:
            return self
        new_names = renamed or {}
        old = {new_names.get(name, name) for name in before.columns}
        kept = [new_names.get(name, name) for name in self.columns]
        added = [name for name in after.columns if name not in old]
        return replace(self, columns=(*(name for name in kept if name in after.columns), *added))

    def batch(self, table: Table, rows: Positions) -> Any:
        return self.batch_of(self._read(table, rows), table.features)

    def rows_of_batch(self, table: Table, rows: Positions) -> list[Any]:
        """Rows that were formatted together: numbers get one width, and a transform one call."""
        if self.type == "numpy":
            return _unbatched(self.batch(table, rows), len(rows))
        return self.rows(table, rows)

    def rows(self, table: Table, rows: Positions) -> list[Any]:
        if self.transform:
            return _unbatched(self.batch(table, rows), len(rows))
        return self.rows_of(self._read(table, rows), table.features) or [{} for _ in rows]

    def iterate(self, table: Table) -> Iterator[Any]:
        shown = table.only(self._shown(table))
        for batch in shown.batches(most_rows=self._read_ahead(shown)):
            arrays = dict(zip(shown.columns, batch.columns, strict=True))
            yield from self.rows_of(arrays, shown.features)

    def iterate_column(self, table: Table, name: str) -> Iterator[Any]:
        cells = self._columns.cells if self._formats(name) else decode
        for batch in table.batches(most_rows=self._read_ahead(table)):
            yield from cells(batch[name], table.features[name])

    def column(self, table: Table, name: str, rows: Positions) -> Any:
        if self.transform:
            return self.batch(table, rows)[name]
        column, feature = table.columns[name].read(rows), table.features[name]
        if not self._formats(name):
            return decode(column, feature)
        if self.type == "arrow":
            return column
        if self.gives_frames:
            return self._frame({name: column}, table.features)[name]
        return self._columns.batch(column, feature)

    def batch_of(self, arrays: Mapping[str, pa.ChunkedArray], features: Features) -> Any:
        chosen = {name: array for name, array in arrays.items() if self._formats(name)}
        if self.gives_frames:
            return self._frame(arrays if self.output_all_columns else chosen, features)
        batch = {name: self._columns.batch(array, features[name]) for name, array in chosen.items()}
        if self.transform:
            batch = self.transform(batch)
        if self.output_all_columns and len(chosen) < len(arrays):
            others = {n: decode(a, features[n]) for n, a in arrays.items() if n not in chosen}
            batch = {**batch, **others}
        return batch

    def rows_of(self, arrays: Mapping[str, pa.ChunkedArray], features: Features) -> list[Any]:
        if self.gives_frames or self.transform:
            count = next(map(len, arrays.values()), 0)
            singles = ({n: a.slice(at, 1) for n, a in arrays.items()} for at in range(count))
            batches = (self.batch_of(single, features) for single in singles)
            return [batch if self.gives_frames else _unbatched(batch, 1)[0] for batch in batches]
        cells = [
            (self._columns.cells if self._formats(name) else decode)(array, features[name])
            for name, array in arrays.items()
        ]
        return rows_of(list(arrays), cells)

    def __reduce__(self) -> tuple[Any, ...]:
        options = {name: _portable(value) for name, value in self.options.items()}
        return Format, (self.type, self.columns, self.output_all_columns, options)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def _columns(self) -> NumpyColumns | _PythonColumns:
        if self.type == "numpy":
            return NumpyColumns(self.options)
        return TorchColumns(self.options) if self.type == "torch" else _PythonColumns()

    def _formats(self, name: str) -> bool:
        return self.columns is None or name in self._names

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.columns or ())

    def _read_ahead(self, table: Table) -> int:
        """What is costly, or is the user's own code, is done for no row before it is asked for."""
        is_costly = self.transform or self.gives_frames or holds_media(table.features)
        return 1 if is_costly else _READ_AHEAD_ROWS

    def _read(self, table: Table, rows: Positions) -> dict[str, pa.ChunkedArray]:
        return {name: table.columns[name].read(rows) for name in self._shown(table)}

    def _shown(self, table: Table) -> list[str]:
        if self.columns is None:
            return list(table.columns)
        names = [name for name in table.columns if self._formats(name)]
        if self.output_all_columns:
            names += [name for name in table.columns if not self._formats(name)]
        return names

    def _frame(self, arrays: Mapping[str, pa.ChunkedArray], features: Features) -> Any:
        schema = Features({name: features[name] for name in arrays}).arrow_schema
        table = pa.Table.from_arrays(list(arrays.values()), schema=schema)
        if self.type == "arrow":
            return table
        return to_pandas(table, features) if self.type == "pandas" else to_polars(table)


def to_pandas(table: pa.Table, features: Features, *, media: bool = True) -> Any:
    pandas = require("pandas", "A pandas frame")
    own = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if isinstance(feature := features[name], ArrayXD):
            from maponce._view.shaped_series import ShapedCells

            # A missing cell stays None, so that it is still missing after a map over frames.
            cells = (cell for array in column.chunks for cell in shaped_cells(array, feature))
            own[name] = pandas.Series(ShapedCells(c if c is None else c.copy() for c in cells))
        elif is_opaque(feature):
            own[name] = pandas.Series(decode(column, feature, media=media), dtype=object)
    if not own:
        return table.to_pandas()
    plain = table.select([name for name in table.column_names if name not in own]).to_pandas()
    return pandas.concat([plain, pandas.DataFrame(own)], axis=1)[table.column_names]


def to_polars(table: pa.Table, **options: Any) -> Any:
    return require("polars", "A polars frame").from_arrow(table, **options)


class _ByValue:
    def __init__(self, function: object) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        import dill  # slow to import

        return dill.loads, (dill.dumps(self._function, recurse=True),)


def _portable(option: object) -> object:
    """A lambda or a local function cannot be pickled by name, and DataLoader workers need it."""
    return _ByValue(option) if _is_nameless(option) else option


def _is_nameless(value: object) -> bool:
    if isinstance(value, partial):
        return any(map(_is_nameless, (value.func, *value.args, *value.keywords.values())))
    return isinstance(value, FunctionType) and "<" in value.__qualname__


def _unbatched(batch: Any, count: int) -> list[dict[str, Any]]:
    if not isinstance(batch, Mapping):
        raise TypeError(
            f"the transform must return a dict of columns, not a {type(batch).__name__}"
        )
    return [{name: values[at] for name, values in batch.items()} for at in range(count)]
