"""The commands that reach the team's cache: `push`, `pull`, `ls --remote` and `gc --remote`."""

import time
from argparse import Namespace
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from maponce._cli import units
from maponce._cli.naming import Names
from maponce._cli.report import CommandError, Report, all_runs
from maponce._config import remote_settings
from maponce._engine.sharing import transfers
from maponce._messages import size_text
from maponce._remote.entries import Entry
from maponce._remote.remote import Remote, connect
from maponce._remote.store import Unusable
from maponce._remote.upkeep import Held, Inventory, Removal, undoubted
from maponce._remote.upload import Upload, is_worth_sharing, stands_for
from maponce._store import origins
from maponce._store.layout import Cache
from maponce._store.records import Record
from maponce._store.run import Run
from maponce._store.step import Step
from maponce._view.subject import lineage_of

_SHORT_FINGERPRINT = 12


def the_remote() -> Remote:
    if (settings := remote_settings()) is None:
        raise CommandError("no remote is set: set MAPONCE_REMOTE, such as s3://bucket/prefix")
    return connect(settings)


def push(cache: Cache, arguments: Namespace) -> Report:
    remote = the_remote()
    runs = sorted(filter(is_worth_sharing, all_runs(cache)), key=_parents_first)
    wanted = _with_ancestors(arguments.runs, [run.record for run in runs], "`maponce ls`")
    remote.check()
    sent, problems, present = [], [], 0
    for run in (run for run in runs if run.record["fingerprint"] in wanted):
        _pin = run.try_pin()
        if (upload := Upload(remote, run)).is_needless():
            remote.mark(run)
            present += 1
        elif entry := transfers.send(upload):
            sent.append(entry)
        elif run.is_finished:
            problems.append(f"{run.path} is damaged: run `maponce verify --repair`")
    return _account_of_transfers("pushed", sent, present, problems)


def pull(cache: Cache, arguments: Namespace) -> Report:
    remote = the_remote()
    inventory = Inventory(remote, checks_signatures=True)
    latest_first = [held.entry for held in undoubted(inventory.runs[::-1])]
    records = [entry.run_record for entry in latest_first]
    wanted = _with_ancestors(arguments.runs, records, "`maponce ls --remote`")
    received, present = [], 0
    problems = [] if arguments.runs else _problems_in(inventory)
    for entry in (entry for entry in latest_first if entry.fingerprint in wanted):
        if _is_here(cache, entry):
            present += 1
            continue
        try:
            transfers.pull(remote, entry, cache)
            received.append(entry)
        except Unusable as error:
            problems.append(f"{entry.link} {entry.fingerprint}: {error}")
    return _account_of_transfers("pulled", received, present, problems)


def list_runs(cache: Cache, arguments: Namespace) -> Report:
    remote = the_remote()
    inventory = Inventory(remote, checks_signatures=True)
    total = sum(blob.size for blob in {b for held in inventory.runs for b in held.entry.blobs})
    problems = _problems_in(inventory)
    table = [("STEP", "FINGERPRINT", "ROWS", "SIZE", "UPLOADED", ""), *map(_row, inventory.runs)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table if inventory.runs]
    summary = f"{len(inventory.runs)} runs, {size_text(total)} in {remote.label}"
    runs = list(map(_held_json, inventory.runs))
    data = {"root": remote.label, "bytes": total, "runs": runs, "unusable": problems}
    return Report(data, [*lines, *problems, summary])


def collect(cache: Cache, arguments: Namespace) -> Report:
    remote = the_remote()
    removal = Inventory(remote).collect(
        max_bytes=arguments.max_size, older_than_s=arguments.older_than, dry_run=arguments.dry_run
    )
    return account_of_removal(remote, removal, dry_run=arguments.dry_run)


def account_of_removal(remote: Remote, removal: Removal, *, dry_run: bool) -> Report:
    verb = "would remove" if dry_run else "removed"
    data = {
        "dry_run": dry_run,
        "removed": list(map(_held_json, removal.runs)),
        "freed_bytes": removal.freed_bytes,
        "kept_bytes": removal.kept_bytes,
    }
    summary = (
        f"{verb} {len(removal.runs)} runs, {size_text(removal.freed_bytes)}; "
        f"{size_text(removal.kept_bytes)} remain in {remote.label}"
    )
    return Report(data, [*(f"{verb} {_text(held.entry)}" for held in removal.runs), summary])


def _with_ancestors(wanted: Sequence[str], records: list[Record], listed_by: str) -> set[str]:
    """A result holds only its own columns, so it is of no use without those before it."""
    named = set().union(*map(Names(records, listed_by=listed_by).every, wanted))
    found: set[str] = set()
    for record in records:
        links = lineage_of(record)
        ends = [at + 1 for at, link in enumerate(links) if link.fingerprint in named or not wanted]
        found |= origins.in_lineage({"lineage": record["lineage"][: max(ends, default=0)]})
    return found


def _parents_first(run: Run) -> tuple[int, int]:
    """Of several runs on one input the newest goes last, since the last one is served."""
    return len(run.record["lineage"]), run.number


def _is_here(cache: Cache, entry: Entry) -> bool:
    """Whether a local result makes this entry needless."""
    return any(
        (ours := run.read_manifest())
        and (not entry.manifest or stands_for(ours, entry.manifest))
        and not run.is_retired
        and run.has_all_shards()
        for run in Step(cache, entry.step_key).runs_on(entry.input_key)
    )


def _problems_in(inventory: Inventory) -> list[str]:
    too_new = [f"{item.name} needs a newer maponce" for item in inventory.too_new]
    return [*(problem for _, problem in inventory.unusable), *too_new]


def _account_of_transfers(
    verb: str, moved: Sequence[Entry], present: int, problems: Iterable[str]
) -> Report:
    failed, size = list(problems), sum(entry.size for entry in moved)
    data = {verb: list(map(_json, moved)), "bytes": size, "present": present, "failed": failed}
    lines = [f"{verb} {_text(entry)}" for entry in moved] + [f"failed: {text}" for text in failed]
    summary = f"{verb} {len(moved)} runs, {size_text(size)}; {present} were there already"
    return Report(data, [*lines, summary], ok=not failed)


def _text(entry: Entry) -> str:
    state = "" if entry.manifest else ", unfinished"
    return f"{entry.link} {entry.fingerprint} ({size_text(entry.size)}{state})"


def _row(held: Held) -> tuple[str, ...]:
    entry, manifest = held.entry, held.entry.manifest
    return (
        str(entry.link),
        entry.fingerprint[:_SHORT_FINGERPRINT],
        f"{manifest.rows:,}" if manifest else "",
        size_text(entry.size),
        units.age_text(time.time() - held.written),
        "" if manifest else "unfinished",
    )


def _json(entry: Entry) -> dict[str, Any]:
    lineage = lineage_of(entry.run_record)
    return {
        **entry.link._asdict(),
        "parent": lineage[-2].fingerprint if len(lineage) > 1 else None,
        "status": "finished" if entry.manifest else "unfinished",
        "rows": entry.manifest.rows if entry.manifest else None,
        "bytes": entry.size,
    }


def _held_json(held: Held) -> dict[str, Any]:
    uploaded = datetime.fromtimestamp(held.written, UTC).isoformat(timespec="seconds")
    return {**_json(held.entry), "uploaded": uploaded}
