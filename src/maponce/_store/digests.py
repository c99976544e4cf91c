"""Content digests of files, remembered for as long as their stat stays the same."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from maponce._digest import READ_EVENT, FileStat, digest_of, file_digest, random_digest
from maponce._platform import boot_id, force_to_disk
from maponce._store import records
from maponce._store.layout import Cache

# Serves a cache that cannot be written.
_known: dict[FileStat, str] = {}
_BACKDATE_NS = 2_000_000_000
_WRITTEN_OUT_NS = 60_000_000_000  # by then the system has done it, and forcing it costs nothing


def content_digest(cache: Cache, path: str | Path, *, recheck: bool = False) -> str:
    """The digest of a file, or one that matches nothing if the file is being written."""
    sys.audit(READ_EVENT, path)
    stat = FileStat.of(path)
    if not recheck:
        if stat in _known:
            return _known[stat]
        memo = records.read(_memo_path(cache, stat))
        if memo and memo.get("boot") in (None, boot_id()):
            return str(memo["digest"])
    time.sleep(stat.seconds_until_trusted())
    digest = file_digest(path)
    if FileStat.of(path) != stat:
        return random_digest()
    _remember(cache, path, stat, digest, sync=time.time_ns() - stat.ctime_ns > _WRITTEN_OUT_NS)
    return digest


def backdate(path: Path) -> None:
    """Make any later write show in the stat, even one within the same tick of the clock."""
    then = time.time_ns() - _BACKDATE_NS
    with suppress(OSError):
        os.utime(path, ns=(then, then))


def vouch(cache: Cache, path: Path, digest: str, *, sync: bool = False) -> None:
    """Record the digest of a backdated file that this process has just written or checked."""
    _remember(cache, path, FileStat.of(path), digest, sync)


def _remember(cache: Cache, path: str | Path, stat: FileStat, digest: str, sync: bool) -> None:
    """A power cut can leave a file's stat and lose its content. So unless the file is forced to
    disk, its memo holds only until the next reboot."""
    _known[stat] = digest
    memo, boot = _memo_path(cache, stat), None if sync else boot_id()
    with suppress(OSError):
        if boot is None:
            with suppress(PermissionError):
                force_to_disk(path)
        memo.parent.mkdir(parents=True, exist_ok=True)
        records.write(memo, {"digest": digest, "boot": boot})


def _memo_path(cache: Cache, stat: FileStat) -> Path:
    return cache.file_memo(digest_of(stat.portable))
