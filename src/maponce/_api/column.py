"""`ds["name"]`, and `ds.data`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow.features import Feature, Json
from maponce._view.formats import Format
from maponce._view.selection import check_row, is_row_number, resolve_positions
from maponce._view.table import Table

_SHOWN = 5


class Column(Sequence[Any]):
    """One column of a dataset. Values are read when they are asked for; `[:]` gives them all."""

    def __init__(self, source: Any, column_name: str) -> None:
        """`source` is the dataset that has the column, or the `Column` of dicts that has it."""
        table, format = source._table_with(column_name)
        # A transform sees the whole row, even if one column of its output is wanted.
        self._table: Table = (
            table if format.transform else table.project({column_name: column_name})
        )
        self._name = column_name
        self._format: Format = replace(format, output_all_columns=True)

    @property
    def features(self) -> Feature:
        """The column's type."""
        return self._table.features[self._name]

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return Column(self, key)
        if is_row_number(key):
            row = check_row(int(key), len(self))
            return self._format.rows(self._table, range(row, row + 1))[0][self._name]
        return self._format.column(self._table, self._name, resolve_positions(key, len(self)))

    def __iter__(self) -> Iterator[Any]:
        if self._format.transform:
            return (row[self._name] for row in self._format.iterate(self._table))
        return self._format.iterate_column(self._table, self._name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Column | list | tuple):
            return NotImplemented
        pairs = zip(self, other, strict=True)
        return len(self) == len(other) and all(a is b or a == b for a, b in pairs)

    __hash__ = None  # type: ignore[assignment]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        shown = [repr(self[row]) for row in range(min(_SHOWN, len(self)))]
        return f"Column([{', '.join(shown + ['...'] * (len(self) > _SHOWN))}])"

    def _table_with(self, key: str) -> tuple[Table, Format]:
        view = self._table.columns[self._name]
        if view.feature == Json():
            field = view.json_field(key)
        elif isinstance(view.feature, dict) and key in view.feature:
            field = view.fields()[key]
        else:
            raise ValueError(
                f"the column {self._name!r} has no field {key!r}: it is {view.feature}"
            )
        table = Table({key: field}, self._table.stamp)
        format = Format() if self._format.transform else self._format
        if format.columns is not None:
            format = replace(format, columns=(key,) if self._name in format.columns else ())
        return table, format


class TableData:
    """What `ds.data` returns. It has the members of a pyarrow Table, and `.table` is a real one."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "table":
            raise AttributeError(name)
        return getattr(self.table, name)

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    def __len__(self) -> int:
        return len(self.table)

    def __eq__(self, other: object) -> bool:
        return bool(self.table == getattr(other, "table", other))

    __hash__ = None  # type: ignore[assignment]

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return repr(self.table)
