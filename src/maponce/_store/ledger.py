"""Ledgers: for each row of a piece, its key and whatever else its reuse depends on.

The ledgers of a shard lie beside it in a keys file, so that the shard stays plain Arrow. Each is a
frame of its own, with its own checksum: damage costs the pieces that it touches.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._digest import Hash
from maponce._frozen import frozen
from maponce._store import records
from maponce._store.shard import Piece, Sink, map_file

_KEY = pa.binary(16)
_SIZES = struct.Struct("<QQ")  # of a frame's record, and of its Arrow stream
_ALIGNMENT = 8


class Ledger(NamedTuple):
    """One entry for each input row. A column that would say nothing is left out."""

    keys: Numbers | None = None  # two uint64 a row; None if the piece fits its own input only
    ids: Numbers | None = None  # of answers that were copied; see `ids_of`
    rows: Numbers | None = None  # of the input, in rising order, if the piece is scattered
    lengths: Numbers | None = None  # of each call's output, at the call's first row, if resized
    files: pa.Array | None = None  # that each row named

    def ids_of(self, piece: Piece) -> Numbers:
        """What tells an answer from another to the same question, through any number of copies."""
        if self.ids is not None:
            return self.ids
        return np.arange(piece.rows, dtype=np.uint64) + np.uint64(piece.first_id)


@frozen
class Frame:
    """A ledger as it is stored. The piece is repeated here, for those who lack the shard."""

    piece: Piece
    stream: pa.Buffer
    checksum: str

    def open(self) -> Ledger | None:
        """None if it is damaged."""
        if Hash(self.stream).hexdigest() != self.checksum:
            return None
        batch = pa.ipc.open_stream(self.stream).read_next_batch()
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        keys, files = columns.pop("keys", None), columns.pop("files", None)
        if keys is not None:
            keys = np.frombuffer(keys.buffers()[1], "<u8", 2 * len(keys)).reshape(-1, 2)
        numbers = {n: buffers.to_numpy(c) for n, c in columns.items() if n in Ledger._fields}
        return Ledger(keys, files=files, **numbers)


def append(sink: Sink, piece: Piece, ledger: Ledger) -> None:
    columns = {
        name: _as_arrow(name, column)
        for name, column in ledger._asdict().items()
        if column is not None
    }
    batch = pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
    memory = pa.BufferOutputStream()
    with pa.ipc.new_stream(memory, batch.schema) as writer:
        writer.write_batch(batch)
    stream = memory.getvalue()
    record = records.pack({"piece": vars(piece), "checksum": Hash(stream).hexdigest()})
    record += b" " * (-len(record) % _ALIGNMENT)
    sink.write(_SIZES.pack(len(record), len(stream)) + record)
    sink.write(stream)
    sink.flush()


def read_frames(path: Path) -> list[Frame]:
    """The frames of a keys file, which may be absent or torn."""
    try:
        return list(frames_in(map_file(path)))
    except (FileNotFoundError, PermissionError):
        return []


def frames_in(data: pa.Buffer) -> Iterator[Frame]:
    position = 0
    while position + _SIZES.size <= len(data):
        record_size, stream_size = _SIZES.unpack_from(data, position)
        record_at = position + _SIZES.size
        stream_at = record_at + record_size
        position = stream_at + stream_size
        if position > len(data) or not record_size:
            return
        if record := records.unpack_if_known(data[record_at:stream_at].to_pybytes()):
            piece = Piece.from_record(record["piece"])
            yield Frame(piece, data[stream_at:position], record["checksum"])


def _as_arrow(name: str, column: Numbers | pa.Array) -> pa.Array:
    if name == "keys":
        data = pa.py_buffer(np.ascontiguousarray(column, "<u8"))
        return pa.Array.from_buffers(_KEY, len(column), [None, data])
    return column if isinstance(column, pa.Array) else buffers.from_numpy(column)
