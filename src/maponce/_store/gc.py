"""Removing runs. It is safe beside readers and writers, and touches only files that we wrote."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from maponce import _drafts
from maponce._store import layout, locks
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.step import Step, all_steps

_MEMO_LIFE_S = 30 * 24 * 3600
_DRAFT_LIFE_S = 24 * 3600


@dataclass
class Sweep:
    """What one collection removed and what it had to leave."""

    removed: list[Run] = field(default_factory=list)
    in_use: list[Run] = field(default_factory=list)
    failed: list[tuple[Run, OSError]] = field(default_factory=list)
    freed_bytes: int = 0
    kept_bytes: int = 0


def collect(
    cache: Cache,
    *,
    max_bytes: int | None = None,
    older_than_s: float | None = None,
    dry_run: bool = False,
    clock: Callable[[], float] = time.time,
) -> Sweep:
    """Remove retired runs, those unused for too long, and then the least recently used."""
    steps = all_steps(cache)
    used = {run: run.last_used for step in steps for run in step.runs()}
    sizes = _Sizes(used)
    sweep = Sweep()
    for run in sorted(used, key=lambda run: (not run.is_retired, used[run])):
        is_old = older_than_s is not None and clock() - used[run] > older_than_s
        is_over = max_bytes is not None and sizes.total > max_bytes
        if not (run.is_retired or is_old or is_over) or run.needs_newer_maponce():
            continue
        try:
            is_gone = not run.users() if dry_run else _remove(run)
        except OSError as error:
            sweep.failed.append((run, error))
            continue
        (sweep.removed if is_gone else sweep.in_use).append(run)
        sweep.freed_bytes += sizes.forget(run) if is_gone else 0
    sweep.kept_bytes = sizes.total
    if not dry_run:
        _remove_empty_steps(cache, steps)
        _remove_leftovers(cache, clock())
    return sweep


def disk_use(runs: Iterable[Run]) -> int:
    return _Sizes(runs).total


def remove_if_unused(run: Run) -> bool:
    try:
        return not run.needs_newer_maponce() and _remove(run)
    except OSError:
        return False


def _remove(run: Run) -> bool:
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


class _Sizes:
    """Disk use, in which a shard that several runs share counts once."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._files = {run: run.file_sizes() for run in runs}
        self._users = Counter(inode for files in self._files.values() for inode in files)
        self.total = sum(
            {k: v for files in self._files.values() for k, v in files.items()}.values()
        )

    def forget(self, run: Run) -> int:
        """Stop counting a run, and return the bytes that no other run shares."""
        files = self._files.pop(run)
        self._users.subtract(files.keys())
        freed = sum(size for inode, size in files.items() if not self._users[inode])
        self.total -= freed
        return freed


def _remove_empty_steps(cache: Cache, steps: Iterable[Step]) -> None:
    for step in steps:
        for name in filter(layout.DIGEST.fullmatch, layout.names_in(step.path)):
            with suppress(OSError):
                (step.path / name).rmdir()
        if not any(map(layout.DIGEST.fullmatch, layout.names_in(step.path))):
            with suppress(OSError):
                for name in (layout.STEP_RECORD, layout.STATEFUL_MARK):
                    (step.path / name).unlink(missing_ok=True)
                step.path.rmdir()
    for call in filter(layout.DIGEST.fullmatch, layout.names_in(cache.calls)):
        with suppress(OSError):
            for key in filter(layout.DIGEST.fullmatch, layout.names_in(cache.calls / call)):
                if not Step(cache, key).path.exists():
                    (cache.calls / call / key).unlink()
            (cache.calls / call).rmdir()


def _remove_leftovers(cache: Cache, now: float) -> None:
    """Delete the owner locks of dead processes, and memos and drafts that are old."""
    for match in filter(None, map(layout.OWNER_LOCK.fullmatch, layout.names_in(cache.owners))):
        # A new owner has created its file a moment before it holds the lock.
        if (
            _age(cache.owners / match[0], now) > locks.MUTEX_PATIENCE_S
            and locks.is_alive(cache, match[1]) is False
        ):
            with suppress(OSError):
                (cache.owners / match[0]).unlink()
    for folder in (cache.files / name for name in layout.names_in(cache.files)):
        for name in layout.names_in(folder):
            is_memo = layout.DIGEST.fullmatch(name)
            life = _MEMO_LIFE_S if is_memo else _DRAFT_LIFE_S
            if (is_memo or _drafts.NAME.fullmatch(name)) and _age(folder / name, now) > life:
                with suppress(OSError):
                    (folder / name).unlink()


def _age(path: Path, now: float) -> float:
    try:
        stat = os.stat(path)
    except OSError:
        return 0.0
    return now - max(stat.st_mtime, stat.st_atime)
