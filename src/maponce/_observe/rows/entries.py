"""What is recorded about a row's file, and how it is looked at again."""

import os
import stat
import struct
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa
import xxhash

from maponce._digest import FileStat, Hash, digest_of, fresh_status, stat_of
from maponce._observe.listing import data_in, names_in

_T = TypeVar("_T")

ENTRY = pa.struct(
    [
        ("path", pa.binary()),  # as the function spelled it
        ("size", pa.int64()),  # in bytes, or one of the marks below
        ("stamp", pa.uint64()),  # of inode and times: a shortcut that holds on one file system
        ("digest", pa.binary()),  # of the content; null if reading it would have cost too much
    ]
)
TYPE = pa.list_(ENTRY)
ABSENT, FOLDER, UNSURE = -1, -2, -3  # an unsure file changed while it was used, and matches nothing
TREE = "/**"  # after a folder, for all that is in it

_TREE_BYTES = TREE.encode()
_TRIAL = 16
# A local stat takes 2 microseconds and holds the GIL for most of them; one over a network, 200 up.
_SLOW_SECONDS = 100e-6
_THREADS = 32
_pack = struct.Struct("<Qqq").pack


class Look(NamedTuple):
    """A file as one `stat` shows it."""

    size: int
    stamp: int = 0
    stat: FileStat | None = None


class Entry(NamedTuple):
    """The fields of `ENTRY` that follow the path."""

    size: int
    stamp: int
    digest: bytes | None


def entry_of(path: str) -> Entry:
    look = look_at(path)
    return Entry(look.size, look.stamp, content_of(path, look) if look.stat else None)


def look_at(path: str | bytes, *, fresh: bool = False) -> Look:
    if folder := folder_of_tree(path):
        return _look_at_tree(folder)
    try:
        found = fresh_status(path) if fresh else os.stat(path)
    except (OSError, ValueError):
        return Look(ABSENT)
    times = found.st_mtime_ns, found.st_ctime_ns
    if not stat.S_ISREG(found.st_mode) and not stat.S_ISDIR(found.st_mode):
        return Look(ABSENT)  # a pipe or a device has no content to compare
    return Look(
        FOLDER if stat.S_ISDIR(found.st_mode) else found.st_size,
        xxhash.xxh3_64_intdigest(_pack(found.st_ino % 2**64, *times)),
        FileStat(found.st_dev, found.st_ino, found.st_size, *times),
    )


def content_of(path: str | bytes, look: Look) -> bytes | None:
    """The digest of a file, a listing or a tree. None if it is no longer as it looked."""
    state = Hash()
    try:
        if folder := folder_of_tree(path):
            for inner in sorted(inner for inner, _ in data_in(folder, deep=True)):
                state.update(
                    os.fsencode(inner) + b"\0" + (content_of(inner, look_at(inner)) or b"")
                )
        elif look.size == FOLDER:
            state.update(os.fsencode("\0".join(names_in(os.fsdecode(path)))))
        else:
            with open(path, "rb", buffering=0) as file:
                while block := file.read(min(look.size + 1, 1 << 20)):
                    state.update(block)
    except OSError:
        return None
    return state.digest() if look_at(path) == look else None


def folder_of_tree(path: str | bytes) -> str | None:
    """The folder, if this path stands for all that is in one."""
    is_tree = path[-len(TREE) :] == (TREE if type(path) is str else _TREE_BYTES)
    return os.fsdecode(path[: -len(TREE)]) if is_tree else None


def _look_at_tree(folder: str) -> Look:
    """Its size is that of all its files, and its stat that of the one that changed last."""
    if (top := stat_of(folder)) is None:
        return Look(ABSENT)
    inside = {path: found for path, found in data_in(folder, deep=True) if found}
    stamps = [(path, *found.portable) for path, found in sorted(inside.items())]
    return Look(
        sum(found.size for path, found in inside.items() if not os.path.isdir(path)),
        int(digest_of(top.portable, stamps)[:16], 16),
        max([top, *inside.values()], key=lambda found: found.ctime_ns),
    )


def for_each(action: Callable[..., _T], *columns: Sequence[object]) -> list[_T]:
    """Like `map`, but in threads from the moment that the file system proves slow."""
    done: list[_T] = []
    count, step = len(columns[0]), _TRIAL

    def between(start: int, stop: int) -> list[_T]:
        return list(map(action, *(column[start:stop] for column in columns)))

    while len(done) < count:
        began, busy = time.perf_counter(), time.thread_time()
        done += between(len(done), len(done) + step)
        waited = time.perf_counter() - began - (time.thread_time() - busy)
        if waited > _SLOW_SECONDS * step and len(done) < count:
            share = -(-(count - len(done)) // (4 * _THREADS))
            starts = range(len(done), count, share)
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(_THREADS, "maponce-files") as pool:
                for part in pool.map(lambda at, share=share: between(at, at + share), starts):
                    done += part
        step = min(2 * step, 512)
    return done
