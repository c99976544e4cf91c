import itertools
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from maponce._arrow.features import Array2D, ClassLabel, Image, Json, List
from maponce._arrow.schema import Features
from maponce._io.saved import saving
from maponce._view.table import Table
from maponce.exceptions import DatasetGenerationError

FORMAT = {"type": "numpy", "columns": ["n"], "output_all_columns": True, "format_kwargs": {}}


def part(table, chosen=None):
    return saving.Saved(Table.from_arrow(table), "abc", "train", {"license": "mit"}, chosen or {})


def numbers(*values):
    return part(pa.table({"n": pa.array(values, pa.int64())}))


def read(folder, cache):
    back = saving.load(folder, cache)
    if isinstance(back, dict):
        return {name: split.table.read()["n"].to_pylist() for name, split in back.items()}
    return back.table.read()["n"].to_pylist()


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


def test_all_that_is_saved_comes_back(cache):
    saving.save("d", part(pa.table({"n": range(7)}), FORMAT), num_shards=3)
    back = saving.load("d", cache)
    assert (back.split, back.info, back.format) == ("train", {"license": "mit"}, FORMAT)
    assert [len(pa.ipc.open_stream(path).read_all()) for path in back.table.paths()] == [3, 2, 2]
    assert read("d", cache) == list(range(7))


def test_shards_stay_under_their_size(cache):
    saving.save("d", numbers(*range(1000)), max_shard_size="1KB")
    paths = saving.load("d", cache).table.paths()
    assert [len(pa.ipc.open_stream(path).read_all()) for path in paths] == [125] * 8
    saving.save("d", numbers(1, 2), max_shard_size=1)
    assert read("d", cache) == [1, 2]


def test_folders_open_in_both_libraries(load, cache):
    datasets = pytest.importorskip("datasets")
    features = Features(
        y=ClassLabel(names=["a"]), j=Json(), m=Array2D((1, 1), "int8"), i=List(Image(decode=False))
    )
    data = {"y": [0], "j": ['{"a":1}'], "m": [[[1]]], "i": [[{"path": load.write("p/x.png", "x")}]]}
    table = pa.table(data, features.arrow_schema)
    saving.save("ours", {"full": part(table), "empty": part(table[:0])})
    os.remove("p/x.png")
    row = {"y": 0, "j": {"a": 1}, "m": [[1]], "i": [{"bytes": b"x", "path": "x.png"}]}
    theirs = datasets.load_from_disk("ours")
    assert (list(theirs["full"]), len(theirs["empty"])) == ([row], 0)
    theirs.save_to_disk("theirs")
    back = saving.load("theirs", cache)
    assert [load.rows_of(split.table) for split in back.values()] == [[row], []]
    assert [split.table.features for split in back.values()] == [features] * 2


def test_saving_again_replaces_the_dataset_and_nothing_else(load, cache):
    saving.save("d", {"a": numbers(1, 2), "b": numbers(3)}, num_shards={"a": 2})
    load.write("d/notes.txt", "mine"), load.write("d/a/mine.arrow", "mine")
    saving.save("d", numbers(4))
    assert read("d", cache) == [4]
    ours = ["data-00000-of-00001.arrow", "dataset_info.json", "state.json"]
    assert files("d") == sorted([*ours, "a", "a/mine.arrow", "notes.txt"])
    saving.save("d", {"b": numbers(5)})
    assert read("d", cache) == {"b": [5]}


def test_a_dataset_is_not_saved_over_its_own_files(cache):
    saving.save("d", {"a": numbers(1)})
    back = saving.load("d", cache)
    for folder, what in (
        ("d", back),
        ("d", back["a"]),
        ("d/a", back["a"]),
        ("d", {"b": back["a"]}),
    ):
        with pytest.raises(PermissionError):
            saving.save(folder, what)
    saving.save("d/copy", back)
    assert read("d", cache) == read("d/copy", cache) == {"a": [1]}


def test_a_failed_save_leaves_the_earlier_copy(cache):
    saving.save("d", {"a": numbers(1)})
    before = files("d")
    gone = part(pa.table({"i": [{"path": "gone.png"}]}, Features(i=Image()).arrow_schema))
    for folder in ("d", "new"):
        with pytest.raises(FileNotFoundError, match=r"gone\.png"):
            saving.save(folder, {"a": numbers(2), "b": gone})
    assert (files("d"), read("d", cache), os.path.exists("new")) == (before, {"a": [1]}, False)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_at_any_moment_leaves_one_whole_copy(cache):
    def dies_saving(folder, steps):
        def count(event, _):
            if event in ("open", "os.rename", "os.link", "os.remove") and next(clock) == steps:
                os._exit(9)

        clock = itertools.count()
        if not (child := os.fork()):
            try:
                sys.addaudithook(count)
                saving.save(folder, {"c": new})
            finally:
                os._exit(0)
        return os.waitpid(child, 0)[1] != 0

    old, new, seen = numbers(1, 2), numbers(3), []
    for steps in itertools.count():
        saving.save(folder := f"d{steps}", {"a": old}, num_shards=2)
        died = dies_saving(folder, steps)
        seen.append(read(folder, cache))
        saving.save(folder, {"a": old})
        assert read(folder, cache) == {"a": [1, 2]}
        assert sorted(os.listdir(folder)) == ["a", "dataset_dict.json"]
        assert len(os.listdir(f"{folder}/a")) == 3
        if not died:
            break
    copies = [copy for copy, _ in itertools.groupby(seen)]
    assert copies == [{"a": [1, 2]}, {"c": [3]}]


def test_savers_and_loaders_take_turns(cache):
    def save_and_load(value):
        saving.save("d", numbers(*[value] * 4), num_shards=4)
        return read("d", cache)

    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(save_and_load, range(8)))
    assert all(copy == copy[:1] * 4 for copy in copies)
    assert len(files("d")) == 6


@pytest.mark.parametrize("sizes_known", [True, False])
def test_a_file_cut_between_batches_does_not_load(cache, sizes_known):
    saving.save("d", numbers(*range(500)))
    shard = next(Path("d").glob("*.arrow"))
    if not sizes_known:
        Path("d/state.json").write_text(json.dumps({"_data_files": [{"filename": shard.name}]}))
    source = pa.BufferReader(shard.read_bytes())
    assert len(pa.ipc.open_stream(source).read_next_batch()) < 500
    os.truncate(shard, source.tell())
    with pytest.raises(DatasetGenerationError, match="cut short"):
        saving.load("d", cache)


def test_bad_arguments_are_refused_before_anything_is_written(cache):
    with pytest.raises(ValueError, match="split name"):
        saving.save("d", {"../up": numbers(1)})
    with pytest.raises(ValueError, match="not a size"):
        saving.save("d", numbers(1), max_shard_size="big")
    with pytest.raises(TypeError, match="format"):
        saving.save("d", part(pa.table({"n": [1]}), {"format_kwargs": {"transform": print}}))
    with pytest.raises(FileNotFoundError):
        saving.load("d", cache)
