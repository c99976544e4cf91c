"""Scattered rows of a chunked column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.sizes import would_overflow


class Gatherer:
    """Takes rows from one or more chunks. `ChunkedArray.take` would join them all each time."""

    def __init__(self, chunks: Sequence[pa.Array]) -> None:
        self._chunks = chunks
        self._starts = np.cumsum([0, *map(len, chunks)])

    def take(self, rows: Numbers) -> pa.Array:
        """Return these rows as one array. Raises OverflowError if its offsets cannot span them."""
        if not len(rows):
            return self._chunks[0][:0]
        if rows.min() < 0 or rows.max() >= self._starts[-1]:
            raise IndexError("the column lacks some of these rows")
        homes = np.searchsorted(self._starts, rows, side="right") - 1
        order = np.argsort(homes, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(homes[order])) + 1)
        parts = [self._take_from(homes[group[0]], rows[group]) for group in groups]
        if len(parts) == 1:
            return parts[0]
        try:
            return pa.concat_arrays(parts).take(buffers.from_numpy(np.argsort(order)))
        except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
            raise OverflowError(str(error)) from None

    def _take_from(self, home: int, rows: Numbers) -> pa.Array:
        chunk, places = self._chunks[home], rows - self._starts[home]
        if would_overflow(chunk, places):
            raise OverflowError("these rows are too large for one array")
        return chunk.take(buffers.from_numpy(places))
