"""Which stored rows a view shows, and in what order."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._digest import Hash, digest_of

# A range with step 1, or an array of int64.
Positions: TypeAlias = range | Numbers


def even_share(total: int, index: int, count: int) -> range:
    """One of `count` stretches whose lengths differ by one at most, the longer ones first."""
    size, extra = divmod(total, count)
    start = size * index + min(index, extra)
    return range(start, start + size + (index < extra))


class Selection:
    """Positions that may be worked out on first use, so that a filter's hit reads no mask."""

    def __init__(self, length: int, positions: Positions | Callable[[], Positions]) -> None:
        self._length = length
        self._positions = positions

    @classmethod
    def of(cls, positions: Positions) -> "Selection":
        return cls(len(positions), positions)

    def __len__(self) -> int:
        return self._length

    @property
    def is_known(self) -> bool:
        return not callable(self._positions)

    @property
    def positions(self) -> Positions:
        found = self._positions
        if callable(found):
            found = self._positions = found()
        return found

    def then(self, chosen: "Selection") -> "Selection":
        if not (self.is_known and chosen.is_known):
            return Selection(len(chosen), lambda: pick(self.positions, chosen.positions))
        return Selection.of(pick(self.positions, chosen.positions))

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self._length, self.positions)


def pick(positions: Positions, chosen: Positions) -> Positions:
    if isinstance(chosen, range):
        return positions[chosen.start : chosen.stop]
    if isinstance(positions, range):
        return chosen + positions.start if positions.start else chosen
    return positions[chosen]


def as_array(positions: Positions) -> Numbers:
    return np.arange(positions.start, positions.stop) if isinstance(positions, range) else positions


def as_range_if_unbroken(positions: Positions) -> Positions:
    if isinstance(positions, range) or not len(positions):
        return positions
    span = range(positions[0], positions[-1] + 1)
    return span if len(span) == len(positions) and (np.diff(positions) == 1).all() else positions


def positions_digest(positions: Positions) -> str:
    if isinstance(positions, range):
        return digest_of(positions.start, len(positions))
    return Hash(np.ascontiguousarray(positions, np.int64).data).hexdigest()


def resolve_positions(key: Any, length: int) -> Positions:
    """A slice, range or collection of row numbers, checked against a table's length."""
    if isinstance(key, slice):
        key = range(*key.indices(length))
    if isinstance(key, range):
        if not key:
            return range(0)
        if key.step == 1 and key.start >= 0 and key.stop <= length:
            return key
        key = np.arange(key.start, key.stop, key.step)
    numbers = np.array(key if isinstance(key, list) or hasattr(key, "__array__") else list(key))
    if not numbers.size:
        return range(0)
    if numbers.dtype == np.bool_:
        raise TypeError("booleans are not row numbers: use filter(), or np.flatnonzero(mask)")
    if numbers.dtype.kind not in "iu" or numbers.ndim != 1:
        raise TypeError(f"row numbers must be a flat collection of integers, not {numbers.dtype}")
    low, high = int(numbers.min()), int(numbers.max())
    check_row(low, length)
    check_row(high, length)
    numbers = numbers.astype(np.int64, copy=False)
    return np.where(numbers < 0, numbers + length, numbers) if low < 0 else numbers


def is_row_number(key: Any) -> bool:
    """An int, or a numpy or torch scalar."""
    if isinstance(key, bool | np.bool_):
        raise TypeError("a boolean is not a row number")
    return isinstance(key, int) or (hasattr(key, "__index__") and getattr(key, "ndim", 0) == 0)


def check_row(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"row {index} is out of range for a dataset of {length} rows")
    return index + length if index < 0 else index
