"""A miss: take over what is already computed, compute the rest, and publish."""

import time
from contextlib import closing
from dataclasses import replace

from maponce._engine import explain, notices, tuning
from maponce._engine.assemble import Assembly, Incomplete, assemble
from maponce._engine.explain import Account, Site
from maponce._engine.plan import Plan
from maponce._engine.progress import Progress
from maponce._engine.reuse.adopt import Search, donors_of
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.scheduling.executors import open_pool
from maponce._engine.scheduling.scheduler import Scheduler
from maponce._engine.worker.protocol import Reply
from maponce._results.result import Result
from maponce._results.validity import examine
from maponce._store.claims import Claims
from maponce._store.gc import remove_if_unused
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce._store.step import Step, runs_named
from maponce._view.subject import lineage_record
from maponce.exceptions import CacheError, WorkerError

_POLL_SECONDS = 0.1
_ATTEMPTS = 3


class _OutOfOrder(Exception):
    """The function has changed its state, and had not been given all the rows before."""


def build(plan: Plan, outdated: Run | None, account: Account, site: Site) -> Result | None:
    """None if the function never returned anything."""
    for attempt in range(_ATTEMPTS):
        builder = _Builder(plan, account, site, alone=attempt > 0)
        result = builder.run(outdated)
        if result is not None or builder.returned_nothing:
            return result
    raise CacheError(
        f"the files of {plan.identity.name} in {plan.output_step.path} keep disappearing"
    )


def donors_for(plan: Plan) -> list[Run]:
    if plan.options.force or not plan.is_cacheable or plan.step.is_stateful or plan.carried_state:
        return []
    donors = donors_of(plan.step, tuning.DONOR_RUNS + plan.splits - 1)
    return donors if plan.options.reuse_from is None else donors + _named_donors(plan)


def reusable_rows(plan: Plan) -> int:
    return sum(match.stop - match.start for match in Search(plan.judge).matches(donors_for(plan)))


def _named_donors(plan: Plan) -> list[Run]:
    name = plan.options.reuse_from or ""
    runs = [run for run in runs_named(plan.step.cache, name) if not run.is_retired]
    if not runs and not any(plan.step.runs()):
        raise ValueError(f"reuse_from={name!r}: the cache has no such run. `maponce ls` lists them")
    for step in {Step(run.cache, run.step_key) for run in runs}:
        theirs = step.read_record().get("arguments", {})
        for argument, digest in plan.arguments.items():
            if argument not in ("reuse_from", "new_fingerprint") and theirs.get(argument) != digest:
                raise ValueError(
                    f"reuse_from={name!r}: that run had another {argument}. "
                    "Only the function may differ"
                )
        if step.is_stateful:
            raise ValueError(
                f"reuse_from={name!r}: that function kept state, so its rows cannot be reused"
            )
    return runs


