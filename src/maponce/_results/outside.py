"""Digests of a run's inputs that lie outside its rows: files, listings, patterns and facts."""

import glob
import os
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import cast

from maponce._digest import (
    READ_EVENT,
    FileStat,
    digest_of,
    fresh_stat_of,
    fresh_status,
    random_digest,
    stat_of,
)
from maponce._observe import facts
from maponce._observe.facts import Seen, describe
from maponce._observe.listing import names_in
from maponce._store.digests import content_digest
from maponce._store.layout import Cache

__all__ = ["changed_outside", "describe", "outside_digest", "record_outside"]


def outside_digest(cache: Cache, path: str) -> str | None:
    """The digest of a file, a listing, a pattern's matches or a fact. None if there is nothing."""
    sys.audit(READ_EVENT, path)
    if facts.is_fact(path):
        return facts.digest(path)
    try:
        if os.path.isdir(path):
            folder = FileStat.from_status(fresh_status(path))
            is_recent = folder.seconds_until_trusted()
            return _listing_digest(path) if is_recent else _remembered_listing(path, folder)
        if not os.path.isfile(path):
            matches = sorted(glob.glob(path, recursive=True)) if "*" in path else None
            return digest_of(matches) if matches else None
        digest, log = content_digest(cache, path), f"{path}-wal"
        if (stat := fresh_stat_of(log)) and stat.size:  # SQLite keeps its latest commits there
            return digest_of(digest, content_digest(cache, log))
        return digest
    except OSError:
        return None


def _listing_digest(folder: str) -> str:
    return digest_of(names_in(folder))


@lru_cache(maxsize=4096)
def _remembered_listing(folder: str, _stat: FileStat) -> str:
    """Every piece records the listing, and a folder may hold millions of names."""
    return _listing_digest(folder)


def record_outside(cache: Cache, seen: Mapping[str, Seen]) -> dict[str, str | None]:
    """Digest the inputs that were seen. One that has changed since then matches nothing."""
    return {key: _record(cache, key, then) for key, then in seen.items()}


def _record(cache: Cache, key: str, then: Seen) -> str | None:
    if facts.is_fact(key):
        return cast("str | None", then)
    digest = outside_digest(cache, key)
    return digest if stat_of(key) == then else random_digest()


def changed_outside(
    cache: Cache, recorded: Mapping[str, str | None], written: Collection[str] = ()
) -> list[str]:
    """Return the recorded inputs that differ now, but for those that the function writes."""
    return [
        path
        for path, digest in recorded.items()
        if path not in written
        and outside_digest(cache, path) != digest
        and not (facts.is_fact(path) and facts.is_as_seen(path, digest))
    ]
