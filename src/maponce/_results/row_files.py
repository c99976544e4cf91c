"""Whether the files of stored rows are still as their calls saw them.

An unchanged file costs one `stat`. A file with the same size and other times, such as a teammate's
copy, is read once, and the verdict is kept for as long as the times stay.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from maponce._arrow import buffers
from maponce._digest import READ_EVENT, digest_of
from maponce._observe.events.charging import is_observed
from maponce._observe.facts import key_of
from maponce._observe.rows.entries import (
    ABSENT,
    TYPE,
    UNSURE,
    Look,
    content_of,
    folder_of_tree,
    for_each,
    look_at,
)
from maponce._store import records
from maponce._store.layout import Cache

__all__ = ["TYPE", "changes", "paths", "unchanged"]

_ROWS_AT_ONCE = 8192
_MOST_SENTENCES = 3


def unchanged(cache: Cache, files: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Say for each row whether all of its files are unchanged. A null has none."""
    holds = np.ones(len(files), bool)
    for rows, _entries in _differences(cache, files):
        holds[rows] = False
    return holds


def changes(cache: Cache, files: pa.Array | pa.ChunkedArray) -> list[str]:
    """Return sentences on the first few files that differ, and none if all are unchanged."""
    sentences: dict[str, None] = {}
    for _rows, entries in _differences(cache, files):
        for entry in entries.to_pylist():
            sentences[_sentence(os.fsdecode(entry["path"]), entry["size"])] = None
            if len(sentences) == _MOST_SENTENCES:
                return list(sentences)
    return list(sentences)


def paths(files: pa.Array | pa.ChunkedArray) -> list[str]:
    """The distinct paths among these entries."""
    entries = [buffers.items_of(chunk)[1] for chunk in buffers.chunks_of(files)]
    named = (path for part in entries for path in part.field("path").to_pylist())
    return list(map(os.fsdecode, dict.fromkeys(named)))


def _sentence(path: str, size_then: int) -> str:
    if folder := folder_of_tree(path):
        return f"a file in the folder {folder} changed"
    if size_then == UNSURE:
        return f"the file {path} changed while its row was computed"
    if size_then == ABSENT:
        return f"the file {path} appeared"
    return f"the file {path} {'changed' if os.path.exists(path) else 'is gone'}"


def _differences(
    cache: Cache, files: pa.Array | pa.ChunkedArray
) -> Iterator[tuple[NDArray[np.int64], pa.StructArray]]:
    """Yield the entries that no longer hold, with their rows, a slice at a time."""
    for start in range(0, len(files) if files.null_count < len(files) else 0, _ROWS_AT_ONCE):
        part = files.slice(start, _ROWS_AT_ONCE)
        part = part.combine_chunks() if isinstance(part, pa.ChunkedArray) else part
        lengths, entries = buffers.items_of(part)
        if len(entries):
            differs = ~_hold(cache, entries)
            rows = np.repeat(np.arange(len(part)), lengths)
            yield start + rows[differs], entries.filter(differs)


def _hold(cache: Cache, entries: pa.StructArray) -> NDArray[np.bool_]:
    encoded = entries.field("path").dictionary_encode()
    names, which = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    for name in names if is_observed() else ():  # they are inputs of the outer function too
        folder = folder_of_tree(name)
        sys.audit(READ_EVENT, key_of("tree", folder, "deep", "") if folder else os.fsdecode(name))
    looks = for_each(partial(look_at, fresh=True), names)
    sizes = np.array([look.size for look in looks], np.int64)[which]
    stamps = np.array([look.stamp for look in looks], np.uint64)[which]
    fits = sizes == entries.field("size").to_numpy()
    holds: NDArray[np.bool_] = fits & (stamps == entries.field("stamp").to_numpy())
    digests = entries.field("digest")
    doubtful = np.flatnonzero(fits & ~holds & digests.is_valid().to_numpy(zero_copy_only=False))
    if len(doubtful):
        distinct, place = np.unique(which[doubtful], return_inverse=True)
        now = _contents(cache, [names[at] for at in distinct], [looks[at] for at in distinct])
        then = digests.take(doubtful).to_pylist()
        holds[doubtful] = [now[at] == old.hex() for at, old in zip(place, then, strict=True)]
    return holds


def _contents(cache: Cache, names: list[bytes], looks: list[Look]) -> list[str | None]:
    """Digest files. One memo serves them all, where a memo each would cost as much as the file."""
    stats = [(name.hex(), look.size, look.stamp) for name, look in zip(names, looks, strict=True)]
    memo = cache.file_memo(digest_of(os.getcwd(), stats))
    if known := records.read(memo):
        return list(known["digests"])
    time.sleep(max(look.stat.seconds_until_trusted() for look in looks if look.stat))
    digests = [digest.hex() if digest else None for digest in for_each(content_of, names, looks)]
    if all(digests):
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            records.write(memo, {"digests": digests})
    return digests
