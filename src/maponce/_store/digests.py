"""Content digests of files, remembered for as long as their stat stays the same."""

import os
import time
from contextlib import suppress
from pathlib import Path

from maponce._digest import FileStat, digest_of, file_digest, random_digest
from maponce._store import records
from maponce._store.layout import Cache

# Serves a cache that cannot be written.
_known: dict[FileStat, str] = {}
_BACKDATE_NS = 2_000_000_000


def content_digest(cache: Cache, path: str | Path, *, recheck: bool = False) -> str:
    """The digest of a file, or one that matches nothing if the file is being written."""
    stat = FileStat.of(path)
    if not recheck:
        if stat in _known:
            return _known[stat]
        if memo := records.read(_memo_path(cache, stat)):
            return str(memo["digest"])
    time.sleep(stat.unsettled_for())
    digest = file_digest(path)
    if FileStat.of(path) != stat:
        return random_digest()
    _remember(cache, stat, digest)
    return digest


def backdate(path: Path) -> None:
    """Make any later write show in the stat, even one within the same tick of the clock."""
    then = time.time_ns() - _BACKDATE_NS
    with suppress(OSError):
        os.utime(path, ns=(then, then))


def vouch(cache: Cache, path: Path, digest: str) -> None:
    """Record the digest of a backdated file that this process has just written or checked."""
    _remember(cache, FileStat.of(path), digest)


def _remember(cache: Cache, stat: FileStat, digest: str) -> None:
    _known[stat] = digest
    memo = _memo_path(cache, stat)
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        records.write(memo, {"digest": digest})


def _memo_path(cache: Cache, stat: FileStat) -> Path:
    # Each host numbers a network filesystem's device in its own way.
    return cache.file_memo(digest_of(stat._replace(device=0)))
