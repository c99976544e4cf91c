"""Arrow IPC files, in the stream or the file format."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from maponce._arrow.schema import Features, admit_table
from maponce._io.conform import empty_table
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.options import Options

_FILE_MAGIC = b"ARROW1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read(entry: Entry, options: Options, known: Features) -> Iterator[pa.Table]:
    if entry.stream.peek(len(_FILE_MAGIC)).startswith(_FILE_MAGIC):  # type: ignore[attr-defined]
        reader = pa.ipc.open_file(entry.stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = pa.ipc.open_stream(entry.stream)
    yield empty_table(Features.from_arrow_schema(reader.schema))
    for batch in batches:
        batch.validate(full=True)
        yield admit_table(pa.Table.from_batches([batch], reader.schema))
    if entry.path and not is_closed(entry.path):
        cause = "the Arrow stream has no end marker, so rows may be missing: write it again"
        raise problems.refusal(entry.name, None, cause)


def is_closed(path: Path) -> bool:
    """Whether the writer finished. A stream that is cut between batches still reads as valid."""
    with open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - len(_END_OF_STREAM)))
        return file.read().endswith((_END_OF_STREAM, _FILE_MAGIC))


def write_stream(sink: Any, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pa.ipc.new_stream(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)
