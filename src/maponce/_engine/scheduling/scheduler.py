"""Covering a run's input with shards, among this process's workers and any other processes.

Resuming, appending and cooperating are all this one loop: look at what is covered or claimed,
give each idle worker the next free rows, and take in the answers.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.progress import Progress
from maponce._engine.reuse import tiling
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.scheduling.crashes import Crashes
from maponce._engine.spec import Job
from maponce._engine.worker.calls import is_async
from maponce._engine.worker.protocol import Death, Pool, Reply, Task, lane_tag
from maponce._identity import Identity
from maponce._observe.state import may_keep_state
from maponce._store import layout
from maponce._store.claims import Claims, Survey

_POLL_SECONDS = 0.05
# Tasks stretch so that looking at the run's folder takes at most this share of the time.
_LOOKING_SHARE = 0.1


@dataclass
class _Lane:
    unsealed: range = range(0)
    reserved: int = 0  # the rows from `unsealed.start` up to here are its own
    task: Task | None = None
    rows_per_second: float = 0.0

    @property
    def span(self) -> range:
        return range(self.unsealed.start, self.reserved)


class Scheduler:
    """`on_reply` sees each reply, and the first row of its worker, before its shards are sealed."""

    def __init__(
        self,
        job: Job,
        identity: Identity,
        coverage: Coverage,
        pool: Pool,
        progress: Progress,
        on_reply: Callable[[Reply, int], None],
    ) -> None:
        self.final_types = Features()
        self._job, self._coverage, self._pool, self._progress = job, coverage, pool, progress
        self._on_reply = on_reply
        self._lanes: dict[int, _Lane] = {}
        self._crashes = Crashes(job.unit)
        self._least_rows = job.async_lookahead if is_async(identity.function) else job.unit
        self._vouched = not may_keep_state(identity)
        self._task_seconds = tuning.TASK_SECONDS
        self._presence = ExitStack()
        self._claims: Claims

    def take_stock(self) -> None:
        """Take in what earlier and other processes have left in the run."""
        claims = Claims(self._coverage.run)
        if not (survey := claims.glance()).is_finished:
            self._absorb(self._coverage.unseen(survey.names, survey.peers.__contains__), claims)

    def cover(self) -> None:
        """Return when every row is in a shard, or another process has finished the run."""
        with self._presence:
            self._claims = self._presence.enter_context(Claims(self._coverage.run))
            try:
                while self._step():
                    pass
            except BaseException:
                self._wind_down()
                raise

    def _step(self) -> bool:
        if self._claims.run != self._coverage.run:
            self._claims.withdraw()
            self._claims = self._presence.enter_context(Claims(self._coverage.run))
        began = time.monotonic()
        with self._claims.survey() as survey:
            at_work = {*survey.peers, self._claims.claimant}
            unseen = self._coverage.unseen(survey.names, at_work.__contains__)
            tasks = {} if unseen or survey.is_finished else self._assign(survey)
            if not survey.is_finished:
                lanes = self._lanes.values()
                spans = [lane.span for lane in lanes if lane.span]
                self._claims.announce(
                    spans, sum(len(lane.unsealed) for lane in lanes), self._vouched
                )
        if survey.is_finished:
            return False
        self._pace(time.monotonic() - began)
        for number, task in tasks.items():
            self._pool.submit(number, task)
        if unseen:
            self._absorb(unseen, self._claims)
            return True
        return self._await_news(survey)

    def _absorb(self, names: list[str], claims: Claims) -> None:
        self._coverage.absorb(names)
        for part in filter(None, map(layout.PART.fullmatch, names)):
            if claims.is_certainly_gone(part[2]):
                self._coverage.clear(self._coverage.run.path / part[0])

    def _await_news(self, survey: Survey) -> bool:
        lanes = self._lanes.values()
        done = (
            self._coverage.covered_rows
            + survey.unsealed_rows
            + sum(len(lane.unsealed) for lane in lanes)
        )
        is_busy = any(lane.task for lane in lanes)
        self._progress.show(done, [] if is_busy else survey.peers)
        if not self._is_done():
            for number, news in self._pool.wait(self._task_seconds if is_busy else _POLL_SECONDS):
                self._take_in(number, news)
        return not self._is_done()

    def _is_done(self) -> bool:
        return self._coverage.is_complete and not any(lane.task for lane in self._lanes.values())

    def _pace(self, looking_seconds: float) -> None:
        wanted = looking_seconds * max(1, len(self._lanes)) / _LOOKING_SHARE
        wanted = min(max(wanted, tuning.TASK_SECONDS), tuning.LONGEST_TASK_SECONDS)
        self._task_seconds += (wanted - self._task_seconds) / 8

    def _assign(self, survey: Survey) -> dict[int, Task]:
        offered = [
            (number, self._lanes.setdefault(number, _Lane())) for number in self._pool.lanes()
        ]
        # A function with state has to see the rows in order, so one process tries it first.
        self._vouched |= survey.vouched or bool(self._coverage.cover)
        if not self._vouched and survey.taken and not any(lane.span for _, lane in offered):
            return {}
        tasks = {}
        free = tiling.gaps(self._coverage.total, [*self._coverage.cover, *self._taken(survey)])
        for number, lane in sorted(offered, key=lambda entry: not entry[1].span):
            if lane.task is None and (task := self._next_task(lane, free, survey, len(offered))):
                lane.task = tasks[number] = task
                if task.rows:
                    lane.reserved = max(task.rows.stop, lane.reserved if lane.span else 0)
                    lane.unsealed = lane.unsealed or task.rows[:0]
                    tiling.reserve(free, lane.span)
        return tasks

    def _taken(self, survey: Survey) -> list[range]:
        return [*survey.taken, *(span for lane in self._lanes.values() if (span := lane.span))]

    def _next_task(
        self, lane: _Lane, free: list[range], survey: Survey, lane_count: int
    ) -> Task | None:
        if lane.span:
            ahead = tiling.free_from(free, lane.reserved)
            stretch = range(lane.unsealed.stop, ahead.stop if ahead else lane.reserved)
        elif not (stretch := self._fresh_rows(free, survey)):
            return None
        rows = stretch[: self._task_rows(lane, free, lane_count + len(survey.peers))]
        careful = self._crashes.limit(rows)
        rows = careful or rows
        return Task(
            rows,
            self._coverage.run.path,
            self._claims.claimant,
            self._task_seconds,
            commit=careful is not None or (bool(survey.peers) and not self._vouched),
            ends_stretch=rows.stop == stretch.stop,
            final_types=self.final_types,
        )

    def _task_rows(self, lane: _Lane, free: list[range], sharers: int) -> int:
        unit, promised = self._job.unit, len(lane.span) - len(lane.unsealed)
        size = int(lane.rows_per_second * self._task_seconds * 1.5) or tuning.FIRST_TASK_ROWS
        size = max(size, self._least_rows)
        if sharers > 1:  # leave some for those who are idle, unless it is too little to share
            share = -(-(sum(map(len, free)) + promised) // sharers)
            size = min(size, max(share, int(lane.rows_per_second * tuning.SHORTEST_TASK_SECONDS)))
        return max(-(-size // unit) * unit, unit, promised)

    def _fresh_rows(self, free: list[range], survey: Survey) -> range:
        if not free:
            return range(0)
        fronts = {span.stop for span in self._taken(survey)}
        rows = tiling.fresh_start(free, fronts, self._job.unit)
        if survey.taken or any(gap.start not in fronts for gap in free):
            return rows
        # A split costs a shard: leave rows that their worker is about to reach.
        front = max(front for front in fronts if front <= rows.start)
        pace = min(lane.rows_per_second for lane in self._lanes.values() if lane.reserved == front)
        return rows if len(rows) > pace * tuning.WORTH_SPLITTING_SECONDS else range(0)

    def _take_in(self, number: int, news: Reply | Death) -> None:
        lane = self._lanes[number]
        task, self._lanes[number] = lane.task, _Lane()
        if isinstance(news, Death):
            self._salvage_lane(number)
            rows = task.rows if task else range(0)
            self._crashes.note(news, rows, self._coverage.covered_rows, len(self._lanes))
            return
        if news.error is None:
            reserved = max(news.unsealed.stop, news.promised)
            pace = news.rows_per_second or lane.rows_per_second
            self._lanes[number] = _Lane(news.unsealed, reserved, None, pace)
        self._vouched |= news.state == []
        self._on_reply(news, lane.unsealed.start)
        for sealed in news.sealed:
            self._coverage.seal(sealed)
        if news.error is not None:
            raise news.error

    def _salvage_lane(self, number: int) -> None:
        mark = f"-{self._claims.claimant}-{lane_tag(number)}"
        for name in self._coverage.run.names():
            if mark in name and layout.PART.fullmatch(name):
                self._coverage.salvage(self._coverage.run.path / name, own=True)

    def _wind_down(self) -> None:
        """Have the workers seal what they hold. Whoever is too slow leaves a part to salvage."""
        deadline = time.monotonic() + tuning.GRACE_SECONDS
        closing = Task(range(0), self._coverage.run.path, self._claims.claimant)
        while any(lane.task or lane.span for lane in self._lanes.values()):
            for number, lane in self._lanes.items():
                if lane.span and lane.task is None:
                    lane.task = closing
                    self._pool.submit(number, closing)
            for number, news in self._pool.wait(_POLL_SECONDS):
                with suppress(Exception):  # the first error is the one to report
                    self._take_in(number, news)
            if time.monotonic() > deadline:
                return
