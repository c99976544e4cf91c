import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maponce._arrow.features import Value

ROWS = [
    {"t": "a", "lang": "en/GB", "year": 2020},
    {"t": "b", "lang": "fr", "year": None},
    {"t": "c", "lang": "fr", "year": 2021},
]


@pytest.fixture
def read(load):
    def rows(*files, **options):
        table = load.splits("parquet", *files, **options)["train"]
        return sorted(load.rows_of(table), key=lambda row: row.get("t", ""))

    pq.write_to_dataset(pa.Table.from_pylist(ROWS), "seed=1/d", ["lang", "year"])
    load.write("seed=1/d/_SUCCESS", "")
    return rows


def test_folder_names_are_columns(read):
    assert read(data_dir="seed=1/d") == read("seed=1/d/**") == ROWS


def test_a_folder_that_is_spelled_out_is_no_column(read):
    assert read("seed=1/d/lang=fr/*/*") == [{"t": "b", "year": None}, {"t": "c", "year": 2021}]


def test_options_see_those_columns(read):
    assert read("seed=1/d", columns=["t"], filters=[("year", "=", 2021)]) == [{"t": "c"}]
    assert read("seed=1/d", columns=["lang"]) == [{"lang": row["lang"]} for row in ROWS]
    features = {"t": Value("string"), "year": Value("string")}
    assert [row["year"] for row in read("seed=1/d", features=features)] == ["2020", None, "2021"]


@pytest.mark.parametrize(("kind", "content"), [("csv", "n\n1\n"), ("json", '{"n": 1}')])
def test_equal_files_keep_their_own_values(load, kind, content):
    for code in ("007", "8"):
        load.write(f"d/code={code}/part.{kind}", content)
    assert load.rows_of(load.splits("d")["train"]) == [{"n": 1, "code": c} for c in ("007", "8")]


@pytest.mark.parametrize(("year", "unit"), [(1, "us"), (2020, "ns"), (9999, "us")])
def test_the_dates_of_spark(load, year, unit):
    day = datetime.datetime(year, 12, 31, 1, 2, 3, 4)
    rows = [{"at": [{"day": day}, None]}]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.Table.from_pylist(rows), "t.parquet", **options)
    table = load.splits("parquet", "t.parquet")["train"]
    assert load.rows_of(table) == rows
    assert table.features["at"].feature["day"] == Value(f"timestamp[{unit}]")
