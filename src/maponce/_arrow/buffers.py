"""Arrow arrays built from, and viewed as, raw buffers.

`pa.array` and `Array.to_numpy` import pandas when it is installed, which costs more than a
whole small map. These helpers do the common cases without them.
"""

import struct
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Numbers: TypeAlias = npt.NDArray[Any]

_NUMERIC_NAMES = (
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
)  # fmt: skip
NUMPY_DTYPES = {pa.type_for_alias(name): np.dtype(name) for name in _NUMERIC_NAMES}
_ARROW_TYPES = {dtype: kind for kind, dtype in NUMPY_DTYPES.items()}
MAX_OFFSET = 2**31 - 1
_BYTE_STRINGS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def is_byte_string(kind: pa.DataType) -> bool:
    return kind in _BYTE_STRINGS


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def chunks_of(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def detached(array: pa.Array) -> pa.Array:
    """A copy, if the array may be a view of numpy's memory. A mapped file is never copied."""
    is_writable = any(buffer is not None and buffer.is_mutable for buffer in array.buffers())
    return copied(array) if is_writable else array


def copied(array: pa.Array) -> pa.Array:
    """Copy an array from polars, which may be a view of numpy's memory marked as read-only."""
    return array if is_byte_string(array.type) else pa.concat_arrays([array])


def lengths_of(values: Collection[Any]) -> Numbers:
    return np.frombuffer(struct.pack(f"{len(values)}q", *map(len, values)), np.int64)


def from_numpy(values: Numbers, valid: Numbers | None = None) -> pa.Array:
    """An array of booleans or numbers. It may share memory with `values`."""
    if values.dtype == np.bool_:
        kind, data = pa.bool_(), _bitmap(values)
    else:
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        kind, data = _ARROW_TYPES[values.dtype], pa.py_buffer(values)
    return pa.Array.from_buffers(kind, len(values), [_bitmap(valid), data])


def to_numpy(array: pa.Array) -> Numbers:
    """A read-only view of booleans or numbers. What stands under a null is arbitrary."""
    if pa.types.is_boolean(array.type):
        return _bits(array, 1)
    return _view(array.buffers()[1], NUMPY_DTYPES[array.type], array.offset, len(array))


def validity(array: pa.Array) -> Numbers | None:
    """Which cells hold a value, or None if all do."""
    if not array.null_count:
        return None
    return np.zeros(len(array), bool) if array.null_count == len(array) else _bits(array, 0)


def present_numbers(array: pa.Array) -> Numbers:
    """The values that are not null."""
    numbers, valid = to_numpy(array), validity(array)
    return numbers if valid is None else numbers[valid]


def offsets(array: pa.Array) -> Numbers:
    """Where each list or string starts in the array's values, and where the last one ends."""
    kind = array.type
    if isinstance(kind, pa.FixedSizeListType):
        return np.arange(array.offset, array.offset + len(array) + 1) * int(kind.list_size)
    if not len(array):
        return np.zeros(1, np.int32)
    dtype = np.dtype(np.int64 if _has_wide_offsets(kind) else np.int32)
    return _view(array.buffers()[1], dtype, array.offset, len(array) + 1)


def items_of(array: pa.Array) -> tuple[Numbers, pa.Array]:
    """The length of each list, 0 for a null, and all their items end to end."""
    edges = offsets(array)
    lengths = edges[1:] - edges[:-1]
    if (valid := validity(array)) is not None:
        return lengths * valid, array.flatten()
    return lengths, array.values.slice(int(edges[0]), int(edges[-1] - edges[0]))


def make_lists(
    lengths: Numbers, items: pa.Array, valid: Numbers | None = None, *, large: bool = False
) -> pa.Array:
    kind = pa.large_list(items.type) if large else pa.list_(items.type)
    buffers = [_bitmap(valid), _edges(lengths, large)]
    return pa.Array.from_buffers(kind, len(lengths), buffers, children=[items])


def make_fixed_lists(
    length: int, kind: pa.DataType, items: pa.Array, valid: Numbers | None = None
) -> pa.Array:
    """Lists of one length. A null has its items too."""
    return pa.Array.from_buffers(kind, length, [_bitmap(valid)], children=[items])


def make_strings(
    kind: pa.DataType, lengths: Numbers, data: bytes, valid: Numbers | None = None
) -> pa.Array:
    buffers = [_bitmap(valid), _edges(lengths, _has_wide_offsets(kind)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(lengths), buffers)


def make_struct(
    length: int, names: Sequence[str], fields: Sequence[pa.Array], valid: Numbers | None = None
) -> pa.Array:
    kind = pa.struct([(name, field.type) for name, field in zip(names, fields, strict=True)])
    return pa.Array.from_buffers(kind, length, [_bitmap(valid)], children=list(fields))


def field_of(array: pa.Array, index: int) -> pa.Array:
    """One field, null wherever its struct is. Unlike `flatten`, it costs nothing for the others."""
    values, valid = array.field(index), validity(array)
    return values if valid is None else make_struct(len(array), [""], [values], valid).flatten()[0]


def with_nulls(present: pa.Array, valid: Numbers | None) -> pa.Array:
    """Spread values over the cells that `valid` marks, leaving nulls between them."""
    if valid is None:
        return present
    if present.type in NUMPY_DTYPES and not present.null_count:
        spread = np.zeros(len(valid), NUMPY_DTYPES[present.type])
        spread[valid] = to_numpy(present)
        return from_numpy(spread, valid)
    return present.take(from_numpy(np.cumsum(valid) - valid, valid))


def _has_wide_offsets(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.LargeListType) or kind in _BYTE_STRINGS[2:]


def _edges(lengths: Numbers, wide: bool) -> pa.Buffer:
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=edges[1:])
    if not wide and edges[-1] > MAX_OFFSET:
        raise pa.ArrowCapacityError("more than 2**31 items in one batch: lower batch_size")
    return pa.py_buffer(edges if wide else edges.astype(np.int32))


def _view(buffer: pa.Buffer | None, dtype: np.dtype[Any], start: int, count: int) -> Numbers:
    if not count:
        return np.empty(0, dtype)
    return np.frombuffer(buffer, dtype, count, start * dtype.itemsize)  # type: ignore[arg-type]


def _bits(array: pa.Array, buffer_index: int) -> Numbers:
    first, skip = divmod(array.offset, 8)
    size = (skip + len(array) + 7) // 8 if len(array) else 0
    packed = _view(array.buffers()[buffer_index], np.dtype(np.uint8), first, size)
    return np.unpackbits(packed, bitorder="little")[skip : skip + len(array)].view(bool)


def _bitmap(flags: Numbers | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))
