"""The run that a build writes to, and the one owner of what is known to be done."""

import time
from contextlib import ExitStack, suppress

from maponce._engine import tuning
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.reuse.judge import Judge
from maponce._engine.reuse.search import Search
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.protocol import lane_tag
from maponce._results.validity import Demands
from maponce._store import contents, failures, layout, origins
from maponce._store.claims import Claims, Survey
from maponce._store.contents import DataFile, FiledPiece
from maponce._store.failures import Failure
from maponce._store.layout import ShardName
from maponce._store.part import Sealed
from maponce._store.pins import Pin
from maponce._store.run import Run

_POLL_SECONDS = 0.05


class Workspace:
    def __init__(
        self,
        job: Job,
        run: Run,
        pin: Pin,
        fingerprint: str,
        demands: Demands,
        only: Rows | None = None,
    ) -> None:
        self.job, self.fingerprint = job, fingerprint
        self.coverage = Coverage(len(job.table), only)
        self.reused = 0  # rows that were there before this build
        self.known_failures = 0  # rows that failed in earlier runs, and may well fail again
        self._search = Search(job, run.input_key, Judge(job, demands), self.coverage)
        self._presence = ExitStack()
        self._pins: list[Pin | None] = []
        self._seen: set[str] = set()  # files that need no second look
        self._logs: dict[str, int] = {}  # how far the failure log of each peer has been read
        self._enter(run, pin)

    def close(self) -> None:
        self._presence.close()
        self._pins = []

    def move_to(self, run: Run, pin: Pin) -> None:
        """Go on in another run. What is done stays where it is, mapped, until it is assembled."""
        self._presence.close()
        origins.note_lenders(run, [self.run])
        self._enter(run, pin)

    def take_stock(self, lenders: list[Run]) -> None:
        """Take in what earlier processes have left in the run, and then what others can lend."""
        survey = self.claims.glance()
        if survey.is_finished:
            return
        self.absorb(survey)
        self.borrow(lenders)
        policy = self.job.policy
        for run in (
            dict.fromkeys([self.run, *lenders]) if policy.is_tolerant and self.reused else ()
        ):
            known = failures.of_run(run)
            self.known_failures += len({row for failure in known for row in failure.rows})
            if not policy.retry_failed and run.input_key == self.run.input_key:
                self.set_aside(known)

    def borrow(self, lenders: list[Run]) -> None:
        self._search.borrow_from(lender for lender in lenders if lender != self.run)
        usage = self.coverage.stock.usage(self.coverage.loans)
        used = {filed.file.run for filed, _ in usage} - {self.run}
        origins.note_lenders(self.run, used)
        self._pins += [run.try_pin() for run in used]
        self.reused = self.coverage.answered

    def unseen(self, survey: Survey) -> list[str]:
        """Shards that others have sealed, and the parts of claimants that are no longer at work."""
        at_work = {*survey.peers, self.claims.claimant}
        return [
            name
            for name in survey.names
            if name not in self._seen
            and (
                layout.parse_shard_name(name)
                or ((part := layout.PART.fullmatch(name)) and part[2] not in at_work)
            )
        ]

    def absorb(self, survey: Survey) -> None:
        for name in sorted(self.unseen(survey)):
            self._seen.add(name)
            file, part = contents.file_named(self.run, name), layout.PART.fullmatch(name)
            assert file is not None
            # Any other part is only read, as its writer may wake up.
            is_orphan = part and self.claims.is_certainly_gone(part[2])
            if is_orphan and (sealed := contents.close_orphan(file)):
                file = self.shard_of(sealed) or file
            self._search.take_own(file)
        if self.job.policy.is_tolerant:
            self._logs.update({peer: 0 for peer in survey.peers if peer not in self._logs})
            for peer, offset in self._logs.items():
                found, self._logs[peer] = failures.read(self.run.path / f"{peer}.failures", offset)
                for failure in found:
                    self.coverage.set_aside(failure)

    def seal(self, sealed: Sealed) -> None:
        if shard := self.shard_of(sealed):
            self._place(shard)

    def shard_of(self, sealed: Sealed) -> DataFile | None:
        return self._noted(self.run.seal(self.fingerprint, sealed))

    def link(self, file: DataFile, span: range) -> DataFile | None:
        """A shard of this run for these rows, with the file's content. None if that has gone."""
        assert file.checksum is not None
        name = layout.ranged_shard_name(self.fingerprint, span.start, span.stop, file.checksum).name
        if file.path == self.run.path / name:
            return file
        return self._noted(self.run.add_link(self.fingerprint, file.path, span, file.checksum))

    def salvage(self, lane: int) -> None:
        """Take what a dead worker had committed."""
        mark = f"-{self.claims.claimant}-{lane_tag(lane)}"
        for name in self.run.names():
            if mark in name and name not in self._seen and layout.PART.fullmatch(name):
                self._seen.add(name)
                with suppress(FileNotFoundError):
                    self._place(DataFile(self.run, name, int(name.partition("-")[0]), None))

    def set_aside(self, found: list[Failure]) -> None:
        if found:
            failures.append(self.run.path / f"{self.claims.claimant}.failures", found)
        for failure in found:
            self.coverage.set_aside(failure)

    def give_back(self, pieces: list[FiledPiece]) -> None:
        self.coverage.give_back(pieces)
        self.reused = min(self.reused, self.coverage.answered)

    def wait_for_turn_to_assemble(self) -> bool:
        """One process does that for all. False if the run has been finished meanwhile."""
        while True:
            with self.claims.survey() as survey:
                if survey.is_finished:
                    return False
                if not survey.assembling:
                    self.claims.announce([], vouched=True, assembling=True)
                    return True
            time.sleep(_POLL_SECONDS)

    def failures_to_spare(self) -> int:
        """How many more rows may fail before it is time to ask whether the map should end."""
        allowed = self.job.policy.most_failed_rows(self.coverage.total) - self.coverage.failed
        return max(1, min(int(allowed) + 1, tuning.HOPELESS_CALLS * self.job.grid))

    def _enter(self, run: Run, pin: Pin) -> None:
        self.run, self.pin, self._logs = run, pin, {}
        self.claims = self._presence.enter_context(Claims(run))

    def _noted(self, shard: ShardName | None) -> DataFile | None:
        if shard is None:
            return None
        self._seen.add(shard.name)
        return DataFile(self.run, shard.name, shard.start, shard.checksum)

    def _place(self, file: DataFile) -> None:
        """What this build's own workers made is taken, whatever they saw while making it."""
        for filed in file.pieces:
            if filed.rows is not None and filed.is_intact:
                self.coverage.place(filed, filed.rows)
