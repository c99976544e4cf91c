import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import maponce
from maponce._arrow.features import ClassLabel, Json, Value
from maponce._arrow.schema import Features, admit_table
from maponce._io.read import tabular
from maponce._io.read.load import is_ours
from maponce._io.read.splits import resolve_split
from maponce._store import records
from maponce.exceptions import DatasetGenerationError, MaponceWarning


def texts(load, splits):
    return {name: [row["text"] for row in load.rows_of(table)] for name, table in splits.items()}


def test_what_is_local(load):
    load.write("plain/README.md", "---\nlicense: mit\n---\nconfigs: none")
    load.write("configured/README.md", "---\nconfigs:\n- config_name: a\n---\n")
    for path in ("json", "plain", "./absent", "/a/b", "a.csv", "s3://team/data"):
        assert is_ours(path, None, {})
    for path in ("imdb", "org/name.json", "configured", "hf://a/b"):
        assert not is_ours(path, None, {})
    assert is_ours("json", {"train": ["a.json", "https://example.org/b.json"]}, {})
    assert not is_ours("json", "zip://a.json::https://example.org/b.zip", {})
    assert not is_ours("csv", "https://example.org/b.csv", {"converters": {"a": str}})


def test_patterns(load):
    for name in ("b", "a", "sub/c", ".hidden", "__pycache__/d", "x[1]"):
        load.write(f"data [v2]/{name}.txt", name)
    load.write("data [v2]/README.md", "about")
    files = {
        "flat": "data [v2]/*",
        "deep": "data [v2]/**.txt",
        "listed": [Path("data [v2]/x[1].txt"), "data [v2]/a.txt", "data [v2]/a.txt"],
        "hidden": "data [v2]/.*",
        "folder": "data [v2]/sub",
    }
    with pytest.warns(MaponceWarning, match="the file is in both"):
        splits = load.splits("text", files)
    assert texts(load, splits) == {
        "flat": ["a", "b", "x[1]"],
        "deep": ["a", "b", "sub/c", "x[1]"],
        "listed": ["x[1]", "a", "a"],
        "hidden": [".hidden"],
        "folder": ["sub/c"],
    }
    with pytest.raises(FileNotFoundError, match="absent"):
        load.splits("text", ["data [v2]/a.txt", "absent*"])


@pytest.mark.parametrize(
    "splits",
    [
        {"train": ["a", "contest", "sub/b"]},
        {"train": ["my_train", "train2"], "validation": ["dev"], "test": ["eval-1"]},
        {"train": ["train/test"], "test": ["set/testing_1/a"]},
        {"train": ["train/dev_notes", "train/test/a"], "test": ["test/train/a", "test/training"]},
        {"train": ["training_data/train"], "test": ["training_data/test"]},
        {"train": ["train_test/train/a"], "validation": ["train_test/Val/a"]},
        {"train": ["train/a"], "validation": ["dev"], "test": ["test"]},
        {"train": ["topic=bullet train/a", "topic=unit test/a"]},
        {"train": ["split=train/a"], "test": ["split=test/a"]},
        {"test": ["data/test-00000-of-00001"], "extra": ["data/extra-00000-of-00001"]},
    ],
)
def test_a_folder_is_split_by_its_names(load, splits):
    for name in (name for names in splits.values() for name in names):
        load.write(f"test-folder/{name}.txt", name)
    assert list(texts(load, load.splits("test-folder")).items()) == list(splits.items())
    assert texts(load, load.splits("text", data_dir="test-folder")) == splits


def test_any_file_in_a_data_dir_can_be_text(load):
    load.write("d/a.txt", "a"), load.write("d/b.py", "b"), load.write("e/part-0", '{"text": "c"}')
    assert texts(load, load.splits("text", data_dir="d")) == {"train": ["a", "b"]}
    assert texts(load, load.splits("json", data_dir="e")) == {"train": ["c"]}


def test_files_of_no_split_are_not_dropped_silently(load):
    load.write("d/train.txt", "a"), load.write("d/more.txt", "b")
    with pytest.warns(MaponceWarning, match=r"more\.txt"):
        assert texts(load, load.splits("d")) == {"train": ["a"]}


def test_types_are_common_to_all_files_and_splits(load):
    files = {"train": load.write("a.csv", "n,code,y\n1,1.50,0\n")}
    files["test"] = load.write("b.csv", "code,n\n007,2.5\n")
    assert [repr(load.rows_of(table)) for table in load.splits("csv", files).values()] == [
        repr([{"n": 1.0, "code": "1.50", "y": 0}]),
        repr([{"n": 2.5, "code": "007", "y": None}]),
    ]
    files = [load.write("a.json", f'{{"n": {2**53 + 1}}}'), load.write("b.json", '{"n": 0.5}')]
    table = load.splits("json", files)["train"]
    assert (table.features, load.rows_of(table)) == ({"n": Json()}, [{"n": 2**53 + 1}, {"n": 0.5}])


