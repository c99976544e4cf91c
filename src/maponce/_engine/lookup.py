"""Is there a finished run that still holds? No lock is taken, so a read-only cache serves hits."""

from dataclasses import dataclass, field

from maponce._engine.plan import Plan
from maponce._results import outside
from maponce._results.result import Result
from maponce._store.run import Run


@dataclass
class Lookup:
    hit: Result | None = None
    spent: Run | None = None  # the newest finished run, if it is of no use
    objections: list[str] = field(default_factory=list)  # why it is not


def look_up(plan: Plan) -> Lookup:
    found = Lookup()
    for run in plan.step.runs_on(plan.input_key) if plan.is_cacheable else ():
        if run.is_retired or not run.is_finished:
            continue
        verdict = examine(plan, run)
        if isinstance(verdict, Result):
            return Lookup(verdict)
        if found.spent is None and verdict:
            found.spent, found.objections = run, verdict
    return found


def examine(plan: Plan, run: Run) -> Result | list[str]:
    """A run's result, or what speaks against it."""
    pin = run.try_hold()  # first, so that `gc` either sees the pin or has hidden the manifest
    manifest = run.read_manifest()
    if manifest is None:
        if run.needs_newer_maponce():
            return ["the cached result needs a newer maponce"]
        return ["the cached result's manifest is damaged"] if run.is_finished else []
    if changed := outside.changed_outside(run.cache, manifest.files):
        return [f"the file {path} changed" for path in changed]
    if manifest.state and manifest.workers != plan.workers:
        return ["num_proc changed, and the function keeps state"]
    if manifest.drew_random and plan.subject.from_memory:
        return [f"the function draws from {manifest.drew_random}"]
    return Result.open(run, manifest, pin) or ["a file of the cached result is damaged or gone"]
