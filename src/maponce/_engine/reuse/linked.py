"""Keys for images and sounds that fit a copy of their files in any folder.

A cell that links to a file is usually keyed by its path, and the file is checked with one `stat`.
A teammate's copy has another path. So with a remote, the key takes the file's name and content
instead, as long as its folder cannot reach the result. That costs a read of each file on a miss.
"""

import os
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import pyarrow as pa

from maponce._arrow.features import Audio, Feature, Image
from maponce._arrow.media import Cell, read_linked
from maponce._arrow.traits import holds_media, item_feature, leaves, linked_paths
from maponce._digest import FileStat, Hash, fresh_stat_of, random_digest
from maponce._engine.spec import Job
from maponce._identity.code.footprint import Footprint
from maponce._view.formats import Format
from maponce._view.table import Table

# What a piece's keys cover of a linked file. Gathering from the first two kinds gives the last.
PATH, CONTENT, BOTH = "", "content", "both"
_REMEMBERED_FILES = 1 << 16


def hides_folders(table: Table, format: Format, footprint: Footprint) -> bool:
    """Whether there are images or sounds, and the function never asks where one came from."""
    features = filter(holds_media, table.features.values())
    media = [leaf for one in features for leaf in leaves(one) if isinstance(leaf, Image | Audio)]
    if not media or format.gives_frames or not all(medium.decode for medium in media):
        return False
    words = footprint.strings()
    if any(isinstance(medium, Audio) for medium in media) and "path" in words:
        return False
    return {"filename", "vars", "__dict__"}.isdisjoint(words | footprint.mentions)


def choose(job: Job, cells: Mapping[str, pa.ChunkedArray], output: Iterable[pa.Array]) -> str:
    """How to key a new piece. A library may have copied a path into its output."""
    if not job.hides_folders:
        return PATH
    features = job.table.features
    paths = (
        path for name, column in cells.items() for path in linked_paths(column, features[name])
    )
    if not (folders := set(map(os.path.dirname, paths)) - {""}):
        return CONTENT
    shared = os.fsencode(os.path.commonprefix(list(folders)))  # noqa: RUF071  (text is sought)
    stored = (data for array in output for data in array.buffers() if data)
    return PATH if any(shared in data.to_pybytes() for data in stored) else CONTENT


def merged(job: Job, kinds: set[str], copied: Iterable[str]) -> str:
    """How to key a piece that is gathered from others, with copies of some input columns."""
    if any(holds_media(job.table.features[name]) for name in copied):
        kinds = kinds | {PATH}
    return next(iter(kinds)) if len(kinds) == 1 else BOTH


def with_contents(
    job: Job, cells: Mapping[str, pa.ChunkedArray], kind: str
) -> dict[str, pa.ChunkedArray]:
    """The cells as they are keyed: each link as if its file's digest were embedded."""
    if kind == PATH:
        return dict(cells)

    def embedded(cell: Cell) -> Cell:
        path = cell["path"]
        name = os.path.basename(path) if kind == CONTENT else path
        return {"bytes": f"linked {_digest_of(path, job.started_ns)}".encode(), "path": name}

    def changed(value: Any, feature: Feature) -> Any:
        if value is None or not holds_media(feature):
            return value
        if isinstance(feature, dict):
            return {key: changed(value[key], inner) for key, inner in feature.items()}
        if (item := item_feature(feature)) is not None:
            return [changed(one, item) for one in value]
        return embedded(value) if value["bytes"] is None and value["path"] else value

    found = dict(cells)
    for name, column in cells.items():
        if any(linked_paths(column, feature := job.table.features[name])):
            values = [changed(value, feature) for value in column.to_pylist()]
            found[name] = pa.chunked_array([pa.array(values, column.type)])
    return found


def _digest_of(path: str, started_ns: int) -> str:
    stat = fresh_stat_of(path)  # None for a file that only another machine has
    digest = (
        _remembered(path, stat) if stat and not stat.seconds_until_trusted() else content_of(path)
    )
    stat = fresh_stat_of(path)
    is_newer = stat is not None and started_ns < stat.ctime_ns <= time.time_ns()
    return random_digest() if is_newer else digest  # the function may have seen other content


@lru_cache(_REMEMBERED_FILES)
def _remembered(path: str, _stat: FileStat) -> str:
    return content_of(path)


def content_of(path: str) -> str:
    try:
        return Hash(read_linked(path)).hexdigest()
    except OSError:
        return "unreadable"
