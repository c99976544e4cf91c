import datetime
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import xxhash

WORDS = ["a", None, "", "é" * 300, "a"]
LISTS = [[1, None], None, [], [3], [1, None]]
DAY = datetime.datetime(2020, 1, 2)


@pytest.fixture
def keys(codec):
    def in_hex(*columns, count=None, salt=b"salt"):
        found = codec.row_keys(columns, len(columns[0]) if columns else count, salt)
        assert found.dtype == np.uint64
        return [f"{high:016x}{low:016x}" for high, low in found.tolist()]

    return in_hex


def n(number):
    return struct.pack("<Q", number)


@pytest.mark.parametrize(
    ("array", "spelled"),
    [
        (pa.array([None]), b"n"),
        (pa.array([True]), b"T"),
        (pa.array([False]), b"F"),
        (pa.array([-1], pa.int8()), b"i" + b"\xff" * 8),
        (pa.array([2**64 - 1], pa.uint64()), b"u" + b"\xff" * 8),
        (pa.array(np.array([1.5], np.float16)), b"e" + struct.pack("<e", 1.5)),
        (pa.array([1.5], pa.float32()), b"f" + struct.pack("<f", 1.5)),
        (pa.array([-0.0]), b"d" + struct.pack("<d", -0.0)),
        (pa.array(["é"]), b"s" + n(2) + "é".encode()),
        (pa.array([b"ab"], pa.binary(2)), b"b" + n(2) + b"ab"),
        (pa.array([[7, None]]), b"l" + n(2) + b"i" + n(7) + b"n"),
        (pa.array([[7, -(2**31)]]), b"p" + n(2) + struct.pack("<2i", 7, -(2**31))),
        (pa.array([[200]], pa.list_(pa.uint8())), b"p" + n(1) + struct.pack("<i", 200)),
        (pa.array([[7, 2**31]]), b"l" + n(2) + b"i" + n(7) + b"i" + n(2**31)),
        (pa.array([[2**31]], pa.list_(pa.uint32())), b"l" + n(1) + b"i" + n(2**31)),
        (pa.array([[2**64 - 1]], pa.list_(pa.uint64())), b"l" + n(1) + b"u" + n(2**64 - 1)),
        (pa.array([list(range(9999))]), b"p" + n(9999) + struct.pack("<9999i", *range(9999))),
        (pa.array([{"a": True, "bc": None}]), b"r" + n(2) + n(1) + b"a" + n(2) + b"bcTn"),
        (pa.array([5], pa.timestamp("s", "UTC")), b"x" + n(20) + b"timestamp[s, tz=UTC]" + n(5)),
        (pa.array([Decimal("0.5")]), b"x" + n(16) + b"decimal128(1, 1)" + n(5) + n(0)),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_key_follows_the_grammar(keys, array, spelled):
    assert keys(array) == [xxhash.xxh3_128_hexdigest(n(4) + b"salt" + spelled)]


def test_golden_keys(keys):
    assert keys(count=2, salt=b"") == ["2c0a8a99dc147d5445c3b49d035665b2"] * 2
    chats = pa.array([[{"role": "user", "at": DAY, "score": 0.5}], None])
    assert keys(pa.array(["é" * 300, None]), pa.array([1, -2]), chats) == [
        "4841b9e1d423061e206fbbd8580d187e",
        "be303de3258ba6e9284504a88dd417ce",
    ]


def layouts():
    words, lists = pa.array(WORDS), pa.array(LISTS)
    for kind in (pa.large_string(), pa.string_view(), pa.json_()):
        yield words, words.cast(kind)
    yield words, words.dictionary_encode()
    yield words, words.dictionary_encode(null_encoding="encode")
    yield words, pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4, 5], words)
    yield pa.array([1, 1, 2]), pa.RunEndEncodedArray.from_arrays([2, 3], [1, 2])
    yield words.cast(pa.binary()), words.cast(pa.binary_view())
    for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view):
        yield lists, pa.array(LISTS, make(pa.uint8()))
    pairs = [[1, 2], None, [3, 4]]
    yield pa.array(pairs), pa.array(pairs, pa.list_(pa.int16(), 2))
    entries = [[{"key": "a", "value": 1}], None, [{"key": "b", "value": None}]]
    yield pa.array(entries), pa.array(entries, pa.map_(pa.string(), pa.int32()))
    codes, members = pa.array([0, 1, 0], pa.int8()), [pa.array([1, 9, 3]), pa.array([8, 2, 7])]
    yield pa.array([1, 2, 3]), pa.UnionArray.from_sparse(codes, members)
    places = pa.array([0, 1, 2], pa.int32())
    yield pa.array([1, 2, 3]), pa.UnionArray.from_dense(codes, places, members)
    hidden = pa.array([False, True, False])
    yield (
        pa.array([{"a": 1}, None, {"a": 3}]),
        pa.StructArray.from_arrays([pa.array([1, 2, 3])], ["a"], mask=hidden),
    )
    yield (
        pa.array([[1], None, [3]]),
        pa.ListArray.from_arrays([0, 1, 2, 3], [1, 2, 3], mask=hidden),
    )
    for kind in (pa.string(), pa.float32(), pa.list_(pa.int8()), pa.month_day_nano_interval()):
        yield pa.nulls(3), pa.nulls(3, kind)


@pytest.mark.parametrize(("usual", "other"), list(layouts()), ids=lambda array: str(array.type))
def test_the_layout_does_not_count(keys, usual, other):
    expected = keys(usual)
    assert keys(other) == expected
    assert keys(other[1:]) == expected[1:]
    assert keys(pa.chunked_array([other[:2], other[:0], other[2:]])) == expected
    assert keys(other[:0]) == []


def test_values_that_look_alike_differ(keys):
    values = [
        None, 0, 0.0, -0.0, False, "", b"", [], [None], [[]], {"a": None}, {"b": None},
        ["a", "b"], ["ab"], ["ab", ""], DAY, DAY.date(), datetime.timedelta(0),
    ]  # fmt: skip
    found = [keys(pa.array([value]))[0] for value in values]
    found += keys(pa.array(["a", "ab"]), pa.array(["b", ""])) + keys(count=1)
    found += keys(count=1, salt=b"saltn")
    assert len(set(found)) == len(found)


def test_a_column_of_another_length_is_refused(codec):
    with pytest.raises(ValueError, match="3 rows"):
        codec.row_keys([pa.array([1, 2])], 3, b"")
