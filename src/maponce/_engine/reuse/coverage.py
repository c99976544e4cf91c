"""Which input rows have an answer and where it lies, which have failed, and which are left."""

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._engine.reuse.stock import Loan, Stock
from maponce._engine.spec import Rows
from maponce._store.contents import FiledPiece
from maponce._store.failures import Failure
from maponce._view.selection import as_array, as_range_if_unbroken, index_of

_MISSING, _SETTLED = b"\0", b"\1"
_ISLAND = _SETTLED * 4096  # a worker steps over fewer rows than this, and keeps its batches full
_MOST_GAPS = 256
_ROWS_SCANNED_AT_ONCE = 1 << 20


class Coverage:
    """The first answer that is offered for a row stands, so overlaps do no harm."""

    def __init__(self, total: int, only: Rows | None = None) -> None:
        """If `only` some rows are wanted, the others are never missing."""
        self.total = total
        self.stock = Stock()
        self.loans: list[Loan] = []
        self.failures: list[Failure] = []
        self.answered = self.failed = 0  # rows
        self._marks = bytearray(total)  # a byte a row, since `find` is as fast as memory
        self._is_settled = np.frombuffer(self._marks, bool)
        self._gaps: list[range] | None = None
        self._wanted = total if only is None else len(only)
        if only is not None:
            self._mark(range(total), True)
            self._mark(only, False)

    def copy(self) -> "Coverage":
        """One with the same answers and failures, on which a search can be tried out."""
        twin = Coverage(self.total)
        for filed in self.stock.pieces:
            twin.stock.numbers_of(filed)
        twin.loans, twin.failures = [*self.loans], [*self.failures]
        twin.answered, twin.failed, twin._wanted = self.answered, self.failed, self._wanted
        twin._is_settled[:] = self._is_settled
        return twin

    @property
    def missing_count(self) -> int:
        return self._wanted - self.answered - self.failed

    @property
    def is_complete(self) -> bool:
        return not self.missing_count

    def is_missing(self, rows: Rows) -> Numbers:
        return ~self._is_settled[index_of(rows)]

    def take(self, loan: Loan) -> int:
        """Take the answers to rows that are missing, and return their number."""
        loan = loan.where(self.is_missing(loan.rows))
        if len(loan.rows):
            self.loans.append(loan)
            self._mark(loan.rows, True)
            self.answered += len(loan.rows)
        return len(loan.rows)

    def place(self, filed: FiledPiece, rows: Rows, usable: Numbers | None = None) -> int:
        """Take a piece's answers for these rows: all of them, or those that are `usable`."""
        loan = Loan(rows, self.stock.numbers_of(filed))
        usable = self.is_missing(rows) if usable is None else usable & self.is_missing(rows)
        if not filed.is_divisible and not usable.all():
            return 0
        if not isinstance(rows, range):
            order = np.argsort(rows, kind="stable")
            loan, usable = Loan(rows[order], as_array(loan.answers)[order]), usable[order]
        return self.take(loan.where(usable))

    def set_aside(self, failure: Failure) -> None:
        rows = np.array(failure.rows)
        if len(rows := rows[self.is_missing(rows)]):
            self.failures.append(failure._replace(rows=rows.tolist()))
            self._mark(rows, True)
            self.failed += len(rows)

    def give_back(self, pieces: list[FiledPiece]) -> None:
        """Make the rows that these pieces answer missing again."""
        is_kept = np.ones(len(self.stock), bool)
        for filed in pieces:
            is_kept[index_of(self.stock.numbers_of(filed))] = False
        self._keep([is_kept[index_of(loan.answers)] for loan in self.loans])

    def give_back_from(self, row: int) -> None:
        self._keep([as_array(loan.rows) < row for loan in self.loans])

    def answers_within(self, span: range) -> tuple[Numbers, Numbers]:
        """The rows of a span that have an answer, and those answers."""
        answers = np.full(len(span), -1)
        for loan in self.loans:
            if loan.rows[0] < span.stop and loan.rows[-1] >= span.start:
                rows, numbers = loan.within(span)
                answers[as_array(rows) - span.start] = as_array(numbers)
        answered = np.flatnonzero(answers >= 0)
        return answered + span.start, answers[answered]

    def gaps(self) -> list[range]:
        """A few stretches that hold all missing rows. Each begins and ends with one."""
        if self._gaps is None:
            self._gaps, start = [], self._marks.find(_MISSING)
            while start >= 0:
                least = self.total // _MOST_GAPS if len(self._gaps) >= _MOST_GAPS else 0
                edge = self._marks.find(_ISLAND, start + least)
                edge = self.total if edge < 0 else edge
                self._gaps.append(range(start, self._marks.rfind(_MISSING, start, edge) + 1))
                start = self._marks.find(_MISSING, edge)
        return self._gaps

    def first_missing(self, span: range) -> int:
        """The end of the span, if there is none."""
        found = self._marks.find(_MISSING, span.start, span.stop)
        return span.stop if found < 0 else found

    def missing(self, span: range, most: int) -> Rows:
        """The first rows of a span that are missing."""
        span = range(self.first_missing(span), span.stop)
        if self._marks.find(_SETTLED, span.start, span[:most].stop) < 0:
            return span[:most]
        found, count = [], 0
        while span and count < most:
            scanned = span[: max(most, _ROWS_SCANNED_AT_ONCE)]
            found.append(np.flatnonzero(self.is_missing(scanned)) + scanned.start)
            count, span = count + len(found[-1]), span[len(scanned) :]
        return as_range_if_unbroken(np.concatenate(found)[:most])

    def _keep(self, masks: list[Numbers]) -> None:
        loans, self.loans = self.loans, []
        for loan, mask in zip(loans, masks, strict=True):
            self._mark(loan.rows, False)
            self.answered -= len(loan.rows)
            self.take(loan.where(mask))

    def _mark(self, rows: Rows, is_settled: bool) -> None:
        self._is_settled[index_of(rows)] = is_settled
        self._gaps = None
