"""Digests of a run's inputs that lie outside its rows: files, folder listings and patterns."""

import glob
import os
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache

from maponce._digest import (
    READ_EVENT,
    FileStat,
    digest_of,
    fresh_stat_of,
    fresh_status,
    random_digest,
    stat_of,
)
from maponce._store.digests import content_digest
from maponce._store.layout import Cache


def outside_digest(cache: Cache, path: str) -> str | None:
    """The digest of a file, a folder's listing or a pattern's matches. None if there is nothing."""
    sys.audit(READ_EVENT, path)
    try:
        if os.path.isdir(path):
            folder = FileStat.from_status(fresh_status(path))
            return (
                _listing_digest(path)
                if folder.seconds_until_trusted()
                else _remembered_listing(path, folder)
            )
        if not os.path.isfile(path):
            matches = sorted(glob.glob(path, recursive=True)) if "*" in path else None
            return digest_of(matches) if matches else None
        digest, log = content_digest(cache, path), f"{path}-wal"
        if (stat := fresh_stat_of(log)) and stat.size:  # SQLite keeps its latest commits there
            return digest_of(digest, content_digest(cache, log))
        return digest
    except OSError:
        return None


def describe(key: str) -> str:
    """Name an input in a sentence."""
    return f"the file {key}"


def _listing_digest(folder: str) -> str:
    return digest_of(sorted(os.listdir(folder)))


@lru_cache(maxsize=4096)
def _remembered_listing(folder: str, _stat: FileStat) -> str:
    """Every piece records the listing, and a folder may hold millions of names."""
    return _listing_digest(folder)


def record_outside(cache: Cache, seen: Mapping[str, FileStat | None]) -> dict[str, str | None]:
    """Digest the inputs that were seen. One that has changed since then matches nothing."""
    record = {}
    for path, stat in seen.items():
        digest = outside_digest(cache, path)
        record[path] = digest if stat_of(path) == stat else random_digest()
    return record


def changed_outside(
    cache: Cache, recorded: Mapping[str, str | None], written: Collection[str] = ()
) -> list[str]:
    """Return the recorded inputs that differ now, but for those that the function writes."""
    return [
        path
        for path, digest in recorded.items()
        if path not in written and outside_digest(cache, path) != digest
    ]
