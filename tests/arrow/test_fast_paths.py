"""Each fast path against the plain one."""

import datetime
import decimal
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from kit import exactly
from strategies import AWKWARD, INTS, JSON_VALUES, TEXTS, UNIFORM_COLUMNS, Text, cuts_of

from maponce import ClassLabel, Features, Json, LargeList, List, Value
from maponce._arrow import buffers
from maponce._arrow.admission import admit, feature_of
from maponce._arrow.convert import MisfitError, Mode, convert, encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import storage_type
from maponce._arrow.gather import Chunks, undictionary
from maponce._arrow.hashing import array_digest
from maponce._arrow.infer import infer
from maponce._arrow.portion import Portion
from maponce._arrow.unify import unify


@given(UNIFORM_COLUMNS)
def test_encoding_agrees_with_pyarrow(values):
    ours, theirs = infer(values), pa.array(values)
    ours.array.validate(full=True)
    assert ours.array.type == theirs.type == storage_type(ours.feature)
    assert exactly(ours.array.to_pylist()) == exactly(theirs.to_pylist())


SMALL = st.sampled_from([0, 1, 128, -(2**31), 2**31, None])


@pytest.mark.parametrize("name", ["input_ids", "attention_mask", "other"])
@given(
    st.one_of(
        st.lists(cell, max_size=3)
        for cell in (SMALL, st.lists(SMALL, max_size=2), st.fixed_dictionaries({"a": SMALL}))
    )
    | UNIFORM_COLUMNS,
    st.sampled_from(
        [None, Value("int32"), Value("int8"), List(Value("int32")), List(Value("int8"), 2)]
    ),
)
def test_small_integers_are_stored_as_if_they_had_gone_through_int64(name, values, preferred):
    quick = Portion.encode(name, values, preferred, False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Portion, "_of_small_integers", lambda *_: None)
        slow = Portion.encode(name, values, preferred, False)
    assert (quick.stored, quick.note()) == (slow.stored, slow.note())
    assert array_digest(quick.array) == array_digest(slow.array)


@given(st.lists(TEXTS | AWKWARD | INTS))
def test_awkward_values_read_back_as_written(values):
    array, feature, exact, *_ = infer(values)
    assume(exact)
    assert json.dumps(decode(array, feature)) == json.dumps(values)


@given(UNIFORM_COLUMNS, st.data())
def test_decoding_agrees_with_pyarrow(values, data):
    array = pa.array(values)
    column = pa.chunked_array([array[a:b] for a, b in cuts_of(data.draw, len(array))], array.type)
    assert exactly(decode(column, feature_of(array.type))) == exactly(array.to_pylist())


@given(UNIFORM_COLUMNS, st.data())
def test_a_digest_ignores_layout(values, data):
    array = pa.array(values)
    padded = pa.concat_arrays([array, array, array])
    parts = [padded[len(array) + a : len(array) + b] for a, b in cuts_of(data.draw, len(array))]
    assert array_digest(pa.chunked_array(parts, array.type)) == array_digest(array)


@given(UNIFORM_COLUMNS, st.randoms())
def test_a_digest_tells_columns_apart(values, random):
    one = pa.array(values)
    other = pa.array(random.sample(values, len(values)), one.type)
    same = array_digest(one) == array_digest(other)
    assert not same or exactly(one.to_pylist()) == exactly(other.to_pylist())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["ab", "c"], ["a", "bc"]),
        ([[1], [2, 3]], [[1, 2], [3]]),
        ([[], None], [None, []]),
        ([0.0], [-0.0]),
        ([{"a": None}, {"a": 1}], [None, {"a": 1}]),
        ([""], [b""]),
        ([decimal.Decimal(1)], [decimal.Decimal(2)]),
    ],
)
def test_a_digest_sees_where_values_end(one, other):
    assert array_digest(pa.array(one)) != array_digest(pa.array(other))


def test_a_digest_ignores_what_stands_under_a_null():
    hidden = pa.array(np.array([1, 99]), mask=np.array([False, True]))
    assert array_digest(hidden) == array_digest(pa.array([1, None]))


@given(UNIFORM_COLUMNS, st.data())
def test_gathering_agrees_with_take(values, data):
    assume(values)
    array = pa.array(values)
    chunks = Chunks([array[a:b] for a, b in cuts_of(data.draw, len(array))], array.type)
    rows = data.draw(st.lists(st.integers(0, len(array) - 1))) * data.draw(st.sampled_from([1, 9]))
    start, stop = data.draw(st.sampled_from(cuts_of(data.draw, len(array))))
    stored = array.to_pylist()
    assert exactly(chunks.take(np.array(rows, int)).to_pylist()) == exactly(
        [stored[r] for r in rows]
    )
    assert exactly(chunks.slice(start, stop).to_pylist()) == exactly(stored[start:stop])


@given(st.lists(JSON_VALUES, max_size=6), st.data())
def test_the_type_of_the_whole_is_the_union_of_its_parts(values, data):
    feature = Value("null")
    for start, stop in cuts_of(data.draw, len(values)):
        feature = unify(feature, infer(values[start:stop]).feature)
    assert feature == infer(values).feature


