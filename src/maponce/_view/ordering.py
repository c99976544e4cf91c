"""The order of a table's rows by the values in some of its columns."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.decode import decode
from maponce._arrow.features import Json
from maponce._arrow.traits import is_scalar, leaves
from maponce._view.json_values import describe_mixture, json_paths
from maponce._view.table import BATCH_BYTES, ColumnView, Table


def sorted_rows(table: Table, descending: Mapping[str, bool], nulls_first: bool) -> Numbers:
    """Return the row numbers in order of the named columns. Equal rows keep their order."""
    keys = []
    for name, is_down in descending.items():
        try:
            columns = list(_sortable(table.columns[name]))
        except TypeError as error:
            paths = json_paths({name: table.features[name]})
            causes = filter(None, (describe_mixture({"": table}, path) for path in paths))
            raise TypeError(
                f"cannot sort by {name!r}: {next(causes, error)}. Filter, map or cast it first"
            ) from None
        for column in columns:
            # Arrow puts nulls last. Its option for that differs between versions; a key does not.
            if nulls_first:
                keys.append((pc.is_null(column), True))
                if pa.types.is_floating(column.type):
                    keys.append((pc.is_nan(column), True))
            keys.append((column, is_down))
    order = pc.sort_indices(
        pa.table({str(at): column for at, (column, _) in enumerate(keys)}),
        [
            (str(at), "descending" if is_down else "ascending")
            for at, (_, is_down) in enumerate(keys)
        ],
    )
    return buffers.to_numpy(order).astype(np.int64)


def _sortable(view: ColumnView) -> Iterator[pa.Array | pa.ChunkedArray]:
    """Columns that Arrow can sort, and that give the order of the view's values."""
    rows = range(len(view.selection))
    if isinstance(view.feature, dict):
        for field in view.fields().values():
            yield from _sortable(field)
    elif not is_scalar(view.feature) and Json(decode=False) not in leaves(view.feature):
        yield _ranks(decode(view.read(rows), view.feature, media=False))
    elif view.storage.type == pa.float16():
        yield view.read(rows).cast(pa.float32())
    elif pa.types.is_decimal(kind := view.storage.type) and kind.bit_width < 128:
        yield view.read(rows).cast(pa.decimal128(kind.precision, kind.scale))
    elif _is_scattered_text(view):
        # Ranking the texts where they are stored spares gathering them all in memory.
        stored = view.storage.read(range(view.storage.length))
        ranks = pc.if_else(stored.is_valid(), pc.rank(stored, tiebreaker="dense"), None)
        yield ranks.take(buffers.from_numpy(np.asarray(view.selection.positions)))
    else:
        yield view.read(rows)


def _is_scattered_text(view: ColumnView) -> bool:
    return (
        buffers.is_byte_string(view.storage.type)
        and not isinstance(view.selection.positions, range)
        and int(view.sizes(range(len(view.selection))).sum()) > BATCH_BYTES
    )


def _ranks(values: list[Any]) -> pa.Array:
    """Python's order of JSON values or lists, as numbers. Null and NaN stay what they are."""
    valid = np.array([value is not None for value in values], bool)
    ordered = [at for at in np.flatnonzero(valid).tolist() if values[at] == values[at]]
    ordered.sort(key=values.__getitem__)
    ranks = np.full(len(values), np.nan)
    for rank, (_, equal) in enumerate(groupby(ordered, values.__getitem__)):
        ranks[list(equal)] = rank
    return buffers.from_numpy(ranks, valid)
