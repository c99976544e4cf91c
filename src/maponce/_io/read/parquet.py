"""Parquet files."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from maponce._arrow import buffers
from maponce._arrow.schema import Features, admit_table
from maponce._io.conform import distinct_names
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.options import ParquetOptions
from maponce._io.read.pandas_index import named_ranges, with_ranges
from maponce._io.read.partitions import with_partition

_BATCH_BYTES = 16 << 20
_PROBE_ROWS = 4
_MOST_MILLISECONDS = 2**63 // 10**6
_MAX_BATCH_ROWS = 1 << 14
_READ_BYTES = 1 << 20


def read(entry: Entry, options: ParquetOptions, known: Features) -> Iterator[pa.Table]:
    try:
        file = _open(entry)
    except pa.ArrowInvalid as error:
        cause = f"this is not a whole Parquet file ({error})"
        if options.on_bad_files == "error":
            hint = "Pass on_bad_files='skip' to leave such files out"
            raise problems.refusal(entry.name, None, f"{cause}. {hint}") from error
        if options.on_bad_files == "warn":
            entry.remark(None, f"{cause}, so it is left out")
        return
    if _needs_microseconds(file, entry):
        file = _open(entry, "us")
    with file:
        schema = file.schema_arrow
        stored = set(distinct_names(schema, entry.name))
        ranges, row = named_ranges(schema, file.metadata.num_rows), 0
        added = [name for name in {**ranges, **(options.partition or {})} if name not in stored]
        names = _chosen_names(schema.names, added, options, entry.name)
        needed = None if options.filters is not None else [n for n in names if n in stored]
        empty = pa.Table.from_batches([], pa.schema(map(schema.field, needed or schema.names)))
        parts = (pa.Table.from_batches([batch]) for batch in _batches(file, needed or None))
        for table in chain([empty], parts):
            table, row = with_ranges(table, ranges, row), row + len(table)
            table = admit_table(table.replace_schema_metadata(schema.metadata))
            table = with_partition(table, options.partition)
            if options.filters is not None and len(table):
                table = _filtered(table, options, entry.name)
            yield table if table.column_names == names else admit_table(table.select(names))


def _open(entry: Entry, int96_unit: str = "ns") -> ParquetFile:
    return ParquetFile(
        entry.path or entry.stream,
        buffer_size=_READ_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _chosen_names(
    stored: list[str], added: list[str], options: ParquetOptions, file: str
) -> list[str]:
    if options.columns is None:
        return stored + [n for n in added if options.features is None or n in options.features]
    if missing := set(options.columns).difference(stored, added):
        cause = f"columns= asks for {sorted(missing)}, but the file has only {stored + added}"
        raise problems.refusal(file, None, cause)
    return options.columns


def _needs_microseconds(file: ParquetFile, entry: Entry) -> bool:
    """Whether it has Spark's INT96 dates outside 1678 to 2261, where nanoseconds wrap around."""
    columns = map(file.schema.column, range(file.metadata.num_columns))
    if not (paths := [column.path for column in columns if column.physical_type == "INT96"]):
        return False
    with _open(entry, "ms") as coarse:
        for batch in _batches(coarse, paths):
            for dates in chain.from_iterable(map(_leaves, batch.columns)):
                if pa.types.is_timestamp(dates.type):
                    numbers = buffers.to_numpy(dates.drop_null().view(pa.int64()))
                    if np.abs(numbers).max(initial=0) >= _MOST_MILLISECONDS:
                        return True
    return False


def _leaves(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(array.type):
        yield from chain.from_iterable(map(_leaves, array.flatten()))
    elif pa.types.is_nested(array.type):
        yield from _leaves(array.values)
    else:
        yield array


def _batches(file: ParquetFile, names: list[str] | None) -> Iterator[pa.RecordBatch]:
    """Batches of bounded size.

    The footer gives the size of encoded values, and a dictionary can hide much. So the rows are
    also taken to be as large as those before them, or at the start as the first few.
    """
    row_bytes = 0.0
    for index in range(file.num_row_groups):
        if not (group := file.metadata.row_group(index)).num_rows:
            continue
        if not row_bytes and group.num_rows > _PROBE_ROWS:
            probe = next(file.iter_batches(_PROBE_ROWS, [index], names, use_threads=False))
            row_bytes = probe.nbytes / len(probe)
        rows = _BATCH_BYTES / max(1, row_bytes, group.total_byte_size / group.num_rows)
        size = max(1, min(int(rows), _MAX_BATCH_ROWS))
        for batch in file.iter_batches(size, [index], names, use_threads=False):
            row_bytes = batch.nbytes / max(1, len(batch))
            yield batch


def _filtered(table: pa.Table, options: ParquetOptions, name: str) -> pa.Table:
    try:
        return table.filter(options.filters)
    except pa.ArrowException as error:
        raise problems.refusal(name, None, f"filters= does not fit the file: {error}") from error
