"""Computing a few rows of a hit, or of those reused, again, to catch an unseen input."""

import math
import random
import reprlib
from typing import Any

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._arrow.decode import decode
from maponce._engine import sampling
from maponce._engine.plan import Plan
from maponce._engine.progress import say
from maponce._engine.reuse.stock import Loan
from maponce._engine.spec import Rows
from maponce._messages import printable, rows_text
from maponce._results.result import Result
from maponce._view.selection import as_array
from maponce._view.table import Table
from maponce.exceptions import StaleResultError

# Another batch, device or number of threads changes the last digits of a model's output.
_RELATIVE_NOISE, _ABSOLUTE_NOISE = 1e-3, 1e-4


def choose_rows(plan: Plan, reused: Rows) -> Numbers:
    """Those of the reused rows that are in `recheck` calls, picked at random."""
    unit, loan = plan.job.unit, Loan(reused, reused)
    # A hit passes all its rows as a range, and must not pay for their number.
    starts = reused[::unit] if isinstance(reused, range) else np.unique(reused // unit) * unit
    chosen = random.Random().sample(range(len(starts)), min(plan.options.recheck, len(starts)))
    calls = (range(starts[at], starts[at] + unit) for at in sorted(chosen))
    return np.concatenate([as_array(loan.within(call).rows) for call in calls])


def recheck(plan: Plan, result: Result, rows: Numbers) -> None:
    """Raise StaleResultError if the function now gives other answers to these rows."""
    job, manifest = plan.job, result.manifest
    if manifest.state or manifest.drew_random or job.is_random or job.spec.with_rank:
        say(f"{plan.identity.name}: not rechecked, since its rows depend on chance, state or rank")
        return
    old = sampling.stored(plan, [result.run], rows)
    assert old.answered is not None
    if not len(old.answered):
        say(f"{plan.identity.name}: not rechecked, since the sample has no answers of its own")
        return
    new = sampling.computed(plan, old.answered)
    assert new.answered is not None
    if len(new.answered) < len(old.answered):  # some calls have failed this time
        old = sampling.stored(plan, [result.run], new.answered)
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
    then, now = _table_of(plan, old), _table_of(plan, new)
    if len(then) != len(now):
        return f"it made {len(then)} rows of {rows_text(new.answered)}, and now {len(now)}"
    for name in {**old.manifest.features, **new.manifest.features}:
        cells = zip(_cells(then, name), _cells(now, name), strict=True)
        for at, (was, is_now) in enumerate(cells):
            if not _is_close(was, is_now):
                place = f"row {new.answered[at]}" if len(now) == len(new.answered) else "a row"
                was, is_now = reprlib.repr(was), reprlib.repr(is_now)
                return f"{name!r} in {place} was {was}, and is now {is_now}"
    if then.columns.keys() & plan.table.columns != now.columns.keys() & plan.table.columns:
        return f"it gave the columns {list(then.columns)}, and now gives {list(now.columns)}"
    return None


def _table_of(plan: Plan, result: Result) -> Table:
    is_filter = plan.spec.operation == "filter"
    return result.table() if is_filter else result.mapped(plan.table, in_memory=False)


def _cells(table: Table, name: str) -> list[Any]:
    if (view := table.columns.get(name)) is None:
        return [None] * len(table)
    return decode(view.read(range(len(table))), view.feature, media=False)


def _is_close(old: Any, new: Any) -> bool:
    """Other rows may have widened the stored ones: an int to a float, or a dict by some Nones."""
    if {type(old), type(new)} in ({float}, {float, int}):
        is_near = math.isclose(old, new, rel_tol=_RELATIVE_NOISE, abs_tol=_ABSOLUTE_NOISE)
        return is_near or (math.isnan(old) and math.isnan(new))
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_is_close(old.get(key), new.get(key)) for key in old | new)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_is_close, old, new))
    return bool(old == new)
