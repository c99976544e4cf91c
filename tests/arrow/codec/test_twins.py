"""The extension against its twin in Python, and both against the general path of `infer`."""

import copy
import datetime
import decimal
import gc
import itertools
from collections import OrderedDict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kit import exactly
from strategies import AWKWARD, FLOATS, INTS, TEXTS, UNIFORM_COLUMNS, Text, cuts_of

from maponce._arrow import codec as chosen
from maponce._arrow import infer as inference
from maponce._arrow.codec import compiled, plain

LEAVES = AWKWARD | INTS | FLOATS | TEXTS | st.sampled_from([2**63, -(2**63), b"", bytearray(b"a")])
KEYS = st.sampled_from(["a", "b", "é", "\ud800", Text("a"), 1])
ANYTHING = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(KEYS, inner, max_size=2)
        | st.dictionaries(KEYS, inner, max_size=1).map(OrderedDict)
    ),
    max_leaves=4,
)
OTHER_TYPES = [
    pa.array([0, None, 2**18 - 1, 2**18, 2**64 - 1], pa.uint64()),
    pa.array([[-128, 127], [], None, [0]], pa.list_(pa.int8())),
    pa.array([[-(2**15)], [5] * 3000], pa.large_list(pa.int16())),
    pa.array([[2**32 - 1], [None]], pa.list_(pa.uint32())),
    pa.array([[-(2**31), 7] * 2000, [1]], pa.list_(pa.int32())),
    pa.array([[0.1, -0.0] * 3000, None, [float("nan")] * 6000], pa.list_(pa.float32(), 6000)),
    pa.array([[], None, []], pa.list_(pa.int8(), 0)),
    pa.array(["é" * 9000, None, "", "a" * 16_350], pa.large_string()),
    pa.array([b"\xff" * 40_000, None, b""], pa.large_binary()),
    pa.array([b"abc", None, b"\xff\0\0"], pa.binary(3)),
    pa.array([{}, None, {}], pa.struct([])),
    pa.array(np.array([0.5, 2], np.float16)),
    pa.array([{"at": datetime.datetime(2020, 1, 2), "n": [1]}, None]),
    pa.array([decimal.Decimal("1.50"), None]),
    pa.array(["a", None, "a"]).dictionary_encode(),
]
PLAIN_COLUMNS = UNIFORM_COLUMNS.map(
    lambda values: pa.array(values).to_pylist()
)  # keys in one order
ARRAYS = UNIFORM_COLUMNS.map(pa.array) | st.sampled_from(OTHER_TYPES)


def spoil(draw, value):
    """Return a copy with one part replaced, at any depth."""
    if isinstance(value, list | dict) and value and draw(st.integers(0, 3)):
        place = draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
        value = copy.copy(value)
        value[place] = spoil(draw, value[place])
        return value
    if isinstance(value, int) and draw(st.booleans()):
        return draw(st.sampled_from([float(value), bool(value), value + 1, int(str(int(value)))]))
    return draw(ANYTHING)


@st.composite
def nearly_uniform(draw):
    values = draw(PLAIN_COLUMNS.filter(len))
    at = draw(st.integers(0, len(values) - 1))
    return [*values[:at], spoil(draw, values[at]), *values[at + 1 :]]


@st.composite
def columns(draw):
    """An array cut into chunks, which are slices that start anywhere."""
    array = draw(ARRAYS)
    padded = pa.concat_arrays([array] * 3)
    cuts = cuts_of(draw, len(array))
    return pa.chunked_array([padded[len(array) + a : len(array) + b] for a, b in cuts], array.type)


def stored(array):
    """The bytes that a shard would hold."""
    array.validate(full=True)
    return str(array.type), pa.record_batch([array], ["x"]).serialize().to_pybytes()


def test_the_extension_is_in_use():
    """Fails where no compiler built it, so that CI cannot pass on the twin alone."""
    assert chosen.description() == "compiled codec"
    assert chosen.encode is compiled.encode


@given(PLAIN_COLUMNS)
def test_plain_values_are_never_declined(codec, values):
    assert codec.encode(values).type == pa.array(values).type


