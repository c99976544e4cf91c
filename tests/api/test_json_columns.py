"""A `Json` column is announced when it is an accident, and is treated by its values."""

import warnings

import numpy as np
import pyarrow.parquet as pq
import pytest
from kit import exactly, load, write_rows
from PIL import Image as Pillow

import maponce
from maponce import ClassLabel, Dataset, DatasetDict, Json, List, Value, concatenate_datasets
from maponce._engine import tuning
from maponce._view import json_values
from maponce.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("error::maponce.exceptions.DataWarning")

TEXT, INT, FLOAT = Value("string"), Value("int64"), Value("float64")
STRAYS = ["a", "b", 4, "c", None, 5.5]
USER = {"role": "user", "content": "hi"}
TOOL = {"role": "tool", "content": "ok", "name": "f"}


def column(values, feature=None):
    return Dataset.from_dict({"v": values}, features={"v": feature or Json()})


def loaded(values, name="rows.jsonl"):
    write_rows([{"v": value} for value in values], name)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return load(name)


def from_file(values):
    write_rows([{"v": value} for value in values], "rows.jsonl")
    return maponce.load_dataset("json", data_files="rows.jsonl", split="train")


def from_generator(values):
    return Dataset.from_generator(lambda: ({"v": value} for value in values))


def from_pandas(values):
    import pandas

    return Dataset.from_pandas(pandas.DataFrame({"v": values}))


def numbered(values):
    return Dataset.from_dict({"n": range(len(values))})


MAKERS = [
    from_file,
    from_generator,
    from_pandas,
    lambda values: Dataset.from_dict({"v": values}),
    lambda values: Dataset.from_list([{"v": value} for value in values]),
    lambda values: numbered(values).add_column("v", values),
    lambda values: numbered(values).map(lambda row: {"v": values[row["n"]]}),
]


@pytest.mark.parametrize("make", MAKERS)
def test_mixed_kinds_are_announced_with_their_rows(make):
    for _ in "miss", "hit":
        with pytest.warns(DataWarning, match="'v' holds text, but also numbers in rows 2, 5") as w:
            assert make(STRAYS)["v"] == STRAYS
        assert [warning.filename for warning in w] == [__file__]


def test_late_nested_and_numerous_strays_are_found(monkeypatch):
    monkeypatch.setattr(json_values, "_SCAN_BYTES", 2000)
    values = [{"tags": ["x", 1 if n >= 990 else "y"]} for n in range(1000)]
    with pytest.warns(DataWarning, match=r"'v.tags\[\]'.* rows 990, 991, 992, 993, 994 and 5 more"):
        from_file(values)
    with pytest.warns(DataWarning, match="holds dicts, but also text in row 500"):
        from_file([{"a": 1}] * 500 + ["oops"])


def test_kinds_that_differ_between_splits_are_announced():
    loaded(["a", "b"], "a.jsonl"), loaded([1], "b.jsonl")
    with pytest.warns(DataWarning, match="numbers in row 0 of split 'test'"):
        maponce.load_dataset("json", data_files={"train": "a.jsonl", "test": "b.jsonl"})


def test_what_is_json_by_choice_or_by_nature_is_not_announced():
    parts = {"role": "user", "content": [{"type": "text", "text": "hi"}]}
    assert from_file([[USER, TOOL]]).features["v"] == List(Json())
    assert from_file([[USER, parts]]).features["v"] == List({"role": TEXT, "content": Json()})
    assert from_file([1, 2**64]).features["v"] == Json()
    assert column(STRAYS).map(lambda row: {"v": row["v"] or 0})["v"][4] == 0
    assert Dataset.from_dict({"v": STRAYS}, on_mixed_types="use_json")["v"] == STRAYS


@pytest.mark.parametrize("make", [column, loaded])
@pytest.mark.parametrize(
    ("values", "feature"),
    [
        (['say "hi"\n', None], TEXT),
        ([10, 9], INT),
        ([True, False], Value("bool")),
        ([[1.5], []], List(FLOAT)),
        ([{"a": 1}, {"a": 2}], {"a": INT}),
        ([{"a": 1}, {"b": 2}], Json()),
        ([{"a": 1}, {"a": "x"}], Json()),
        ([2**53 + 1, 0.5], Json()),
        (["\ud800"], Json()),
        ([None], Json()),
    ],
)
def test_a_cleaned_column_gets_the_type_of_its_values(make, values, feature):
    stray = 7 if isinstance(values[0], str | None) else "n/a"
    dirty = make([*values, stray, [stray, {}]])
    is_clean = lambda value: value not in (stray, [stray, {}])  # noqa: E731
    filtered = dirty.filter(is_clean, input_columns="v")
    mapped = dirty.map(lambda row: {"v": row["v"] if is_clean(row["v"]) else None})
    assert filtered.features["v"] == mapped.features["v"] == feature
    assert exactly(filtered["v"][:]) == exactly(mapped["v"][:-2]) == exactly(values)


