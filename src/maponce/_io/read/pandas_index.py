"""Columns that pandas keeps only in a file's metadata: a named index of evenly spaced numbers."""

import json
from contextlib import suppress

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers


def named_ranges(schema: pa.Schema, rows: int) -> dict[str, range]:
    """The values of such an index, by its name, for a file of this many rows."""
    found = {}
    with suppress(ValueError, KeyError, TypeError):
        for index in json.loads((schema.metadata or {})[b"pandas"])["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *schema.names):
                found[str(index["name"])] = range(index["start"], index["stop"], index["step"])
    # A part of a frame may carry the metadata of the whole.
    return {name: values for name, values in found.items() if len(values) == rows}


def with_ranges(table: pa.Table, ranges: dict[str, range], first_row: int) -> pa.Table:
    for name, values in ranges.items():
        numbers = values.start + values.step * np.arange(first_row, first_row + len(table))
        table = table.append_column(name, buffers.from_numpy(numbers))
    return table