@pytest.mark.parametrize("source", [PLAIN_COLUMNS, nearly_uniform(), st.lists(ANYTHING)])
@given(st.data())
def test_encoding_gives_the_same_bytes(source, data):
    values = data.draw(source)
    fast, slow = compiled.encode(values), plain.encode(values)
    assert (fast is None) == (slow is None)
    if fast is not None:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(chosen, "encode", lambda values: None)
            general = inference.infer(values)
        assert stored(fast) == stored(slow) == stored(general.array)
        assert inference.infer(values)[1:] == general[1:]


EDGES = [sign * 2**bits + step for sign in (-1, 1) for bits in (7, 31, 63) for step in (-1, 0)]


@pytest.mark.parametrize("width", [1, 4, 8])
@given(st.lists(st.lists(st.sampled_from([0, -1, None, *EDGES]), max_size=2), max_size=2))
def test_integers_take_the_width_that_is_asked_for_or_are_declined(codec, width, lists):
    values = [{"ids": [1]}, *({"ids": ids} for ids in lists)]
    bound = 2 ** (8 * width - 1)
    array = codec.encode(values, width)
    if all(-bound <= (n or 0) < bound for ids in lists for n in ids):
        assert array.type == pa.struct({"ids": pa.list_(pa.type_for_alias(f"int{8 * width}"))})
        assert array.to_pylist() == values
        assert stored(array) == stored(plain.encode(values, width))
    else:
        assert array is None


@pytest.mark.parametrize(
    "values",
    [[1, True], [True, 1], [1, 0.5], [0.5, 1], [2**63], ["\ud800"], ["a", Text("b")], [b"", ""],
     [{}], [{"a": 1}, {}], [{"a": 1}, {Text("a"): 1}], [{"\ud800": 1}], [[1], [[1]]]],
)  # fmt: skip
def test_values_that_need_thought_are_declined(codec, values):
    assert codec.encode(values) is None


@given(st.lists(st.text(st.sampled_from("a\0\x7f\x80\xff\u0100\u07ff\u0800\uffff\U00010000"))))
@example(
    ["plain for a while" * n + last for n in range(9) for last in ("", "é", "€", "\U0010ffff")]
)
@example(["a" * 8190, "", "bé", "c" * 8192, "é", "d" * 20_000 + "ÿ", "", "é" * 9, "e"])
def test_text_of_every_width_comes_back(codec, texts):
    array = codec.encode(["", *texts])[1:]
    assert array.cast(pa.binary()).to_pylist() == [text.encode() for text in texts]
    assert codec.decode(array) == texts
    assert codec.decodes_to(array, texts)
    assert codec.decodes_to(array, [text.replace("\xff", "\xfe") for text in texts]) == (
        "\xff" not in "".join(texts)
    )


def test_a_list_that_holds_itself_is_declined(codec):
    values = []
    values.append(values)
    assert codec.encode(values) is None


@given(columns())
def test_decoding_gives_the_same_values(column):
    values = compiled.decode(column)
    assert exactly(values) == exactly(plain.decode(column))
    assert compiled.decodes_to(column, values) and plain.decodes_to(column, values)


@given(columns(), st.data())
def test_the_same_changes_are_noticed(column, data):
    values = spoil(data.draw, column.to_pylist())
    values = values if type(values) is list else [values]
    assert compiled.decodes_to(column, values) == plain.decodes_to(column, values)


@pytest.mark.parametrize(
    ("was", "now"),
    [(1, True), (1, 1.0), (0.0, -0.0), ("a", Text("a")), ("a", "\ud800"), ("a", b"a"), ([1], (1,)),
     ([1], [1, 1]), ({"a": 1, "b": 1}, {"b": 1, "a": 1}), (2**40, 2**40 + 1), (None, 0)],
)  # fmt: skip
def test_an_equal_value_of_another_kind_is_a_change(codec, was, now):
    assert codec.decodes_to(pa.array([[was]]), [[was]])
    assert not codec.decodes_to(pa.array([[was]]), [[now]])


