import itertools
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pytest

from maponce._arrow.features import Array2D, ClassLabel, Image, Json, List
from maponce._arrow.schema import Features
from maponce._io.saved import opening, saving, staging
from maponce._view.table import Table
from maponce.exceptions import DatasetGenerationError

FORMAT = {"type": "numpy", "columns": ["n"], "output_all_columns": True, "format_kwargs": {}}


def part(table, chosen=None):
    return saving.Saved(Table.from_arrow(table), "abc", "train", {"license": "mit"}, chosen or {})


def numbers(*values):
    return part(pa.table({"n": pa.array(values, pa.int64())}))


def read(folder, cache):
    back = opening.load(folder, cache)
    if isinstance(back, dict):
        return {name: split.table.read()["n"].to_pylist() for name, split in back.items()}
    return back.table.read()["n"].to_pylist()


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


def test_all_that_is_saved_comes_back(cache):
    saving.save("d", part(pa.table({"n": range(7)}), FORMAT), num_shards=3)
    back = opening.load("d", cache)
    assert (back.split, back.info, back.format) == ("train", {"license": "mit"}, FORMAT)
    assert [len(pa.ipc.open_stream(path).read_all()) for path in back.table.paths()] == [3, 2, 2]
    assert read("d", cache) == list(range(7))


def test_shards_stay_under_their_size(cache):
    saving.save("d", numbers(*range(1000)), max_shard_size="1KB")
    paths = opening.load("d", cache).table.paths()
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
    back = opening.load("theirs", cache)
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
    back = opening.load("d", cache)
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
@pytest.mark.parametrize("is_bucket", [False, True])
def test_a_kill_at_any_moment_leaves_one_whole_copy(cache, request, is_bucket):
    if is_bucket:
        request.getfixturevalue("bucket_mount")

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
        saving.save(folder := f"bucket/d{steps}", {"a": old}, num_shards=2)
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


def test_another_machines_draft_stays_until_it_is_long_idle(load, cache):
    shard = load.write("d/.saving-0123abcd.1.89abcdef-0/data-00000-of-00001.arrow", "rows")
    long_ago = (time.time() - 2 * 24 * 3600,) * 2
    os.utime(os.path.dirname(shard), long_ago)
    saving.save("d", numbers(1))
    assert os.path.exists(shard)
    os.utime(shard, long_ago)
    saving.save("d", numbers(2))
    assert (read("d", cache), len(files("d"))) == ([2], 3)


def test_machines_that_share_no_folder_lock_leave_one_whole_copy(cache, monkeypatch):
    monkeypatch.setattr(staging, "folder_lock", lambda *_, **__: nullcontext())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: saving.save("d", numbers(*[n] * 4), num_shards=4), range(12)))
    assert (len(set(read("d", cache))), len(files("d"))) == (1, 6)


def test_a_commit_that_an_earlier_version_left_unfinished(load, cache):
    saving.save("d/.saved", numbers(1))
    load.write("d/.saved/.plan.json", json.dumps({"remove": [], "add": os.listdir("d/.saved")}))
    assert read("d", cache) == [1]
    saving.save("d", numbers(2))
    assert (read("d", cache), len(files("d"))) == ([2], 3)


def test_shards_count_the_files_that_they_embed(load, cache):
    cells = [[{"path": load.write(f"{n}.png", "x" * 1000)}] * 2 for n in range(6)]
    schema = Features(i=List(Image(decode=False))).arrow_schema
    saving.save("d", part(pa.table({"i": cells}, schema)), max_shard_size="5KB")
    paths = opening.load("d", cache).table.paths()
    assert [len(pa.ipc.open_stream(path).read_all()) for path in paths] == [2, 2, 2]


def test_load_dataset_reads_the_shards_of_saved_splits(load):
    saving.save("d", {"extra": numbers(1, 2), "test": numbers(3)}, num_shards={"extra": 2})
    load.write("d/test/data-00001-of-00002.arrow", "left of an older save")
    found = {name: table.read()["n"].to_pylist() for name, table in load.splits("d").items()}
    assert found == {"extra": [1, 2], "test": [3]}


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
    saving.save("d", part(pa.table({"n": [bytes(9 << 20)] * 2})))
    shard = next(Path("d").glob("*.arrow"))
    if not sizes_known:
        Path("d/state.json").write_text(json.dumps({"_data_files": [{"filename": shard.name}]}))
    source = pa.BufferReader(shard.read_bytes())
    assert len(pa.ipc.open_stream(source).read_next_batch()) == 1
    os.truncate(shard, source.tell())
    with pytest.raises(DatasetGenerationError, match="cut short"):
        opening.load("d", cache)


def test_bad_arguments_are_refused_before_anything_is_written(cache):
    with pytest.raises(ValueError, match="split name"):
        saving.save("d", {"../up": numbers(1)})
    with pytest.raises(ValueError, match="not a size"):
        saving.save("d", numbers(1), max_shard_size="big")
    with pytest.raises(TypeError, match="format"):
        saving.save("d", part(pa.table({"n": [1]}), {"format_kwargs": {"transform": print}}))
    with pytest.raises(FileNotFoundError):
        opening.load("d", cache)
