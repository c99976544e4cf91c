"""Arithmetic on ranges of rows: what is free, and where to work next."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter

_stop_of = attrgetter("stop")


def gaps(total: int, taken: Iterable[range]) -> list[range]:
    found, position = [], 0
    for start, stop in sorted((span.start, span.stop) for span in taken if span.stop > span.start):
        if position < min(start, total):
            found.append(range(position, min(start, total)))
        position = max(position, stop)
    return [*found, range(position, total)] if position < total else found


def free_from(free: Sequence[range], position: int) -> range:
    """The free rows that follow a position without a break."""
    at = bisect_right(free, position, key=_stop_of)
    is_free = at < len(free) and position in free[at]
    return range(position, free[at].stop) if is_free else range(0)


def reserve(free: list[range], rows: range, has_work: Callable[[range], bool] = bool) -> None:
    """Take rows out of a list of gaps, without a look at the gaps that they do not touch."""
    first = bisect_right(free, rows.start, key=_stop_of)
    last = bisect_left(free, rows.stop, key=attrgetter("start"))
    if first < last:
        rest = range(free[first].start, rows.start), range(rows.stop, free[last - 1].stop)
        free[first:last] = filter(has_work, rest)


def fresh_start(free: Sequence[range], fronts: Collection[int], unit: int) -> range:
    """Where an idle worker should begin. `fronts` are the rows that busy workers will want next.

    It takes the first gap that nobody is heading into, or else the far half of the largest. Each
    worker then has a long stretch to itself, so shards are few however small the tasks are.
    """
    for gap in free:
        if gap.start not in fronts:
            return gap
    largest = max(free, key=len, default=range(0))
    return largest[len(largest) // (2 * unit) * unit :]
