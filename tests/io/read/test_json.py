import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maponce._arrow.features import ClassLabel, Json, List, Value
from maponce._arrow.schema import Features
from maponce._io.files import problems
from maponce._io.read.json.blocks import parse_block
from maponce.exceptions import DatasetGenerationError, MaponceWarning

ROWS = [{"n": n, "day": "2024-03-14", "x": 0.1234567890123456, "s": "猫\u2028"} for n in range(6)]


def as_lines(rows, **options):
    return "".join(json.dumps(row, ensure_ascii=False, **options) + "\n" for row in rows)


SAVED_AS = {
    "lines": as_lines(ROWS),
    "mark and crlf": as_lines(ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": as_lines(ROWS).replace("\n", "\r"),
    "utf-16": as_lines(ROWS).encode("utf-16"),
    "blank lines": "\n" + as_lines(ROWS).replace("\n", "\n \n"),
    "joined with their marks": b"".join(as_lines([row]).encode("utf-8-sig") for row in ROWS),
    "indented objects": as_lines(ROWS, indent=2),
    "no line ends": as_lines(ROWS).replace("\n", ""),
    "array": json.dumps(ROWS, ensure_ascii=False),
    "indented array": "\n " + json.dumps(ROWS, indent=2),
    "trailing comma": json.dumps(ROWS)[:-1] + ",]",
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("small", [False, True])
def test_files_as_people_save_them(load, request, content, small):
    if small:
        request.getfixturevalue("small_blocks")
    assert repr(load.rows("t.json", content)) == repr(ROWS)


@pytest.mark.parametrize(
    ("early", "late", "feature"),
    [
        (1, 2.5, Value("float64")),
        (None, "2024-03-14", Value("string")),
        ([], [None, 1], List(Value("int64"))),
        (1, "one", Json()),
        (1, True, Json()),
        (1, 2**64 - 1, Json()),
        (2**53 + 1, 0.5, Json()),
        (0.5, 2**53 + 1, Json()),
        ({"a": 1, "b": 2}, {"a": 1}, Json()),
        ([{"a": 1}], [{"a": 1, "b": None}], List(Json())),
        ({"a": 1}, {"a": None}, {"a": Value("int64")}),
        ("a", "\ud800", Json()),
    ],
)
def test_a_type_that_changes_late(load, small_blocks, early, late, feature):
    rows = [{"v": early}] * 30 + [{"v": late}] + [{"v": early}] * 10
    table = load.table("t.jsonl", "\n".join(map(json.dumps, rows)))
    assert table.features == {"v": feature}
    assert load.rows_of(table) == rows


def test_a_key_that_comes_late_is_a_column(load, small_blocks):
    rows = load.rows("t.jsonl", as_lines([{"a": 1}] * 30 + [{"b": 2}]))
    assert rows == [{"a": 1, "b": None}] * 30 + [{"a": None, "b": 2}]


@pytest.mark.parametrize("data", [[{"a": 1}, {"a": 2}], {"a": [1, 2]}, {"a": {"0": 1, "1": 2}}])
def test_field(load, small_blocks, data):
    content = json.dumps({"other": [{"b": 1}], "version": 1234.5, "data": data, "last": {}})
    assert load.rows("t.json", content, field="data") == [{"a": 1}, {"a": 2}]
    with pytest.raises(DatasetGenerationError, match=r"no field 'rows'.*'data'"):
        load.table("t.json", content, field="rows")


def test_bare_values_make_a_text_column(load, small_blocks):
    assert load.rows("t.json", '["a", null]') == [{"text": "a"}, {"text": None}]
    numbers = [n * 1234.5678e-9 for n in range(1, 30)]
    assert load.column("t.json", json.dumps(numbers)) == repr(numbers)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n' * 30 + "{'a': 2}\n", "line 31: this is not valid JSON"),
        ('{"a": 1}\r\n' * 30 + '{"a": ', "line 31: .*ends in the middle"),
        ('[\n{"a": 1},\n{"a": 2}', "line 3: .*ends in the middle"),
        ('{"a": 1}\n{"a": "x\n{"a": 3}\n', "line 2: this is not valid JSON"),
        ('{"a": 1}\n"loose"\n', "line 2: objects are mixed"),
        ("[1, 2]\n[3, 4]\n", "line 2: more follows"),
        ('{"a": null}\n' * 9 + '{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "line 10: .*nested"),
        ('{"a":' + "[" * 300 + "]" * 300 + "}", "line 1: .*limit of 200 levels"),
    ],
    ids=range(8),
)
def test_errors_name_the_line(load, small_blocks, content, message):
    with pytest.raises(DatasetGenerationError, match=rf"t\.json, {message}"):
        load.table("t.json", content)


def test_values_deeper_than_arrow_allows_read_back_as_written(load):
    content = '{"a":' + "[" * 150 + "]" * 150 + "}"
    assert load.rows("t.json", content) == [json.loads(content)]


def test_a_value_over_the_limit_is_refused(load, small_blocks, monkeypatch):
    monkeypatch.setattr(problems, "MAX_RECORD_BYTES", 1000)
    assert len(load.table("t.json", json.dumps(ROWS * 50))) == 300
    with pytest.raises(DatasetGenerationError, match="line 2: this value is over the limit"):
        load.table("t.json", as_lines([{"a": ""}, {"a": "x" * 2000}]))


def test_a_repeated_key_gives_a_warning(load):
    with pytest.warns(MaponceWarning, match=r"line 2: .*\['a'\] twice"):
        assert load.column("t.json", '{"a": 0}\n{"a": 1, "a": 2}') == "[0, 2]"


def test_features(load):
    features = {"id": Value("string"), "y": ClassLabel(names=["no", "yes"]), "z": Value("int8")}
    content = as_lines([{"y": "yes", "id": 1}, {"y": "no", "id": "b"}, {"id": {"c": 1}}])
    assert load.rows("t.jsonl", content, features=features) == [
        {"id": "1", "y": 1, "z": None},
        {"id": "b", "y": 0, "z": None},
        {"id": '{"c":1}', "y": None, "z": None},
    ]
    with pytest.raises(DatasetGenerationError, match="row 4: the column 'y' has 'maybe'"):
        load.table("t.jsonl", content + '{"y": "maybe"}', features=features)
    with pytest.raises(DatasetGenerationError, match=r"features= lacks the columns \['more'\]"):
        load.table("t.jsonl", content + '{"more": 1}', features=features)


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from([0, -1, 2**53 + 1, 2**63, -(2**63), 10**30, "2024-03-14", "", "é\0"]),
    st.floats(allow_nan=False),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
FEATURES = st.recursive(
    st.sampled_from(["null", "bool", "int64", "float64", "string"]).map(Value),
    lambda inner: inner.map(List) | st.dictionaries(st.sampled_from("ab"), inner, min_size=1),
    max_leaves=3,
)


def nearly_of(feature):
    if isinstance(feature, dict):
        fitting = st.fixed_dictionaries({key: nearly_of(inner) for key, inner in feature.items()})
    elif isinstance(feature, List):
        fitting = st.lists(nearly_of(feature.feature), max_size=3)
    else:
        fitting = {
            "null": st.none(),
            "bool": st.booleans(),
            "int64": st.integers(-(2**63), 2**63),
            "float64": st.floats(-1e9, 1e9) | st.integers(-9, 9),
            "string": st.text(max_size=3),
        }[feature.dtype]
    return st.integers(0, 9).flatmap(lambda draw: fitting if draw < 9 else VALUES)


@given(st.data(), FEATURES)
def test_pyarrow_takes_only_what_it_parses_as_python_does(data, feature):
    rows = [{"v": v} for v in data.draw(st.lists(nearly_of(feature), min_size=1, max_size=4))]
    if (table := parse_block(as_lines(rows).encode(), Features(v=feature))) is not None:
        assert table.to_pylist() == rows
        assert table.schema == Features(v=feature).arrow_schema


def test_pyarrow_takes_ordinary_lines():
    features = Features(n=Value("float64"), s=Value("null"), m=List({"a": Value("string")}))
    table = parse_block(b'{"n": 1, "m": [{"a": "2024-03-14"}, {"a": null}]}\n', features)
    assert table.to_pylist() == [{"n": 1.0, "s": None, "m": [{"a": "2024-03-14"}, {"a": None}]}]
    assert parse_block(b'{"m": [{"a": "\\"a\\":"}, {}]}\n', features) is None


@given(st.lists(VALUES, min_size=1, max_size=12))
def test_rows_do_not_depend_on_where_blocks_are_cut(load, monkeypatch, values):
    rows = [{"v": value} for value in values]
    whole = load.parse("t.json", json.dumps(rows))
    with monkeypatch.context() as patch:
        patch.setattr("maponce._io.read.lines.BLOCK_BYTES", 30)
        patch.setattr("maponce._io.read.json.reader._FIRST_BLOCK_BYTES", 15)
        patch.setattr("maponce._io.read.json.reader._BATCH_CHARACTERS", 15)
        cut = load.parse("t.json", as_lines(rows))
    assert cut == whole
    assert whole[1] == rows


FRAME = [{"n": 1, "s": "x"}, {"n": None, "s": "y"}, {"n": 3, "s": None}]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_the_tables_of_pandas(load, orient):
    frame = pytest.importorskip("pandas").DataFrame(FRAME)
    content = frame.to_json(orient=orient, index=False if orient == "table" else None)
    assert load.rows("t.json", content, orient=orient) == FRAME
    with pytest.warns(MaponceWarning, match=f"orient='{orient}'"):
        assert len(load.rows("t.json", content)) == (1 if orient == "index" else 3)
    assert len(load.rows("t.json", content, orient="records")) == 1


def test_row_labels_are_kept_unless_they_only_count(load):
    content = '{"n": {"7": 1, "2": 5}}'
    assert load.column("t.json", content, orient="columns") == "[7, 2]"
    content = '{"ant": {"legs": 6}, "hen": {"legs": 2}}'
    assert load.column("t.json", content, orient="index") == "['ant', 'hen']"


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ('{"a": [1, 2], "b": [3, 4]}', "orient='columns'"),
        ('{"a": {"x": 1, "y": 2}}', "orient='columns'"),
        ('{"version": 1, "data": [{"a": 1}, {"a": 2}]}', "field='data'"),
    ],
)
def test_one_object_that_may_be_a_table(load, content, option):
    with pytest.warns(MaponceWarning, match=option):
        assert load.rows("t.json", content) == [json.loads(content)]
    assert load.rows("t.jsonl", content + "\n") == [json.loads(content)]


def test_an_orient_that_does_not_fit_is_refused(load):
    assert load.rows("t.json", "[[1, 2]]", orient="values") == [{"0": 1, "1": 2}]
    for content in ("[1]", '{"a": 1}', '{"a": [1], "b": []}', '{"a": [1]}\n{"a": [2]}'):
        with pytest.raises(DatasetGenerationError):
            load.rows("t.json", content, orient="columns")
