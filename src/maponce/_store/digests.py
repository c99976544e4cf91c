"""Content digests of files, without reading a file twice.

A *memo* is a small record in the cache that gives the digest of a file with a certain path and
stat. It stops applying as soon as the stat changes.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from maponce._digest import READ_EVENT, FileStat, digest_of, file_digest, random_digest
from maponce._platform import boot_id, force_to_disk
from maponce._store import records
from maponce._store.layout import Cache

# This process's own memos, which also serve a cache that cannot be written.
_known: dict[tuple[str, FileStat], str] = {}
_BACKDATE_NS = 2_000_000_000
# The system has flushed a file of this age by itself, so `fsync` on it costs nothing.
_WRITTEN_OUT_NS = 60_000_000_000


def content_digest(cache: Cache, path: str | Path, *, recheck: bool = False) -> str:
    """Return a file's digest, from its memo unless `recheck` is set.

    A file that changes while it is read gets a random digest, which makes its users miss.
    """
    sys.audit(READ_EVENT, path)
    stat = FileStat.fresh(path)
    if not recheck:
        name = _name_in_memo(path)
        if (name, stat) in _known:
            return _known[name, stat]
        memo = records.read(_memo_path(cache, name, stat))
        if memo and memo.get("boot") in (None, boot_id()):
            return str(memo["digest"])
    time.sleep(stat.seconds_until_trusted())
    digest = file_digest(path)
    if FileStat.fresh(path) != stat:
        return random_digest()
    _remember(cache, path, stat, digest, sync=time.time_ns() - stat.ctime_ns > _WRITTEN_OUT_NS)
    return digest


def backdate(path: Path) -> None:
    """Set a new file's mtime back, so that even an immediate write to it changes its stat."""
    then = time.time_ns() - _BACKDATE_NS
    with suppress(OSError):
        os.utime(path, ns=(then, then))


def vouch(cache: Cache, path: Path, digest: str, *, sync: bool = False) -> None:
    """Record the digest of a backdated file that this process has just written or checked."""
    _remember(cache, path, FileStat.of(path), digest, sync)


def _remember(cache: Cache, path: str | Path, stat: FileStat, digest: str, sync: bool) -> None:
    """Write a memo.

    A power cut can keep a file's stat and lose its content. So unless `sync` forces the file to
    disk first, the memo is valid only until the next reboot.
    """
    name = _name_in_memo(path)
    _known[name, stat] = digest
    memo, boot = _memo_path(cache, name, stat), None if sync else boot_id()
    with suppress(OSError):
        if boot is None:
            with suppress(PermissionError):
                force_to_disk(path)
        memo.parent.mkdir(parents=True, exist_ok=True)
        records.write(memo, {"digest": digest, "boot": boot})


def _name_in_memo(path: str | Path) -> str:
    """Return the file's real path, or nothing if it has several hard links.

    A stat alone may fit two files: a mounted bucket numbers its inodes anew each time, and keeps
    times in whole seconds. Hard links need true inodes, so all names of such a file share a memo.
    """
    return "" if os.stat(path).st_nlink > 1 else os.path.realpath(path)


def _memo_path(cache: Cache, name: str, stat: FileStat) -> Path:
    return cache.file_memo(digest_of(name, stat.portable))
