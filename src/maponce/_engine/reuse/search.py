"""Finding answers in other runs. Resuming, appending, shuffling and retrying are all this."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._engine.reuse import first_release, join, keys
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.reuse.judge import Judge, whole_calls
from maponce._engine.reuse.stock import Loan
from maponce._engine.spec import Job, Rows
from maponce._store.contents import DataFile, FiledPiece, data_files
from maponce._store.run import Run
from maponce._view.selection import Positions, as_array, index_of

# Two shuffles leave about one row where it was. That is chance, and the row wants a new draw.
_LEAST_ROWS_IN_PLACE = 4
_WORTH_LINING_UP_ROWS = 256
_ROWS_AT_ONCE = 1 << 20
_MOST_ROUNDS = 8
_GROWTH_OF_JOINS = 8  # each keys the missing rows anew, so there must be few

_Basis = tuple[tuple[str, ...] | None, str]  # of a piece's keys: its `read` and its `links`


class Search:
    """Adds to a coverage whatever the given runs can lend to it."""

    def __init__(
        self,
        job: Job,
        input_key: str,
        judge: Judge,
        coverage: Coverage,
        files_of: Callable[[Run], Iterable[DataFile]] = data_files,
    ) -> None:
        self._files_of = files_of
        self._visited: set[object] = set()
        self._job, self._input_key, self._judge, self._coverage = job, input_key, judge, coverage

    def borrow_from(self, lenders: Iterable[Run]) -> None:
        """Those who come first are preferred."""
        waiting: list[FiledPiece] = []
        offered, enough = 0, self._coverage.missing_count
        for lender in sorted(lenders, key=lambda run: run.input_key != self._input_key):
            if self._coverage.is_complete:
                return
            left_over = self._take_what_lines_up(lender)
            waiting += left_over
            offered += sum(filed.piece.rows for filed in left_over)
            # The latest run mostly has all the rows, and then the others need not be opened.
            if offered >= enough:
                self._join_with(waiting)
                waiting, enough = [], offered * _GROWTH_OF_JOINS
        self._join_with(waiting)

    def take_own(self, file: DataFile) -> None:
        """Take in a file that was written for this very input."""
        self._place_all(self._accepted([file]))

    def _take_what_lines_up(self, lender: Run) -> list[FiledPiece]:
        """Return the pieces in which a join may find more."""
        if lender.needs_newer_maponce():
            return []
        pieces = self._accepted(filter(self._is_new, self._files_of(lender)))
        if lender.input_key == self._input_key:
            self._place_all(pieces)
        # Rows with one content may trade answers, so only one lender is taken at its word.
        may_line_up = not self._coverage.answered
        comparable = filter(self._judge.may_lend, pieces)
        return [filed for filed in comparable if not self._take_in_place(filed, may_line_up)]

    def _is_new(self, file: DataFile) -> bool:
        """A dataset that grows daily has the same shards, hard-linked, in each of its runs."""
        if (identity := file.identity()) in self._visited:
            return False
        if identity is not None:
            self._visited.add(identity)
        return True

    def _join_with(self, pieces: list[FiledPiece]) -> None:
        by_basis: dict[_Basis, list[FiledPiece]] = {}
        for filed in pieces:
            read = filed.piece.read
            basis = None if read is None else tuple(read), filed.piece.links
            by_basis.setdefault(basis, []).append(filed)
        for basis, alike in by_basis.items():
            self._take_by_key(basis, alike)

    def _accepted(self, files: Iterable[DataFile]) -> list[FiledPiece]:
        pieces = [filed for file in files for filed in file.pieces]
        written = {path for filed in pieces for path in filed.piece.written_files}
        return [filed for filed in pieces if self._judge.accepts(filed.piece, written)]

    def _place_all(self, pieces: list[FiledPiece]) -> None:
        for filed in pieces:
            rows = filed.rows
            if rows is not None and rows[-1] < self._coverage.total and self._is_on_grid(rows):
                self._place(filed, rows)

    def _is_on_grid(self, rows: Rows) -> bool:
        """A shard may have been linked at any offset, by a call whose rows were independent."""
        grid, ends_input = self._job.grid, rows[-1] == self._coverage.total - 1
        return bool(rows[0] % grid == 0 and (len(rows) % grid == 0 or ends_input))

    def _place(self, filed: FiledPiece, rows: Rows, usable: Numbers | None = None) -> None:
        if self._coverage.is_missing(rows).any():
            holds = self._judge.holding(filed)
            usable = whole_calls(holds if usable is None else holds & usable, self._job.grid)
            self._coverage.place(filed, rows, usable)

    def _take_in_place(self, filed: FiledPiece, may_line_up: bool) -> bool:
        """Return whether the join has nothing more to find in this piece."""
        job, piece = self._job, filed.piece
        if piece.input:
            if (span := first_release.place_of(job, filed)) is not None:
                self._place(filed, span)
            return True
        is_random = (job.is_random or piece.drew_random) and not job.independent_rows
        if is_random:
            if (same := self._same_in_place(filed)).any():
                self._take_where(
                    filed, _in_stretches(same, min(_LEAST_ROWS_IN_PLACE, len(job.table)))
                )
            return True
        if may_line_up and piece.rows >= _WORTH_LINING_UP_ROWS and self._same_in_place(filed, 1)[0]:
            same = self._same_in_place(filed)  # a shortcut for rows that were only appended to
            self._take_where(filed, same)
            return bool(same.all())
        return False

    def _same_in_place(self, filed: FiledPiece, most: int | None = None) -> Numbers:
        """For each row of a piece, whether this input has the same call in the same place."""
        same, total = np.zeros(filed.piece.rows, bool), self._coverage.total
        if filed.rows is None or filed.ledger.keys is None or filed.rows[0] % self._job.grid:
            return same
        inside = Loan(filed.rows, filed.rows).within(range(total)).rows
        if len(rows := inside[:most]):
            now = keys.of_rows(self._job, rows, filed.piece.read, filed.piece.links)
            same[: len(rows)] = (now == filed.ledger.keys[: len(rows)]).all(axis=1)
        if most is None and self._is_by_batch:
            same, last = whole_calls(same, self._call_size(filed)), int(filed.rows[-1])
            if (short := len(same) % self._job.unit) and last != total - 1:
                same[-short:] = False  # that batch has grown
        return same

    def _take_where(self, filed: FiledPiece, usable: Numbers) -> None:
        assert filed.rows is not None
        if filed.is_divisible or usable.all():
            loan = Loan(filed.rows, self._coverage.stock.numbers_of(filed)).where(usable)
            holds = self._judge.holding(filed, None if usable.all() else np.flatnonzero(usable))
            self._coverage.take(loan.where(whole_calls(holds, self._job.grid)))

    def _take_by_key(self, basis: _Basis, pieces: list[FiledPiece]) -> None:
        stale_ids = np.zeros(0, np.uint64)
        for _ in range(_MOST_ROUNDS):  # another answer may stand behind one that no longer holds
            if self._coverage.is_complete:
                return
            loan = self._join(basis, pieces, stale_ids)
            holds = self._holding(loan)
            self._coverage.take(loan.where(holds))
            if holds.all():
                return
            # Damage spoils one copy of an answer, and a changed file spoils them all.
            refused = list(self._coverage.stock.usage([loan.where(~holds)]))
            damaged = {filed for filed, _ in refused if not filed.is_intact}
            pieces = [filed for filed in pieces if filed not in damaged]
            stale = _ids_of(entry for entry in refused if entry[0] not in damaged)
            stale_ids = np.concatenate([stale_ids, stale])

    def _join(self, basis: _Basis, pieces: list[FiledPiece], stale_ids: Numbers) -> Loan:
        coverage, grid = self._coverage, self._job.grid
        numbers = [coverage.stock.numbers_of(filed) for filed in pieces]
        offers = map(self._offers, pieces, numbers)
        spent_ids = cache(partial(self._spent_ids, stale_ids))
        found = np.full(-(-coverage.total // grid), -1)
        for rows, answers in join.join(
            self._questions(basis),
            -(-coverage.missing_count // grid),
            offers,
            sum(map(len, numbers)) // grid,
            partial(_is_among, spent_ids),
        ):
            found[rows // grid] = answers
        if grid > 1:  # each row of a batch takes the answer at its place in the stored batch
            found = np.where(found[:, None] < 0, -1, found[:, None] + np.arange(grid))
            found = found.ravel()[: coverage.total]
        return Loan(range(coverage.total), found).where(found >= 0)

    def _questions(self, basis: _Basis) -> Iterator[Numbers]:
        span, grid = range(self._coverage.total), self._job.grid
        most = max(1, _ROWS_AT_ONCE // grid) * grid
        while len(rows := self._coverage.missing(span, most)):
            call_keys = self._call_keys(keys.of_rows(self._job, rows, *basis), grid)
            yield join.entries(call_keys, as_array(rows)[::grid])
            span = range(rows[-1] + 1, span.stop)

    def _offers(self, filed: FiledPiece, numbers: range) -> Numbers:
        size, ledger = self._call_size(filed), filed.ledger
        assert ledger.keys is not None
        answers = as_array(numbers)[::size]
        call_keys = self._call_keys(ledger.keys, size)
        return join.entries(call_keys, answers, ledger.ids_of(filed.piece)[::size])

    def _call_keys(self, row_keys: Numbers, size: int) -> Numbers:
        return keys.of_batches(row_keys, size) if self._is_by_batch else row_keys

    @property
    def _is_by_batch(self) -> bool:
        return self._job.spec.batched and not self._job.independent_rows

    def _call_size(self, filed: FiledPiece) -> int:
        return (self._job.spec.batch_size or filed.piece.rows) if self._is_by_batch else 1

    def _spent_ids(self, stale_ids: Numbers) -> Numbers:
        taken = _ids_of(self._coverage.stock.usage(self._coverage.loans))
        return np.sort(np.concatenate([taken, stale_ids]))

    def _holding(self, loan: Loan) -> Numbers:
        stock = self._coverage.stock
        is_refused = np.zeros(len(stock), bool)
        for filed, rows in stock.usage([loan]):
            holds = self._judge.holding(filed, None if isinstance(rows, range) else rows)
            is_refused[as_array(rows)[~holds] + stock.numbers_of(filed).start] = True
        return whole_calls(~is_refused[index_of(loan.answers)], self._job.grid)


def _ids_of(usage: Iterable[tuple[FiledPiece, Positions]]) -> Numbers:
    ids = [filed.ledger.ids_of(filed.piece)[index_of(rows)] for filed, rows in usage]
    return np.concatenate([np.zeros(0, np.uint64), *ids])


def _is_among(sorted_ids: Callable[[], Numbers], ids: Numbers) -> Numbers:
    if not len(spent := sorted_ids()):
        return np.zeros(len(ids), bool)
    is_equal: Numbers = spent[np.minimum(np.searchsorted(spent, ids), len(spent) - 1)] == ids
    return is_equal


def _in_stretches(mask: Numbers, least: int) -> Numbers:
    """A mask, left true only where at least so many in a row are, or all."""
    if mask.all():
        return mask
    edges = np.flatnonzero(np.diff(mask, prepend=not mask[0], append=not mask[-1]))
    lengths = np.diff(edges)
    return mask & np.repeat(lengths >= least, lengths)
