"""Some of a map's rows, in a run that is thrown away: for `partial`, `recheck` and `explain`."""

from contextlib import closing
from dataclasses import replace

from maponce._arrow.schema import Features
from maponce._digest import random_digest
from maponce._engine.assembly.assemble import Assembly, assemble
from maponce._engine.computing import Computation
from maponce._engine.plan import Plan
from maponce._engine.progress import Progress
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.reuse.judge import Judge
from maponce._engine.reuse.search import Search
from maponce._engine.scheduling.executors import open_pool
from maponce._engine.spec import Rows
from maponce._engine.workspace import Workspace
from maponce._results.result import Result
from maponce._store.run import Run
from maponce._store.step import Step, temporary_cache
from maponce.exceptions import CacheError


def reusable_rows(plan: Plan, lenders: list[Run]) -> int:
    return coverage_from(plan, lenders).answered


def coverage_from(plan: Plan, lenders: list[Run]) -> Coverage:
    coverage = Coverage(len(plan.table))
    Search(plan.job, plan.input_key, Judge(plan.job, plan.demands), coverage).borrow_from(lenders)
    return coverage


def advice(plan: Plan, lenders: list[Run], reused: int) -> list[str]:
    """Say so if a batched function is about to run on rows that it has seen in other batches."""
    if not (lenders and plan.spec.batched) or plan.independent_rows or reused == len(plan.table):
        return []
    declared = replace(plan, options=replace(plan.options, independent_rows=True))
    if plan.job.is_random or (spared := reusable_rows(declared, lenders) - reused) <= 0:
        return []
    return [
        f"{spared} of the rows to run have been computed before, in other batches. If no row's "
        "result depends on the rest of its batch, pass independent_rows=True to reuse them"
    ]


def stored(plan: Plan, lenders: list[Run], rows: Rows | None = None) -> Result:
    """The answers that these runs hold for the given rows, or for all. Nothing is computed."""
    with closing(_scratch(plan, rows)) as workspace:
        workspace.borrow(lenders)
        return _result_in(workspace)


def computed(plan: Plan, rows: Rows) -> Result:
    """New answers for the given rows."""
    plan = plan.for_side_effects()
    with (
        closing(_scratch(plan, rows)) as workspace,
        closing(open_pool(plan.job, plan.identity, plan.options)) as pool,
    ):
        unseen = Progress(plan.title, len(rows), delay=float("inf"))
        same_run = workspace.run, workspace.pin
        Computation(plan, workspace, pool, unseen, lambda: same_run).run(Features())
        return _result_in(workspace)


def _scratch(plan: Plan, rows: Rows | None) -> Workspace:
    step = Step(temporary_cache(), random_digest())
    run, pin = step.open_run(plan.input_key, {}, {"fingerprint": plan.fingerprint}, private=True)
    pin.at_end(run.delete_unless_shared)
    return Workspace(plan.job, run, pin, plan.fingerprint, plan.demands, only=rows)


def _result_in(workspace: Workspace) -> Result:
    assembly = assemble(workspace, can_recompute=False)
    assert isinstance(assembly, Assembly)
    if (result := Result.open(workspace.run, assembly.manifest, workspace.pin)) is None:
        raise CacheError(f"the temporary files in {workspace.run.path} have disappeared")
    answered, _ = workspace.coverage.answers_within(range(workspace.coverage.total))
    return replace(result, answered=answered)
