"""What the cache takes on disk: whole blocks, with a file that has several names counted once."""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from maponce._store import layout
from maponce._store.annexes import AREAS, Annex
from maponce._store.layout import Cache
from maponce._store.run import Run

Entry: TypeAlias = Run | Annex  # what `gc` keeps or removes as a whole


def disk_use(cache: Cache) -> int:
    return sum(sizes_below(cache.base, *(cache.root / area for area in AREAS)).values())


def size_of(entry: Entry) -> int:
    return sum(sizes_below(entry.path).values())


def sizes_below(*paths: Path) -> dict[int, int]:
    """Return the bytes of these files and folders and of all inside them, by inode."""
    return _sizes(paths, descend=True)


class Usage:
    """The size of a cache, kept up to date while entries are removed."""

    def __init__(self, cache: Cache, entries: Iterable[Entry]) -> None:
        self.total = disk_use(cache)
        self._files = {entry: _removed_with(entry) for entry in entries}
        self._holders = Counter(inode for files in self._files.values() for inode in files)

    def freed_by(self, entry: Entry) -> int:
        """Return the bytes that only this entry holds."""
        return sum(size for inode, size in self._files[entry].items() if self._holders[inode] == 1)

    def forget(self, entry: Entry) -> None:
        self.total -= self.freed_by(entry)
        self._holders.subtract(self._files.pop(entry).keys())


def _removed_with(entry: Entry) -> dict[int, int]:
    """The entry's files, and the folders and records that go with the last run of a step."""
    if isinstance(entry, Annex):
        return sizes_below(entry.path, entry.notes)
    step = entry.path.parent.parent
    around = [entry.path, entry.path.parent, step, step / layout.STEP_RECORD, step / layout.CATALOG]
    return _sizes([*entry.own_files(), *around], descend=False)


def _sizes(paths: Iterable[Path], *, descend: bool) -> dict[int, int]:
    sizes, waiting = {}, list(map(os.fspath, paths))
    while waiting:
        with suppress(OSError):
            found = os.lstat(path := waiting.pop())
            # Windows reports no blocks.
            sizes[found.st_ino] = 512 * getattr(found, "st_blocks", -(-found.st_size // 512))
            if descend and stat.S_ISDIR(found.st_mode):
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
    return sizes