def test_a_csv_file_that_lost_its_header_is_refused(load):
    files = [load.write("a.csv", "n,s\n1,x\n"), load.write("b.csv", "2,y\n3,z\n")]
    with pytest.raises(DatasetGenerationError, match=r"b\.csv, line 1: .*column_names="):
        load.splits("csv", files)


def test_a_further_file_is_the_only_one_read(load):
    load.write("1.jsonl", '{"n": 1}'), load.write("2.jsonl", '{"n": 2}')
    before = {
        path: os.stat(path).st_mtime_ns for path in load.splits("json", "*.jsonl")["train"].paths()
    }
    os.rename("1.jsonl", "0.jsonl"), load.write("3.jsonl", '{"n": 3}')
    after = {
        path: os.stat(path).st_mtime_ns for path in load.splits("json", "*.jsonl")["train"].paths()
    }
    assert before.items() < after.items() and len(after) == 3


def test_content_and_options_are_in_the_key(load):
    assert load.column("t.csv", "a\n1\n") == "[1]"
    assert load.column("t.csv", "a\n2\n") == "[2]"
    assert load.column("t.csv", "a\n2\n", header=None) == "['a', '2']"
    assert load.column("t.csv", "a\n2\n", features={"a": Value("float32")}) == "[2.0]"


def test_loading_imports_no_pandas_and_a_hit_no_reader(load):
    load.write("t.csv", "a,b\n1,x\n2.5,\n"), load.write("t.json", '{"a": [1], "b": "x"}\n' * 9000)
    load.write("t.text", "a\n"), pq.write_table(pa.table({"a": [1]}), "t.parquet")
    script = """if True:
        import pathlib, sys
        from maponce._io.read.load import load
        for kind in ("csv", "json", "text", "parquet"):
            load(kind, data_dir=None, data_files=f"t.{kind}", features=None,
                       root=pathlib.Path("c").absolute(), force=False, options={})
        print(*sorted({"pandas", "pyarrow.csv", "maponce._io.read.one_file"} & set(sys.modules)))
    """
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert [run.split() for run in runs] == [["maponce._io.read.one_file", "pyarrow.csv"], []]


def test_parquet_columns_and_filters(load):
    data = {"n": range(300), "s": pa.array(["a", "b"] * 150).dictionary_encode(), "x": [0.5] * 300}
    pq.write_table(pa.table(data), "t.parquet", row_group_size=100)
    for kept in (149, 150):  # long lists that differ only in the middle
        filters = [("n", "in", [*range(-99, 0), kept, *range(400, 499)])]
        table = load.splits("parquet", "t.parquet", columns=["x", "s"], filters=filters)["train"]
        assert repr(load.rows_of(table)) == repr([{"x": 0.5, "s": "ab"[kept % 2]}])
    with pytest.raises(DatasetGenerationError, match=r"\['absent'\]"):
        load.splits("parquet", "t.parquet", columns=["absent"])


def test_an_index_that_pandas_keeps_in_the_metadata(load):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"s": list("abc")}, pandas.RangeIndex(10, 16, 2, name="id"))
    content = frame.to_parquet(row_group_size=2)
    assert load.column("t.parquet", content) == "[10, 12, 14]"
    assert load.rows("t.parquet", content, columns=["id"], filters=[("id", ">", 12)]) == [
        {"id": 14}
    ]
    assert load.column("t.parquet", content, features={"s": Value("string")}) == "['a', 'b', 'c']"


def test_columns_of_one_name_are_refused(load):
    pq.write_table(pa.table([[1], [2]], ["a", "a"]), "t.parquet")
    with pytest.raises(DatasetGenerationError, match=r"t\.parquet: .*named 'a'"):
        load.splits("parquet", "t.parquet")


def test_a_delta_table_is_not_taken_for_plain_files(load):
    load.write("d/_delta_log/0.json", "{}"), pq.write_table(pa.table({"a": [1]}), "d/0.parquet")
    with pytest.warns(MaponceWarning, match="Delta"):
        assert len(load.splits("d")["train"]) == 1


def test_a_bad_parquet_file(load):
    pq.write_table(pa.table({"n": [1]}), "a.parquet")
    load.write("b.parquet", Path("a.parquet").read_bytes()[:-20])
    with pytest.raises(DatasetGenerationError, match=r"b\.parquet: .*on_bad_files="):
        load.splits("parquet", "*.parquet")
    with pytest.warns(MaponceWarning, match=r"b\.parquet"):
        assert len(load.splits("parquet", "*.parquet", on_bad_files="warn")["train"]) == 1


