"""Columns joined one below the other, so that no history of joins makes them deep or long.

The result lists each part of its inputs once, and its selection says which rows of them it shows.
"""

from collections.abc import Sequence
from typing import TypeAlias

from maponce._view.parts import Part
from maponce._view.selection import Move, Selection
from maponce._view.stored_column import StoredColumn

Shown: TypeAlias = tuple[StoredColumn, Selection]


def stack(columns: Sequence[Shown], made: dict[object, Selection]) -> Shown:
    """Join columns of one type. `made` lets the columns of a table share equal selections."""
    stacker = _Stacker()
    moved = tuple((rows, stacker.add(stored, rows)) for stored, rows in columns)
    if moved not in made:
        made[moved] = Selection.joined([rows.moved(move) for rows, move in moved])
    return StoredColumn(stacker.parts, columns[0][0].type), made[moved]


class _Stacker:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._starts: dict[Part, int] = {}
        self._length = 0

    def add(self, stored: StoredColumn, rows: Selection) -> Move:
        """Take in the parts that these rows may need, and say where their positions move to."""
        span = rows.span or range(stored.length if len(rows) else 0)
        is_whole = len(stored.parts) == 1 and len(rows) == stored.length
        edges: list[int] = []
        shifts: list[int] = []
        for index in stored.parts_under(span):
            part, old_start = stored.parts[index], stored.starts[index]
            shift = self._place(part, may_copy=is_whole) - old_start
            if not shifts or shift != shifts[-1]:
                edges.append(old_start)
                shifts.append(shift)
        return Move(tuple(edges[1:]), tuple(shifts or [0]))

    def _place(self, part: Part, *, may_copy: bool) -> int:
        if (start := self._starts.get(part)) is None:
            start = self._starts[part] = self._length
            self._length += part.length
            # Rows that are added a few at a time would otherwise be a part each.
            if may_copy and self.parts and part.is_small and self.parts[-1].is_small:
                self.parts[-1] = self.parts[-1].followed_by(part)
            else:
                self.parts.append(part)
        return start
