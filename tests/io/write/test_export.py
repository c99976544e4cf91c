import csv
import datetime
import io
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maponce._arrow.features import Array2D, ClassLabel, Image, Json, List
from maponce._arrow.schema import Features
from maponce._io.write.export import write_arrow, write_csv, write_json, write_parquet
from maponce._view.table import Table
from maponce.exceptions import MaponceWarning, UnsupportedError


def table_of(**columns):
    return Table.from_arrow(pa.table(columns))


def written(write, table, **options):
    size = write(table, sink := io.BytesIO(), **options)
    assert size == len(sink.getvalue())
    return sink.getvalue().decode()


ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "n": st.none() | st.integers(-(2**63), 2**63 - 1),
            "x": st.none() | st.floats(allow_nan=False, allow_infinity=False),
            "s": st.none() | st.text('a,;"\r\n\t é\0', min_size=1),
            "b": st.none() | st.booleans(),
        }
    ),
    min_size=1,
)


@given(
    ROWS, st.sampled_from([(write_csv, "csv"), (write_json, "json"), (write_parquet, "parquet")])
)
def test_values_come_back_exact(load, rows, form):
    write, builder = form
    table = Table.from_arrow(pa.Table.from_pylist(rows))
    write(table, sink := io.BytesIO())
    assert load.parse(f"out.{builder}", sink.getvalue(), features=table.features)[1] == rows


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_the_name_chooses_the_compression(load, suffix):
    name = f"new/out.jsonl.{suffix}"
    assert write_json(table_of(n=[1] * 999), name) == os.path.getsize(name) < 999
    assert load.rows_of(load.splits("json", name)["train"]) == [{"n": 1}] * 999


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ",", "na_rep": "NA"},
        {"header": False, "columns": ["s", "n"]},
        {
            "columns": list("nxst"),
            "header": list("wxyz"),
            "quoting": csv.QUOTE_ALL,
            "lineterminator": "\r\n",
        },
        {"float_format": "%.2f", "date_format": "%Y"},
    ],
)
def test_csv_options_act_as_in_pandas(options):
    pytest.importorskip("pandas")
    table = table_of(
        n=[1, 2],
        x=[1 / 3, None],
        f=pa.array([0.1, 2], pa.float32()),
        s=['a "b", c', None],
        t=[datetime.datetime(2024, 3, 14, 1, 2, 3)] * 2,
    )
    expected = table.read().to_pandas().to_csv(index=False, **options)
    assert written(write_csv, table, **options) == expected


def test_csv_spells_nested_values_as_json():
    table = table_of(ids=[list(range(2000))], meta=[{"é": b"\xff"}])
    _, row = csv.reader(io.StringIO(written(write_csv, table)))
    assert list(map(json.loads, row)) == [list(range(2000)), {"é": "/w=="}]


def test_formulas_are_escaped_only_on_request():
    table = table_of(**{"=name": ["=1+1", " @x", "-2", "a=b"], "n": [-1, -2, -3, -4]})
    assert written(write_csv, table).split() == ["=name,n", "=1+1,-1", "@x,-2", "-2,-3", "a=b,-4"]
    escaped = written(write_csv, table, escape_formulas=True).splitlines()
    assert escaped == ["'=name,n", "'=1+1,-1", "' @x,-2", "'-2,-3", "a=b,-4"]


@pytest.mark.parametrize("orient", ["records", "values", "split", "index", "columns"])
def test_json_orients_are_those_of_pandas(orient):
    pytest.importorskip("pandas")
    table = table_of(n=[1, 2], s=["é", None])
    index = {"index": False} if orient == "split" else {}
    expected = table.read().to_pandas().to_json(orient=orient, **index)
    assert written(write_json, table, orient=orient, lines=False) == expected


def test_json_values():
    table = table_of(x=[float("inf")], day=[datetime.date(1970, 1, 2)], s=["é"])
    with pytest.warns(MaponceWarning, match="allow_nan"):
        assert written(write_json, table) == '{"x":null,"day":"1970-01-02","s":"\\u00e9"}\n'
    options = {"allow_nan": True, "date_format": "epoch", "force_ascii": False}
    assert written(write_json, table, **options) == '{"x":Infinity,"day":86400000,"s":"é"}\n'


def test_options_are_never_ignored():
    with pytest.raises(UnsupportedError, match="mode='a'"):
        write_csv(table_of(n=[1]), "out.csv", mode="a")
    assert write_json(table_of(n=[1]), "out.json", index=False, num_proc=2, batch_size=9) == 8


@pytest.mark.parametrize("builder", ["parquet", "arrow"])
def test_features_travel_with_the_file(load, builder):
    features = Features(
        y=ClassLabel(names=["a"]), j=List(Json()), m=Array2D((1, 2), "int8"), image=Image()
    )
    data = {"y": [0], "j": [['{"a":1}']], "m": [[[1, 2]]], "image": [{"bytes": b"x"}]}
    table = Table.from_arrow(pa.table(data, features.arrow_schema))
    write_parquet(table, "out") if builder == "parquet" else write_arrow(table, "out", {"k": "v"})
    back = load.splits(builder, "out")["train"]
    assert (back.features, load.rows_of(back)) == (features, load.rows_of(table))


def test_parquet_row_groups():
    write_parquet(table_of(n=range(1000)), "one.parquet")
    write_parquet(table_of(n=range(1000)), "four.parquet", batch_size=300, compression="zstd")
    assert [pq.read_metadata(f"{name}.parquet").num_row_groups for name in ("one", "four")] == [
        1,
        4,
    ]


def test_a_failed_export_leaves_the_earlier_file():
    Path("out.csv").write_text("earlier")
    with pytest.raises(UnicodeEncodeError):
        write_csv(table_of(s=["a"] * 999 + ["猫"]), "out.csv", encoding="ascii")
    assert (os.listdir(), Path("out.csv").read_text()) == (["out.csv"], "earlier")


def test_a_replaced_file_keeps_its_mode_and_its_links():
    Path("real.csv").touch(0o600)
    os.symlink("real.csv", "link.csv")
    write_csv(table_of(n=[1]), "link.csv")
    assert (Path("real.csv").read_text(), os.stat("real.csv").st_mode & 0o777) == ("n\n1\n", 0o600)
