"""Files and memos that a function depends on without opening or holding them in plain sight."""

import functools
import glob
import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from kit import calls, load, run, saw, write_rows

from maponce import Dataset, DatasetDict


def put(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def put_table(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"v": [value]}), path)


def generated(rows, **kwargs):
    """The values that a generator gives, after a check that asking again is a hit."""

    def counted(**kwargs):
        saw(0)
        yield from rows(**kwargs)

    values = sorted(Dataset.from_generator(counted, gen_kwargs=kwargs)["v"])
    calls()
    Dataset.from_generator(counted, gen_kwargs=kwargs)
    assert calls() == []
    return values


@pytest.mark.parametrize("num_proc", [None, 2])
@pytest.mark.parametrize(
    "is_there",
    [
        lambda row: os.path.exists(f"images/{row['id']}.jpg"),
        lambda row: (Path("images") / f"{row['id']}.jpg").is_file(),
        lambda row: os.path.exists(row["path"]),
    ],
)
def test_a_filter_on_existence_sees_a_new_file(is_there, num_proc):
    data = Dataset.from_dict({"id": ["a", "b"], "path": ["images/a.jpg", "images/b.jpg"]})
    put("images/a.jpg")
    assert data.filter(is_there, num_proc=num_proc)["id"] == ["a"]
    put("images/b.jpg")
    assert data.filter(is_there, num_proc=num_proc)["id"] == ["a", "b"]


def test_cells_that_are_no_paths_stay_out_of_the_cache(cache):
    data = Dataset.from_dict({"text": ["classified/words", "./ classified", "data/classified"]})
    os.mkdir("data")
    data.map(lambda row: {"n": len(row["text"])})
    stored = [path.read_bytes() for path in cache.rglob("*") if path.is_file()]
    assert stored and not any(b"classified" in content for content in stored)


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_folder_that_is_tested_and_filled_unheard_is_an_output(tiny_pieces, num_proc):
    def convert(row):
        saw(row["id"])
        if not os.path.exists(target := f"out/{row['id']}"):
            pa.OSFile(target, "w").close()
        return {"out": target}

    os.mkdir("out")
    data = Dataset.from_dict({"id": range(4)})
    data.map(convert, num_proc=num_proc)
    data.map(convert, num_proc=num_proc)
    assert calls() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "find", [lambda: glob.glob("runs/*/result"), lambda: Path("runs").glob("*/result")]
)
def test_a_pattern_that_ends_in_a_plain_name_sees_a_new_match(find):
    def rows():
        return (json.loads(Path(path).read_text()) for path in find())

    put("runs/1/result", '{"v": 1}')
    put("runs/2/log")
    assert generated(rows) == [1]
    put("runs/2/result", '{"v": 2}')
    assert generated(rows) == [1, 2]


@pytest.mark.parametrize("inside", ["", "lang=en/"])
def test_a_folder_that_native_code_reads(inside):
    def rows():
        return pq.read_table("data").to_pylist()

    put_table(f"data/{inside}0.parquet", 1)
    assert generated(rows) == [1]
    put_table(f"data/{inside}1.parquet", 2)
    assert generated(rows) == [1, 2]
    put_table(f"data/{inside}0.parquet", 3)
    assert generated(rows) == [2, 3]


def test_a_pattern_that_native_code_expands():
    def rows():
        return pl.read_csv("data/*.csv").iter_rows(named=True)

    put("data/a.csv", "v\n1\n")
    assert generated(rows) == [1]
    put("data/b.csv", "v\n2\n")
    assert generated(rows) == [1, 2]
    put("data/a.csv", "v\n3\n")
    assert generated(rows) == [2, 3]


def test_a_long_list_of_paths_is_watched():
    def rows(files):
        return pq.read_table(files[-1]).to_pylist()

    files = [f"data/{number}.parquet" for number in range(1100)]
    for file in files:
        put_table(file, 1)
    assert generated(rows, files=files) == [1]
    put_table(files[-1], 2)
    assert generated(rows, files=files) == [2]


def test_a_long_list_of_paths_does_not_crowd_out_another_file():
    images, labels = [f"images/{number}.jpg" for number in range(1100)], "images/labels"

    def label(row):
        return {"v": pa.OSFile(labels).read().decode(), "of": images[row["id"]]}

    for image in images:
        put(image)
    for text in ("old", "new"):
        put(labels, text)
        assert Dataset.from_dict({"id": [0]}).map(label)["v"] == [text]


def test_a_hit_inside_a_generator_passes_on_its_files():
    def add(row):
        return {"v": row["v"] + len(os.listdir("EXTRA".lower()))}

    def rows():
        return load("IN.JSONL".lower()).map(add)

    os.mkdir("extra")
    for value, extra, expected in [(1, "a", 2), (5, "a", 6), (5, "b", 7)]:
        write_rows([{"v": value}], "in.jsonl")
        if not os.path.exists(f"extra/{extra}"):
            put(f"extra/{extra}")
        rows()
        assert generated(rows) == [expected]


