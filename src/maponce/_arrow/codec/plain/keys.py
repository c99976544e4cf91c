"""Row keys. They are stored, and docs/format.md gives their grammar."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers

NULL = b"n"
_BYTES_AT_A_TIME = 1 << 20


def row_keys(columns: Sequence[pa.Array | pa.ChunkedArray], count: int, salt: bytes) -> Numbers:
    """Return the 128-bit key of each of `count` rows, as its high and its low half.

    A key depends on the salt and the row's values, and not on how Arrow lays them out.
    """
    check_lengths(columns, count)
    step = max(1, _BYTES_AT_A_TIME * count // (1 + sum(map(_weight, columns))))
    digests = bytearray()
    for start in range(0, count, step):
        rows = min(step, count - start)
        cells = [_spell_column(column.slice(start, rows)) for column in columns]
        for row in zip([sized(salt)] * rows, *cells, strict=True):
            digests += xxh3_128_digest(b"".join(row))
    return np.frombuffer(digests, ">u8").astype(np.uint64).reshape(count, 2)


def check_lengths(columns: Sequence[pa.Array | pa.ChunkedArray], count: int) -> None:
    if any(len(column) != count for column in columns):
        raise ValueError(f"every column must have {count} rows")


def sized(data: bytes) -> bytes:
    return _count(len(data)) + data


def fixed_width_tag(kind: pa.DataType) -> bytes:
    """Return what stands before the bytes of a float, time, decimal or fixed-size binary."""
    if pa.types.is_floating(kind):
        return {2: b"e", 4: b"f", 8: b"d"}[kind.byte_width]
    if pa.types.is_fixed_size_binary(kind):
        return b"b" + _count(kind.byte_width)
    return b"x" + sized(str(kind).encode())


def struct_tag(names: Sequence[str]) -> bytes:
    return b"r" + _count(len(names)) + b"".join([sized(name.encode()) for name in names])


def _count(number: int) -> bytes:
    return number.to_bytes(8, "little")


def _weight(column: pa.Array | pa.ChunkedArray) -> int:
    return int(column.get_total_buffer_size())


def _spell_column(column: pa.Array | pa.ChunkedArray) -> list[bytes]:
    return [cell for chunk in buffers.chunks_of(column) for cell in _spell(chunk)]


def _spell(array: pa.Array) -> list[bytes]:
    """Return the bytes that stand for each cell."""
    kind = array.type
    if pa.types.is_null(kind) or not len(array):
        return [NULL] * len(array)
    if isinstance(kind, pa.BaseExtensionType):
        return _spell(array.storage)
    if pa.types.is_dictionary(kind):
        codes = array.indices.to_pylist()
        used = {code: _spell_one(array.dictionary, code) for code in set(codes) - {None}}
        return [used.get(code, NULL) for code in codes]
    if pa.types.is_run_end_encoded(kind):
        ends, places = array.run_ends.to_pylist(), range(array.offset, array.offset + len(array))
        return [_spell_one(array.values, bisect_right(ends, place)) for place in places]
    if pa.types.is_union(kind):
        return _spell_union(array)
    cells = _spell_values(array)
    if (valid := buffers.validity(array)) is None:
        return cells
    return [cell if is_valid else NULL for cell, is_valid in zip(cells, valid, strict=True)]


def _spell_one(array: pa.Array, index: int) -> bytes:
    return _spell(array.slice(index, 1))[0]


def _spell_union(array: pa.Array) -> list[bytes]:
    # pyarrow's `type_codes` and `offsets` ignore a slice, so the buffers are read instead.
    kind, own = array.type, array.buffers()
    codes = np.frombuffer(own[1], np.int8, len(array), array.offset).tolist()
    places = list(range(len(array)))
    if kind.mode == "dense":
        places = np.frombuffer(own[2], np.int32, len(array), 4 * array.offset).tolist()
    members = {code: array.field(index) for index, code in enumerate(kind.type_codes)}
    return [_spell_one(members[code], at) for code, at in zip(codes, places, strict=True)]


def _spell_values(array: pa.Array) -> list[bytes]:
    """Like `_spell`, but what it gives for a null is arbitrary."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return [b"T" if flag else b"F" for flag in array.to_pylist()]
    if pa.types.is_integer(kind):
        return [
            b"u" + _count(number) if number >= 2**63 else b"i" + _count(number % 2**64)
            for number in buffers.to_numpy(array).tolist()
        ]
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return [b"s" + sized(data or b"") for data in array.cast(pa.large_binary()).to_pylist()]
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return [b"b" + sized(data or b"") for data in array.to_pylist()]
    if pa.types.is_struct(kind):
        return _spell_struct(array, kind.names)
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        return [_list(_spell(cell.values)) if cell.is_valid else NULL for cell in array]
    if buffers.is_list(kind) or pa.types.is_map(kind):
        edges = buffers.offsets(array).tolist()
        first = edges[0]
        items = array.values.slice(first, edges[-1] - first)
        cells = _spell_struct(items, ["key", "value"]) if pa.types.is_map(kind) else _spell(items)
        return [_list(cells[start - first : stop - first]) for start, stop in pairwise(edges)]
    tag, width = fixed_width_tag(kind), kind.byte_width
    data = array.buffers()[1].slice(array.offset * width, len(array) * width).to_pybytes()
    return [tag + data[row * width : (row + 1) * width] for row in range(len(array))]


def _spell_struct(array: pa.Array, names: list[str]) -> list[bytes]:
    fields = [_spell(array.field(index)) for index in range(len(names))]
    return list(map(b"".join, zip([struct_tag(names)] * len(array), *fields, strict=True)))


def _list(cells: list[bytes]) -> bytes:
    """Token ids are packed, since hashing them is a good part of a light map."""
    if cells and all(cell[:1] == b"i" for cell in cells):
        numbers = np.frombuffer(b"".join([cell[1:] for cell in cells]), "<i8")
        if ((packed := numbers.astype("<i4")) == numbers).all():
            return b"p" + _count(len(cells)) + packed.tobytes()
    return b"l" + _count(len(cells)) + b"".join(cells)
