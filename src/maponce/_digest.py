"""The one hash function, xxh3-128, and the ways in which files and records are fed to it."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple, Self

import xxhash

# In every key, and in the digests of plain values, by which people name results. Raising it would
# retire loaded files and results under `new_fingerprint` too.
HASH_EPOCH = 1
# In the digests of functions. Raise it in a release that changes what they cover.
FUNCTION_EPOCH = 2

# Raised with `sys.audit` where a remembered digest stands in for opening a file, so that a hit
# inside a generator or a map still makes the file one of its inputs.
READ_EVENT = "maponce.read"

# Linux stamps files from a clock that ticks every 1 to 10 ms; FAT and old NFS round to 2 s.
_FINE_GRAIN_NS = 20_000_000
_COARSE_GRAIN_NS = 2_000_000_000

Hash = xxhash.xxh3_128


def digest_of(*parts: object) -> str:
    """Hash values that JSON can write. Their order and nesting are part of the digest."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts).encode())


def random_digest() -> str:
    """Return a digest that equals no other, so that any key made from it is a miss."""
    return os.urandom(16).hex()


def file_digest(path: str | os.PathLike[str]) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, Hash).hexdigest()


class FileStat(NamedTuple):
    """The attributes that change when a file is written or replaced.

    Comparing them spares reading the file. ctime is included because a program can set mtime.
    """

    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, file: str | os.PathLike[str] | int) -> Self:
        return cls.from_status(os.stat(file))

    @classmethod
    def from_status(cls, stat: os.stat_result) -> Self:
        return cls(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    @classmethod
    def fresh(cls, path: str | os.PathLike[str]) -> Self:
        """The stat of a file that is opened first, since only that makes NFS ask its server."""
        with _opened(path) as descriptor:
            return cls.of(descriptor)

    @property
    def portable(self) -> Self:
        """This stat without the device, which each host of a network filesystem numbers anew."""
        return self._replace(device=0)

    def seconds_until_trusted(self) -> float:
        """How long to wait until any further write is sure to change this stat.

        A write within the same tick of the filesystem's clock leaves the times as they are.
        """
        grain = _FINE_GRAIN_NS if self.ctime_ns % 1_000_000_000 else _COARSE_GRAIN_NS
        return min(grain, max(0, self.ctime_ns + grain - time.time_ns())) / 1e9


def stat_of(path: str) -> FileStat | None:
    """Return the stat of a path, or None if it is absent, unreadable or not a valid path."""
    try:
        return FileStat.of(path)
    except (OSError, ValueError):
        return None


def fresh_stat_of(path: str) -> FileStat | None:
    """Like `stat_of`, but never from the attributes that a network filesystem has cached."""
    try:
        return FileStat.from_status(fresh_status(path))
    except (OSError, ValueError):
        return None


def fresh_status(path: str | bytes) -> os.stat_result:
    """Like `os.stat`, but asks the server if the file may be on a network filesystem."""
    found = os.stat(path)
    # Linux gives each filesystem that is not on a disk the major number 0.
    is_on_disk = sys.platform == "linux" and os.major(found.st_dev) != 0
    if not is_on_disk and (S_ISREG(found.st_mode) or S_ISDIR(found.st_mode)):
        with suppress(PermissionError), _opened(path) as descriptor:
            return os.fstat(descriptor)
    return found


@contextmanager
def _opened(path: str | bytes | os.PathLike[str]) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def is_same_file(one: FileStat | None, other: FileStat | None) -> bool:
    """Whether two stats, possibly taken on different hosts, show one unchanged file or none."""
    return (one and one.portable) == (other and other.portable)
