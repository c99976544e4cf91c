"""Rows picked from a chunked column."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers, codec
from maponce._arrow.buffers import Numbers
from maponce._arrow.sizes import cell_sizes, largest_cell, would_overflow
from maponce._platform import cached_property

_ROWS_SIZED_PER_VISIT = 2000  # in the time that it takes to turn to one more array


class Chunks:
    """The arrays that make up one column, with the position of each."""

    def __init__(self, arrays: Iterable[pa.Array], kind: pa.DataType) -> None:
        self.arrays = [array for array in arrays if len(array)]
        self._type = kind
        self._starts = [0, *accumulate(map(len, self.arrays))]
        self._edges = np.array(self._starts)
        self._visits = 0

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
            return pa.chunked_array([self._gatherer.take(rows)], self._type)
        except OverflowError:  # more than 2 GB for one array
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
        if self._visits * _ROWS_SIZED_PER_VISIT > self._starts[-1]:
            return self._all_sizes[rows].astype(np.int64)
        sizes = np.zeros(len(rows), np.int64)
        for home, places in grouped(np.searchsorted(self._edges, rows, side="right") - 1):
            sizes[places] = cell_sizes(self.arrays[home], rows[places] - self._starts[home])
            self._visits += 1
        return sizes

    @cached_property
    def _all_sizes(self) -> Numbers:
        """For scattered rows of many small arrays, once visiting those has cost as much as this."""
        kind = np.min_scalar_type(self.largest_cell)
        return np.concatenate([cell_sizes(array).astype(kind) for array in self.arrays])

    @cached_property
    def _gatherer(self) -> codec.Gatherer:
        return codec.Gatherer(self.arrays)


def grouped(numbers: Numbers) -> Iterable[tuple[int, Numbers]]:
    """Each number that occurs, in rising order, with the places where it does."""
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return [(int(numbers[places[0]]), places) for places in groups if len(places)]


def undictionary(array: pa.Array) -> list[pa.Array]:
    """The values of a dictionary array, in as many parts as their size needs."""
    codes, valid = buffers.to_numpy(array.indices), buffers.validity(array.indices)
    used = (codes if valid is None else codes[valid]).astype(np.int64)
    if not would_overflow(array.dictionary, used):
        return [array.dictionary_decode()]
    return undictionary(array[: len(array) // 2]) + undictionary(array[len(array) // 2 :])


def combine(column: pa.ChunkedArray) -> pa.Array:
    """One array for a column, without a copy if it is in one chunk."""
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def spread(starts: Numbers, lengths: Numbers) -> Numbers:
    """All the numbers of these ranges, end to end."""
    ends = np.cumsum(lengths)
    places: Numbers = np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum())
    return places
