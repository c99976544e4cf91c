"""Shards: Arrow IPC streams, whose record batches are pieces with metadata of their own."""

import dataclasses
import errno
import io
import os
from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import pyarrow as pa

from maponce._arrow.hashing import array_digest
from maponce._arrow.schema import Features
from maponce._digest import Hash, digest_of
from maponce._frozen import frozen
from maponce._store import records
from maponce.exceptions import CacheError

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_METADATA_KEY = "maponce"
# Linux caches a large write in one large block of memory. A virtual machine may have given its
# large free blocks back to its host, and then the write is several times slower.
_MOST_BYTES_IN_A_WRITE = 1 << 17


@frozen
class Piece:
    """What one record batch was made from. It names no position, so that a shard can move."""

    rows: int = 0  # of input
    id: str = ""
    read: list[str] | None = None  # the input columns that mattered; None for the whole row
    links: str = ""  # "content" or "both", if keys cover the files behind images and sounds
    context: str = ""  # a digest of what else shaped the output, such as types to keep
    scattered: bool = False  # its rows need not follow each other: the ledger lists them
    gathered: bool = False  # its answers were copied from other pieces
    regrouped: bool = False  # its batches were not those of the input, or may not have been
    names_files: bool = False  # the ledger lists files that single rows depend on
    files: dict[str, str | None] = field(default_factory=dict)  # outside inputs; None if absent
    written_files: list[str] = field(default_factory=list)
    state: list[str] = field(default_factory=list)  # the user's objects that had changed
    drew_random: str | None = None
    output: dict[str, Any] = field(default_factory=dict)  # how the columns came about
    content: str = ""  # a digest of the batch
    # The first release had no keys, but a digest of all the input read, and one of its first row.
    input: str = ""
    probe: str = ""

    @classmethod
    def from_record(cls, record: records.Record) -> Self:
        return cls(**{key: record[key] for key in record.keys() & _PIECE_FIELDS})

    @property
    def first_id(self) -> int:
        """Answers that were computed for this piece are numbered from here on."""
        return int(self.id or "0", 16)

    @property
    def requires(self) -> list[str]:
        needs = {
            "scattered": self.scattered,
            "regrouped": self.regrouped,
            "row-files": self.names_files,
        }
        return [name for name, is_needed in needs.items() if is_needed]


_PIECE_FIELDS = frozenset(entry.name for entry in dataclasses.fields(Piece))


class Stored(NamedTuple):
    """A piece with its data."""

    batch: pa.RecordBatch
    piece: Piece
    end: int  # the place in the file where it ends

    def is_intact(self) -> bool:
        try:
            self.batch.validate(full=True)
            return _content_digest(self.batch) == self.piece.content
        except (pa.ArrowException, ValueError):
            return False


class Sink(Protocol):
    def write(self, data: Any, /) -> object: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...


class NewFile(io.FileIO):
    """A new, unbuffered file, to which each write goes whole."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "xb")

    def write(self, data: Any, /) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest:
            rest = rest[super().write(rest[:_MOST_BYTES_IN_A_WRITE]) :]
        return size


class _Tally:
    """Hashes and counts what pyarrow writes on its way to a sink."""

    closed = False

    def __init__(self, sink: Sink) -> None:
        self.sink, self.hash, self.size = sink, Hash(), 0

    def write(self, data: Any) -> None:
        self.sink.write(data)
        self.hash.update(data)
        self.size += len(data)


class ShardWriter:
    """Appends pieces. Each is safe from a kill as soon as `append` returns."""

    def __init__(self, sink: Sink, features: Features) -> None:
        self.features = features
        self.schema = features.arrow_schema
        self._tally = _Tally(sink)
        self._stream = pa.ipc.new_stream(self._tally, self.schema)

    @property
    def size(self) -> int:
        return self._tally.size

    def append(self, columns: list[pa.Array], piece: Piece) -> None:
        batch = pa.RecordBatch.from_arrays(columns, schema=self.schema)
        body = {**vars(piece), "content": _content_digest(batch)}
        self._stream.write_batch(batch, {_METADATA_KEY: records.pack(body, piece.requires)})
        self._tally.sink.flush()

    def finish(self) -> str:
        """End the stream, and return the checksum of all its bytes."""
        self._stream.close()
        self._tally.sink.close()
        return self._tally.hash.hexdigest()


def map_file(path: str | Path) -> pa.Buffer:
    """A file's bytes, mapped. No descriptor stays open."""
    try:
        with pa.memory_map(os.fsencode(path)) as file:
            return file.read_buffer()
    except OSError as error:
        if isinstance(error, FileNotFoundError | PermissionError) or not os.path.isfile(path):
            raise
        raise CacheError(
            errno.ENOMEM,
            f"cannot map {path} into memory: {error}. Nothing is lost. Raise the limit on virtual "
            "memory (`ulimit -v`) or on open files, or use a file system that can map files",
        ) from error


def read_pieces(path: Path) -> Iterator[Stored]:
    """The pieces up to the first place where the file is torn. Their data is not yet checked."""
    try:
        source = pa.BufferReader(map_file(path))
        reader = pa.ipc.open_stream(source)
        while True:
            batch, metadata = reader.read_next_batch_with_custom_metadata()
            if (body := records.unpack_if_known((metadata or {})[_METADATA_KEY])) is None:
                return
            yield Stored(batch, Piece.from_record(body), source.tell())
    except CacheError:
        raise
    except (StopIteration, OSError, KeyError, ValueError, pa.ArrowException):
        return


def _content_digest(batch: pa.RecordBatch) -> str:
    features = [bytes.hex(value) for value in (batch.schema.metadata or {}).values()]
    return digest_of(batch.schema.names, features, [array_digest(c) for c in batch.columns])
