"""Why a call misses: what differs from the latest earlier run of the same call."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from maponce._digest import digest_of
from maponce._engine.plan import Plan
from maponce._identity import changes, spans_an_upgrade
from maponce._messages import printable, size_text, user_frame
from maponce._results.validity import Lookup
from maponce._store.records import Record
from maponce._store.run import Run
from maponce._store.step import Step, steps_of_call
from maponce._view.subject import LineageStep, lineage_of

_RUNS_PER_STEP = 8
_RUNS_TO_CALL_UNSTABLE = 3
_NOTEBOOK = "<notebook>"

# Where this process has made each call. A run from another line is a sibling, not an ancestor.
_uses: dict[str, dict[str, tuple["Site", str]]] = {}  # step, input key: site, parent fingerprint


@dataclass(frozen=True)
class Explanation:
    """What `map` would do with a function, and why. `str()` gives it in words."""

    name: str
    hit: bool
    fingerprint: str
    reasons: tuple[str, ...]
    hints: tuple[str, ...]
    rows_reused: int
    rows_to_run: int
    bytes_to_download: int = 0  # from the team's cache, for rows that count as reused

    def __str__(self) -> str:
        verdict = "hit" if self.hit else "miss"
        lines = [
            f"{self.name}: {verdict}, {self.rows_reused} rows reused and {self.rows_to_run} to run"
        ]
        if self.bytes_to_download:
            lines.append(f"  would download {size_text(self.bytes_to_download)} from the remote")
        lines += [f"  because {reason}" for reason in self.reasons]
        lines += [f"  {hint}" for hint in self.hints]
        return "\n".join(map(printable, lines))

    __repr__ = __str__


class Site(NamedTuple):
    file: str
    line: int


class Account(NamedTuple):
    """Empty if there is nothing to compare with."""

    reasons: Sequence[str] = ()
    hints: Sequence[str] = ()

    def line(self, name: str) -> str:
        more = (
            f" (and {len(self.reasons) - 1} more: `maponce why`)" if len(self.reasons) > 1 else ""
        )
        return ". ".join([f"{name}: recomputing because {self.reasons[0]}{more}", *self.hints[:1]])


def call_site() -> Site:
    frame, _ = user_frame()
    file = frame.f_code.co_filename
    if file.startswith("<") or "ipykernel" in file:  # a cell's name changes each time it is run
        return Site(_NOTEBOOK, 0)
    return Site(os.path.basename(file), frame.f_lineno or 0)


def call_key(plan: Plan, site: Site) -> str:
    name = plan.identity.name
    return digest_of(plan.spec.operation, name, site.file if "<lambda>" in name else "")


def note_use(plan: Plan, site: Site) -> None:
    _uses.setdefault(plan.step.key, {})[plan.input_key] = site, plan.subject.fingerprint


def step_record(plan: Plan, site: Site) -> Record:
    is_hashed = plan.is_cacheable and plan.options.new_fingerprint is None
    return {
        "operation": plan.spec.operation,
        "name": plan.identity.name,
        "site": site,
        "tree": plan.identity.tree if is_hashed else {},
        "arguments": plan.arguments,
        "packages": plan.identity.packages() if is_hashed else {},
    }


def account_for(plan: Plan, lookup: Lookup, site: Site, *, asked: bool = False) -> Account:
    """Unless `asked`, it keeps quiet about runs that look like other calls of this script."""
    if lookup.objections:
        return Account(lookup.objections)
    if not plan.is_cacheable or plan.options.force or plan.step.runs_on(plan.input_key):
        return Account()
    found = {
        step: list(_comparable_runs(plan, step, () if asked else _siblings(plan, step, site)))
        for step in steps_of_call(plan.step.cache, call_key(plan, site))
    }
    records = {step: record for step in found if found[step] and (record := step.read_record())}
    candidates = [(step, run) for step in records for run in found[step]]
    if not candidates:
        return Account()
    now = step_record(plan, site)

    def distance(candidate: tuple[Step, Run]) -> tuple[bool, ...]:
        step, run = candidate
        other_input = lineage_of(run.record)[-2].fingerprint != plan.subject.fingerprint
        other_line = "<lambda>" in plan.identity.name and Site(*records[step]["site"]) != site
        other_kind = bool(records[step]["tree"]) != bool(now["tree"])  # one of them is named
        return other_line, other_kind, other_input and step != plan.step

    step, run = min(candidates, key=distance)
    if spans_an_upgrade(records[step]["tree"], now["tree"]) and not plan.options.reuse_from:
        return _account_for_upgrade(records[step], now, step, run)
    reasons = [*_step_changes(records[step], now), *_input_changes(plan, run)]
    hints = list(_hints(now, list(records.values())))
    return Account(reasons or ["the way in which its parts use each other changed"], hints)


def _account_for_upgrade(then: Record, now: Record, step: Step, run: Run) -> Account:
    """An edit to the code cannot be seen across an upgrade, so only the user can keep the rows."""
    reasons = ["this version of maponce hashes functions differently", *_step_changes(then, now)]
    if step.is_stateful or any(reason.startswith("the argument") for reason in reasons):
        return Account(reasons)
    return Account(
        reasons,
        [
            "If the function and what it uses are unchanged, keep the stored rows with "
            f'reuse_from="{lineage_of(run.record)[-1].fingerprint}"'
        ],
    )


def _siblings(plan: Plan, step: Step, site: Site) -> set[str]:
    """The inputs that this process has given a step: other data, or the same to another lambda."""
    is_lambda = "<lambda>" in plan.identity.name
    return {
        input_key
        for input_key, (used_at, parent) in _uses.get(step.key, {}).copy().items()
        if parent != plan.subject.fingerprint or (is_lambda and used_at != site)
    }


def _comparable_runs(plan: Plan, step: Step, skipped: Container[str]) -> Iterator[Run]:
    """Runs on the same pipeline: the train split is no ancestor of the test split."""
    now = plan.subject.lineage
    for run in islice(step.runs(skipped), _RUNS_PER_STEP):
        before = lineage_of(run.record)[:-1]
        if before and str(before[0]) == str(now[0]) and _splits(before) <= _splits(now):
            yield run


def _splits(lineage: Sequence[LineageStep]) -> set[str]:
    return {str(link) for link in lineage if link.operation in ("train_test_split", "split")}


def _step_changes(then: Record, now: Record) -> Iterator[str]:
    if then["tree"] and now["tree"]:
        for change in changes(then["tree"], now["tree"]):
            versions = (then["packages"].get(change.name), now["packages"].get(change.name))
            if change.kind == "package" and all(versions) and versions[0] != versions[1]:
                yield f"{change} from {versions[0]} to {versions[1]}"
            elif spans_an_upgrade(then["tree"], now["tree"]):
                yield f"{change.name} changed, or is hashed in a new way"
            else:
                yield str(change)
    for name, digest in now["arguments"].items():
        if then["arguments"].get(name, digest) != digest:
            yield f"the argument {name} changed"


def _input_changes(plan: Plan, run: Run) -> Iterator[str]:
    before = lineage_of(run.record)[:-1]
    known = {link.fingerprint for link in before}
    if before[-1].fingerprint != plan.subject.fingerprint:
        first = next((link for link in plan.subject.lineage if link.fingerprint not in known), None)
        yield f"its input changed at {first}" if first else "its input lost a step"
    elif run.record.get("input_stamp") != plan.table.stamp:
        if run.step_key == plan.step.key:
            yield "its input was computed again"
    elif run.step_key == plan.step.key:
        yield "a file behind an image or a sound changed"


def _hints(now: Record, history: Sequence[dict[str, Any]]) -> Iterator[str]:
    every = (record["tree"] for record in (now, *history))
    comparable = (tree for tree in every if tree and not spans_an_upgrade(tree, now["tree"]))
    trees = list(islice(comparable, _RUNS_TO_CALL_UNSTABLE))
    if len(trees) < _RUNS_TO_CALL_UNSTABLE:
        return
    for change in changes(trees[1], trees[0]):
        if change.kind not in ("code", "package") and len(
            {tree.get(change.key) for tree in trees}
        ) == len(trees):
            yield (
                f"{change.name} has differed on every one of the last {len(trees)} runs: if the "
                "rows do not depend on it, add "
                f"@maponce.transform(ignore=[{change.name.rpartition('.')[2]!r}])"
            )
