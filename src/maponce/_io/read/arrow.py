"""Arrow IPC files, in the stream or the file format."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from maponce._arrow.schema import Features, admit_table
from maponce._io.conform import distinct_names, empty_table
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.options import Options
from maponce._store.shard import map_file

_FILE_MAGIC = b"ARROW1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_OLD_END_OF_STREAM = b"\0\0\0\0"  # before Arrow 0.15
_BATCH_BYTES = 16 << 20


def read(entry: Entry, options: Options, known: Features) -> Iterator[pa.Table]:
    # One batch may be the whole file. Mapped and cut, it takes no memory of ours.
    source = map_file(entry.path) if entry.path else entry.stream
    if entry.stream.peek(len(_FILE_MAGIC)).startswith(_FILE_MAGIC):  # type: ignore[attr-defined]
        reader = pa.ipc.open_file(source)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = pa.ipc.open_stream(source)
    distinct_names(reader.schema, entry.name)
    yield empty_table(Features.from_arrow_schema(reader.schema))
    for batch in batches:
        batch.validate(full=True)
        rows = max(1, _BATCH_BYTES // (1 + sum(map(_row_bytes, batch.columns))))
        for start in range(0, len(batch), rows):
            yield admit_table(pa.Table.from_batches([batch.slice(start, rows)], reader.schema))
    if entry.path and not is_closed(entry.path):
        cause = "the Arrow stream has no end marker, so rows may be missing: write it again"
        raise problems.refusal(entry.name, None, cause)


def _row_bytes(column: pa.Array) -> int:
    """About how many bytes a cell takes once it is spelled out."""
    if pa.types.is_dictionary(column.type):
        return _row_bytes(column.dictionary)
    if pa.types.is_run_end_encoded(column.type):
        return _row_bytes(column.values)
    return int(column.nbytes) // max(1, len(column))


def is_closed(path: Path) -> bool:
    """Whether the writer finished. A stream that is cut between batches still reads as valid."""
    content = map_file(path)
    tail = content[-len(_END_OF_STREAM) :].to_pybytes()
    if tail.endswith((_END_OF_STREAM, _FILE_MAGIC)):
        return True
    if not tail.endswith(_OLD_END_OF_STREAM):
        return False
    source, end = pa.BufferReader(content), 0  # those zeros may as well be a batch's last bytes
    try:
        for _ in pa.ipc.MessageReader.open_stream(source):
            end = source.tell()
    except (pa.ArrowException, OSError):
        return False
    return end < len(content)


def write_stream(sink: Any, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pa.ipc.new_stream(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)
