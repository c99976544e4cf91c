"""The codec on the C extension. Rare types, such as dictionaries and unions, go to the twin."""

from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa

import maponce._arrow.codec._extension as extension
from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.codec import layouts, plain
from maponce._arrow.codec.layouts import UnknownLayoutError, layouts_of
from maponce._arrow.codec.plain.keys import check_lengths, sized

DELETED, OWN_ROW, SPREAD = extension.DELETED, extension.OWN_ROW, extension.SPREAD
Row = extension.Row
columns_of = extension.columns_of
make_rows = extension.make_rows
same_objects = extension.same_objects
take_copies = extension.take_copies


def encode(values: list[Any], int_width: int = 8) -> pa.Array | None:
    parts = extension.encode(values, int_width)
    return None if parts is None else layouts.encoded_array(*parts)


def decode(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    try:
        return extension.decode(layouts_of(buffers.chunks_of(column), opaque=False))
    except UnknownLayoutError:
        return plain.decode(column)


def decodes_to(column: pa.Array | pa.ChunkedArray, values: list[Any]) -> bool:
    try:
        return extension.decodes_to(layouts_of(buffers.chunks_of(column), opaque=False), values)
    except UnknownLayoutError:
        return plain.decodes_to(column, values)


def row_keys(columns: Sequence[pa.Array | pa.ChunkedArray], count: int, salt: bytes) -> Numbers:
    check_lengths(columns, count)
    keys, done = np.empty((count, 2), np.uint64), 0
    try:
        for length, arrays in _aligned_chunks(columns, count):
            described = layouts_of(arrays, opaque=True)
            extension.row_keys(described, sized(salt), keys[done : done + length].data)
            done += length
    except UnknownLayoutError:
        return plain.row_keys(columns, count, salt)
    return keys


def _aligned_chunks(
    columns: Sequence[pa.Array | pa.ChunkedArray], count: int
) -> list[tuple[int, list[pa.Array]]]:
    """Cut the columns wherever one of them has a chunk's end."""
    chunks = list(map(buffers.chunks_of, columns))
    if all(len(parts) == 1 for parts in chunks):
        return [(count, [parts[0] for parts in chunks])]
    batches = pa.Table.from_arrays(list(columns), [""] * len(columns)).to_batches()
    return [(len(batch), batch.columns) for batch in batches]


class Gatherer:
    def __init__(self, chunks: Sequence[pa.Array]) -> None:
        self._type = chunks[0].type
        self._compiled: extension.Gatherer | None
        try:
            self._compiled = extension.Gatherer(layouts_of(chunks, opaque=True))
        except UnknownLayoutError:
            self._compiled, self._plain = None, plain.Gatherer(chunks)

    def take(self, rows: Numbers) -> pa.Array:
        if self._compiled is None:
            return self._plain.take(rows)
        parts = self._compiled.take(np.ascontiguousarray(rows, np.int64).data, buffers.MAX_OFFSET)
        return layouts.gathered_array(self._type, *parts)


def rows_of(names: Sequence[str], columns: Sequence[Any]) -> list[dict[str, Any]]:
    lists = tuple([column if type(column) is list else list(column) for column in columns])
    if len(set(map(len, lists))) > 1:
        raise ValueError("the columns differ in length")
    return extension.rows_of(tuple(names), lists, len(lists[0]) if lists else 0)


def call_each(
    function: Callable[..., Any],
    arguments: Sequence[Iterable[Any]],
    results: list[Any],
    columns: dict[str, list[Any]] | None,
    stop: Sized,
    takes_edits: bool = False,
) -> None:
    extension.call_each(function, tuple(map(iter, arguments)), results, columns, stop, takes_edits)
