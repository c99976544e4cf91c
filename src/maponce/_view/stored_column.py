"""All the values that one column can show: a flat list of parts, read as one sequence."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.gather import Chunks, grouped
from maponce._platform import cached_property
from maponce._view.parts import Conversion, Part
from maponce._view.selection import Positions, as_array, as_range_if_unbroken

_ROWS_PER_CONVERSION = 1 << 14


class _Stretch(NamedTuple):
    """Neighbouring parts that are converted alike."""

    rows: range
    chunks: Chunks
    conversions: tuple[Conversion, ...]

    def read(self, rows: Positions) -> pa.ChunkedArray:
        """The cells as they are stored. The rows count from this stretch's first."""
        if isinstance(rows, range):
            return self.chunks.slice(rows.start, rows.stop)
        return self.chunks.take(rows)

    def converted(self, rows: Positions) -> Iterator[pa.Array]:
        if not self.conversions:
            yield from self.read(rows).chunks
            return
        for start in range(0, len(rows), _ROWS_PER_CONVERSION):
            for array in self.read(rows[start : start + _ROWS_PER_CONVERSION]).chunks:
                for conversion in self.conversions:
                    array = conversion.function(array)
                yield array


class StoredColumn:
    """No part is listed twice, however often its rows have been moved between tables."""

    def __init__(self, parts: Sequence[Part], kind: pa.DataType) -> None:
        self.parts, self.type = tuple(parts), kind

    @cached_property
    def starts(self) -> list[int]:
        """Where each part starts, and where the last one ends."""
        return [0, *accumulate(part.length for part in self.parts)]

    @property
    def length(self) -> int:
        return self.starts[-1]

    def changed(self, change: Callable[[Part], Part], kind: pa.DataType) -> "StoredColumn":
        return StoredColumn(list(map(change, self.parts)), kind)

    def parts_under(self, rows: range) -> range:
        """The numbers of the parts that hold these rows."""
        if not rows:
            return range(0)
        return range(bisect_right(self.starts, rows[0]) - 1, bisect_right(self.starts, rows[-1]))

    def read(self, rows: Positions) -> pa.ChunkedArray:
        """The cells at these positions. Those that lie side by side are not copied."""
        rows = as_range_if_unbroken(rows)
        if self._only_stretch:
            return self._only_stretch.read(rows)
        if isinstance(rows, range):
            arrays = (a for stretch, own in self._overlaps(rows) for a in stretch.converted(own))
            return pa.chunked_array(list(arrays), self.type)
        groups = list(self._groups(rows))
        arrays = (array for stretch, _, own in groups for array in stretch.converted(own))
        order = np.concatenate([rows[:0], *(places for _, places, _ in groups)])
        return Chunks(arrays, self.type).take(np.argsort(order))

    @property
    def is_unconverted(self) -> bool:
        return self._only_stretch is not None

    def sizes(self, rows: Positions) -> Numbers:
        """The bytes in each of these cells, as they are stored."""
        sizes = np.zeros(len(rows), np.int64)
        for stretch, places, own in self._groups(as_array(rows)):
            sizes[places] = stretch.chunks.sizes(own)
        return sizes

    def stored_arrays(self, rows: range) -> Iterator[pa.Array]:
        """These cells before any conversion. Nothing is copied."""
        for stretch, own in self._overlaps(rows):
            yield from stretch.read(own).chunks

    @cached_property
    def largest_cell(self) -> int:
        return max((stretch.chunks.largest_cell for stretch in self._stretches), default=0)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredColumn, (self.parts, self.type)

    @cached_property
    def _stretches(self) -> list[_Stretch]:
        stretches, start = [], 0
        for conversions, parts in groupby(self.parts, lambda part: part.conversions):
            arrays = [array for part in parts for array in part.arrays()]
            if count := sum(map(len, arrays)):
                chunks = Chunks(arrays, arrays[0].type if conversions else self.type)
                stretches.append(_Stretch(range(start, start + count), chunks, conversions))
                start += count
        return stretches

    @cached_property
    def _only_stretch(self) -> _Stretch | None:
        """The usual case, in which reading is no more than slicing or gathering."""
        is_simple = len(self._stretches) == 1 and not self._stretches[0].conversions
        return self._stretches[0] if is_simple else None

    @cached_property
    def _edges(self) -> list[int]:
        return [stretch.rows.stop for stretch in self._stretches]

    def _overlaps(self, rows: range) -> Iterable[tuple[_Stretch, range]]:
        """Each stretch that holds some of these rows, with their numbers within it."""
        first, last = (
            bisect_right(self._edges, rows.start),
            bisect_right(self._edges, rows.stop - 1),
        )
        for stretch in self._stretches[first : last + 1] if rows else ():
            start = stretch.rows.start
            yield (
                stretch,
                range(max(0, rows.start - start), min(rows.stop, stretch.rows.stop) - start),
            )

    def _groups(self, rows: Numbers) -> Iterable[tuple[_Stretch, Numbers, Numbers]]:
        """Likewise for scattered rows, and with their places among those asked for."""
        for home, places in grouped(np.searchsorted(self._edges, rows, side="right")):
            stretch = self._stretches[home]
            yield stretch, places, rows[places] - stretch.rows.start