def test_files_that_other_processes_read():
    script = """
        import glob, multiprocessing
        def parse(path):
            return {"v": open(path).read()}
        def rows():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                yield from pool.imap(parse, glob.glob("docs/*.txt"))
        print(json.dumps(list(maponce.Dataset.from_generator(rows)["v"])))
        """
    for text in ("old", "new"):
        put("docs/a.txt", text)
        assert run(script) == [text]


def test_a_commit_that_is_still_in_the_log_of_a_database():
    def rows():
        with closing(sqlite3.connect("labels.db")) as reader:
            return [{"v": value} for (value,) in reader.execute("select v from t")]

    with closing(sqlite3.connect("labels.db")) as writer:
        writer.executescript("pragma journal_mode=wal; create table t(v); insert into t values(1)")
    assert Dataset.from_generator(rows)["v"] == [1]
    with closing(sqlite3.connect("labels.db")) as writer:
        writer.executescript("update t set v = 2")
        assert Dataset.from_generator(rows)["v"] == [2]


def test_a_link_that_is_resolved_and_then_moved():
    def rows():
        return ({"v": path.read_text()} for path in Path("latest").resolve().iterdir())

    for version in ("v1", "v2"):
        put(f"{version}/a.txt", version)
    for version in ("v1", "v2"):
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(version)
        assert generated(rows) == [version]


def test_a_folder_that_is_made_only_to_be_listed():
    def rows():
        os.makedirs("inbox", exist_ok=True)
        return ({"v": name} for name in ["base", *os.listdir("inbox")])

    assert generated(rows) == ["base"]
    put("inbox/extra")
    assert generated(rows) == ["base", "extra"]


def test_the_helper_of_an_unpickled_class():
    put("model.py", "import tools\nclass Model:\n    def run(self): return tools.answer()\n")
    put("model.pkl", "cmodel\nModel\n)R.")
    script = """
        import pickle, tools
        def predict(row):
            return {"v": pickle.loads(open("model.pkl", "rb").read()).run()}
        print(json.dumps(maponce.Dataset.from_dict({"id": [0]}).map(predict)[0]["v"]))
        """
    for answer in (1, 22):
        put("tools.py", f"def answer(): return {answer}\n")
        assert run(script) == answer


@pytest.mark.parametrize(
    "loader",
    [
        "load = functools.cache(read)",
        "memos = {'a': functools.cache(read)}\ndef load(): return memos['a']()",
        "model = None\ndef load():\n    global model\n    if model is None: model = read()\n"
        "    return model",
    ],
    ids=["memo", "memo in a dict", "global"],
)
def test_later_splits_depend_on_what_a_loader_found_in_a_folder(loader):
    script = f"""
import functools, pyarrow as pa
def read():
    names = sorted(os.listdir("CKPT".lower()))
    text = "".join(pa.OSFile(os.path.join("CKPT".lower(), n)).read().decode() for n in names)
    return text.upper
{loader}
splits = {{name: maponce.Dataset.from_dict({{"id": [name]}}) for name in ("train", "test")}}
done = maponce.DatasetDict(splits).map(lambda row: {{"v": load()()}})
print(json.dumps([split[0]["v"] for split in done.values()]))
"""
    for name, text, expected in [("a.bin", "x", "X"), ("a.bin", "y", "Y"), ("b", "z", "YZ")]:
        put(f"ckpt/{name}", text)
        assert run(script) == [expected, expected]


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_memo_is_emptied_when_what_it_calls_changes(num_proc):
    clean = str.upper
    normalise = functools.cache(lambda word: clean(word))
    data = Dataset.from_dict({"word": ["Xy"]})

    def apply(row):
        return {"v": normalise(row["word"])}

    assert data.map(apply)["v"] == ["XY"]
    clean = str.lower
    assert data.map(apply, num_proc=num_proc)["v"] == ["xy"]


def test_a_memo_is_emptied_when_its_file_changes_and_not_before():
    @functools.cache
    def prompt():
        saw(0)
        return Path("PROMPT".lower()).read_text()

    splits = DatasetDict({name: Dataset.from_dict({"id": [name]}) for name in "ab"})
    for text in ("old", "new"):
        put("prompt", text)
        done = splits.map(lambda row: {"v": prompt()})
        assert [split["v"] for split in done.values()] == [[text], [text]]
        assert calls() == [0]


