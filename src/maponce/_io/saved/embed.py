"""Media files read into the cells that name them, so that a table can travel alone."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import Mode, convert
from maponce._arrow.features import Feature, List
from maponce._arrow.media import Cell
from maponce._arrow.traits import holds_media, item_feature
from maponce._view.table import Table

# The size of a file is not known until it is read, so these batches are bounded by count.
_MEDIA_BATCH_ROWS = 32


def embedded_batches(table: Table) -> Iterator[pa.Table]:
    if not holds_media(table.features):
        yield from table.batches()
        return
    for batch in table.batches(most_rows=_MEDIA_BATCH_ROWS):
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
    path = cell["path"]
    if cell["bytes"] is not None or path is None or "://" in path:
        return cell
    return {"bytes": Path(path).read_bytes(), "path": os.path.basename(path)}
