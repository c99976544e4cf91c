"""Digests of what a piece depends on: the input columns that it read, and outside files."""

import time
from collections.abc import Collection, Iterable

import pyarrow as pa

from maponce._arrow.features import Audio, Image, to_json
from maponce._arrow.hashing import ColumnHasher
from maponce._arrow.media import read_linked
from maponce._arrow.traits import holds_media, linked_paths
from maponce._digest import Hash, digest_of, random_digest, stat_of
from maponce._engine.spec import Job
from maponce._store.shard import Piece
from maponce._view.table import Table

_CATCH_UP_ROWS = 8192


class InputDigest:
    """The digest of a piece's input. Columns are fed as they are read, to save gathering twice."""

    def __init__(self, job: Job, start: int) -> None:
        self._job, self._start = job, start
        self._columns: dict[str, tuple[ColumnHasher, Hash]] = {}
        self._positions: dict[str, int] = {}

    def feed(self, name: str, start: int, column: pa.ChunkedArray) -> None:
        if self._positions.get(name, self._start) != start:
            return
        values, files = self._columns.setdefault(name, (ColumnHasher(), Hash()))
        self._positions[name] = start + len(column)
        values.update(column)
        for path in linked_paths(column, self._job.table.features[name]):
            files.update(self._linked_digest(path).encode())

    def finish(
        self, stop: int, read: Collection[str] | None, stored: Iterable[str], resized: bool
    ) -> str:
        """`read` is None for the whole row. `stored` names the columns that the piece holds."""
        table = self._job.table
        names = list(table.columns) if read is None else sorted(read)
        columns = [
            (name, name in table.columns and self._column_digest(name, stop)) for name in names
        ]
        # An output's type and place follow those of the input column of its name, if there is one.
        typed = [*names, *stored, *(table.columns if self._job.spec.features is not None else ())]
        features = [
            (name, name in table.columns and to_json(table.features[name])) for name in typed
        ]
        position = self._start if self._job.spec.with_indices else None
        return digest_of(
            stop - self._start, columns, features, position, resized and sorted(self._job.kept)
        )

    def _column_digest(self, name: str, stop: int) -> tuple[str, str]:
        view = self._job.table.columns[name]
        for start in range(self._positions.get(name, self._start), stop, _CATCH_UP_ROWS):
            self.feed(name, start, view.read(range(start, min(start + _CATCH_UP_ROWS, stop))))
        values, files = self._columns[name]
        return values.hexdigest(), files.hexdigest()

    def _linked_digest(self, path: str) -> str:
        try:
            digest = Hash(read_linked(path)).hexdigest()
        except OSError:
            return "unreadable"
        stat = stat_of(path)  # None for a file that was fetched from another machine
        changed_meanwhile = stat and self._job.started_ns < stat.ctime_ns <= time.time_ns()
        return random_digest() if changed_meanwhile else digest


def input_digests(
    job: Job,
    span: range,
    read: Collection[str] | None,
    stored: Collection[str],
    resized: bool,
    fed: InputDigest | None = None,
) -> dict[str, str]:
    """The `input` and `probe` of a piece."""
    return {
        "input": (fed or InputDigest(job, span.start)).finish(span.stop, read, stored, resized),
        "probe": InputDigest(job, span.start).finish(span.start + 1, read, stored, resized),
    }


def matches_input(job: Job, start: int, piece: Piece, stored: Collection[str]) -> bool:
    """Whether the rows from `start` on are what the piece was made from."""
    if not piece.input or (job.digests_whole_rows and piece.read is not None):
        return False
    return all(
        InputDigest(job, start).finish(start + rows, piece.read, stored, piece.output["resized"])
        == digest
        for rows, digest in ((1, piece.probe), (piece.rows, piece.input))
    )


def linked_files_stamp(table: Table) -> str:
    """Changes when a file behind an image or a sound may have. Costs one stat for each."""
    stamp, wait = Hash(), 0.0
    for name, feature in table.features.items():
        if holds_media(feature):
            for start in range(0, len(table), _CATCH_UP_ROWS):
                for path in _paths_in(
                    table, name, range(len(table))[start : start + _CATCH_UP_ROWS]
                ):
                    stat = stat_of(path)
                    stamp.update(repr(stat and stat.portable).encode())
                    wait = max(wait, stat.seconds_until_trusted() if stat else 0)
    time.sleep(wait)
    return stamp.hexdigest()


def _paths_in(table: Table, name: str, rows: range) -> Iterable[str]:
    view = table.columns[name]
    stored = range(view.storage.length)
    if isinstance(view.feature, Image | Audio) and not any(
        array.field("bytes").null_count for array in view.storage.read(stored).chunks
    ):
        return ()  # all embedded: gathering them would copy their bytes
    return linked_paths(view.read(rows), view.feature)
