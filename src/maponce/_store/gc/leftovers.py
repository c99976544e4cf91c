"""The small things that outlive their purpose: empty folders, locks, memos, notes and drafts."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from maponce import _drafts
from maponce._store import annexes, layout, locks, origins, pins
from maponce._store.gc.sizes import sizes_below
from maponce._store.layout import Cache
from maponce._store.step import Step, all_steps

_MEMO_LIFE_S = 30 * 24 * 3600
_DRAFT_LIFE_S = 24 * 3600
# A cache may always have this much in memos, which is a few thousand of them.
_LEAST_MEMO_BYTES = 16 << 20


def remove(cache: Cache, now: float) -> None:
    _remove_empty_steps(cache)
    _remove_dead_owners(cache, now)
    _remove_spent_notes(cache, now)
    for memo in _memos(cache):
        _remove_if_older(memo, _MEMO_LIFE_S, now)
    areas = [cache.root / area for area in annexes.AREAS]
    for folder in (*_memo_folders(cache), *areas, annexes.notes_folder(cache)):
        for draft in _matching(folder, _drafts.NAME):
            _remove_if_older(draft, _DRAFT_LIFE_S, now)


def trim_memos(cache: Cache, max_bytes: int) -> None:
    """Remove the least recently used memos, until the rest fit in a size."""
    excess = sum(sizes_below(cache.files).values()) - max(max_bytes, _LEAST_MEMO_BYTES)
    for memo in sorted(_memos(cache), key=_last_touched) if excess > 0 else ():
        excess -= sum(sizes_below(memo).values())
        with suppress(OSError):
            memo.unlink()
        if excess <= 0:
            return


def _remove_empty_steps(cache: Cache) -> None:
    for step in all_steps(cache):
        for folder in _matching(step.path, layout.DIGEST):
            with suppress(OSError):
                folder.rmdir()
        if not _matching(step.path, layout.DIGEST):
            with suppress(OSError):
                for name in (layout.STEP_RECORD, layout.STATEFUL_MARK, layout.CATALOG):
                    (step.path / name).unlink(missing_ok=True)
                step.path.rmdir()
    for call in _matching(cache.calls, layout.DIGEST):
        with suppress(OSError):
            for listed in _matching(call, layout.DIGEST):
                if not Step(cache, listed.name).path.exists():
                    listed.unlink()
            call.rmdir()


def _remove_dead_owners(cache: Cache, now: float) -> None:
    for lock in _matching(cache.owners, layout.OWNER_LOCK):
        # A new owner has created its file a moment before it holds the lock.
        is_settled = now - _last_touched(lock) > locks.MUTEX_PATIENCE_S
        if is_settled and locks.is_alive(cache, lock.stem) is False:
            with suppress(OSError):
                lock.unlink()


def _remove_spent_notes(cache: Cache, now: float) -> None:
    """Remove the notes on annexes and sources of which the cache holds nothing."""
    kept = annexes.all_annexes(cache)
    for notes in {*_matching(annexes.notes_folder(cache), layout.DIGEST)} - {a.notes for a in kept}:
        with locks.mutex(cache, notes.name):
            if not pins.users(cache, notes):
                shutil.rmtree(notes, ignore_errors=True)
    # A dataset that is only in memory may yet be mapped, so its note is given time.
    notes_on_sources = _matching(origins.notes_folder(cache), origins.NOTE)
    if old := [note for note in notes_on_sources if now - _last_touched(note) > _MEMO_LIFE_S]:
        runs = (run for step in all_steps(cache) for run in step.runs())
        needed = set().union(*map(origins.of_run, runs), *(annex.origins() for annex in kept))
        for note in old:
            if note.name.partition("-")[0] not in needed:
                _remove_if_older(note, _MEMO_LIFE_S, now)


def _memo_folders(cache: Cache) -> list[Path]:
    return [cache.files / name for name in layout.names_in(cache.files)]


def _memos(cache: Cache) -> Iterator[Path]:
    for folder in _memo_folders(cache):
        yield from _matching(folder, layout.DIGEST)


def _matching(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return [folder / name for name in layout.names_in(folder) if pattern.fullmatch(name)]


def _remove_if_older(path: Path, life_s: float, now: float) -> None:
    if now - _last_touched(path) > life_s:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()


def _last_touched(path: Path) -> float:
    try:
        stat = os.stat(path)
    except OSError:
        return float("inf")
    # Measuring the cache lists every folder, which moves its atime.
    return stat.st_mtime if path.is_dir() else max(stat.st_mtime, stat.st_atime)
