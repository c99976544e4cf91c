"""Which rows are equal, told from their 128-bit keys and in bounded memory.

Rows are equal if their values are: a dict's keys may be in any order, 1 is 1.0, every NaN is the
same, and an image or a sound counts by its file's content.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers, codec
from maponce._arrow.buffers import Numbers
from maponce._arrow.features import Audio, Feature, Image, Json, storage_type
from maponce._arrow.gather import grouped
from maponce._arrow.nesting import with_cells
from maponce._arrow.traits import is_opaque, leaves
from maponce._digest import Hash, file_digest
from maponce._view.table import Table

# More keys than this wait in temporary files, divided so that equal ones share a file.
KEYS_IN_MEMORY = 1 << 21
_ENTRY = np.dtype([("high", np.uint64), ("low", np.uint64), ("row", np.int64)])


def first_occurrences(table: Table) -> Numbers:
    """Return the numbers of the rows that equal no earlier row, in order."""
    is_first = np.zeros(len(table), bool)
    batches = (_entries(table, span) for span in table.spans())
    for entries in _partitions(batches, -(-len(table) // KEYS_IN_MEMORY)):
        is_first[_firsts(entries)["row"]] = True
    return np.flatnonzero(is_first)


def run_starts(table: Table) -> Numbers:
    """Return the numbers of the rows that differ from the row before."""
    starts = [np.arange(min(1, len(table)))]
    for span in table.spans():
        entries = _entries(table, range(max(0, span.start - 1), span.stop))
        starts.append(entries["row"][1:][_differs_from_previous(entries)])
    return np.concatenate(starts)


def _entries(table: Table, rows: range) -> Numbers:
    columns = [_comparable(view.read(rows), view.feature) for view in table.columns.values()]
    entries = np.empty(len(rows), _ENTRY)
    entries["high"], entries["low"] = codec.row_keys(columns, len(rows), b"").T
    entries["row"] = np.arange(rows.start, rows.stop)
    return entries


def _partitions(batches: Iterable[Numbers], count: int) -> Iterator[Numbers]:
    if count < 2:
        yield np.concatenate([np.empty(0, _ENTRY), *batches])
        return
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(count)]
        # Thinning each batch keeps a row with very many copies from filling one file.
        for entries in map(_firsts, batches):
            for number, places in grouped((entries["low"] % count).astype(np.uint16)):
                files[number].write(entries[places].tobytes())
        for file in files:
            file.seek(0)
            yield np.frombuffer(file.read(), _ENTRY)


def _firsts(entries: Numbers) -> Numbers:
    """The entry with the lowest row for each key."""
    if not len(entries):
        return entries
    entries = entries[np.argsort(entries["high"])]
    is_new = _differs_from_previous(entries)
    if (is_new & (entries["high"][1:] == entries["high"][:-1])).any():  # half a key collided
        entries = entries[np.lexsort((entries["low"], entries["high"]))]
        is_new = _differs_from_previous(entries)
    starts = np.flatnonzero(np.append(True, is_new))
    firsts: Numbers = entries[starts]
    firsts["row"] = np.minimum.reduceat(entries["row"], starts)
    return firsts


def _differs_from_previous(entries: Numbers) -> Numbers:
    high, low = entries["high"], entries["low"]
    differs: Numbers = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    return differs


def _comparable(column: pa.ChunkedArray, feature: Feature) -> pa.ChunkedArray:
    """The column, with equal values spelled alike."""
    has_floats = any(pa.types.is_floating(storage_type(leaf)) for leaf in leaves(feature))
    if not (has_floats or is_opaque(feature)):
        return column
    return pa.chunked_array([with_cells(chunk, feature, _canonical) for chunk in column.chunks])


def _canonical(array: pa.Array, leaf: Feature) -> pa.Array:
    if pa.types.is_floating(array.type):
        numbers = buffers.to_numpy(array)
        with np.errstate(invalid="ignore"):
            spelled = np.where(np.isnan(numbers), np.nan, numbers + 0)  # -0.0 + 0 is 0.0
        return buffers.from_numpy(spelled.astype(numbers.dtype), buffers.validity(array))
    if isinstance(leaf, Image | Audio):
        return pa.array([cell and _content(cell) for cell in codec.decode(array)], pa.string())
    if leaf == Json():
        return pa.array(map(_canonical_json, codec.decode(array)), pa.large_string())
    return array


def _canonical_json(text: str | None) -> str:
    return _SORTED_JSON.encode(None if text is None else _WHOLE_FLOATS_AS_INTS.decode(text))


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


_SORTED_JSON = json.JSONEncoder(sort_keys=True)
_WHOLE_FLOATS_AS_INTS = json.JSONDecoder(parse_float=_number)


def _content(cell: dict[str, Any]) -> str | None:
    if cell["bytes"] is not None:
        return Hash(cell["bytes"]).hexdigest()
    try:
        return cell["path"] and file_digest(cell["path"])
    except (OSError, ValueError):  # a URL, or a file that is gone
        return f"path {cell['path']}"
