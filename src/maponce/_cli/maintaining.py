"""The commands that change the cache: `gc`, `rm` and `verify`."""

from argparse import Namespace
from typing import Any, NamedTuple

from maponce._cli import sharing
from maponce._cli.naming import Names
from maponce._cli.report import CommandError, Report, Summary, all_runs
from maponce._config import max_cache_bytes
from maponce._credentials import mask_urls
from maponce._messages import size_text
from maponce._remote import upkeep
from maponce._remote.upkeep import Inventory
from maponce._store import gc
from maponce._store.annexes import all_annexes
from maponce._store.gc import purge
from maponce._store.gc.sizes import Entry
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.verify import find_damage, repair


def collect(cache: Cache, arguments: Namespace) -> Report:
    before = _describe_all(cache)
    sweep = gc.collect(
        cache,
        max_bytes=max_cache_bytes() if arguments.max_size is None else arguments.max_size,
        older_than_s=arguments.older_than,
        dry_run=arguments.dry_run,
    )
    return _account_of(sweep, before)


def remove(cache: Cache, arguments: Namespace) -> Report:
    inventory = Inventory(sharing.the_remote()) if arguments.remote else None
    shared = [held.entry for held in inventory.runs] if inventory else []
    records = [*(run.record for run in all_runs(cache)), *(entry.run_record for entry in shared)]
    names = Names(records, listed_by="`maponce ls --remote`" if inventory else "`maponce ls`")
    fingerprints = set(map(names.one, arguments.runs))
    sources = list(map(purge.SourcePath, arguments.source))
    unknown = purge.loads_without_path(cache) if sources else []
    for given, source in zip(arguments.source, sources, strict=True):
        versions = purge.versions_of(cache, source) | upkeep.versions_of(shared, source)
        if not versions and not any(map(source.has_copy_in, all_annexes(cache))):
            places = f"{cache.root} or the remote" if inventory else cache.root
            fault = f"nothing in {places} came from {mask_urls(given)}."
            raise CommandError(" ".join([fault, *_hint(unknown)]))
        fingerprints |= versions
    before = _describe_all(cache)
    sweep = purge.purge(cache, fingerprints, sources, dry_run=arguments.dry_run)
    data, lines, ok = _account_of(sweep, before)
    if sweep.in_use:
        lines.append("what is in use still holds its rows: run this again when its job has ended")
    if inventory:
        removal = inventory.purge(fingerprints, dry_run=arguments.dry_run)
        report = sharing.account_of_removal(sharing.the_remote(), removal, dry_run=sweep.dry_run)
        data["remote"], lines = report.data, lines + report.lines
        if inventory.too_new:
            lines.append("some entries need a newer maponce, and were not searched: use that too")
            ok = False
    unknown = [run for run in unknown if run not in sweep.removed]
    data["loads_without_path"] = [run.record["fingerprint"] for run in unknown]
    return Report(data, lines + _hint(unknown), ok and (arguments.dry_run or not sweep.in_use))


def verify(cache: Cache, arguments: Namespace) -> Report:
    runs = all_runs(cache)
    entries, lines = [], []
    for run in runs:
        if damage := find_damage(run):
            step = Summary.of(run).step
            entries += [
                {**step._asdict(), "path": str(run.path / file), "problem": problem}
                for file, problem in damage
            ]
            lines += [f"{step}: {run.path / file} {problem}" for file, problem in damage]
            if arguments.repair:
                repair(run, damage)
    outcome = "run `maponce verify --repair`"
    if is_repaired := bool(entries) and arguments.repair:
        outcome = "repaired: the next map computes only what was lost"
    lines.append(
        f"checked {len(runs)} runs: "
        + (f"{len(entries)} damaged files; {outcome}" if entries else "no damage")
    )
    data = {"checked": len(runs), "damaged": entries, "repaired": is_repaired}
    return Report(data, lines, ok=arguments.repair or not entries)


class _Description(NamedTuple):
    data: dict[str, Any]
    name: str


def _describe_all(cache: Cache) -> dict[Entry, _Description]:
    """Describe each entry now, while its records can still be read."""
    return {entry: _describe(entry) for entry in gc.all_entries(cache)}


def _describe(entry: Entry) -> _Description:
    if isinstance(entry, Run):
        summary = Summary.of(entry)
        return _Description(summary.as_json(), f"{summary.step} {summary.step.fingerprint}")
    data = {"path": str(entry.path), "bytes": gc.size_of(entry)}
    return _Description(data, f"{entry.path.parent.name}/{entry.path.name}")


def _account_of(sweep: gc.Sweep, before: dict[Entry, _Description]) -> Report:
    removed, in_use = (
        [before[entry] for entry in entries if entry in before]
        for entries in (sweep.removed, sweep.in_use)
    )
    data = {
        "dry_run": sweep.dry_run,
        "removed": [entry.data for entry in removed],
        "in_use": [entry.data for entry in in_use],
        "failed": [{"path": str(entry.path), "error": str(error)} for entry, error in sweep.failed],
        "freed_bytes": sweep.freed_bytes,
        "kept_bytes": sweep.kept_bytes,
    }
    verb = "would remove" if sweep.dry_run else "removed"
    lines = [f"{verb} {name} ({size_text(facts['bytes'])})" for facts, name in removed]
    lines += [f"in use, so kept: {entry.name}" for entry in in_use]
    lines += [f"could not remove {entry.path}: {error}" for entry, error in sweep.failed]
    lines.append(
        f"{verb} {len(removed)} runs, {size_text(sweep.freed_bytes)}; "
        f"{size_text(sweep.kept_bytes)} remain"
    )
    return Report(data, lines, ok=not sweep.failed)


def _hint(loads_without_path: list[Run]) -> list[str]:
    fingerprints = " ".join(run.record["fingerprint"] for run in loads_without_path)
    hint = (
        "These files were loaded before paths were recorded, and may be earlier versions. Look "
        f"with `maponce show`, and remove them with `maponce rm`: {fingerprints}"
    )
    return [hint] if fingerprints else []
