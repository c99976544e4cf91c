"""Every type that pyarrow reads is taken, at any depth, and gives the values that pyarrow gives."""

import datetime
import decimal

import pyarrow as pa
import pytest
from kit import exactly

import maponce
from maponce import Dataset, Json, LargeList, List, Value
from maponce.exceptions import UnsupportedError

INT, TEXT = Value("int64"), Value("string")
DAY = datetime.date(2024, 2, 29)


def dense(*members):
    codes, places = pa.array([7, 3, 3, 7], pa.int8()), pa.array([0, 0, 1, 1], pa.int32())
    return pa.UnionArray.from_dense(codes, places, list(map(pa.array, members)), ["a", "b"], [7, 3])


def sparse(*members):
    return pa.UnionArray.from_sparse(
        pa.array([0, 1, 1, 0], pa.int8()), list(map(pa.array, members))
    )


def runs(values):
    return pa.RunEndEncodedArray.from_arrays(pa.array([1, 3, 4], pa.int16()), values)


def views(kind):
    mask = pa.array([False, False, True, False])
    return kind.from_arrays([2, 0, 1, 1], [2, 3, 1, 0], pa.array([1, None, 3, 4]), mask=mask)


def codes(values):
    return pa.DictionaryArray.from_arrays(pa.array([1, None, 0, 1], pa.uint8()), values)


def scalars(value, kind, feature=None):
    return pa.array([value, None, value, None], kind), feature or Value(str(kind))


CASES = {
    "list view": (views(pa.ListViewArray), List(INT)),
    "large list view": (views(pa.LargeListViewArray), LargeList(INT)),
    "runs": (runs(pa.array(["a", None, "c"])), TEXT),
    "runs of lists": (runs(pa.array([[1], [], None])), List(INT)),
    "runs of views": (runs(pa.array(["a", "b", None], pa.string_view())), Value("large_string")),
    "dictionary": (codes(pa.array(["a", "b"])), TEXT),
    "dictionary of views": (codes(pa.array(["a", "b"], pa.string_view())), Value("large_string")),
    "dictionary of structs": (codes(pa.array([{"a": 1}, None])), {"a": INT}),
    "dense union": (dense([1, None], ["1", "b"]), Json()),
    "sparse union": (sparse([1, 2, 3, 4], [0.5, 1.0, None, 2.5]), Json()),
    "union of one kind": (dense([1, 2], [3, None]), INT),
    "optional union": (sparse([DAY] * 4, [None] * 4), Value("date32")),
    "interval": scalars((1, 2, 3), pa.month_day_nano_interval()),
    "decimal32": scalars(decimal.Decimal("1.5"), pa.decimal32(5, 1)),
    "decimal256": scalars(decimal.Decimal("1.5"), pa.decimal256(50, 1)),
    "half": scalars(1.5, pa.float16()),
    "date64": scalars(DAY, pa.date64()),
    "time32": scalars(datetime.time(1, 2), pa.time32("s")),
    "offset zone": scalars(datetime.datetime(2024, 1, 1), pa.timestamp("s", "+05:30")),
    "fixed bytes": scalars(b"ab", pa.binary(2), Value("binary")),
    "bytes view": scalars(b"more than twelve bytes", pa.binary_view(), Value("large_binary")),
    "bool8": (pa.array([2, 0, None, 1], pa.int8()).view(pa.bool8()), Value("bool")),
    "no fields": (pa.array([{}, None, {}, {}], pa.struct([])), {}),
}
GAP = pa.array([False, True, False, False])
NESTINGS = {
    "alone": (lambda a: a, lambda f: f),
    "struct": (lambda a: pa.StructArray.from_arrays([a], ["f"], mask=GAP), lambda f: {"f": f}),
    "list": (lambda a: pa.ListArray.from_arrays([0, 1, 2, 2, 4], a, mask=GAP), List),
    "fixed": (lambda a: pa.FixedSizeListArray.from_arrays(a, 1, mask=GAP), lambda f: List(f, 1)),
    "view": (lambda a: pa.ListViewArray.from_arrays([2, 0, 1], [2, 3, 0], a), List),
}


def written(array):
    table = pa.table({"v": array})
    with pa.ipc.new_stream("a.arrow", table.schema) as writer:
        writer.write_table(table)
    return "a.arrow"


@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_pyarrow(name):
    array, feature = CASES[name]
    for nest, nested_feature in NESTINGS.values():
        for given in nest(array), nest(array)[1:], nest(array)[:0]:
            for ds in Dataset(pa.table({"v": given})), Dataset.from_dict({"v": given}):
                assert ds.features["v"] == nested_feature(feature)
                assert exactly(ds["v"][:]) == exactly(given.to_pylist())
                ds.data.table.validate(full=True)


@pytest.mark.parametrize("name", CASES)
def test_each_type_goes_through_a_pipeline(name):
    array, _ = CASES[name]
    expected = array.to_pylist()
    assert Dataset.from_file(written(array))["v"] == expected
    ds = maponce.load_dataset("arrow", data_files="a.arrow", split="train").select([3, 0, 2, 1])
    ds.map(lambda row: {"v": row["v"], "w": row["v"]}).save_to_disk("saved")
    saved = maponce.load_from_disk("saved")
    assert saved["v"] == saved["w"] == [expected[at] for at in (3, 0, 2, 1)]
    assert ds.repeat(2).drop_duplicates()["v"] == ds.unique("v")
    if name not in ("dense union", "interval", "no fields"):  # which have no order
        assert len(ds.sort("v")) == 4


def test_a_union_that_json_cannot_hold_has_a_field_for_each_member():
    ds = Dataset.from_dict({"v": dense([1, 2], [b"x", b"y"])[1:3]})
    assert ds["v"] == [{"a": None, "b": b"x"}, {"a": None, "b": b"y"}]


def test_maps_are_lists_of_entries():
    kind = pa.map_(pa.field("k", pa.string(), False), pa.field("n", pa.string_view()))
    ds = Dataset.from_dict({"v": pa.array([[], [("a", "b")], None], kind)[1:]})
    assert ds["v"] == [[{"key": "a", "value": "b"}], None]


@pytest.mark.parametrize("storage", [pa.string(), pa.large_string(), pa.string_view()])
def test_json_in_any_storage(storage):
    array = pa.ExtensionArray.from_storage(pa.json_(storage), pa.array(["[1]", None], storage))
    assert Dataset(pa.table({"v": array}))["v"] == [[1], None]


def test_fields_of_one_name_are_not_merged():
    twins = pa.StructArray.from_arrays([pa.array([1]), pa.array([2])], ["x", "x"])
    with pytest.raises(UnsupportedError, match="column 'v': two fields are named 'x'"):
        Dataset(pa.table({"v": twins}))