@pytest.mark.filterwarnings("ignore::maponce.exceptions.StatefulWarning")
def test_a_memo_is_not_emptied_by_what_it_changes_itself():
    names = []

    @functools.cache
    def number_of(name):
        names.append(name)
        return len(names) - 1

    def numbered(labels):
        return Dataset.from_dict({"label": labels}).map(lambda row: {"n": number_of(row["label"])})

    assert [numbered(labels)["n"] for labels in (["a", "b"], ["b", "a"])] == [[0, 1], [1, 0]]


def test_a_name_is_tested_in_a_folder_inside_a_held_one():
    root, data = "corpus", Dataset.from_dict({"id": ["a", "b"]})
    for name, expected in [("a", ["a"]), ("b", ["a", "b"])]:
        put(f"corpus/images/{name}")
        found = data.filter(lambda row: os.path.exists(os.path.join(root, "images", row["id"])))
        assert found["id"] == expected


def test_an_export_beside_the_table_that_is_read_is_no_input():
    def rows(folder):
        return pq.read_table(os.path.join(folder, "raw.parquet")).to_pylist()

    put_table("data/raw.parquet", 1)
    first = Dataset.from_generator(rows, gen_kwargs={"folder": "data"})
    first.to_parquet("data/train.parquet")
    again = Dataset.from_generator(rows, gen_kwargs={"folder": "data"})
    assert again.cache_files == first.cache_files


def native_read(path):
    with pa.OSFile(path) as file:
        return file.read().decode()


def unheard_read(path):
    """Reads as a library in C does, with no call into Python."""
    return pa.fs.LocalFileSystem().open_input_file(os.path.abspath(path)).read().decode()


LANGUAGE, STEP, PREFIX, MODELS = "en", 7, "models/base", "models"


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("words_en.trie", lambda: unheard_read(f"words_{LANGUAGE}.trie")),
        ("step7.index", lambda: unheard_read(f"step{STEP}.index")),
        ("models/base.vocab", lambda: unheard_read(PREFIX + ".vocab")),
        ("models/EN/a.ftz", lambda: unheard_read(f"{MODELS}/{LANGUAGE.upper()}/a.ftz")),
        ("models/EN", lambda: unheard_read(os.path.join(MODELS, LANGUAGE.upper()))),
        ("t/prices.csv", lambda: unheard_read(["select * from ", "t/prices.csv", ""][1])),
        ("w.bin", lambda: unheard_read(json.loads(Path("config.json").read_text())["weights"])),
        ("m.onnx.data", lambda: unheard_read("m.onnx" + ".DATA".lower())),
        ("checked", lambda: native_read("CHECKED".lower())),
    ],
)
def test_a_file_that_native_code_opens_by_a_computed_path(path, read):
    put("config.json", '{"weights": "w.bin"}')
    put("m.onnx")
    data = Dataset.from_dict({"id": [0]})
    for text in ("old", "new", "new"):
        put(path, text)
        assert data.map(lambda row: {"v": saw(0) or read()})["v"] == [text]
    assert calls() == [0, 0]


def test_a_folder_that_shares_its_name_with_a_column_is_no_input():
    data = Dataset.from_dict({"text": ["a"]})
    for text in ("old", "new"):
        put("text/notes", text)
        put("vectors/saved", text)
        data.map(lambda row: {"vectors": saw(0) or pa.array([row["text"]]).nbytes})
    assert calls() == [0]


def test_a_large_folder_that_native_code_reads_counts_by_sizes_and_times():
    data = Dataset.from_dict({"id": [0]})
    for number in range(1100):
        put(f"models/{number}", "old")
    for text in ("old", None, "new"):
        if text:
            put("models/1099", text)
        data.map(lambda row: {"v": saw(0) or unheard_read(os.path.join(MODELS, str(1099)))})
    assert calls() == [0, 0]


def test_a_copy_of_the_project_checks_its_own_files(monkeypatch, tmp_path):
    data = Dataset.from_dict({"id": [0]})
    for folder, text in (("first", "old"), ("copy", "old"), ("edited", "new")):
        put(tmp_path / folder / "prompt", text)
        monkeypatch.chdir(tmp_path / folder)
        read = data.map(lambda row: {"v": Path("PROMPT".lower()).resolve().read_text()})
        assert read["v"] == [text]
        assert (
            folder == "edited"
            or data.explain(lambda row: {"v": Path("PROMPT".lower()).resolve().read_text()}).hit
        )


def test_a_file_that_the_function_waits_for_counts_as_it_found_it():
    missed, made = threading.Semaphore(0), threading.Semaphore(0)

    def function(row):
        saw(0)
        while not os.path.exists("READY".lower()):
            missed.release(), made.acquire()  # so that it never sees the file half written
            time.sleep(0.01)
        return {"v": 1}

    data = Dataset.from_dict({"id": [0]})
    threading.Thread(
        target=lambda: (missed.acquire(), put("ready"), made.release()), daemon=True
    ).start()
    data.map(function), data.map(function)
    assert calls() == [0]