@given(
    st.lists(st.lists(st.integers(0, 99), max_size=4), min_size=1),
    st.sampled_from(["i2", "u1", "f4", ">i4"]),
)
def test_rows_of_numpy_arrays_agree_with_lists(rows, dtype):
    assume(any(rows))
    found = infer([np.array(row, dtype) for row in rows])
    assert found.feature == List(Value(np.dtype(dtype).name))
    assert found.array.to_pylist() == rows


def test_an_array_is_copied():
    numbers = np.arange(3)
    array = infer(numbers).array
    numbers[0] = 9
    assert array.to_pylist() == [0, 1, 2]


@pytest.mark.parametrize("values", [["a", b"b"], [object()], [1, datetime.date(2020, 1, 1)]])
def test_what_no_type_holds_is_refused(values):
    with pytest.raises(TypeError):
        infer(values)


@pytest.mark.parametrize(
    ("values", "target"),
    [
        ([300], Value("int8")),
        ([-1], Value("uint8")),
        ([1.5], Value("int64")),
        (["1"], Value("int64")),
        ([5], Value("bool")),
        ([1e300], Value("float32")),
        ([2**60 + 1], Value("float64")),
        ([1], Value("string")),
        ([b"x"], Value("string")),
        ([2], ClassLabel(names=["a", "b"])),
        ([[1]], List(Value("int64"), 2)),
    ],
)
def test_values_that_would_change_do_not_fit(values, target):
    array, feature, *_ = infer(values)
    with pytest.raises(MisfitError):
        convert(array, feature, target, Mode.FIT)


def test_declared_features_take_values_of_mixed_kinds():
    assert encode_as(["b", 0, None], ClassLabel(names=["a", "b"])).to_pylist() == [1, 0, None]
    assert encode_as([2**63, 1], Value("uint64")).to_pylist() == [2**63, 1]
    nested = {"x": List(Json())}
    assert decode(encode_as([{"x": [1, 2.5]}, None, {}], nested), nested) == [
        {"x": [1, 2.5]},
        None,
        {"x": None},
    ]


@pytest.mark.parametrize(
    ("array", "feature"),
    [
        (pa.array(["a", None, "a"]).dictionary_encode(), Value("string")),
        (pa.array(["a"], pa.string_view()), Value("large_string")),
        (pa.array([b"ab"], pa.binary(2)), Value("binary")),
        (
            pa.array([["a"], None], pa.large_list(pa.string_view())),
            LargeList(Value("large_string")),
        ),
        (
            pa.array([[1, 2], None], pa.list_(pa.field("e", pa.int8(), False), 2)),
            List(Value("int8"), 2),
        ),
        (
            pa.array([{"a": 1}, None], pa.struct([pa.field("a", pa.int8(), False)])),
            {"a": Value("int8")},
        ),
    ],
)
def test_foreign_arrow_types_keep_their_values(array, feature):
    admitted = admit(array)
    admitted.validate(full=True)
    assert (feature_of(array.type), admitted.type) == (feature, storage_type(feature))
    assert admitted.to_pylist() == array.to_pylist()


def test_features_survive_a_schema():
    features = Features(
        {
            "a": [ClassLabel(names=["x"])],
            "b": {"c": Json(), "_type": Value("timestamp[ms, tz=UTC]")},
            "d": Value("decimal128(5, 2)"),
        }
    )
    assert Features.from_arrow_schema(features.arrow_schema) == features
    assert Features.from_dict(json.loads(json.dumps(features.to_dict()))) == features


@given(st.lists(TEXTS | st.text("ab\0 ") | st.just(Text("sub")), min_size=1))
def test_text_agrees_with_pyarrow(values):
    array = infer(values).array
    array.validate(full=True)
    assert array.equals(pa.array(values))


@given(
    st.sampled_from(
        [st.text("ab"), TEXTS, st.binary(), st.lists(INTS), st.lists(JSON_VALUES)]
    ).flatmap(lambda kind: st.lists(kind, min_size=2))
)
def test_a_subclass_with_its_own_length_moves_nothing_into_the_next_row(values):
    kind = type(values[0])
    odd = [type("Odd", (kind,), {"__len__": lambda _: 1})(values[0]), *values[1:]]
    plain = infer(values)
    assert infer(odd).array.equals(plain.array)
    assert encode_as(odd, plain.feature, Mode.WIDEN).equals(plain.array)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x, x], lambda x: {"in": [x]}])
def test_repeated_rows_are_split_before_an_array_overflows(monkeypatch, wrap):
    values = [wrap("a" * 40), wrap("b" * 30)]
    array, rows = pa.array(values), np.array([0, 1] * 6)
    coded = pa.DictionaryArray.from_arrays(pa.array(rows), array)
    monkeypatch.setattr(buffers, "MAX_OFFSET", 100)
    for parts in (Chunks([array], array.type).take(rows).chunks, undictionary(coded)):
        assert [value for part in parts for value in part.to_pylist()] == values * 6
        assert max(map(len, parts)) <= 3
