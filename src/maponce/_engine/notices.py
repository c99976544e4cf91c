"""The warnings that a map can give."""

import json
import os
from collections.abc import Iterable, Sequence

from maponce._engine.plan import Plan
from maponce._engine.progress import say
from maponce._identity import Identity, installed_version
from maponce._messages import printable, warn
from maponce._observe.facts import describe, name_to_ignore
from maponce._store.failures import Failure
from maponce._store.manifest import Manifest
from maponce.exceptions import (
    DependencyWarning,
    FailureWarning,
    FingerprintWarning,
    RandomnessWarning,
    StatefulWarning,
)

_MOST_NAMES = 5


def unhashable(identity: Identity) -> None:
    effect = f"{identity.name} gets a random fingerprint, so its result is not cached"
    warn(f"{effect}. {identity.failure}", FingerprintWarning)


def doubts(identity: Identity) -> None:
    for doubt in identity.doubts():
        warn(doubt, FingerprintWarning)


def stateful(plan: Plan, names: Iterable[str]) -> None:
    effect = (
        "This run cannot be resumed, shared with other processes or reused for new rows"
        if plan.workers is None
        else "Each worker has its own state, so the rows may differ from a run without num_proc"
    )
    warn(
        f"{plan.identity.name} changes {_listed(names)} as it runs. {effect}. If that state does "
        "not affect the rows, as with a memo, say so with @maponce.transform(pure=True)",
        StatefulWarning,
    )


def skipped_mutations(identity: Identity) -> None:
    if names := identity.skipped_mutations():
        warn(
            f"{identity.name} uses {_listed(names)}, which an earlier call would have changed had "
            "it not been a cache hit. Pass load_from_cache_file=False to that call, or make both "
            "calls as one on a DatasetDict",
            StatefulWarning,
        )


def skipped_totals(plan: Plan, rows: int) -> None:
    """Stored rows add to no total. Say so, and have any later map that reads one warned."""
    if plan.options.force and plan.workers is None:
        plan.identity.forget_skipped()
    elif rows and plan.workers is None and (names := plan.identity.note_skipped_totals()):
        say(f"{plan.identity.name}: {rows:,} stored rows have added nothing to {_listed(names)}")


def drew_random(plan: Plan, source: str) -> None:
    effect = (
        "so this result is not cached. To cache it, draw from a generator that the function makes "
        "from its row or index, as in random.Random(index)"
        if plan.subject.from_memory
        else "so later runs get these same rows. For new ones, pass load_from_cache_file=False"
    )
    warn(
        f"{plan.identity.name} draws from {source}, whose seed is in no fingerprint, {effect}",
        RandomnessWarning,
    )


def failed(plan: Plan, failures: Sequence[Failure], rows_in_result: int) -> None:
    first, count = failures[0], sum(len(failure.rows) for failure in failures)
    fate = "were left out"
    if plan.options.policy.keeps_failed and plan.spec.operation == "filter":
        fate = "were kept"
    elif plan.options.policy.keeps_failed and rows_in_result == len(plan.table):
        fate = "were kept with None"
    retry = "the same call" if plan.options.policy.retry_failed else "retry_failed=True"
    warn(
        f"{plan.identity.name} failed on {count} of {len(plan.table)} rows, which {fate}. "
        f"failures() lists them, and {retry} tries them again. The first is row {first.rows[0]}, "
        f"with {printable(first.summary)}",
        FailureWarning,
    )


def moved_files(plan: Plan, paths: Iterable[str]) -> None:
    keys = list(paths)
    names = _cover(list(map(name_to_ignore, keys)))
    warn(
        f"{_listed(map(describe, keys))} changed while {plan.identity.name} ran, so its result is "
        "not cached. If the rows do not depend on that, say so with "
        f"@maponce.transform(ignore={json.dumps(names, ensure_ascii=False)})",
        FingerprintWarning,
    )


def moved_dependencies(plan: Plan, manifest: Manifest) -> None:
    moved = [
        f"{name} {then} (now {now or 'removed'})"
        for name, then in manifest.dependencies.items()
        if (now := installed_version(name)) != then
    ]
    if moved:
        warn(
            f"the cached result of {plan.identity.name} was computed with {_listed(moved)}. "
            "If that matters, pass load_from_cache_file=False once",
            DependencyWarning,
        )


def _cover(paths: list[str]) -> list[str]:
    """A few paths themselves, and for many their folders."""
    return paths if len(paths) <= _MOST_NAMES else sorted({os.path.dirname(p) or p for p in paths})


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
