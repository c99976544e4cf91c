"""Arrays whose offsets point astray. pyarrow itself would read outside their buffers."""

import numpy as np
import pyarrow as pa
import pytest

from maponce._arrow.codec import compiled

OPERATIONS = {
    "decode": compiled.decode,
    "key": lambda array: compiled.row_keys([array], 3, b""),
    "gather": lambda array: compiled.Gatherer([array]).take(np.arange(3)),
}
KINDS = [pa.string(), pa.large_binary(), pa.list_(pa.int8()), pa.large_list(pa.int8())]


def with_middle_offset(kind, offset):
    """Three cells over four values. pyarrow checks only the first and the last offset."""
    is_large = "large" in str(kind)
    offsets = pa.py_buffer(np.array([0, 1, offset, 4], np.int64 if is_large else np.int32))
    if kind.num_fields:
        items = pa.array([1, 2, 3, 4], pa.int8())
        return pa.Array.from_buffers(kind, 3, [None, offsets], children=[items])
    return pa.Array.from_buffers(kind, 3, [None, offsets, pa.py_buffer(b"abcd")])


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_an_offset_outside_the_values_is_refused(kind, operation):
    assert len(operation(with_middle_offset(kind, 2))) == 3
    for offset in (-1, 0, 5, 2**31 - 1):
        array = with_middle_offset(kind, offset)
        for damaged in (array, pa.StructArray.from_arrays([array], ["field"])):
            with pytest.raises(ValueError, match="damaged Arrow data"):
                operation(damaged)


def test_text_that_is_not_utf8_is_refused(codec):
    array = pa.array([b"eight by" * 2 + b"\xff"]).view(pa.string())
    with pytest.raises(UnicodeDecodeError):
        codec.decode(array)
