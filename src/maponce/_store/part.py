"""Parts: shards that are being written, each with its keys file."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._store import layout, ledger, records
from maponce._store.ledger import Ledger
from maponce._store.shard import NewFile, Piece, ShardWriter, Sink


class Sealed(NamedTuple):
    """A part that is complete, and only needs its name."""

    part: Path
    span: range  # from its first input row to its highest
    checksum: str


class PartWriter:
    """Both files only grow, and each piece is safe from a kill as soon as `append` returns."""

    def __init__(
        self,
        path: Path,
        features: Features,
        start: int,
        open_sink: Callable[[Path], Sink] = NewFile,
    ) -> None:
        self.features = features
        self.span = range(start, start)
        self.is_scattered = False
        self._path = path
        with records.writing(path.parent):
            self._keys = open_sink(layout.keys_of_part(path))
            self._shard = ShardWriter(open_sink(path), features)

    @property
    def size(self) -> int:
        return self._shard.size

    def is_next(self, rows: object) -> bool:
        """Whether a piece of these rows needs no list of them, as it just follows those before."""
        return isinstance(rows, range) and rows.start == self.span.stop and not self.is_scattered

    def append(self, columns: list[pa.Array], piece: Piece, entries: Ledger) -> None:
        with records.writing(self._path.parent):
            if any(column is not None for column in entries):
                ledger.append(self._keys, piece, entries)  # first: a piece may be useless without
            self._shard.append(columns, piece)
        if entries.rows is None:
            self.span = range(self.span.start, self.span.stop + piece.rows)
        else:
            self.span = range(self.span.start, max(self.span.stop, int(entries.rows[-1]) + 1))
            self.is_scattered = True

    def finish(self) -> Sealed:
        with records.writing(self._path.parent):
            self._keys.close()
            return Sealed(self._path, self.span, self._shard.finish())