def test_a_cleaned_column_is_plain_to_other_readers_and_a_hit_scans_only_a_sample(monkeypatch):
    dirty = loaded(["fine"] * 1000 + [12])
    clean = lambda row: {"v": str(row["v"])}  # noqa: E731
    dirty.map(clean).to_parquet("out.parquet")
    assert pq.read_table("out.parquet")["v"].to_pylist()[-2:] == ["fine", "12"]
    scanned, scan = [], json_values._scan
    monkeypatch.setattr(json_values, "_scan", lambda t, p: scanned.append(len(t)) or scan(t, p))
    assert dirty.map(clean).features["v"] == TEXT
    assert 0 < max(scanned) < 1000


def test_splits_are_retyped_together():
    splits = DatasetDict(train=column(["a", 1]), test=column(["b"]))
    types = lambda splits: [split.features["v"] for split in splits.values()]  # noqa: E731
    assert types(splits.map(lambda row: {"w": 1})) == [Json(), Json()]
    assert types(splits.map(lambda row: {"v": str(row["v"])})) == [TEXT, TEXT]


def test_dicts_stay_json_unless_they_were_cleaned():
    tools = column([[{"name": "f"}], [{"name": "g"}]], List(Json()))
    assert tools.filter(lambda row: row["v"][0]["name"] == "f").features == tools.features
    assert tools.map(lambda row: {**row, "n": len(row["v"])}).features["v"] == List(Json())
    emptied = lambda row: {"v": [{"name": ""}]}  # noqa: E731
    assert tools.map(emptied, features=tools.features).features == tools.features
    assert tools.map(emptied).features["v"] == List({"name": TEXT})


def test_sorting():
    numbers = column([10, None, 9.5, 2**70, float("nan"), -1])
    assert exactly(numbers.sort("v")["v"][:]) == f"[-1, 9.5, 10, {2**70}, nan, None]"
    assert exactly(numbers.sort("v", True, "at_start")["v"][:3]) == f"[None, nan, {2**70}]"
    assert column(["a!", "a", 'a"', "a\n"]).sort("v")["v"] == ["a", "a\n", "a!", 'a"']
    nested = column([{"k": 10}, {"k": 9}], {"k": Json()})
    assert nested.sort("v")["v"]["k"] == [9, 10]
    with pytest.raises(TypeError, match="holds text, but also numbers in rows 2, 5"):
        column(STRAYS).sort("v")


def test_casts():
    mixed = column(['say "hi"\n', 4, 1.0, True, None, {"a": "é"}])
    texts = ['say "hi"\n', "4", "1.0", "true", None, '{"a":"é"}']
    assert mixed.cast_column("v", TEXT)["v"] == texts
    assert column([["a", 1]], List(Json())).cast_column("v", List(TEXT))["v"] == [["a", "1"]]
    assert column(["12", 4]).cast_column("v", INT)["v"] == [12, 4]
    assert column(["yes", 0]).cast_column("v", ClassLabel(names=["no", "yes"]))["v"] == [1, 0]
    assert column(["b", 1, "b"]).class_encode_column("v").features["v"].names == ["1", "b"]
    with pytest.raises(ValueError, match="cannot cast the column 'v'"):
        mixed.cast_column("v", INT)


def test_equal_values_are_equal_however_they_are_spelled():
    ds = column([{"a": 1, "b": 2}, {"b": 2.0, "a": 1}, 1, 1.0, True, "1", None])
    assert exactly(ds.unique("v")) == exactly([{"a": 1, "b": 2}, 1, True, "1", None])
    assert list(map(len, ds.batch(by_column="v")["v"])) == [2, 2, 1, 1, 1]


@pytest.mark.parametrize("make", [column, loaded])
def test_flattening(make):
    ds = make([{"a": 1, "in": {"x": [1]}}, None, {"b": "x", "in": {"y": {}}, "a": "one"}])
    assert ds.flatten()[:] == {
        "v.a": [1, None, "one"],
        "v.in.x": [[1], None, None],
        "v.in.y": [None, None, {}],
        "v.b": [None, None, "x"],
    }
    assert ds.flatten().features["v.b"] == TEXT
    assert ds.flatten(max_depth=2)["v.in"] == [{"x": [1]}, None, {"y": {}}]
    assert ds.flatten(max_depth=1).features == ds.features
    assert ds["v"]["in"]["x"] == [[1], None, None]


def test_flattening_splits_and_strays():
    splits = DatasetDict(train=column([{"a": 1}]), test=column([{"b": 2}])).flatten()
    assert splits["train"].features == splits["test"].features == {"v.a": INT, "v.b": INT}
    with pytest.warns(DataWarning, match="text in row 2, so it is not flattened"):
        assert column([{"a": 1}, {"a": 2}, "x"]).flatten().column_names == ["v"]
    with pytest.raises(ValueError, match="over 10,000 columns"):
        column([{str(n): 1} for n in range(10_001)]).flatten()


