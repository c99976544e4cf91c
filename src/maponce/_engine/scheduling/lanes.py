"""What the scheduler knows of each worker, and which rows it gives to one that is idle."""

import math
import time
from dataclasses import field

from maponce._engine import tuning
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.scheduling import tiling
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.protocol import Reply, Task
from maponce._frozen import mutable
from maponce._store.claims import Survey


@mutable
class Lane:
    held: list[range] = field(default_factory=list)  # their missing rows are in its hands
    task: Task | None = None
    asked_at: float = 0.0
    reply: Reply | None = None  # the latest
    rows_per_second: float = 0.0
    is_careful: bool = False  # it has rows that may have killed a worker, and gets no others

    @property
    def spans(self) -> list[range]:
        """All that is reserved for it."""
        return self.held_with(self.task.rows) if self.task else self.held

    @property
    def under_way(self) -> range:
        return self.reply.under_way if self.reply else range(0)

    def held_with(self, rows: Rows) -> list[range]:
        if not len(rows):
            return self.held
        start, stop = int(rows[0]), int(rows[-1]) + 1
        if self.held and self.task and self.task.follows == self.held[-1].stop:
            return [*self.held[:-1], range(self.held[-1].start, stop)]
        return [*self.held, range(start, stop)]

    def give(self, task: Task) -> None:
        self.task, self.asked_at = task, time.monotonic()


class Dealer:
    """Shares out the rows that are free at one moment."""

    def __init__(
        self, job: Job, coverage: Coverage, lanes: list[Lane], survey: Survey, sharers: int
    ) -> None:
        self._job, self._coverage, self._lanes, self._survey = job, coverage, lanes, survey
        self._sharers = sharers
        self._free = list(coverage.gaps())
        for span in self._taken():
            self.reserve(span)

    def reserve(self, span: range) -> None:
        tiling.reserve(self._free, span, lambda gap: self._coverage.first_missing(gap) < gap.stop)

    def stretch_for(self, lane: Lane) -> range:
        """A worker goes on from where it is, and seals before it starts elsewhere.

        Only one that is waiting for a slow call starts elsewhere at once.
        """
        ahead = tiling.free_from(self._free, lane.held[-1].stop) if lane.held else range(0)
        return ahead if ahead or (lane.held and not lane.under_way) else self._fresh_stretch()

    def task_size(self, lane: Lane, seconds: float, least: int) -> int:
        # Finding a stuck call among the rows of a large task would take several timeouts.
        first = 0 if self._job.policy.timeout else tuning.FIRST_TASK_ROWS
        size = max(math.ceil(lane.rows_per_second * seconds * 1.5) or first, least)
        if self._sharers > 1:  # leave some for those who are idle, unless it is too little to share
            left = min(sum(map(len, self._free)), self._coverage.missing_count)
            share = -(-left // self._sharers)
            size = min(size, max(share, int(lane.rows_per_second * tuning.SHORTEST_TASK_SECONDS)))
        return max(-(-size // self._job.unit), 1) * self._job.unit

    def _taken(self) -> list[range]:
        return [*self._survey.taken, *(span for lane in self._lanes for span in lane.spans)]

    def _fresh_stretch(self) -> range:
        if not self._free:
            return range(0)
        fronts = {span.stop for span in self._survey.taken}
        paces = {lane.spans[-1].stop: lane.rows_per_second for lane in self._lanes if lane.spans}
        fronts.update(paces)
        rows = tiling.fresh_start(self._free, fronts, self._job.unit)
        if self._coverage.first_missing(rows) == rows.stop:  # they are all in the near half
            rows = max(self._free, key=len)
        if self._survey.taken or any(gap.start not in fronts for gap in self._free):
            return rows
        # A split costs a shard: leave rows that their worker is about to reach.
        pace = paces[max(front for front in fronts if front <= rows.start)]
        return rows if len(rows) > pace * tuning.WORTH_SPLITTING_SECONDS else range(0)
