"""Checking that the files which a worker reads on its node are also the driver's.

A result is filed under the driver's files. Rows that were made from anything else must never be
committed, or they would be served as a hit.
"""

import os
import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeAlias

import pyarrow as pa

from maponce._arrow import media
from maponce._arrow.features import Audio, Feature, Image
from maponce._arrow.traits import holds_media, leaves, linked_paths
from maponce._digest import is_same_file, stat_of
from maponce._engine.scheduling.executors.on_ray.gateway import (
    Gateway,
    GatewayClient,
    linked_digest,
)
from maponce._observe import Observation
from maponce._results import outside
from maponce._store.layout import Cache
from maponce._view.selection import Positions
from maponce._view.table import ColumnView, Table
from maponce.exceptions import WorkerError

_KEPT_LINKED_FILES = 32  # each is read to be decoded, and soon after to be digested

_Digests: TypeAlias = Callable[[Gateway, list[str]], dict[str, str | None]]


class OutsideFiles:
    """The files that the function holds a path to, or opens."""

    def __init__(self, gateway: GatewayClient, cache: Cache, held: Iterable[str]) -> None:
        self._gateway, self._cache = gateway, cache
        # The worker's own search misses those that are absent here, which matters as much.
        self._held = {path: stat_of(path) for path in held}
        self._checked: set[str] = set()

    def record(self, seen: Observation) -> dict[str, str | None]:
        held = {
            path: stat
            for path, stat in self._held.items()
            if seen.written.isdisjoint((path, os.path.abspath(path)))
        }
        files = {**seen.files, **held}
        fresh = [path for path in files if path not in self._checked]
        digest = partial(outside.outside_digest, self._cache)
        if difference := _difference(self._gateway, fresh, digest, Gateway.outside_digests):
            raise WorkerError(
                f"{difference}, and the function uses it or holds its path. Give every node the "
                "same file; or load it before the map, so that its content is sent instead; or, "
                "if no row depends on it, name it in @maponce.transform(ignore=[...])"
            )
        self._checked.update(fresh)
        return outside.record_outside(self._cache, files)


@dataclass(frozen=True, eq=False)
class _LinkedColumn(ColumnView):
    inner: ColumnView
    gateway: GatewayClient

    def read(self, rows: Positions) -> pa.ChunkedArray:
        column = self.inner.read(rows)
        paths = list(linked_paths(column, self.feature))
        if _is_decoded(self.feature):  # then those that are absent can be fetched
            paths = list(filter(os.path.exists, paths))
        if difference := _difference(self.gateway, paths, linked_digest, Gateway.linked_digests):
            raise WorkerError(
                f"{difference}, and a cell of the input links to it. Give every node the same "
                "file, or embed the files in the dataset with save_to_disk and load_from_disk"
            )
        return column


def with_linked_files(table: Table, gateway: GatewayClient) -> Table:
    """Have the files behind images and sounds checked as they are read, or fetched if absent."""
    media.fetch_absent = lru_cache(_KEPT_LINKED_FILES)(
        lambda path: gateway.ask(Gateway.linked_file, path)
    )
    checked = {
        name: _LinkedColumn(view.feature, view.storage, view.selection, view, gateway)
        for name, view in table.columns.items()
        if holds_media(view.feature)
    }
    return replace(table, columns={**table.columns, **checked})


def _is_decoded(feature: Feature) -> bool:
    return all(leaf.decode for leaf in leaves(feature) if isinstance(leaf, Image | Audio))


def _difference(
    gateway: GatewayClient,
    paths: list[str],
    digest_here: Callable[[str], str | None],
    digests_there: _Digests,
) -> str | None:
    """Words for the first of these files that is neither the driver's nor an equal copy."""
    if not paths:
        return None
    stats = {path: stat_of(path) for path in paths}
    theirs = gateway.ask(Gateway.stats, paths)
    copies = [path for path, stat in stats.items() if not is_same_file(stat, theirs[path])]
    for path, there in gateway.ask(digests_there, copies).items() if copies else ():
        here = digest_here(path)
        # A shared file that is being written differs too. Its piece's record will show that.
        if here != there and stat_of(path) == stats[path]:
            node = f"node {platform.node()}"
            if here is None:
                return f"{path} is on the driver but not on {node}"
            if there is None:
                return f"{path} is on {node} but not on the driver"
            return f"{path} differs between the driver and {node}"
    return None
