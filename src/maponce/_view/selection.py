"""Which stored rows a view shows, and in what order."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._digest import Hash, digest_of

# A range with step 1, or an array of int64.
Positions: TypeAlias = range | Numbers

_MOST_STEPS_PUT_OFF = 16


def even_share(total: int, index: int, count: int) -> range:
    """One of `count` stretches whose lengths differ by one at most, the longer ones first."""
    size, extra = divmod(total, count)
    start = size * index + min(index, extra)
    return range(start, start + size + (index < extra))


class Move(NamedTuple):
    """Where stored rows go when their parts are put in another order."""

    edges: tuple[int, ...]  # the old positions at which the next shift takes over
    shifts: tuple[int, ...]

    def apply(self, positions: Positions) -> Positions:
        if self.edges:
            old = as_array(positions)
            shifts = np.array(self.shifts)[np.searchsorted(self.edges, old, side="right")]
            return as_range_if_unbroken(old + shifts)
        (shift,) = self.shifts
        if isinstance(positions, range):
            return range(positions.start + shift, positions.stop + shift)
        return positions + shift


class Selection:
    """Positions that may be worked out on first use, so that a filter's hit reads no mask.

    Work is put off for a few steps only. A long chain of views is never a deep one.
    """

    def __init__(
        self, length: int, positions: Positions | Callable[[], Positions], depth: int = 1
    ) -> None:
        self._length, self._positions, self._depth = length, positions, depth

    @classmethod
    def of(cls, positions: Positions) -> "Selection":
        return cls(len(positions), positions)

    @classmethod
    def joined(cls, selections: Sequence["Selection"]) -> "Selection":
        """One after the other."""
        shown = [selection for selection in selections if len(selection)]
        return cls._from(shown, sum(map(len, shown)), end_to_end)

    def __len__(self) -> int:
        return self._length

    @property
    def positions(self) -> Positions:
        found = self._positions
        if callable(found):
            found = self._positions = found()
        return found

    @property
    def span(self) -> range | None:
        """The positions, if they are already known to be consecutive."""
        return self._positions if isinstance(self._positions, range) else None

    def then(self, chosen: "Selection") -> "Selection":
        return self._from([self, chosen], len(chosen), pick)

    def moved(self, move: Move) -> "Selection":
        return self if move.shifts == (0,) else self._from([self], len(self), move.apply)

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self._length, self.positions)

    @classmethod
    def _from(
        cls, sources: Sequence["Selection"], length: int, combine: Callable[..., Positions]
    ) -> "Selection":
        def work_out() -> Positions:
            return combine(*(source.positions for source in sources))

        depth = max((s._depth for s in sources if callable(s._positions)), default=0)
        return cls(length, work_out if 0 < depth < _MOST_STEPS_PUT_OFF else work_out(), depth + 1)


def end_to_end(*parts: Positions) -> Positions:
    spans = [part for part in parts if isinstance(part, range)]
    if len(spans) == len(parts) and all(a.stop == b.start for a, b in pairwise(spans)):
        return range(spans[0].start, spans[-1].stop) if spans else range(0)
    return np.concatenate(list(map(as_array, parts)))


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


def index_of(positions: Positions) -> slice | Numbers:
    """What picks these positions from a numpy array, without a copy if it can."""
    return slice(positions.start, positions.stop) if isinstance(positions, range) else positions
