"""Finding rows that are already computed: in an interrupted run, or in a run on another input."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from maponce._engine.reuse import inputs, tiling
from maponce._engine.spec import Job
from maponce._results.validity import Demands, may_reuse
from maponce._store.layout import ShardName
from maponce._store.run import Run
from maponce._store.shard import Piece, Stored, read_pieces, stretches
from maponce._store.step import Step


class Match(NamedTuple):
    """Consecutive pieces of one file, placed on this input."""

    donor: Run
    name: str
    pieces: list[Stored]
    checksum: str | None  # if these are the whole file, and it is sound

    @property
    def start(self) -> int:
        return self.pieces[0].start

    @property
    def stop(self) -> int:
        return self.pieces[-1].span.stop

    def add_to(self, run: Run, fingerprint: str) -> ShardName | None:
        if self.checksum is None:
            return run.add_copy(fingerprint, self.pieces)
        span = range(self.start, self.stop)
        return run.add_link(fingerprint, self.donor.path / self.name, span, self.checksum)


@dataclass(frozen=True)
class Judge:
    """Decides which pieces may stand in a result."""

    job: Job
    input_key: str
    demands: Demands

    def accepts(self, piece: Piece, written: Collection[str] = ()) -> bool:
        """The tests that need no look at the input rows."""
        return may_reuse(self.job.cache, piece, self.demands, written)

    def fits_grid(self, span: range) -> bool:
        total, unit = len(self.job.table), self.job.unit
        in_place = 0 <= span.start < span.stop <= total and span.start % unit == 0
        return in_place and (len(span) % unit == 0 or span.stop == total)


def donors_of(step: Step, count: int) -> list[Run]:
    """The latest runs, less those that a forced run has put in doubt."""
    donors, forced = [], False
    for run in islice((run for run in step.runs() if not run.is_retired), count):
        if run.record.get("forced") or not forced:
            donors.append(run)
        forced |= bool(run.record.get("forced"))
    return donors


class Search:
    """A search for pieces that cover the rows outside `covered`.

    `used` holds the ids of the pieces placed so far. None is placed twice, so that repeated rows
    get samples of their own.
    """

    def __init__(
        self, judge: Judge, covered: Iterable[tiling.Span] = (), used: Iterable[str] = ()
    ) -> None:
        self._judge, self._covered, self._used = judge, list(covered), set(used)
        self._total = len(judge.job.table)
        self._free = tiling.gaps(self._total, self._covered)

    def matches(self, donors: Iterable[Run]) -> Iterator[Match]:
        for donor in donors:
            if self._free and not donor.needs_newer_maponce():
                yield from self._in_run(donor)

    def _in_run(self, donor: Run) -> Iterator[Match]:
        """As diff does with a common prefix and suffix, try each piece where it was, and where it
        would be if all the change in length lay before it."""
        files = [
            (name, checksum, list(read_pieces(donor.path / name, start)))
            for name, start, checksum in donor.data_files()
        ]
        written = {path for *_, pieces in files for s in pieces for path in s.piece.written_files}
        growth = self._total - donor.record.get("input_rows", self._total)
        for shift in dict.fromkeys([0, growth]):
            for name, checksum, pieces in files:
                moved = (stored._replace(start=stored.start + shift) for stored in pieces)
                usable = [stored for stored in moved if self._is_usable(stored, donor, written)]
                if not usable:
                    continue
                is_sound = checksum is not None and donor.has_intact(
                    ShardName(name, 0, 0, checksum)
                )
                whole = checksum if is_sound and len(usable) == len(pieces) else None
                for stretch in stretches(s for s in usable if is_sound or s.is_intact()):
                    yield self._take(Match(donor, name, stretch, whole))

    def _is_usable(self, stored: Stored, donor: Run, written: Collection[str]) -> bool:
        judge, piece = self._judge, stored.piece
        return (
            piece.id not in self._used
            and judge.fits_grid(stored.span)
            and len(tiling.free_from(self._free, stored.start)) >= piece.rows
            and judge.accepts(piece, written)
            and (
                donor.input_key == judge.input_key
                or inputs.matches_input(judge.job, stored.start, piece, stored.batch.schema.names)
            )
        )

    def _take(self, match: Match) -> Match:
        self._used.update(stored.piece.id for stored in match.pieces)
        self._covered.append(match)
        self._free = tiling.gaps(self._total, self._covered)
        return match
