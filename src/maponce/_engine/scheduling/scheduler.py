"""Getting the missing rows computed, among this process's workers and any other processes.

It is one loop: look at what is covered or claimed, give each idle worker the next free rows, and
report what comes back. The scheduler changes nothing but its lanes: the builder acts on its events.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.scheduling.crashes import Crashes
from maponce._engine.scheduling.lanes import Dealer, Lane
from maponce._engine.spec import Job
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Death, Pool, Reply, Task
from maponce._engine.worker.rounds import calls_at_once
from maponce._engine.workspace import Workspace
from maponce._identity import Identity
from maponce._observe.state import may_keep_state
from maponce._store.claims import Survey

_POLL_SECONDS = 0.05
# Tasks stretch so that looking at the run's folder takes at most this share of the time.
_LOOKING_SHARE = 0.1


class Looked(NamedTuple):
    survey: Survey
    unsealed: int  # rows that this process's workers have done and still hold
    is_busy: bool


class Replied(NamedTuple):
    reply: Reply
    held: list[range]  # all that the worker has taken on since its hands were last empty


class Died(NamedTuple):
    lane: int


class GaveUp(NamedTuple):
    """These rows end every worker that calls the function on them."""

    rows: range
    error: Exception


Event = Looked | Replied | Died | GaveUp


class Scheduler:
    def __init__(self, job: Job, identity: Identity, workspace: Workspace, pool: Pool) -> None:
        self._job, self._workspace, self._pool = job, workspace, pool
        self._lanes: dict[int, Lane] = {}
        self._crashes = Crashes(job)
        self._least_rows = calls_at_once(job, identity.function) * job.unit
        self._vouched = not may_keep_state(identity)
        for_columns = tuning.TASK_SECONDS_PER_COLUMN * len(job.table.columns)
        self._task_seconds = self._usual_seconds = max(tuning.TASK_SECONDS, for_columns)

    def events(self, final_types: Features) -> Iterator[Event]:
        """Ends when no row is missing, or another process has finished the run."""
        while self._holds_rows() or not self._workspace.coverage.is_complete:
            if termination.is_requested():
                yield from self.wind_down()
                termination.pass_on()
            began, claims = time.monotonic(), self._workspace.claims
            with claims.survey() as survey:
                if survey.is_finished:
                    return
                has_news = bool(self._workspace.unseen(survey))
                tasks = {} if has_news else self._assign(survey, final_types)
                spans = [span for lane in self._lanes.values() for span in lane.spans]
                claims.announce(spans, self._unsealed(), self._vouched)
            self._pace(time.monotonic() - began)
            for number, task in tasks.items():
                self._pool.submit(number, task)
            is_busy = any(lane.task for lane in self._lanes.values())
            yield Looked(survey, self._unsealed(), is_busy)
            if not has_news and (is_busy or not self._workspace.coverage.is_complete):
                yield from self._await_news(self._task_seconds if is_busy else _POLL_SECONDS)

    def wind_down(self) -> Iterator[Event]:
        """Have the workers seal what they hold. Whoever is too slow leaves a part behind."""
        began, workspace = time.monotonic(), self._workspace
        closing = Task(range(0), workspace.run.path, workspace.claims.claimant, stop=True)
        patience = 0 if termination.is_requested() else tuning.GRACE_SECONDS / 2
        while self._holds_rows() and (waited := time.monotonic() - began) < tuning.GRACE_SECONDS:
            for number, lane in self._lanes.items():
                if lane.task is None and lane.held:
                    lane.give(closing)
                    self._pool.submit(number, closing)
                elif lane.task and not lane.task.stop and waited >= patience:
                    self._pool.interrupt(number)
            yield from self._await_news(_POLL_SECONDS)

    def _holds_rows(self) -> bool:
        return any(lane.task or lane.held for lane in self._lanes.values())

    def _unsealed(self) -> int:
        return sum(lane.reply.unsealed for lane in self._lanes.values() if lane.reply)

    def _pace(self, looking_seconds: float) -> None:
        wanted = looking_seconds * max(1, len(self._lanes)) / _LOOKING_SHARE
        wanted = max(min(wanted, tuning.LONGEST_TASK_SECONDS), self._usual_seconds)
        self._task_seconds += (wanted - self._task_seconds) / 8

    def _assign(self, survey: Survey, final_types: Features) -> dict[int, Task]:
        coverage = self._workspace.coverage
        numbers = self._pool.lanes(-(-coverage.missing_count // self._job.unit))
        offered = {number: self._lanes.setdefault(number, Lane()) for number in numbers}
        # A function with state has to see the rows in order, so one process tries it first.
        self._vouched |= survey.vouched or bool(coverage.answered)
        if not self._vouched and survey.taken and not self._holds_rows():
            return {}
        sharers = len(offered) + len(survey.peers)
        dealer, tasks = Dealer(self._job, coverage, list(self._lanes.values()), survey, sharers), {}
        for number, lane in sorted(offered.items(), key=lambda entry: not entry[1].held):
            if lane.task is None and (task := self._next_task(lane, dealer, survey, final_types)):
                lane.give(task)
                tasks[number] = task
                if len(task.rows):
                    dealer.reserve(lane.spans[-1])
        return tasks

    def _next_task(
        self, lane: Lane, dealer: Dealer, survey: Survey, final_types: Features
    ) -> Task | None:
        workspace, coverage = self._workspace, self._workspace.coverage
        if not (stretch := dealer.stretch_for(lane)) and not lane.held:
            return None
        ahead = range(coverage.first_missing(stretch), stretch.stop)
        careful = self._crashes.limit(ahead) if ahead else None
        size = dealer.task_size(lane, self._task_seconds, self._least_rows)
        rows = coverage.missing(careful or ahead, size)
        is_suspect = bool(ahead) and self._crashes.suspects(ahead.start)
        if lane.under_way and (lane.is_careful or is_suspect):
            rows = rows[:0]  # or a death could not be laid at any call's door
        else:
            lane.is_careful = is_suspect
        rest = range(rows[-1] + 1, stretch.stop) if len(rows) else ahead
        return Task(
            rows,
            workspace.run.path,
            workspace.claims.claimant,
            self._task_seconds,
            follows=stretch.start,
            commit=careful is not None
            or lane.is_careful
            or (bool(survey.peers) and not self._vouched),
            ends_stretch=coverage.first_missing(rest) == rest.stop,
            most_failed_rows=workspace.failures_to_spare(),
            final_types=final_types,
        )

    def _await_news(self, seconds: float) -> Iterator[Event]:
        # All the lanes first: the builder may raise at any event, and then winds down the rest.
        events = [e for number, news in self._pool.wait(seconds) for e in self._hear(number, news)]
        for number in [number for number, lane in self._lanes.items() if self._is_stuck(lane)]:
            self._pool.dismiss(number)
            events += self._hear(number, Death("did not answer", timed_out=True))
        yield from sorted(events, key=_may_end_the_map)

    def _is_stuck(self, lane: Lane) -> bool:
        if (timeout := self._job.policy.timeout) is None or not (lane.task and lane.reply):
            return False
        patience = timeout + tuning.STUCK_SECONDS + 2 * lane.reply.watching_seconds
        return time.monotonic() - lane.asked_at > lane.task.seconds + patience

    def _hear(self, number: int, news: Reply | Death) -> list[Event]:
        lane, self._lanes[number] = self._lanes[number], Lane()
        rows = lane.task.rows if lane.task else range(0)
        if isinstance(news, Death):
            return [Died(number), *self._after_death(news, lane)]
        held = lane.held_with(rows if news.error else rows[: news.started])
        self._vouched |= news.state == []
        if news.is_spent:
            self._pool.dismiss(number)
        elif news.error is None:
            self._lanes[number] = Lane(
                held if news.holds_rows else [],
                reply=news,
                rows_per_second=news.rows_per_second or lane.rows_per_second,
                is_careful=lane.is_careful,
            )
        if news.was_terminated and news.is_spent and not termination.has_come():
            return [Replied(news, held), *self._after_death(Death("was killed by SIGTERM"), lane)]
        return [Replied(news, held)]

    def _after_death(self, death: Death, lane: Lane) -> list[Event]:
        rows, coverage = lane.task.rows if lane.task else range(0), self._workspace.coverage
        verdict = self._crashes.note(death, rows, lane.under_way, coverage, len(self._lanes))
        return [GaveUp(*verdict)] if verdict else []


def _may_end_the_map(event: Event) -> bool:
    if isinstance(event, Replied):
        return event.reply.error is not None or bool(event.reply.failures)
    return isinstance(event, GaveUp)
