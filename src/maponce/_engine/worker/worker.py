"""A worker: takes on tasks, has the calls made and their outputs committed, and reports."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.spec import Job
from maponce._engine.worker import termination
from maponce._engine.worker.committer import Committer
from maponce._engine.worker.lazy_rows import Window
from maponce._engine.worker.outputs import Output
from maponce._engine.worker.protocol import Reply, Task, lane_tag
from maponce._engine.worker.recovery import Recovery
from maponce._engine.worker.rounds import Caller, Round, bound_function, is_async
from maponce._engine.worker.serial_calls import SerialCaller
from maponce._identity import Identity
from maponce._observe import Observation, Observer
from maponce._observe.rows.recorder import Reconcile
from maponce._results import outside
from maponce._store import layout
from maponce._store.part import PartWriter
from maponce._store.shard import NewFile, Sink


class Worker:
    def __init__(
        self,
        job: Job,
        identity: Identity,
        rank: int | None,
        open_sink: Callable[[Path], Sink] = NewFile,
        record_files: Callable[[Observation], dict[str, str | None]] | None = None,
        reconcile: Reconcile | None = None,
    ) -> None:
        self._job, self._rank, self._open_sink = job, rank, open_sink
        observer = self._observer = Observer(
            identity, unwatched=[str(job.cache.base)], is_named=job.is_named, reconcile=reconcile
        )
        record_files = record_files or (lambda seen: outside.record_outside(job.cache, seen.files))
        self._committer = Committer(job, observer, self._open_part, record_files)
        self._recovery = Recovery(job)
        self._caller: Caller = _caller_class(job, identity)(
            job,
            bound_function(identity),
            partial(Round, job, identity, rank, job.worth_watching()),
            observer,
            self._recovery,
            self._accept,
        )
        self._answered, self._has_returned = 0, False
        self._is_set_up = False
        self._task: Task

    def run(self, task: Task) -> Reply:
        """Never raises: an error comes back in the reply, with the work before it sealed."""
        self._task, reply = task, Reply()
        self._committer.lends &= not task.final_types
        is_last = task.stop or termination.is_requested()
        try:
            is_last = is_last or self._work(task, reply)
        except termination.Terminated:
            is_last = True
        except BaseException as error:
            reply.error = error
        try:
            if is_last or reply.error is not None or termination.is_requested():
                self._caller.give_up()
                self._committer.finish()
        except BaseException as error:
            reply.error = reply.error or error
            self._committer.forget()
        return self._completed(reply)

    def _work(self, task: Task, reply: Reply) -> bool:
        """Return whether all that was taken on is done, with nothing to follow it."""
        if not self._is_set_up:
            with termination.interrupting(lambda: True):
                self._observer.set_up()  # against no clock
            self._is_set_up = True
            if self._job.policy.timeout is not None:
                return False  # from this answer on, silence means that the worker is stuck
        began, before = time.monotonic(), self._answered
        if self._is_spent():
            task = task.without_rows()
        reply.started = self._caller.run(task)
        if done := self._answered - before:
            reply.rows_per_second = max(done, reply.started) / max(time.monotonic() - began, 1e-6)
        # After a slow call, the next may be one that nothing can break off.
        if task.commit or time.monotonic() - began > task.seconds + tuning.SLOW_CALL_SECONDS:
            self._committer.commit()
        else:
            self._committer.commit_if_due()
        is_at_end = task.ends_stretch and reply.started == len(task.rows)
        return (is_at_end or self._is_spent()) and not self._caller.under_way

    def _is_spent(self) -> bool:
        """A thread cannot be killed, but its process can, if that is not the user's own."""
        threads = self._job.policy.max_concurrency or 1
        return self._rank is not None and self._caller.abandoned >= threads

    def _completed(self, reply: Reply) -> Reply:
        committer = self._committer
        if calls := self._caller.under_way:
            reply.under_way = range(min(c[0] for c in calls), max(c[-1] for c in calls) + 1)
        reply.unsealed, reply.sealed = committer.unsealed, committer.take_sealed()
        reply.state, reply.state_since = committer.state, committer.state_since
        reply.watching_seconds = committer.watching_seconds
        reply.has_answered, reply.returned = bool(self._answered), self._has_returned
        reply.was_terminated = self._rank is not None and termination.is_requested()
        reply.is_spent = (reply.was_terminated or self._is_spent()) and not reply.holds_rows
        self._recovery.report(reply)
        return reply

    def _accept(self, window: Window, output: Output) -> None:
        self._answered += len(output.rows)
        self._has_returned |= output.returned
        self._committer.add(window, output)

    def _open_part(self, features: Features, start: int) -> PartWriter:
        name = layout.part_name(start, self._task.claimant, lane_tag(self._rank or 0))
        return PartWriter(self._task.folder / name, features, start, self._open_sink)


def _is_concurrent(job: Job, identity: Identity) -> bool:
    policy = job.policy
    has_threads = (policy.max_concurrency or 1) > 1 or policy.timeout is not None
    return has_threads or is_async(identity.function)


def _caller_class(job: Job, identity: Identity) -> Callable[..., Caller]:
    if not _is_concurrent(job, identity):
        return SerialCaller
    from maponce._engine.worker.concurrent_calls import ConcurrentCaller  # asyncio is slow to load

    return ConcurrentCaller