class _Builder:
    def __init__(self, plan: Plan, account: Account, site: Site, *, alone: bool) -> None:
        self.returned_nothing = False
        self._plan, self._account, self._site = plan, account, site
        self._alone = alone or plan.options.force or not plan.is_kept
        self._state: list[str] = []
        self._has_returned = self._has_warned = False
        self._abandoned: list[Run] = []
        self._coverage: Coverage

    def run(self, outdated: Run | None) -> Result | None:
        plan = self._plan
        donors = donors_for(plan)
        title = plan.options.desc or f"{plan.spec.operation}({plan.identity.name})"
        private = self._alone or plan.step.is_stateful or bool(plan.carried_state)
        try:
            with (
                closing(open_pool(plan.job, plan.identity, plan.options)) as pool,
                Progress(title, len(plan.table)) as progress,
            ):
                self._coverage = Coverage(
                    *self._open_run(private, outdated), plan.fingerprint, plan.judge
                )
                scheduler = Scheduler(
                    plan.job, plan.identity, self._coverage, pool, progress, self._hear
                )
                scheduler.take_stock()
                if not self._coverage.run.is_finished:
                    self._coverage.adopt(donors)
                progress.start_at(self._coverage.covered_rows)
                assembly = self._complete(scheduler)
        except _OutOfOrder:
            return self._await_others()
        finally:
            for run in self._abandoned:
                remove_if_unused(run)
        if assembly is None:
            return self._result_of_winner()
        return self._finish(assembly, outdated)

    def _open_run(self, private: bool, outdated: Run | None = None) -> tuple[Run, Pin]:
        plan, step = self._plan, self._plan.output_step
        record = {
            "fingerprint": plan.fingerprint,
            "lineage": lineage_record(plan.lineage),
            "input_stamp": plan.table.stamp,
            "input_rows": len(plan.table),
            "forced": plan.options.force,
            "reasons": list(self._account.reasons),
            "hints": list(self._account.hints),
        }
        run, pin = step.open_run(
            plan.input_key,
            explain.step_record(plan, self._site),
            record,
            private=private,
            after=outdated,
        )
        step.note_call(explain.call_key(plan, self._site))
        if not plan.is_kept:
            pin.at_end(run.delete_unless_shared)
        return run, pin

    def _complete(self, scheduler: Scheduler) -> Assembly | None:
        """None if another process has finished the run."""
        while True:
            try:
                scheduler.cover()
                if self._coverage.run.is_finished:
                    return None
                outcome = assemble(self._plan.job, self._coverage, can_recompute=not self._state)
            except Exception as error:
                self._note_how_to_keep_rows(error)
                raise
            if not isinstance(outcome, Incomplete):
                return outcome
            scheduler.final_types = outcome.final_types or scheduler.final_types

    def _hear(self, reply: Reply, first_row: int) -> None:
        self._has_returned |= reply.returned
        if reply.state and not self._state:
            self._state = reply.state
            self._go_on_alone(first_row)
        if self._state and self._has_returned and not self._has_warned:
            self._has_warned = True
            notices.stateful(self._plan, self._state)

    def _go_on_alone(self, first_row: int) -> None:
        """Rows made before any change of state are still right, but none after it."""
        self._plan.output_step.mark_stateful()
        kept = self._coverage.cover
        if self._plan.workers is None:
            kept = [shard for shard in kept if shard.stop <= first_row]
            if sum(shard.stop - shard.start for shard in kept) < first_row:
                raise _OutOfOrder
        if not self._coverage.run.is_private or kept != self._coverage.cover:
            self._abandoned.append(self._coverage.run)
            self._coverage.move_to(*self._open_run(private=True), kept)

    def _await_others(self) -> Result:
        """Only a process that started at the first row can get this result right."""
        while True:
            unfinished = [
                run for run in self._plan.step.runs_on(self._plan.input_key) if not run.is_finished
            ]
            someone_is_at_work = any(map(_has_claimants, unfinished))
            time.sleep(_POLL_SECONDS)
            if hit := self._plan.look_up().hit:
                notices.stateful(self._plan, self._state)
                return hit
            if not someone_is_at_work and not any(
                run.is_used_by_others() for run in unfinished if run.is_private
            ):
                raise WorkerError(
                    f"{self._plan.identity.name} changed {', '.join(self._state)} after other "
                    "processes had taken the rows before. Run it again: it is now known to keep "
                    "state, and will get every row in order"
                )

    def _result_of_winner(self) -> Result | None:
        verdict = examine(self._coverage.run, self._plan.demands)
        return verdict if isinstance(verdict, Result) else None

    def _finish(self, assembly: Assembly, outdated: Run | None) -> Result | None:
        plan, coverage = self._plan, self._coverage
        manifest = replace(
            assembly.manifest, workers=plan.workers if assembly.manifest.state else None
        )
        if not assembly.returned:  # it is run for its side effects, so run it next time too
            self.returned_nothing = True
            coverage.run.retire()
            coverage.pin.at_end(coverage.run.delete_unless_shared)
            return None
        if not plan.is_kept:
            return Result.open(
                coverage.run,
                coverage.run.publish(plan.fingerprint, manifest) or manifest,
                coverage.pin,
            )
        is_random = bool(manifest.drew_random) and plan.subject.from_memory
        if assembly.moved_files or is_random:
            if assembly.moved_files:
                notices.moved_files(plan, assembly.moved_files)
            shared = coverage.run
            coverage.move_to(*self._open_run(private=True), coverage.cover)
            coverage.run.retire()
            coverage.pin.at_end(coverage.run.delete_unless_shared)
            remove_if_unused(shared)
            return Result.open(coverage.run, manifest, coverage.pin)
        manifest = replace(manifest, dependencies=plan.identity.dependencies())
        is_costly = time.time_ns() - plan.job.started_ns > tuning.SYNC_AFTER_SECONDS * 1e9
        published = coverage.run.publish(plan.fingerprint, manifest, sync=is_costly)
        if published is None:
            return self._result_of_winner()
        if plan.options.force:
            for run in plan.step.runs_on(plan.input_key):
                if run.number < coverage.run.number:
                    run.retire()
        elif outdated and not outdated.needs_newer_maponce() and not outdated.has_all_shards():
            outdated.retire()
        return Result.open(coverage.run, published, coverage.pin)

    def _note_how_to_keep_rows(self, error: Exception) -> None:
        plan, done = self._plan, self._coverage.covered_rows
        if done and plan.is_kept and not self._state and not isinstance(error, CacheError):
            error.add_note(
                f"{done} of {len(plan.table)} rows are finished, and the same call will resume. "
                f'To keep them after changing the function, pass reuse_from="{plan.fingerprint}"'
            )


def _has_claimants(run: Run) -> bool:
    return bool(Claims(run).glance().peers)
