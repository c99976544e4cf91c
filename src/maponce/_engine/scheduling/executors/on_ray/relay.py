"""A worker's input and output, when its node cannot reach the driver's files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.features import storage_type
from maponce._engine.scheduling.executors.on_ray.gateway import (
    BLOCK_BYTES,
    Gateway,
    GatewayClient,
    Outline,
)
from maponce._frozen import unique
from maponce._view.selection import Positions, Selection
from maponce._view.storage import read_ipc
from maponce._view.stored_column import StoredColumn
from maponce._view.table import ColumnView, Table

# A commit or a retry looks back at earlier rows, which must not cost the block in use.
_KEPT_BLOCKS = 3
_READ_AHEAD = 4


class _Block(NamedTuple):
    rows: range
    values: pa.ChunkedArray


class _Blocks:
    """The last few stretches of one column. They grow while the reading is in order."""

    def __init__(self, gateway: GatewayClient, name: str, length: int) -> None:
        self._gateway, self._name, self._all_rows = gateway, name, range(length)
        self.bytes_per_row = 0  # in the latest block
        self._kept: tuple[_Block, ...] = ()  # replaced whole, since threads share it

    def chunks(self, rows: range) -> list[pa.Array]:
        found: list[pa.Array] = []
        while rows:
            block = next((b for b in self._kept if rows.start in b.rows), None) or self._fetch(rows)
            values = block.values.slice(rows.start - block.rows.start, len(rows))
            found += values.chunks
            rows = rows[len(values) :]
        return found

    def scattered(self, rows: Numbers) -> list[pa.Array]:
        found: list[pa.Array] = []
        while len(rows):
            values = self._ask(rows)
            found += values.chunks
            rows = rows[len(values) :]
        return found

    def _ask(self, rows: Positions) -> pa.ChunkedArray:
        values = read_ipc(self._gateway.ask(Gateway.read, self._name, rows)).column(0)
        self.bytes_per_row = values.nbytes // len(values)
        return values

    def _fetch(self, rows: range) -> _Block:
        before = [len(block.rows) for block in self._kept if block.rows.stop == rows.start]
        wanted = self._all_rows[rows.start :][
            : max(len(rows), _READ_AHEAD * max(before, default=0))
        ]
        values = self._ask(wanted)
        block = _Block(wanted[: len(values)], values)
        self._kept = (*self._kept, block)[-_KEPT_BLOCKS:]
        return block


@unique
class _RelayedColumn(ColumnView):
    blocks: _Blocks

    def read(self, rows: Positions) -> pa.ChunkedArray:
        read = self.blocks.chunks if isinstance(rows, range) else self.blocks.scattered
        return pa.chunked_array(read(rows), self.storage.type)  # type: ignore[arg-type]

    def most_bytes(self, rows: Positions) -> int:
        return self.blocks.bytes_per_row * len(rows)

    def sizes(self, rows: Positions) -> Numbers:
        return np.full(len(rows), self.blocks.bytes_per_row)


def relayed_table(gateway: GatewayClient, outline: Outline, stamp: str) -> Table:
    """A table of which only the columns and rows that get read cross the network."""
    columns = {
        name: _RelayedColumn(
            feature,
            StoredColumn([], storage_type(feature)),
            Selection.of(range(outline.length)),
            _Blocks(gateway, name, outline.length),
        )
        for name, feature in outline.features.items()
    }
    return Table(columns, stamp)


class RelayedFile:
    """A part in the driver's cache. What has been flushed survives the loss of this node."""

    def __init__(self, gateway: GatewayClient, path: Path) -> None:
        self._gateway, self._path = gateway, path
        self._unsent, self._offset = bytearray(), 0

    def write(self, data: Any, /) -> None:
        self._unsent += memoryview(data)

    def flush(self) -> None:
        unsent, self._unsent = memoryview(self._unsent), bytearray()
        for start in range(0, len(unsent), BLOCK_BYTES):
            block = bytes(unsent[start : start + BLOCK_BYTES])
            self._gateway.ask(Gateway.write, self._path, self._offset, block)
            self._offset += len(block)

    def close(self) -> None:
        self.flush()
