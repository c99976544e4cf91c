"""The runs whose rows a call may take."""

from dataclasses import replace

from maponce._arrow.features import Json
from maponce._arrow.nesting import leaf_paths
from maponce._engine.plan import Plan
from maponce._engine.reuse import catalog
from maponce._store.run import Run
from maponce._store.step import Step, runs_named

_FREE_ARGUMENTS = ("reuse_from", "new_fingerprint")


def may_borrow(plan: Plan) -> bool:
    has_state = plan.step.is_stateful or plan.carried_state
    return plan.is_cacheable and not plan.options.force and not has_state


def lenders_for(plan: Plan) -> list[Run]:
    """The best first."""
    if not may_borrow(plan):
        return []
    unrelated = catalog.unrelated_inputs(plan.step, plan.job) - {plan.input_key}
    lenders = _undoubted(list(plan.step.runs(unrelated)))
    if not any(run.record.get("forced") for run in lenders):
        lenders += _with_other_merging(plan)
    return lenders if plan.options.reuse_from is None else lenders + _named(plan)


def _undoubted(runs: list[Run]) -> list[Run]:
    """A forced run puts in doubt what was computed before it."""
    found, is_doubted = [], False
    for run in runs:
        if not run.is_retired:
            is_forced = bool(run.record.get("forced"))
            found += [run] if is_forced or not is_doubted else []
            is_doubted |= is_forced
    return found


def _with_other_merging(plan: Plan) -> list[Run]:
    """The runs that differ only in `on_mixed_types`, and wrote no dict on which it could bear.

    In `datasets`, its default is not the same for a `Dataset` and for a `DatasetDict`.
    """
    step = replace(plan, spec=replace(plan.spec, merge_keys=not plan.spec.merge_keys)).step
    runs = [] if step.is_stateful else _undoubted(list(step.runs()))
    return [run for run in runs if _wrote_no_dicts(run)]


def _wrote_no_dicts(run: Run) -> bool:
    if (manifest := run.read_manifest()) is None:
        return False
    leaves = (entry for feature in manifest.features.values() for entry in leaf_paths(feature))
    return all(set(path) <= {None} and leaf != Json() for path, leaf in leaves)


def _named(plan: Plan) -> list[Run]:
    name = plan.options.reuse_from or ""
    runs = [run for run in runs_named(plan.step.cache, name) if not run.is_retired]
    if not runs and not any(plan.step.runs()):
        raise ValueError(f"reuse_from={name!r}: the cache has no such run. `maponce ls` lists them")
    free = (*_FREE_ARGUMENTS, *(["batch_size"] if plan.job.independent_rows else []))
    steps = dict.fromkeys(Step(run.cache, run.step_key) for run in runs)
    for step in steps:
        theirs = step.read_record().get("arguments", {})
        for argument, digest in plan.arguments.items():
            if argument not in free and theirs.get(argument) != digest:
                raise ValueError(
                    f"reuse_from={name!r}: that run had another {argument}. "
                    "Only the function may differ"
                )
        if step.is_stateful:
            raise ValueError(
                f"reuse_from={name!r}: that function kept state, so its rows cannot be reused"
            )
    if all(run.is_finished for run in runs):
        return runs
    # An unfinished run has not yet copied what it borrowed.
    behind = (run for step in steps for run in _undoubted(list(step.runs())))
    return list(dict.fromkeys([*runs, *behind]))
