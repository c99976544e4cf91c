"""A table: for each column, where its values live and which of them it shows.

Columns have separate selections because a map stores only what it made. After `shuffle().map()`
the new columns are in the order of the view, and the old ones are not.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.convert import Mode, convert
from maponce._arrow.decode import decode
from maponce._arrow.features import Feature, Json, storage_type, to_json
from maponce._arrow.hashing import array_digest
from maponce._arrow.infer import encode_json
from maponce._arrow.schema import Features, admit_table
from maponce._arrow.sizes import total_size
from maponce._arrow.traits import same_feature
from maponce._digest import digest_of
from maponce._frozen import unique
from maponce._platform import cached_property
from maponce._view.parts import Conversion, InMemory, OnDisk, Part
from maponce._view.selection import (
    Positions,
    Selection,
    pick,
    positions_digest,
)
from maponce._view.stacking import stack
from maponce._view.storage import Files
from maponce._view.stored_column import StoredColumn

BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 20
_FIRST_ROWS_SIZED = 256
_ROWS_SIZED_AHEAD = 1 << 13  # short spans share the cost of one look at the offsets
_GROWTH = 4


@unique
class ColumnView:
    feature: Feature
    storage: StoredColumn
    selection: Selection

    @classmethod
    def whole(cls, feature: Feature, source: InMemory | OnDisk, rows: Selection) -> "ColumnView":
        return cls(feature, StoredColumn([Part(source, len(rows))], storage_type(feature)), rows)

    def read(self, rows: Positions) -> pa.ChunkedArray:
        """The cells of these rows. Rows that lie side by side in storage are not copied."""
        return self.storage.read(pick(self.selection.positions, rows))

    @cached_property
    def is_read_in_place(self) -> bool:
        """Whether reading a stretch of rows makes no copy of them."""
        return isinstance(self.selection.positions, range) and self.storage.is_unconverted

    def sizes(self, rows: Positions) -> Numbers:
        return self.storage.sizes(pick(self.selection.positions, rows))

    def most_bytes(self, rows: Positions) -> int:
        """An upper bound on the bytes in these rows, at a cost that does not grow with them."""
        stored = self.selection.positions
        if isinstance(stored, range) and isinstance(rows, range):
            return sum(map(total_size, self.storage.stored_arrays(stored[rows.start : rows.stop])))
        return self.storage.largest_cell * len(rows)

    def fields(self) -> dict[str, "ColumnView"]:
        """A view of each field of a column of structs."""
        assert isinstance(self.feature, dict)
        return {
            key: self._changed(inner, partial(Part.field, index=index))
            for index, (key, inner) in enumerate(self.feature.items())
        }

    def json_field(self, key: str) -> "ColumnView":
        """A view of one key of a `Json` column. It is null where a row is no dict with that key."""
        return self.converted(Json(), Conversion(f"key {key}", partial(_json_field, key)))

    def converted(self, feature: Feature, conversion: Conversion) -> "ColumnView":
        """The same rows through a function, which is applied to the cells that get read."""
        return self._changed(feature, partial(Part.converted, conversion=conversion))

    def widened(self, feature: Feature) -> "ColumnView":
        if same_feature(feature, self.feature):
            return self
        widen = partial(convert, source=self.feature, target=feature, mode=Mode.WIDEN)
        key = digest_of("widen", to_json(self.feature), to_json(feature))
        wide = self.converted(feature, Conversion(key, widen))
        parts = self.storage.parts
        is_small = len(parts) == 1 and parts[0].is_small and len(self.selection) <= parts[0].length
        return wide.in_memory(Selection.of(range(len(self.selection)))) if is_small else wide

    def in_memory(self, rows: Selection) -> "ColumnView":
        """A copy of the cells shown. `rows` is the selection of them all, for columns to share."""
        copies = [pa.concat_arrays([chunk]) for chunk in self.read(rows.positions).chunks]
        return self.whole(self.feature, InMemory(pa.chunked_array(copies, self.storage.type)), rows)

    def _changed(self, feature: Feature, change: Callable[[Part], Part]) -> "ColumnView":
        return ColumnView(
            feature, self.storage.changed(change, storage_type(feature)), self.selection
        )


@unique
class Table:
    columns: Mapping[str, ColumnView]
    stamp: str  # differs whenever the rows or their features could
    masks: tuple[Files, ...] = ()  # of the filters that chose the rows

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "Table":
        table = admit_table(table)
        features = Features.from_arrow_schema(table.schema)
        rows = Selection.of(range(len(table)))
        columns = {
            name: ColumnView.whole(feature, InMemory(column), rows)
            for (name, feature), column in zip(features.items(), table.columns, strict=True)
        }
        return cls(columns, digest_of(features.to_dict(), list(map(array_digest, table.columns))))

    @classmethod
    def from_files(cls, files: Files, features: Features, length: int) -> "Table":
        rows = Selection.of(range(length))
        columns = {
            name: ColumnView.whole(feature, OnDisk(files, name), rows)
            for name, feature in features.items()
        }
        return cls(columns, digest_of(features.to_dict(), [ref.checksum for ref in files.refs]))

    @classmethod
    def concat(cls, tables: Sequence["Table"]) -> "Table":
        """Tables with equal features, one below the other."""
        if len(tables) == 1:
            return tables[0]
        selections: dict[object, Selection] = {}
        columns = {}
        for name, first in tables[0].columns.items():
            views = (table.columns[name] for table in tables)
            stacked = stack([(view.storage, view.selection) for view in views], selections)
            columns[name] = ColumnView(first.feature, *stacked)
        masks = tuple(dict.fromkeys(mask for table in tables for mask in table.masks))
        return cls(columns, digest_of("concat", [table.stamp for table in tables]), masks)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return next((len(view.selection) for view in self.columns.values()), 0)

    @cached_property
    def features(self) -> Features:
        return Features({name: view.feature for name, view in self.columns.items()})

    @cached_property
    def schema(self) -> pa.Schema:
        return self.features.arrow_schema

    def require(self, names: Iterable[str], argument: str) -> None:
        if unknown := [name for name in names if name not in self.columns]:
            raise ValueError(f"{argument}: no column {unknown[0]!r} among {list(self.columns)}")

    def take(self, rows: Positions) -> "Table":
        if isinstance(rows, range) and rows == range(len(self)):
            return self
        return self.take_lazily(Selection.of(rows), positions_digest(rows))

    def take_lazily(self, rows: Selection, rows_digest: str, *masks: Files) -> "Table":
        composed = {old: old.then(rows) for old in {v.selection for v in self.columns.values()}}
        columns = {
            name: replace(view, selection=composed[view.selection])
            for name, view in self.columns.items()
        }
        return Table(columns, digest_of(self.stamp, "take", rows_digest), self.masks + masks)

    def project(self, sources: Mapping[str, str]) -> "Table":
        """Choose, order and rename columns: each new name with the old one that it shows."""
        columns = {new: self.columns[old] for new, old in sources.items()}
        return Table(columns, digest_of(self.stamp, "project", sources), self.masks)

    def only(self, names: Iterable[str]) -> "Table":
        return self.project({name: name for name in names})

    def overlay(self, other: "Table", order: Iterable[str]) -> "Table":
        """The named columns, from `other` where it has them and else from this table."""
        columns = {name: other.columns.get(name) or self.columns[name] for name in order}
        stamp = digest_of(self.stamp, "overlay", other.stamp, list(columns))
        return Table(columns, stamp, tuple(dict.fromkeys(self.masks + other.masks)))

    def in_memory(self) -> "Table":
        """The same rows, copied out of their files."""
        rows = Selection.of(range(len(self)))
        columns = {name: view.in_memory(rows) for name, view in self.columns.items()}
        return Table(columns, self.stamp)

    def read(self, rows: Positions | None = None) -> pa.Table:
        rows = range(len(self)) if rows is None else rows
        arrays = [view.read(rows) for view in self.columns.values()]
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def row_sizes(self, rows: Positions) -> Numbers:
        """The bytes that each of these rows takes in Arrow. Only offsets are read."""
        sizes = (view.sizes(rows) for view in self.columns.values())
        return sum(sizes, np.zeros(len(rows), np.int64))

    def rows_within(self, rows: Positions, budget: int = BATCH_BYTES) -> int:
        """How many of these rows, from the first on, fit in `budget` bytes.

        The first row always counts, however large, so that a loop over the answer advances.
        """
        views = self.columns.values()
        if len(rows) < 2 or sum(view.most_bytes(rows) for view in views) <= budget:
            return len(rows)
        count, step = 0, _FIRST_ROWS_SIZED
        while count < len(rows):
            totals = np.cumsum(self.row_sizes(rows[count : count + step]))
            if totals[-1] > budget:
                return max(1, count + int(np.searchsorted(totals, budget, side="right")))
            count, step, budget = count + len(totals), step * _GROWTH, budget - int(totals[-1])
        return count

    def spans(self, budget: int = BATCH_BYTES, *, most_rows: int = _BATCH_ROWS) -> Iterator[range]:
        """All rows in order, cut into stretches that each fit in `budget` bytes."""
        start = 0
        while start < len(self):
            ahead = range(start, min(start + max(most_rows, _ROWS_SIZED_AHEAD), len(self)))
            count = self.rows_within(ahead, budget)
            size = min(count, most_rows)
            for _ in range(count // size):
                yield range(start, start + size)
                start += size

    def batches(
        self, rows_per_batch: int | None = None, *, most_rows: int = _BATCH_ROWS
    ) -> Iterator[pa.Table]:
        """The rows in order. Without a size, each batch is sized to keep memory flat."""
        if rows_per_batch is None:
            return map(self.read, self.spans(most_rows=most_rows))
        rows = range(len(self))
        return (self.read(rows[at : at + rows_per_batch]) for at in rows[::rows_per_batch])

    def resolve_rows(self) -> None:
        """Work out the selections that are left until first use."""
        for view in self.columns.values():
            _ = view.selection.positions

    def files(self) -> list[Files]:
        sources = (part.source for view in self.columns.values() for part in view.storage.parts)
        stored = [source.files for source in sources if isinstance(source, OnDisk)]
        return list(dict.fromkeys([*stored, *self.masks]))

    def paths(self) -> list[str]:
        return list(dict.fromkeys(ref.path for files in self.files() for ref in files.refs))


def _json_field(key: str, array: pa.Array) -> pa.Array:
    values = [cell.get(key) if isinstance(cell, dict) else None for cell in decode(array, Json())]
    return encode_json(values, attachments=True)