def test_numbers_become_arrays():
    ds = column([[1, 2], [3, 4.5], 7, "x", {"ids": [1], "t": "a"}, [[1], [2]]]).with_format("np")
    assert ds[:2]["v"].tolist() == [[1, 2], [3, 4.5]] and ds[:2]["v"].dtype == np.float32
    cells = [row["v"] for row in ds]
    assert [np.shape(cells[at]) for at in (0, 2, 5)] == [(2,), (), (2, 1)]
    assert cells[0].dtype == cells[2].dtype == cells[4]["ids"].dtype == np.int64
    assert (cells[3], cells[4]["t"]) == ("x", "a")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([[USER]], [[USER, TOOL]]),
        ([[USER]], [[TOOL]]),
        ([[USER]], [[{"role": "user", "content": [{"type": "text", "text": "hi"}]}]]),
        ([{"a": 1}], [{"a": 1}, {"b": 2}]),
        (["a"], ["b", 1]),
    ],
)
def test_what_loads_together_also_concatenates(first, second):
    parts = [loaded(first, "a.jsonl"), loaded(second, "b.jsonl")]
    assert concatenate_datasets(parts)["v"] == first + second
    assert concatenate_datasets(parts[::-1])["v"] == second + first


def test_differing_kinds_concatenate_only_from_files():
    with pytest.warns(DataWarning, match="numbers in row 2"):
        both = concatenate_datasets([loaded(["a", "b"], "a.jsonl"), loaded([1], "b.jsonl")])
    assert both["v"] == ["a", "b", 1]
    for other in column([1], INT), column([1], ClassLabel(2)), column(["[]"], Json(decode=False)):
        with pytest.raises(ValueError, match="cast one of them first"):
            concatenate_datasets([column(["a"], TEXT), other])


def chat(number):
    parts = [{"type": "image", "image": Pillow.new("L", (2, 1), number)}, {"type": "text"}]
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]


def shown(chats):
    return [(a["content"], b["content"][0]["image"].tobytes(), b["content"][1]) for a, b in chats]


@pytest.mark.parametrize("make", MAKERS[1:])
def test_chats_mix_text_with_images(make):
    chats = [chat(1), chat(2)]
    ds = make(chats)
    ds.save_to_disk("saved")
    echoed = ds.map(lambda row: {"v": [{**turn, "extra": 1} for turn in row["v"]]})
    for each in ds, maponce.load_from_disk("saved"), echoed, ds.filter(lambda row: True):
        assert shown(each["v"]) == shown(chats)
    undecoded = ds.to_list()
    assert undecoded[0]["v"][1]["content"][0]["image"]["bytes"].startswith(b"\x89PNG")
    assert Dataset.from_list(undecoded).to_list() == undecoded


def test_text_and_images_may_come_in_different_pieces(monkeypatch):
    monkeypatch.setattr(tuning, "PIECE_SECONDS", 0)
    turns = chat(7)[::-1]
    ds = numbered(turns).map(lambda row: {"v": [turns[row["n"]]]}, writer_batch_size=1)
    assert shown([[ds[1]["v"][0], ds[0]["v"][0]]]) == shown([chat(7)])


def test_an_object_that_only_looks_like_an_attachment_stays():
    values = [{"$maponce.image": "not base64!"}, {"$maponce.bytes": 1}, "$maponce.image"]
    assert column(values)["v"] == values


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("format", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize(
    ("values", "feature"),
    [(['say "hi"', 4, None], Json()), ([[USER], [TOOL, USER], []], List(Json()))],
)
def test_a_map_over_frames_hands_the_values_on(values, feature, format, declared):
    ds = column(values, feature).with_format(format)
    features = ds.features if declared else None
    mapped = ds.map(lambda frame: frame[:2], batched=True, features=features)
    assert mapped.features == ds.features and mapped.with_format(None)["v"] == values[:2]


def test_text_that_a_frame_makes_of_json_is_text():
    ds = column(["1", "2"]).with_format("polars")
    stripped = ds.map(lambda frame: frame.select(frame["v"].str.strip_chars('"')), batched=True)
    assert stripped.with_format(None)["v"] == ["1", "2"]


def test_objects_in_a_frame():
    import pandas

    frame = pandas.DataFrame({"v": [USER, TOOL, np.nan]})
    assert Dataset.from_pandas(frame, features={"v": Json()})["v"] == [USER, TOOL, None]
    months = pandas.DataFrame({"v": pandas.PeriodIndex(["2020-01", None], freq="M")})
    assert Dataset.from_pandas(months)["v"] == ["2020-01", None]
    mix = lambda frame: frame.assign(v=pandas.Series(["a", 1]))  # noqa: E731
    with pytest.warns(DataWarning, match="numbers in row 1"):
        mixed = numbered("ab").with_format("pandas").map(mix, batched=True)
    assert mixed.with_format(None)["v"] == ["a", 1]
