"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

from maponce._arrow.schema import Features, admit_table
from maponce._io.conform import empty_table
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.options import ParquetOptions

_BATCH_BYTES = 16 << 20
# Sizes in the footer are of encoded values, and a dictionary can hide much. This bounds the error.
_MAX_BATCH_ROWS = 1 << 14
_READ_BYTES = 1 << 20


def read(entry: Entry, options: ParquetOptions, known: Features) -> Iterator[pa.Table]:
    try:
        file = pyarrow.parquet.ParquetFile(
            entry.path or entry.stream,
            buffer_size=_READ_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
    except pa.ArrowInvalid as error:
        cause = f"this is not a whole Parquet file ({error})"
        if options.on_bad_files == "error":
            hint = "Pass on_bad_files='skip' to leave such files out"
            raise problems.refusal(entry.name, None, f"{cause}. {hint}") from error
        if options.on_bad_files == "warn":
            entry.remark(None, f"{cause}, so it is left out")
        return
    with file:
        schema = file.schema_arrow
        names = schema.names if options.columns is None else options.columns
        if missing := [name for name in names if name not in schema.names]:
            cause = f"columns= asks for {missing}, but the file has only {schema.names}"
            raise problems.refusal(entry.name, None, cause)
        chosen = pa.schema([schema.field(name) for name in names], schema.metadata)
        yield empty_table(Features.from_arrow_schema(chosen))
        for batch in _batches(file, None if options.filters is not None else options.columns):
            table = pa.Table.from_batches([batch]).replace_schema_metadata(schema.metadata)
            if options.filters is not None:
                table = _filtered(table, options, entry.name)
            yield admit_table(table.select(names))


def _batches(
    file: pyarrow.parquet.ParquetFile, names: list[str] | None
) -> Iterator[pa.RecordBatch]:
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        rows = _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
        size = max(1, min(rows, _MAX_BATCH_ROWS))
        yield from file.iter_batches(size, [index], names, use_threads=False)


def _filtered(table: pa.Table, options: ParquetOptions, name: str) -> pa.Table:
    try:
        return table.filter(options.filters)
    except pa.ArrowException as error:
        raise problems.refusal(name, None, f"filters= does not fit the file: {error}") from error
