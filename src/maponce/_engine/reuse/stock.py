"""Every stored answer that a build has come across, under one numbering."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._engine.spec import Rows
from maponce._store.contents import FiledPiece
from maponce._view.selection import Positions, as_array, as_range_if_unbroken, index_of


class Loan(NamedTuple):
    """Which answers serve which rows of the input."""

    rows: Rows
    answers: Positions

    def where(self, mask: Numbers) -> "Loan":
        if mask.all():
            return self
        return Loan(*(as_range_if_unbroken(as_array(numbers)[mask]) for numbers in self))

    def within(self, span: range) -> "Loan":
        if isinstance(self.rows, range):
            first, last = (max(0, edge - self.rows.start) for edge in (span.start, span.stop))
        else:
            first, last = np.searchsorted(self.rows, (span.start, span.stop)).tolist()
        return Loan(self.rows[first:last], self.answers[first:last])


class Stock:
    """A piece has one answer for each input row that it covers, and they are numbered in turn."""

    def __init__(self) -> None:
        self.pieces: list[FiledPiece] = []
        self._numbers: dict[FiledPiece, range] = {}
        self._starts = np.zeros(0, np.int64)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def numbers_of(self, filed: FiledPiece) -> range:
        if filed not in self._numbers:
            self._numbers[filed] = range(self._size, self._size + filed.piece.rows)
            self._size += filed.piece.rows
            self.pieces.append(filed)
        return self._numbers[filed]

    def locate(self, answers: Numbers) -> tuple[Numbers, Numbers]:
        """For each answer, the index of its piece and its row in that piece."""
        if len(self._starts) != len(self.pieces):
            self._starts = np.array([numbers.start for numbers in self._numbers.values()])
        homes = np.searchsorted(self._starts, answers, side="right") - 1
        return homes, answers - self._starts[homes]

    def usage(self, loans: list[Loan]) -> Iterator[tuple[FiledPiece, Positions]]:
        """Each piece that these loans draw on, with the rows of it that they take."""
        is_taken = np.zeros(self._size, bool)
        for loan in loans:
            is_taken[index_of(loan.answers)] = True
        for filed, numbers in self._numbers.items():
            taken = is_taken[numbers.start : numbers.stop]
            if taken.all():
                yield filed, range(len(numbers))
            elif taken.any():
                yield filed, np.flatnonzero(taken)
