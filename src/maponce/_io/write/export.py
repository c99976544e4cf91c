"""Tables written as one file. Each function returns the number of bytes that it wrote."""

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from maponce._arrow.schema import portable_schema
from maponce._io.files.atomic import Target, target_of, writing
from maponce._io.read.arrow import write_stream
from maponce._io.write.csv import write_csv
from maponce._io.write.json import write_json
from maponce._view.table import Table

__all__ = ["target_of", "write_arrow", "write_csv", "write_json", "write_parquet"]

_ROW_GROUP_BYTES = 64 << 20


def write_parquet(
    table: Table, target: Target, *, batch_size: int | None = None, **options: Any
) -> int:
    """`batch_size` is the rows of a row group. Other options go to pyarrow's `ParquetWriter`."""
    import pyarrow.parquet

    schema = portable_schema(table.features)
    with writing(target) as sink, pyarrow.parquet.ParquetWriter(sink, schema, **options) as writer:
        group: list[pa.Table] = []
        size = 0
        for batch in table.batches(batch_size):
            group.append(batch)
            size += batch.nbytes
            if batch_size or size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group), batch_size)
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))
    return sink.size


def write_arrow(table: Table, path: str | os.PathLike[str], metadata: Mapping[str, str]) -> int:
    """One IPC stream, with further entries in the metadata of its schema."""
    schema = portable_schema(table.features)
    extra = {key.encode(): value.encode() for key, value in metadata.items()}
    with writing(path) as sink:
        write_stream(sink, schema.with_metadata(schema.metadata | extra), table.batches())
    return sink.size
