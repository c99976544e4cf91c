"""Python values to Arrow cells, and back."""

import struct
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers

_DEEPEST = 32
_DTYPES = {bool: np.bool_, int: np.int64, float: np.float64}


class _DeclinedError(Exception):
    pass


def encode(values: list[Any], int_width: int = 8) -> pa.Array | None:
    """Encode the values that need no thought, and return None for any others.

    These are the built-in bool, int, float, str and bytes, and lists, tuples and dicts of them.
    Each level holds one type besides None, and its dicts have the same keys in the same order.
    Every int must fit in `int_width` bytes, which is 1, 4 or 8.
    """
    try:
        return _encode(values, 0, int_width)
    except (_DeclinedError, OverflowError, UnicodeEncodeError, pa.ArrowCapacityError):
        return None


def _encode(values: list[Any], depth: int, int_width: int) -> pa.Array:
    types = {list if kind is tuple else kind for kind in set(map(type, values))}
    valid = np.array([value is not None for value in values]) if NoneType in types else None
    types.discard(NoneType)
    if len(types) > 1 or depth > _DEEPEST:
        raise _DeclinedError
    if not types:
        return pa.nulls(len(values))
    kind = types.pop()
    if kind is dict:
        return _encode_dicts(values, valid, depth, int_width)
    if kind not in (*_DTYPES, str, bytes, list):
        raise _DeclinedError
    if valid is not None:
        values = [kind() if value is None else value for value in values]
    if kind in _DTYPES:
        numbers: buffers.Numbers = np.array(values, _DTYPES[kind])
        narrowed = numbers.astype(f"i{int_width}") if kind is int else numbers
        if kind is int and (narrowed != numbers).any():
            raise _DeclinedError
        return buffers.from_numpy(narrowed, valid)
    if kind is list:
        items = _encode(list(chain.from_iterable(values)), depth + 1, int_width)
        return buffers.make_lists(buffers.lengths_of(values), items, valid)
    cells = list(map(str.encode, values)) if kind is str else values
    arrow_type = pa.string() if kind is str else pa.binary()
    return buffers.make_strings(arrow_type, buffers.lengths_of(cells), b"".join(cells), valid)


def _encode_dicts(
    values: list[Any], valid: buffers.Numbers | None, depth: int, int_width: int
) -> pa.Array:
    dicts = [value for value in values if value is not None]
    if set(map(type, chain.from_iterable(dicts))) != {str} or len(set(map(tuple, dicts))) > 1:
        raise _DeclinedError
    names = list(dicts[0])
    columns = ([value and value[name] for value in values] for name in names)
    fields = [_encode(column, depth + 1, int_width) for column in columns]
    return buffers.make_struct(len(values), names, fields, valid)


def decode(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Return the cells as Python values."""
    values: list[Any] = column.to_pylist()
    return values


def decodes_to(column: pa.Array | pa.ChunkedArray, values: list[Any]) -> bool:
    """Whether decoding gives exactly these values, where `==` would take 1 for 1.0 or True."""
    return _is_same(decode(column), values)


def _is_same(stored: Any, given: Any) -> bool:
    kind = type(stored)
    if kind is not type(given):
        return False
    if kind is dict:
        return _is_same(list(stored.items()), list(given.items()))
    if kind is list or kind is tuple:
        return len(stored) == len(given) and all(map(_is_same, stored, given))
    if kind is float:
        return struct.pack("d", stored) == struct.pack("d", given)
    # Equal times can differ in their zone, and equal decimals in their digits.
    return bool(stored == given) and (kind in (int, str, bytes) or repr(stored) == repr(given))
