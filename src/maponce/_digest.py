"""The one hash function, xxh3-128, and the ways in which files and records are fed to it."""

import json
import os
import time
from typing import NamedTuple, Self

import xxhash

# Raise this to retire every key after a fix to what is hashed.
HASH_EPOCH = 1

# Raised with `sys.audit` where a remembered digest stands in for opening a file, so that a hit
# inside a generator or a map still makes the file one of its inputs.
READ_EVENT = "maponce.read"

_READ_BYTES = 1 << 20
# Linux stamps files from a clock that ticks every 1 to 10 ms; FAT and old NFS round to 2 s.
_FINE_GRAIN_NS = 20_000_000
_COARSE_GRAIN_NS = 2_000_000_000

Hash = xxhash.xxh3_128


def digest_of(*parts: object) -> str:
    """Hash JSON-able parts. Their order and nesting count."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts).encode())


def random_digest() -> str:
    """A digest that matches nothing, whatever the user has seeded."""
    return os.urandom(16).hex()


def file_digest(path: str | os.PathLike[str]) -> str:
    state = Hash()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_READ_BYTES):
            state.update(block)
    return state.hexdigest()


class FileStat(NamedTuple):
    """What stands in for a file's content. ctime is here because mtime can be set at will."""

    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, file: str | os.PathLike[str] | int) -> Self:
        stat = os.stat(file)
        return cls(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    @property
    def portable(self) -> Self:
        """Each host numbers a network filesystem's device in its own way."""
        return self._replace(device=0)

    def seconds_until_trusted(self) -> float:
        """Seconds for which a further write could still leave this stat as it is."""
        grain = _FINE_GRAIN_NS if self.ctime_ns % 1_000_000_000 else _COARSE_GRAIN_NS
        return min(grain, max(0, self.ctime_ns + grain - time.time_ns())) / 1e9


def stat_of(path: str) -> FileStat | None:
    """None if there is nothing there, or nothing could be."""
    try:
        return FileStat.of(path)
    except (OSError, ValueError):
        return None


def is_same_file(one: FileStat | None, other: FileStat | None) -> bool:
    """By stats that may be from two hosts."""
    return (one and one.portable) == (other and other.portable)
