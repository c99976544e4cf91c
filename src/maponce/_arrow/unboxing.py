"""Python numbers to Arrow, by way of `marshal`.

It writes a small int, or a float, as a tagged record of one size. That checks the types and unboxes
the values in one pass of C, two to three times as fast as pyarrow. Each function here returns None
for anything but what it names.
"""

import marshal
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers

_INT = np.dtype([("tag", "u1"), ("value", "<i4")])
_FLOAT = np.dtype([("tag", "u1"), ("value", "<f8")])
_LAYOUTS = {int: (b"i", _INT, np.int64), float: (b"g", _FLOAT, np.float64)}
_FORMAT = 2  # later ones write a repeated object as a reference
_LIST_HEADER_BYTES = 5


def numbers(values: list[Any]) -> pa.Array | None:
    """A list of only floats, or of only ints that fit 32 bits, as float64 or int64."""
    if not values or (layout := _LAYOUTS.get(type(values[0]))) is None:
        return None
    tag, record, dtype = layout
    records = _records(values, record, len(values))
    if records is None or records["tag"].tobytes() != tag * len(values):
        return None
    return buffers.from_numpy(records["value"].astype(dtype))


def int32_lists(values: Any) -> pa.Array | None:
    """Lists of ints that all fit 32 bits, such as token ids.

    A list's header is as long as an int's record, so the whole is one array of records.
    """
    if type(values) is not list or not values or type(values[0]) is not list:
        return None
    if set(map(type, values)) != {list} or type(next(filter(None, values), [None])[0]) is not int:
        return None
    lengths = buffers.lengths_of(values)
    ends = np.cumsum(lengths + 1)
    if (records := _records(values, _INT, int(ends[-1]))) is None:
        return None
    is_item = records["tag"].copy() == ord("i")  # numpy is slow to compare what is spread out
    items = records["value"].copy()[is_item]
    if len(items) != len(records) - len(values) or is_item[ends - lengths - 1].any():
        return None
    return buffers.make_lists(lengths, buffers.from_numpy(items))


def _records(values: list[Any], record: np.dtype[Any], count: int) -> Numbers | None:
    try:
        raw = marshal.dumps(values, _FORMAT)
    except ValueError:
        return None
    if len(raw) != _LIST_HEADER_BYTES + record.itemsize * count:
        return None
    return np.frombuffer(raw, record, offset=_LIST_HEADER_BYTES)
