"""Media files read into the cells that name them, so that a table can travel alone."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.convert import Mode, convert
from maponce._arrow.features import Feature, List
from maponce._arrow.gather import combine
from maponce._arrow.media import Cell
from maponce._arrow.traits import holds_media, item_feature
from maponce._view.table import BATCH_BYTES, Table


def embedded_spans(table: Table, budget: int) -> Iterator[range]:
    """All rows in order, cut into stretches that fit in `budget` bytes with their files."""
    start, before = 0, _bytes_before(table) if holds_media(table.features) else None
    while rest := range(start, len(table)):
        if before is None:
            stop = start + table.rows_within(rest, budget)
        else:
            stop = max(start + 1, int(np.searchsorted(before, before[start] + budget, "right")) - 1)
        yield range(start, stop)
        start = stop


def embedded_batches(table: Table) -> Iterator[pa.Table]:
    if not holds_media(table.features):
        yield from table.batches()
        return
    for batch in map(table.read, embedded_spans(table, BATCH_BYTES)):
        columns = [
            _embedded(batch[name].combine_chunks(), feature)
            for name, feature in table.features.items()
        ]
        yield pa.Table.from_arrays(columns, schema=batch.schema)


def _embedded(array: pa.Array, feature: Feature) -> pa.Array:
    if not holds_media(feature):
        return array
    valid = buffers.validity(array)
    if isinstance(feature, dict):
        fields = list(map(_embedded, array.flatten(), feature.values()))
        return buffers.make_struct(len(array), list(feature), fields, valid)
    if (item := item_feature(feature)) is not None:
        lengths, items = buffers.items_of(array)
        lists = buffers.make_lists(lengths, _embedded(items, item), valid)
        return convert(lists, List(item), feature, Mode.FIT)
    return pa.array([cell and _with_content(cell) for cell in array.to_pylist()], array.type)


def _with_content(cell: Cell) -> Cell:
    if (path := _link(cell)) is None:
        return cell
    return {"bytes": Path(path).read_bytes(), "path": os.path.basename(path)}


def _link(cell: Cell | None) -> str | None:
    if cell is None or cell["bytes"] is not None or "://" in (cell["path"] or "://"):
        return None
    return str(cell["path"])


def _bytes_before(table: Table) -> Numbers:
    """For each row and for the end, the bytes of the rows before it with their files."""
    sizes = table.row_sizes(range(len(table)))
    media = [view for view in table.columns.values() if holds_media(view.feature)]
    for rows in table.spans():
        for view in media:
            sizes[rows.start : rows.stop] += _linked_bytes(combine(view.read(rows)), view.feature)
    return np.append(0, np.cumsum(sizes))


def _linked_bytes(array: pa.Array, feature: Feature) -> Numbers:
    none = np.zeros(len(array), np.int64)
    if not holds_media(feature):
        return none
    if isinstance(feature, dict):
        return sum(map(_linked_bytes, array.flatten(), feature.values()), none)
    if (item := item_feature(feature)) is not None:
        lengths, items = buffers.items_of(array)
        before = np.append(0, np.cumsum(_linked_bytes(items, item)))
        ends = np.cumsum(lengths)
        return np.asarray(before[ends] - before[ends - lengths])
    paths = map(_link, array.to_pylist())
    return np.array([os.path.getsize(path) if path else 0 for path in paths], np.int64)
