"""`map` and `filter`, from the top: a hit, or else a build."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from maponce._arrow.traits import holds_media
from maponce._config import is_caching_enabled
from maponce._digest import digest_of
from maponce._engine import explain, notices, sampling
from maponce._engine.build import build
from maponce._engine.explain import Explanation
from maponce._engine.plan import Plan
from maponce._engine.progress import say
from maponce._engine.recheck import choose_rows, recheck
from maponce._engine.reuse.lenders import lenders_for
from maponce._engine.scheduling.executors import starts_afresh
from maponce._engine.sharing import team_for
from maponce._engine.sharing.alone import Alone
from maponce._engine.spec import Options, Policy, Spec
from maponce._frozen import frozen
from maponce._identity import Identity, identify
from maponce._observe import memos
from maponce._observe.state import watch_of
from maponce._results.result import Result
from maponce._store import gc
from maponce._view.selection import Selection
from maponce._view.subject import LineageStep, Subject
from maponce._view.table import Table


class Request(NamedTuple):
    subject: Subject
    spec: Spec
    options: Options
    ready: "Callable[[Plan], Subject | None] | None" = None  # finds the result outside the cache


@frozen
class Outcome:
    subject: Subject
    key: str | None = None  # names the rows, if nothing but the call decides them
    was_ready: bool = False
    name: str = ""  # of the function
    hit: bool = False
    rows_reused: int = 0
    rows_run: int = 0
    reason: str = ""  # why it missed or is not cached, if there is anything to say
    kept: Selection | None = None  # the input rows that passed a filter
    written: tuple[str, ...] = ()  # the columns that a map has set


class Transform:
    """One function, applied to a dataset or to each split of one in turn.

    It is hashed once. If it keeps state, later splits depend on the earlier ones, so their keys
    are chained, and a miss first replays the splits that were hits.
    """

    def __init__(
        self, function: Callable[..., Any], kwargs: Mapping[str, Any] | None, *, cached: bool = True
    ) -> None:
        if not callable(function):
            raise TypeError(f"the function must be callable, but is a {type(function).__name__}")
        self._function, self._kwargs = function, dict(kwargs or {})
        self._cached = cached and is_caching_enabled()
        self._site = explain.call_site()
        self._identities: dict[tuple[object, ...], Identity] = {}
        self._carried_state = ""
        self._skipped: list[tuple[Plan, list[str]]] = []

    def apply(self, requests: list[Request]) -> list[Outcome]:
        outcomes = []
        for request in requests:
            plan = self._plan(request)
            found = request.ready and request.ready(plan)
            outcomes.append(Outcome(found, was_ready=True) if found else self._apply(plan))
        for plan, state in self._skipped:
            plan.identity.note_skipped(state)
        return outcomes

    def explain(self, request: Request) -> Explanation:
        plan = self._plan(request, warn=False)
        name, total = plan.identity.name, len(plan.table)
        lookup = plan.look_up()
        if lookup.hit and not plan.options.force:
            return Explanation(name, True, plan.fingerprint, (), (), total, 0)
        offer = team_for(plan, self._site).offer()
        if offer.is_result:
            return Explanation(name, True, plan.fingerprint, (), (), total, 0, offer.size)
        reasons, hints = explain.account_for(plan, lookup, self._site, asked=True)
        lenders = lenders_for(plan)
        reused = sampling.reusable_rows(plan, lenders)
        reasons, hints = (
            reasons or [_plain_reason(plan)],
            [*hints, *sampling.advice(plan, lenders, reused)],
        )
        counts = reused + offer.rows, total - reused - offer.rows, offer.size
        return Explanation(name, False, plan.fingerprint, tuple(reasons), tuple(hints), *counts)

    def partial(self, request: Request) -> Subject:
        plan = self._plan(request)
        if not len(plan.table):
            return derived(plan, _without_rows(plan))
        result = plan.look_up().hit or sampling.stored(plan, lenders_for(plan))
        return _subject_of(replace(plan, options=replace(plan.options, policy=Policy())), result)

    def has_changed_state(self) -> bool:
        """Whether the calls so far have changed an object that the function reads."""
        return any(watch_of(identity).mutations() for identity in self._identities.values())

    def _plan(self, request: Request, *, warn: bool = True) -> Plan:
        subject, spec, options, _ = request
        hashed = self._cached and options.new_fingerprint is None
        handed = _libraries_in_rows(subject)
        key = (id(subject.format.transform), hashed, handed)
        if key not in self._identities:
            found = identify(
                self._function,
                self._kwargs,
                transform=subject.format.transform,
                hashed=hashed,
                handed=handed,
            )
            if found.footprint.set_up_calls and starts_afresh(found, options, subject.format.type):
                found.lose_set_up_calls()
            self._identities[key] = found
            if warn:
                notices.skipped_mutations(found)
                notices.doubts(found)
                if hashed and found.failure:
                    notices.unhashable(found)
        identity = self._identities[key]
        is_cacheable = self._cached and not (hashed and identity.failure)
        return Plan(subject, spec, options, identity, is_cacheable, self._carried_state)

    def _apply(self, plan: Plan) -> Outcome:
        if not len(plan.table):
            return Outcome(derived(plan, _without_rows(plan)))
        result, told = self._find_or_build(plan)
        notices.skipped_totals(plan, told.rows_reused)
        explain.note_use(plan, self._site)
        if result is None:
            if plan.workers is None and plan.output_step.is_stateful:
                self._carried_state = digest_of(self._carried_state, plan.input_key)
            return told
        manifest = result.manifest
        if manifest.drew_random and plan.is_cacheable:
            notices.drew_random(plan, manifest.drew_random)
        subject = _subject_of(plan, result)
        if result.failures:
            notices.failed(plan, result.failures, len(subject.table))
        if manifest.state and plan.workers is None:
            self._carried_state = digest_of(self._carried_state, subject.table.stamp)
        is_plain = plan.is_cacheable and not (
            manifest.state or manifest.files or manifest.drew_random or manifest.requires
        )
        kept = result.kept(len(plan.table), keeps_failed=plan.options.policy.keeps_failed)
        return replace(
            told,
            subject=subject,
            key=result_key(plan) if is_plain else None,
            written=tuple(manifest.features),
            kept=kept if plan.spec.operation == "filter" else None,
        )

    def _find_or_build(self, plan: Plan) -> tuple[Result | None, Outcome]:
        team = team_for(plan, self._site)
        lookup, total = team.look_up(plan.look_up()), len(plan.table)
        told = Outcome(plan.subject, name=plan.identity.name)
        if plan.options.repeats_state and plan.workers is None and lookup.hit:
            has_state = bool(lookup.hit.manifest.state)
            plan = replace(plan, options=replace(plan.options, force=True)) if has_state else plan
            team = Alone() if has_state else team
        if lookup.hit and not plan.options.force:
            notices.moved_dependencies(plan, lookup.hit.manifest)
            if lookup.hit.manifest.state and plan.workers is None:
                self._skipped.append((plan, lookup.hit.manifest.state))
            if plan.options.recheck:
                with memos.running(plan.identity):
                    recheck(plan, lookup.hit, choose_rows(plan, range(total)))
            team.share(lookup.hit.run, is_new=False)
            return lookup.hit, replace(told, hit=True, rows_reused=total)
        account = explain.account_for(plan, lookup, self._site)
        if account.reasons:
            say(account.line(plan.identity.name))
        while self._skipped:
            replay, _ = self._skipped.pop(0)
            build(replay.for_side_effects(), None, explain.Account(), self._site, Alone())
        with memos.running(plan.identity):
            result, reused, to_recheck = build(plan, lookup.outdated, account, self._site, team)
            # Only now: calls before the build would load files that it then never saw being read.
            if result and to_recheck is not None:
                recheck(plan, result, to_recheck)
        if result:
            team.share(result.run, is_new=True)
        if result and plan.is_kept:
            gc.make_room(result.run)
        reason = next(iter(account.reasons), "") if plan.is_cacheable else _plain_reason(plan)
        return result, replace(told, rows_reused=reused, rows_run=total - reused, reason=reason)


def result_key(plan: Plan) -> str:
    return digest_of(plan.step.key, plan.input_key)


def derived(plan: Plan, table: Table) -> Subject:
    subject = plan.subject
    format = subject.format.following(subject.table, table)
    return replace(subject, table=table, lineage=plan.lineage, format=format, failures=())


def _subject_of(plan: Plan, result: Result) -> Subject:
    options = plan.options
    read = result.filtered if plan.spec.operation == "filter" else result.mapped
    keeps_failed = options.policy.keeps_failed
    subject = derived(
        plan, read(plan.table, in_memory=options.keep_in_memory, keeps_failed=keeps_failed)
    )
    if not result.failures and result.answered is None:
        return subject
    # Trainers file their own work under a fingerprint, so an incomplete result has one of its own.
    fingerprint = f"{plan.fingerprint[:55]}+{subject.table.stamp[:8]}"
    link = LineageStep(fingerprint, "incomplete", plan.identity.name)
    return replace(subject, lineage=(*subject.lineage, link), failures=result.failures)


def _libraries_in_rows(subject: Subject) -> tuple[str, ...]:
    """The distributions whose objects a function is handed, and may use without naming them."""
    has_media = any(map(holds_media, subject.table.features.values()))
    return tuple(filter(None, (subject.format.type, "pillow" if has_media else None)))


def _without_rows(plan: Plan) -> Table:
    """With nothing to call the function on, the columns are those that the arguments give."""
    if plan.spec.features is not None:
        schema: pa.Schema = plan.spec.features.arrow_schema
        return Table.from_arrow(pa.Table.from_batches([], schema))
    removed = set(plan.spec.remove_columns)
    return plan.table.only(name for name in plan.table.columns if name not in removed)


def _plain_reason(plan: Plan) -> str:
    if not is_caching_enabled():
        return "caching is disabled"
    if not plan.is_cacheable:
        return str(plan.identity.failure)
    if plan.options.force:
        return "load_from_cache_file is False"
    if plan.step.runs_on(plan.input_key):
        return "an earlier run was not finished"
    return "this call has not been run before"