def test_labels_that_disagree_are_refused(load):
    for name, labels in (("a", ["no", "yes"]), ("b", ["yes", "no"])):
        schema = Features(y=ClassLabel(names=labels)).arrow_schema
        pq.write_table(pa.table({"y": [0]}, schema), f"{name}.parquet")
    assert load.splits("parquet", "a.parquet")["train"].features["y"].names == ["no", "yes"]
    with pytest.raises(DatasetGenerationError, match=r"b\.parquet: the column 'y'"):
        load.splits("parquet", "*.parquet")


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_files(load, writer):
    table = pa.table({"n": [1, 2, 3]})
    with writer(sink := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table[:2])
        between = sink.tell()
        stream.write_table(table[2:])
    content = sink.getvalue().to_pybytes()
    assert load.column("t.arrow", content) == "[1, 2, 3]"
    with pytest.raises(DatasetGenerationError, match=r"t\.arrow"):
        load.table("t.arrow", content[:between])


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        ("train", [("train", range(250))]),
        ("train[:5%]", [("train", range(12))]),
        ("train[-5%:]", [("train", range(238, 250))]),
        ("train[10:20%]", [("train", range(25, 50))]),
        ("train[-2:] + test[:99]", [("train", range(248, 250)), ("test", range(10))]),
        ("train[:50%](pct1_dropremainder)", [("train", range(100))]),
        ("train[9:3]", [("train", range(0))]),
        ("all", [("train", range(250)), ("test", range(10))]),
    ],
)
def test_split_specs(spec, parts):
    assert resolve_split(spec, {"train": 250, "test": 10}) == parts


@pytest.mark.parametrize("spec", ["dev", "train[5]", "train[:101%]", "train+", ""])
def test_bad_split_specs(spec):
    with pytest.raises(ValueError, match="split"):
        resolve_split(spec, {"train": 250})


@pytest.fixture
def store_as_before(load, monkeypatch):
    """Cache these rows for a file, as an earlier revision of its reader did."""

    def store(name, content, rows):
        with monkeypatch.context() as patch:
            patch.setattr(tabular._FileReader, "tables", lambda _: [admit_table(pa.table(rows))])
            stored = load.table(name, content)
        record = Path(stored.paths()[0]).with_name("run.json")
        records.write(record, {k: v for k, v in records.read(record).items() if k != "reading"})
        return stored

    return store


def test_what_an_earlier_reader_got_right_still_hits(load, store_as_before, monkeypatch):
    stored = store_as_before("t.csv", "a,b\n1,x\n0.5,y\n", {"a": [1, 0.5], "b": ["x", "y"]})
    assert load.splits("csv", "t.csv")["train"].paths() == stored.paths()
    monkeypatch.setattr("maponce._io.read.csv.read", None)  # it is compared only once
    assert load.splits("csv", "t.csv")["train"].stamp == stored.stamp


def test_what_an_earlier_reader_got_wrong_is_read_again(load, store_as_before):
    content = '"s"\n"x"\nNA\n'
    stored = store_as_before("t.csv", content, {"s": ["x", "NA"]})
    for _ in range(2):
        assert load.column("t.csv", content) == "['x', None]"
    assert load.table("t.csv", content).stamp != stored.stamp


def test_the_keys_of_loaded_files_stay_as_they_were_released(load):
    files = [load.write("t.csv", "a\n1\n"), load.write("t.json", '{"a": 1}')]
    found = [maponce.load_dataset(f[2:], data_files=f)["train"]._fingerprint for f in files]
    assert found == ["ff38b93dd23ee10cc9ffcbd47eae32bc", "e662501882a375d93aec8fa1335691df"]


def test_a_pattern_that_merges_splits_says_so(load):
    load.write("d/train.txt", "a"), load.write("d/test.txt", "b"), load.write("d/.DS_Store", "c")
    with pytest.warns(MaponceWarning, match="all are loaded as train"):
        assert texts(load, load.splits("text", "d/*")) == {"train": ["b", "a"]}
    listed = sorted(f"d/{name}" for name in os.listdir("d"))
    assert texts(load, load.splits("text", listed)) == {"train": ["b", "a"]}


def test_an_arrow_stream_with_the_old_end_marker(load):
    table, old = pa.table({"n": [1, 0]}), pa.ipc.IpcWriteOptions(use_legacy_format=True)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema, options=old) as stream:
        stream.write_table(table)
    content = sink.getvalue().to_pybytes()
    assert load.column("t.arrow", content) == "[1, 0]"
    with pytest.raises(DatasetGenerationError, match="no end marker"):
        load.table("t.arrow", content[:-4])


def test_a_result_that_cannot_be_read_back_is_not_made_for_ever(load, monkeypatch):
    opened = []
    monkeypatch.setattr("maponce._store.run.Run.has_intact", lambda run, _: opened.append(run))
    with pytest.raises(maponce.exceptions.CacheError, match="cannot be read back"):
        load.table("t.csv", "a\n1\n")
    assert 0 < len(opened) < 20
