"""A miss: take over what is already computed, compute the rest, and publish."""

import time
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from maponce._arrow.buffers import Numbers
from maponce._arrow.schema import Features
from maponce._engine import explain, notices, recheck, sampling, tuning
from maponce._engine.assembly.assemble import Assembly, Incomplete, assemble
from maponce._engine.computing import Computation, OutOfOrder
from maponce._engine.explain import Account, Site
from maponce._engine.plan import Plan
from maponce._engine.progress import Progress, say
from maponce._engine.reuse import catalog
from maponce._engine.reuse.lenders import lenders_for
from maponce._engine.scheduling.executors import open_pool
from maponce._engine.sharing.alone import Alone
from maponce._engine.workspace import Workspace
from maponce._results.result import Result
from maponce._results.validity import examine
from maponce._store.claims import Claims
from maponce._store.gc import remove_if_unused
from maponce._store.manifest import Manifest
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce.exceptions import CacheError, WorkerError

_POLL_SECONDS = 0.1
_ATTEMPTS = 3


class Built(NamedTuple):
    result: Result | None  # None if the function never returned anything
    reused: int  # rows
    to_recheck: Numbers | None = None  # a sample of those, if one was asked for


def build(plan: Plan, outdated: Run | None, account: Account, site: Site, team: Alone) -> Built:
    for attempt in range(_ATTEMPTS):
        builder = _Builder(plan, account, site, team, alone=attempt > 0)
        if (built := builder.run(outdated)) is not None:
            return built._replace(to_recheck=builder.to_recheck)
    raise CacheError(
        f"the files of {plan.identity.name} in {plan.output_step.path} keep disappearing"
    )


