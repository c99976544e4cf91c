"""Rows picked from a chunked column.

`ChunkedArray.take` joins all chunks first, which is slow and overflows past 2 GB.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers

# A `take` costs as much as about this many one-row slices.
_ROWS_PER_TAKE = 6


class Chunks:
    """The arrays that make up one column, with the position of each."""

    def __init__(self, arrays: Iterable[pa.Array], kind: pa.DataType) -> None:
        self.arrays = [array for array in arrays if len(array)]
        self._type = kind
        self._starts = [0, *accumulate(map(len, self.arrays))]
        self._edges = np.array(self._starts)

    def slice(self, start: int, stop: int) -> pa.ChunkedArray:
        parts = []
        index = bisect_right(self._starts, start) - 1
        while start < stop:
            parts.append(self.arrays[index].slice(start - self._starts[index], stop - start))
            index += 1
            start = self._starts[index]
        return pa.chunked_array(parts, self._type)

    def take(self, rows: buffers.Numbers) -> pa.ChunkedArray:
        if not len(rows):
            return pa.chunked_array([], self._type)
        try:
            return pa.chunked_array([self._take(rows)], self._type)
        except (pa.ArrowInvalid, pa.ArrowCapacityError):  # more than 2 GB for one array
            if len(rows) == 1:
                raise
            halves = [self.take(half).chunks for half in np.array_split(rows, 2)]
            return pa.chunked_array(halves[0] + halves[1], self._type)

    def _take(self, rows: buffers.Numbers) -> pa.Array:
        if len(self.arrays) == 1 and len(rows) > 1:
            return self.arrays[0].take(buffers.from_numpy(rows))
        homes = np.searchsorted(self._edges, rows, side="right") - 1
        local = rows - self._edges[homes]
        order = np.argsort(homes, kind="stable")
        cuts = np.flatnonzero(np.diff(homes[order])) + 1
        if len(rows) < _ROWS_PER_TAKE * (len(cuts) + 2):
            places = zip(homes.tolist(), local.tolist(), strict=True)
            return pa.concat_arrays([self.arrays[home].slice(at, 1) for home, at in places])
        parts = [
            self.arrays[homes[group[0]]].take(buffers.from_numpy(local[group]))
            for group in np.split(order, cuts)
        ]
        if len(parts) == 1:
            return parts[0]
        undo = np.empty_like(order)
        undo[order] = np.arange(len(order))
        return pa.concat_arrays(parts).take(buffers.from_numpy(undo))


def combine(column: pa.ChunkedArray) -> pa.Array:
    """One array for a column, without a copy if it is in one chunk."""
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)