@given(columns(), st.binary(max_size=3), st.data())
def test_the_keys_are_the_same(column, salt, data):
    numbers = pa.array(range(len(column)), pa.int64())
    other = pa.chunked_array([numbers[a:b] for a, b in cuts_of(data.draw, len(column))], pa.int64())
    for given_columns in ([column], [other, column, numbers]):
        keys = [twin.row_keys(given_columns, len(column), salt) for twin in (compiled, plain)]
        assert np.array_equal(*keys)


@given(columns().filter(len), st.data())
def test_gathering_gives_the_same_rows(column, data):
    rows = np.array(data.draw(st.lists(st.integers(0, len(column) - 1), min_size=1)))
    fast, slow = (twin.Gatherer(column.chunks).take(rows) for twin in (compiled, plain))
    assert stored(fast) == stored(slow)
    values = column.to_pylist()
    assert exactly(fast.to_pylist()) == exactly([values[row] for row in rows])


@pytest.mark.parametrize("row", [-1, 3, 2**62])
def test_a_row_outside_the_column_is_refused(codec, row):
    with pytest.raises(IndexError):
        codec.Gatherer([pa.array([1]), pa.array([2, 3])]).take(np.array([0, row]))


@given(st.lists(st.dictionaries(KEYS, LEAVES, max_size=2), max_size=3) | st.lists(ANYTHING))
def test_rows_become_the_same_columns_and_back(rows):
    found = compiled.columns_of(rows)
    assert exactly(found) == exactly(plain.columns_of(rows))
    if found is not None:
        back = [twin.rows_of(list(found), list(found.values())) for twin in (compiled, plain)]
        assert exactly(back[0]) == exactly(back[1])
        assert back[0] == (rows if found else [])


@given(st.lists(LEAVES), st.lists(LEAVES), st.booleans())
def test_objects_are_compared_by_identity(codec, these, those, copied):
    those = list(these) if copied else those
    assert codec.same_objects(these, those) == (list(map(id, these)) == list(map(id, those)))


@given(ANYTHING)
def test_the_same_parts_are_copied(value):
    def values():
        yield value  # which is still held here
        yield [{"new": [value]}]

    fast, slow = (
        twin.take_copies(values(), 3, lambda other: [other]) for twin in (compiled, plain)
    )
    assert exactly(fast) == exactly(slow)


def test_values_are_taken_as_they_are_when_they_come(codec):
    def refill():
        whole = {"a": [{"b": []}]}
        for n in itertools.count():
            whole["a"][0]["b"][:] = [n]
            yield whole
            yield {"a": [{"b": whole["a"][0]["b"]}]}

    values = refill()
    assert codec.take_copies(values, 3, None) == [{"a": [{"b": [n]}]} for n in (0, 0, 1)]
    assert next(values) == {"a": [{"b": [1]}]}


def test_lists_that_change_while_they_are_read_do_no_harm(codec):
    """The collector can run any code at any allocation, and so can a key's `__hash__`."""

    class Meddler:
        def __hash__(self):
            meddle()
            return 0

    def meddle(*_):
        for row in rows[-3:]:
            row["ids"].clear()
        del rows[-3:]

    def fresh():
        return [{"name": f"row {n}", "ids": list(range(n)), "more": [[n]]} for n in range(300)]

    rows, thresholds = fresh(), gc.get_threshold()
    gc.callbacks.append(meddle)
    gc.set_threshold(1)
    try:
        array = compiled.encode(rows)
        rows = [{"ids": [n]} for n in range(3000)]
        (copied,) = codec.take_copies(iter([rows]), 1, None)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(meddle)
    array.validate(full=True)
    assert all(row["ids"] in ([], list(range(n))) for n, row in enumerate(array.to_pylist()))
    assert all(row["ids"] in ([], [n]) for n, row in enumerate(copied))

    key, rows = Meddler(), []
    rows = [{key: n, "ids": []} for n in range(300)]
    found = codec.columns_of(rows)[key]
    assert found and found == list(range(len(found)))
