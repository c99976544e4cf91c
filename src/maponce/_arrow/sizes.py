"""How many bytes cells take, worked out from offsets alone. No value is read."""

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers

_OFFSET_BYTES = 4
_CELLS_PER_SCAN = 1 << 18


def stretch_sizes(array: pa.Array, starts: Numbers, stops: Numbers) -> Numbers:
    """The bytes in each stretch of cells, for an array in the storage type of a feature."""
    kind, counts = array.type, (stops - starts).astype(np.int64)
    if pa.types.is_struct(kind):
        fields = map(array.field, range(kind.num_fields))
        return sum((stretch_sizes(field, starts, stops) for field in fields), counts * 0)
    if not (buffers.is_list(kind) or buffers.is_byte_string(kind)):
        # A boolean or a null counts as a byte, so that no list of them is free.
        return counts * (1 if kind in (pa.null(), pa.bool_()) else int(kind.byte_width))
    if isinstance(kind, pa.FixedSizeListType):
        first, last = ((at + array.offset) * np.int64(kind.list_size) for at in (starts, stops))
    else:
        edges = buffers.offsets(array)
        first, last = edges[starts], edges[stops]
    inner = stretch_sizes(array.values, first, last) if buffers.is_list(kind) else last - first
    return counts * _OFFSET_BYTES + inner


def cell_sizes(array: pa.Array, rows: Numbers | None = None) -> Numbers:
    """The bytes in each of these cells, or in each cell of the array."""
    rows = np.arange(len(array)) if rows is None else rows
    return stretch_sizes(array, rows, rows + 1)


def total_size(array: pa.Array) -> int:
    return int(stretch_sizes(array, np.array(0), np.array(len(array))))


def largest_cell(array: pa.Array) -> int:
    starts = range(0, len(array), _CELLS_PER_SCAN)
    return max(
        (int(cell_sizes(array.slice(at, _CELLS_PER_SCAN)).max()) for at in starts), default=0
    )


def would_overflow(array: pa.Array, rows: Numbers) -> bool:
    """Repeated rows can pass 2 GB, and `take` then gives a corrupt array (apache/arrow#50840)."""
    return len(rows) > 1 and _most_items(array, rows, rows + 1) > buffers.MAX_OFFSET


def _most_items(array: pa.Array, starts: Numbers, stops: Numbers) -> int:
    """How many bytes or items these stretches of cells hold, at the level that has the most."""
    if pa.types.is_struct(array.type):
        fields = map(array.field, range(array.type.num_fields))
        return max((_most_items(field, starts, stops) for field in fields), default=0)
    if not (buffers.is_list(array.type) or buffers.is_byte_string(array.type)):
        return 0
    edges = buffers.offsets(array)
    starts, stops = edges[starts], edges[stops]
    inner = _most_items(array.values, starts, stops) if buffers.is_list(array.type) else 0
    return max(int((stops - starts).sum(dtype=np.int64)), inner)
