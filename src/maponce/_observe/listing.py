"""What is in a folder, less what file managers and editors leave there."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from maponce._digest import FileStat, stat_of
from maponce._litter import is_litter

NEVER_DATA = (".log", ".py", ".pyc", ".lock", "__pycache__", "lock.mdb", "LOCK", "LOG", "-shm")


def names_in(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not is_litter(name))
    except OSError:
        return []


def data_in(folder: str, *, deep: bool) -> Iterator[tuple[str, FileStat | None]]:
    """Yield the files that may be data, nearest first; and if `deep`, the folders below too."""
    pending = deque([folder])
    while pending:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(".") or name.endswith(NEVER_DATA) or is_litter(name):
                    continue
                if deep and entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                if deep or entry.is_file():
                    yield entry.path, stat_of(entry.path)
