"""Removing what is replaced, old or over a size. It touches only files that maponce wrote."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from maponce._store import layout, locks
from maponce._store.annexes import Annex, all_annexes
from maponce._store.gc import leftovers
from maponce._store.gc.sizes import Entry, Usage
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.step import all_steps

# Memos are small and spare reading large files, so they give way only past this share of a limit.
_MEMO_SHARE = 0.1


@dataclass
class Sweep:
    """What one collection removed and what it had to leave."""

    dry_run: bool = False
    removed: list[Entry] = field(default_factory=list)
    in_use: list[Entry] = field(default_factory=list)
    failed: list[tuple[Entry, OSError]] = field(default_factory=list)
    freed_bytes: int = 0
    kept_bytes: int = 0

    def take(self, entry: Entry, usage: Usage) -> bool:
        """Remove an entry unless it is in use, and return whether it is gone."""
        try:
            is_gone = not entry.users() if self.dry_run else _remove(entry)
        except OSError as error:
            self.failed.append((entry, error))
            return False
        (self.removed if is_gone else self.in_use).append(entry)
        if is_gone:
            self.freed_bytes += usage.freed_by(entry)
            usage.forget(entry)
        return is_gone


def all_entries(cache: Cache) -> list[Entry]:
    return [*(run for step in all_steps(cache) for run in step.runs()), *all_annexes(cache)]


def collect(
    cache: Cache,
    *,
    max_bytes: int | None = None,
    spare_bytes: int = 0,
    older_than_s: float | None = None,
    dry_run: bool = False,
    clock: Callable[[], float] = time.time,
) -> Sweep:
    """Remove retired runs, entries unused for too long, and then the least recently used.

    A cache that was over `max_bytes` ends up to `spare_bytes` below it.
    """
    if max_bytes is not None and not dry_run:
        leftovers.trim_memos(cache, int(_MEMO_SHARE * max_bytes))
    used = {entry: entry.last_used for entry in all_entries(cache)}
    usage, sweep = Usage(cache, used), Sweep(dry_run)
    limit = usage.total if max_bytes is None else max_bytes
    is_shrinking = usage.total > limit
    for entry in sorted(used, key=lambda entry: (not _is_retired(entry), used[entry])):
        if isinstance(entry, Run) and entry.needs_newer_maponce():
            continue
        if usage.total <= limit and usage.total - usage.freed_by(entry) < limit - spare_bytes:
            is_shrinking = False
        is_old = older_than_s is not None and clock() - used[entry] > older_than_s
        if is_shrinking or is_old or _is_retired(entry):
            sweep.take(entry, usage)
    sweep.kept_bytes = usage.total
    if not dry_run:
        leftovers.remove(cache, clock())
    return sweep


def remove_if_unused(run: Run) -> bool:
    try:
        return not run.needs_newer_maponce() and _remove(run)
    except OSError:
        return False


def _is_retired(entry: Entry) -> bool:
    return isinstance(entry, Run) and entry.is_retired


def _remove(entry: Entry) -> bool:
    return entry.remove_if_unused() if isinstance(entry, Annex) else _remove_run(entry)


def _remove_run(run: Run) -> bool:
    """Delete a run unless a process has pinned it, and return whether it was deleted.

    A reader pins and then reads the manifest; we hide the manifest and then look for pins. So
    either we see the reader, or it sees a miss. Writers are kept out by the mutex.
    """
    manifest, hidden = run.path / layout.MANIFEST, run.path / layout.CONDEMNED_MANIFEST
    with locks.mutex(run.cache, run.input_key):
        if run.users():
            return False
        with suppress(FileNotFoundError):
            manifest.rename(hidden)
        if run.users():
            with suppress(FileNotFoundError):
                hidden.rename(manifest)
            return False
        run.delete()
    return True
