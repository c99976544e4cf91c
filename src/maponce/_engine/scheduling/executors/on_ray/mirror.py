"""Checking that the files which a worker reads on its node are also the driver's.

A result is filed under the driver's files. Rows that were made from anything else must never be
committed, or they would be served as a hit.
"""

import os
import platform
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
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
from maponce._frozen import unique
from maponce._messages import warn
from maponce._observe import Observation, facts
from maponce._observe.rows.entries import ABSENT, UNSURE, Entry, entry_of, look_at
from maponce._results import outside
from maponce._store.layout import Cache
from maponce._view.selection import Positions
from maponce._view.table import ColumnView, Table
from maponce.exceptions import FingerprintWarning, WorkerError

_KEPT_LINKED_FILES = 32  # each is read to be decoded, and soon after to be digested
_REFUSAL = (
    "{}, and the function uses it or holds its path. Give every node the same file; or load it "
    "before the map, so that its content is sent instead; or, if no row depends on it, name it in "
    "@maponce.transform(ignore=[...])"
)
_fetched: set[str] = set()  # the linked files that came from the driver

_Digests: TypeAlias = Callable[[Gateway, list[str]], dict[str, str | None]]


class OutsideFiles:
    """The files that the function holds a path to, or opens."""

    def __init__(self, gateway: GatewayClient, cache: Cache, held: Iterable[str]) -> None:
        self._gateway, self._cache = gateway, cache
        # The worker's own search misses those that are absent here, which matters as much.
        self._held = {path: stat_of(path) for path in held}
        self._checked: set[str] = set()
        self._adopted: dict[str, str | None] = {}  # the driver's digests of facts that differ here
        self._doubted: set[str] = set()

    def record(self, seen: Observation) -> dict[str, str | None]:
        held = {
            path: stat
            for path, stat in self._held.items()
            if seen.written.isdisjoint((path, os.path.abspath(path)))
        }
        files = {**seen.files, **held}
        fresh = [path for path in files if path not in self._checked]
        paths = [path for path in fresh if not facts.is_fact(path)]
        digest = partial(outside.outside_digest, self._cache)
        if difference := _difference(self._gateway, paths, digest, Gateway.outside_digests):
            raise WorkerError(_REFUSAL.format(difference))
        self._compare({key: files[key] for key in fresh if facts.is_fact(key)})
        self._checked.update(fresh)
        return outside.record_outside(self._cache, files) | self._adopted

    def reconcile(self, entries: dict[str, Entry], heard: Collection[str]) -> dict[str, Entry]:
        """Check the files of some rows. Return the driver's entries for those that may stand."""
        stamps = {path: entry.stamp for path, entry in entries.items() if entry.size != UNSURE}
        adopted = {}
        for path, there in self._gateway.ask(Gateway.other_entries, stamps).items():
            here = entries[path] if entries[path].digest else entry_of(path)
            if look_at(path).stamp != stamps[path]:
                continue  # a shared file that is being written: its entry will match nothing
            if here.digest != there.digest and path not in _fetched:
                difference = _words(path, here.digest, there.digest)
                if path in heard or (here.digest and there.digest):
                    raise WorkerError(_REFUSAL.format(difference))
                # The function may never open it, and a cluster may have data that the driver lacks.
                self._doubt(difference, "rows", is_kept=there.size == ABSENT)
                if there.size != ABSENT:
                    continue
            adopted[path] = there
        return adopted

    def _compare(self, seen: dict[str, facts.Seen]) -> None:
        """What only a node has, such as its region, is taken for a part of the machine."""
        theirs = self._gateway.ask(Gateway.outside_digests, list(seen)) if seen else {}
        for key, there in theirs.items():
            if there != seen[key]:
                is_kept = there is None or not key.startswith(facts.key_of("variable", ""))
                self._adopted |= {key: there} if is_kept else {}
                self._doubt(_words(facts.describe(key), seen[key], there), key, is_kept=is_kept)

    def _doubt(self, difference: str, subject: str, *, is_kept: bool) -> None:
        if subject not in self._doubted:
            self._doubted.add(subject)
            outcome = (
                "A change there will not be seen" if is_kept else "Its rows will not be reused"
            )
            warn(
                f"{difference}, and the function may use it. {outcome}. Make the two agree; or, if "
                "no row depends on it, name it in @maponce.transform(ignore=[...])",
                FingerprintWarning,
            )


@unique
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

    def fetch(path: str) -> bytes:
        _fetched.add(path)
        return gateway.ask(Gateway.linked_file, path)

    media.fetch_absent = lru_cache(_KEPT_LINKED_FILES)(fetch)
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
            return _words(path, here, there)
    return None


def _words(name: str, here: object, there: object) -> str:
    node = f"node {platform.node()}"
    if here is None:
        return f"{name} is on the driver but not on {node}"
    if there is None:
        return f"{name} is on {node} but not on the driver"
    return f"{name} differs between the driver and {node}"