class _Builder:
    def __init__(
        self, plan: Plan, account: Account, site: Site, team: Alone, *, alone: bool
    ) -> None:
        self._plan, self._account, self._site, self._team = plan, account, site, team
        self._alone = alone or plan.options.force or not plan.is_kept
        self._opened: list[Run] = []
        self._workspace: Workspace
        self.to_recheck: Numbers | None = None

    def run(self, outdated: Run | None) -> Built | None:
        """None if it has to be tried again."""
        plan = self._plan
        lenders = lenders_for(plan)
        private = self._alone or plan.step.is_stateful or bool(plan.carried_state)
        try:
            with closing(open_pool(plan.job, plan.identity, plan.options)) as pool:
                run, pin = self._open_run(private, outdated)
                self._workspace = Workspace(plan.job, run, pin, plan.fingerprint, plan.demands)
                del pin  # the workspace must be able to let go of it
                with closing(self._workspace), Progress(plan.title, len(plan.table)) as progress:
                    self._borrow(lenders)
                    progress.start_at(self._workspace.reused)
                    computation = Computation(plan, self._workspace, pool, progress, self._open_run)
                    assembly = self._complete(computation)
                    return self._finish(assembly, outdated) if assembly else self._take_winners()
        except OutOfOrder as refusal:
            return Built(self._await_others(refusal.state), 0)
        finally:
            for run in self._opened[:-1]:
                remove_if_unused(run)

    def _borrow(self, lenders: list[Run]) -> None:
        plan, workspace = self._plan, self._workspace
        workspace.take_stock(lenders)
        self._team.borrow(workspace)
        for line in sampling.advice(plan, lenders, workspace.reused):
            say(f"{plan.identity.name}: {line}")
        if plan.options.recheck and workspace.reused:
            reused, _ = workspace.coverage.answers_within(range(len(plan.table)))
            self.to_recheck = recheck.choose_rows(plan, reused)

    def _open_run(self, private: bool = True, outdated: Run | None = None) -> tuple[Run, Pin]:
        plan, step = self._plan, self._plan.output_step
        record = {
            **plan.run_record,
            "forced": plan.options.force,
            "reasons": list(self._account.reasons),
            "hints": list(self._account.hints),
        }
        step_record = explain.step_record(plan, self._site)
        run, pin = step.open_run(
            plan.input_key, step_record, record, private=private, after=outdated
        )
        step.note_call(explain.call_key(plan, self._site))
        if plan.options.force:
            catalog.forget(step)
        if not plan.is_kept:
            pin.at_end(run.delete_unless_shared)
        self._opened.append(run)
        return run, pin

    def _complete(self, computation: Computation) -> Assembly | None:
        """None if another process has finished the run."""
        workspace, final_types = self._workspace, Features()
        try:
            for attempts_left in reversed(range(_ATTEMPTS + 1)):
                with self._team.uploading(workspace):
                    computation.run(final_types)
                if not workspace.wait_for_turn_to_assemble():
                    return None
                can_recompute = bool(attempts_left) and not computation.state
                outcome = assemble(workspace, can_recompute=can_recompute)
                if not isinstance(outcome, Incomplete):
                    return outcome
                workspace.give_back(outcome.pieces)
                final_types = outcome.final_types or final_types
        except Exception as error:
            if isinstance(error, OSError) and workspace.run.is_finished:
                return None  # and has tidied it
            self._note_how_to_keep_rows(error, computation)
            raise
        raise AssertionError("the last attempt recomputes nothing")

    def _await_others(self, state: list[str]) -> Result:
        """Only a process that started at the first row can get this result right."""
        plan = self._plan
        while True:
            unfinished = [run for run in plan.step.runs_on(plan.input_key) if not run.is_finished]
            someone_is_at_work = any(Claims(run).glance().peers for run in unfinished)
            time.sleep(_POLL_SECONDS)
            if hit := plan.look_up().hit:
                notices.stateful(plan, state)
                return hit
            if not someone_is_at_work and not any(
                run.is_used_by_others() for run in unfinished if run.is_private
            ):
                raise WorkerError(
                    f"{plan.identity.name} changed {', '.join(state)} after other processes or "
                    "earlier runs had supplied some of its rows. Run it again: it is now known to "
                    "keep state, and will get every row in order"
                )

    def _take_winners(self) -> Built | None:
        plan, workspace = self._plan, self._workspace
        verdict = examine(workspace.run, plan.demands._replace(most_failed=plan.most_failed))
        return Built(verdict, workspace.reused) if isinstance(verdict, Result) else None

    def _finish(self, assembly: Assembly, outdated: Run | None) -> Built | None:
        plan, workspace = self._plan, self._workspace
        manifest = replace(
            assembly.manifest, workers=plan.workers if assembly.manifest.state else None
        )
        if not assembly.returned:  # it is run for its side effects, so run it next time too
            self._discard_at_end()
            return Built(None, workspace.reused)
        if not plan.is_kept:
            return self._open(workspace.run.publish(plan.fingerprint, manifest) or manifest)
        if assembly.moved_files or (manifest.drew_random and plan.subject.from_memory):
            if assembly.moved_files:
                notices.moved_files(plan, assembly.moved_files)
            workspace.move_to(*self._open_run())
            private = assemble(workspace, can_recompute=False)
            assert isinstance(private, Assembly)
            self._discard_at_end()
            return self._open(private.manifest)
        manifest = replace(manifest, dependencies=plan.identity.dependencies())
        is_costly = time.time_ns() - plan.job.started_ns > tuning.SYNC_AFTER_SECONDS * 1e9
        published = workspace.run.publish(plan.fingerprint, manifest, sync=is_costly)
        if published is None:
            return self._take_winners()
        self._retire_what_it_replaces(outdated)
        return self._open(published)

    def _open(self, manifest: Manifest) -> Built | None:
        workspace = self._workspace
        result = Result.open(workspace.run, manifest, workspace.pin)
        return Built(result, workspace.reused) if result else None

    def _discard_at_end(self) -> None:
        self._workspace.run.retire()
        self._workspace.pin.at_end(self._workspace.run.delete_unless_shared)

    def _retire_what_it_replaces(self, outdated: Run | None) -> None:
        plan = self._plan
        if plan.options.force:
            for run in plan.step.runs_on(plan.input_key):
                if run.number < self._workspace.run.number:
                    run.retire()
        elif outdated and not outdated.needs_newer_maponce():
            if not outdated.has_all_shards():
                outdated.retire()
            elif (earlier := outdated.read_manifest()) and earlier.failed:
                outdated.retire()
                self._opened.insert(0, outdated)  # or one bad row would leave a run at every call

    def _note_how_to_keep_rows(self, error: Exception, computation: Computation) -> None:
        plan, done = self._plan, self._workspace.coverage.answered
        is_resumable = done and plan.is_kept and not computation.state
        if is_resumable and not isinstance(error, CacheError):
            error.add_note(
                f"{done} of {len(plan.table)} rows are finished, and the same call will resume. "
                f'To keep them after changing the function, pass reuse_from="{plan.fingerprint}"'
            )
