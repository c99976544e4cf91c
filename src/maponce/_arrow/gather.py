"""Rows picked from a chunked column.

`ChunkedArray.take` joins all chunks first, which is slow and overflows past 2 GB.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.sizes import cell_sizes, largest_cell
from maponce._platform import cached_property

# A `take` costs as much as about this many one-row slices.
_ROWS_PER_TAKE = 6


class Chunks:
    """The arrays that make up one column, with the position of each."""

    def __init__(self, arrays: Iterable[pa.Array], kind: pa.DataType) -> None:
        self.arrays = [array for array in arrays if len(array)]
        self._type = kind
        self._starts = [0, *accumulate(map(len, self.arrays))]
        self._edges = np.array(self._starts)
        self._largest_cells: dict[int, int] = {}

    def slice(self, start: int, stop: int) -> pa.ChunkedArray:
        parts = []
        index = bisect_right(self._starts, start) - 1
        while start < stop:
            parts.append(self.arrays[index].slice(start - self._starts[index], stop - start))
            index += 1
            start = self._starts[index]
        return pa.chunked_array(parts, self._type)

    def take(self, rows: Numbers) -> pa.ChunkedArray:
        if not len(rows):
            return pa.chunked_array([], self._type)
        try:
            return pa.chunked_array([self._take(rows)], self._type)
        except (pa.ArrowInvalid, pa.ArrowCapacityError):  # more than 2 GB for one array
            if len(rows) == 1:
                raise
            halves = [self.take(half).chunks for half in np.array_split(rows, 2)]
            return pa.chunked_array(halves[0] + halves[1], self._type)

    @cached_property
    def largest_cell(self) -> int:
        """In bytes."""
        return max(map(largest_cell, self.arrays), default=0)

    def sizes(self, rows: Numbers) -> Numbers:
        """The bytes in each of these cells."""
        homes = np.searchsorted(self._edges, rows, side="right") - 1
        order = np.argsort(homes, kind="stable")
        sizes = np.zeros(len(rows), np.int64)
        for group in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1):
            if len(group):
                home = homes[group[0]]
                sizes[group] = cell_sizes(self.arrays[home], rows[group] - self._starts[home])
        return sizes

    def _take(self, rows: Numbers) -> pa.Array:
        if len(self.arrays) == 1 and len(rows) > 1:
            return self._take_from(0, rows)
        homes = np.searchsorted(self._edges, rows, side="right") - 1
        local = rows - self._edges[homes]
        order = np.argsort(homes, kind="stable")
        cuts = np.flatnonzero(np.diff(homes[order])) + 1
        if len(rows) < _ROWS_PER_TAKE * (len(cuts) + 2):
            places = zip(homes.tolist(), local.tolist(), strict=True)
            return pa.concat_arrays([self.arrays[home].slice(at, 1) for home, at in places])
        parts = [self._take_from(homes[group[0]], local[group]) for group in np.split(order, cuts)]
        if len(parts) == 1:
            return parts[0]
        undo = np.empty_like(order)
        undo[order] = np.arange(len(order))
        return pa.concat_arrays(parts).take(buffers.from_numpy(undo))

    def _take_from(self, index: int, rows: Numbers) -> pa.Array:
        array = self.arrays[index]
        if index not in self._largest_cells:
            self._largest_cells[index] = _largest_cell(array)
        may_overflow = self._largest_cells[index] * len(rows) > buffers.MAX_OFFSET
        if may_overflow and _would_overflow(array, rows):
            raise pa.ArrowCapacityError("these rows are too large for one array")
        return array.take(buffers.from_numpy(rows))


def undictionary(array: pa.Array) -> list[pa.Array]:
    """The values of a dictionary array, in as many parts as their size needs."""
    codes, valid = buffers.to_numpy(array.indices), buffers.validity(array.indices)
    used = (codes if valid is None else codes[valid]).astype(np.int64)
    if not _would_overflow(array.dictionary, used):
        return [array.dictionary_decode()]
    return undictionary(array[: len(array) // 2]) + undictionary(array[len(array) // 2 :])


def _largest_cell(array: pa.Array) -> int:
    """An upper bound on the bytes or items in any one cell, at any level of nesting."""
    if pa.types.is_struct(array.type):
        return max(map(_largest_cell, map(array.field, range(array.type.num_fields))), default=0)
    if not (buffers.is_list(array.type) or buffers.is_byte_string(array.type)):
        return 0
    longest = int(np.diff(buffers.offsets(array)).max(initial=0))
    return longest * max(1, _largest_cell(array.values) if buffers.is_list(array.type) else 1)


def _would_overflow(array: pa.Array, rows: Numbers) -> bool:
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


def combine(column: pa.ChunkedArray) -> pa.Array:
    """One array for a column, without a copy if it is in one chunk."""
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)
