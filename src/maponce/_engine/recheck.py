"""Computing a few rows of a hit again, to catch an input that no fingerprint has seen."""

import math
import random
import reprlib
from typing import Any

import numpy as np

from maponce._arrow.decode import decode
from maponce._engine import sampling
from maponce._engine.plan import Plan
from maponce._engine.progress import say
from maponce._messages import printable, rows_text
from maponce._results.result import Result
from maponce.exceptions import StaleResultError

# Another batch, device or number of threads changes the last digits of a model's output.
_RELATIVE_NOISE, _ABSOLUTE_NOISE = 1e-3, 1e-4


def recheck(plan: Plan, hit: Result) -> None:
    job, manifest = plan.job, hit.manifest
    if manifest.state or manifest.drew_random or job.is_random or job.spec.with_rank:
        say(f"{plan.identity.name}: not rechecked, since its rows depend on chance, state or rank")
        return
    starts = range(0, len(plan.table), job.unit)
    chosen = sorted(random.Random().sample(starts, min(plan.options.recheck, len(starts))))
    rows = np.concatenate([np.arange(at, min(at + job.unit, len(plan.table))) for at in chosen])
    old = sampling.stored(plan, [hit.run], rows)
    assert old.answered is not None
    if not len(old.answered):
        return
    new = sampling.computed(plan, old.answered)
    assert new.answered is not None
    if len(new.answered) < len(old.answered):  # some calls have failed this time
        old = sampling.stored(plan, [hit.run], new.answered)
    if len(new.answered) and (difference := _difference(plan, old, new)):
        raise StaleResultError(
            printable(
                f"{plan.identity.name} no longer gives its cached result: {difference}. It has an "
                "input that maponce cannot see, or it is not repeatable. Name that input in "
                "@maponce.transform(depends_on=[...]), or pass load_from_cache_file=False once"
            )
        )


def _difference(plan: Plan, old: Result, new: Result) -> str | None:
    assert new.answered is not None
    then, now = _columns(plan, old), _columns(plan, new)
    if then.keys() != now.keys():
        return f"it gave the columns {list(then)}, and now gives {list(now)}"
    for name, cells in then.items():
        if len(cells) != len(now[name]):
            return (
                f"it made {len(cells)} rows of {rows_text(new.answered)}, and now {len(now[name])}"
            )
        for at, (was, is_now) in enumerate(zip(cells, now[name], strict=True)):
            if not _is_close(was, is_now):
                place = f"row {new.answered[at]}" if len(cells) == len(new.answered) else "a row"
                was, is_now = reprlib.repr(was), reprlib.repr(is_now)
                return f"{name!r} in {place} was {was}, and is now {is_now}"
    return None


def _columns(plan: Plan, result: Result) -> dict[str, list[Any]]:
    is_filter = plan.spec.operation == "filter"
    table = result.table() if is_filter else result.mapped(plan.table, in_memory=False)
    return {
        name: decode(view.read(range(len(table))), view.feature, media=False)
        for name, view in table.columns.items()
    }


def _is_close(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        is_near = math.isclose(old, new, rel_tol=_RELATIVE_NOISE, abs_tol=_ABSOLUTE_NOISE)
        return is_near or (math.isnan(old) and math.isnan(new))
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_close(old[key], new[key]) for key in old)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_is_close, old, new))
    return bool(old == new)
