"""Hits and misses, and the switches that steer them."""

import gc
import os
import pickle
import random
import sqlite3
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from kit import (
    calls,
    finish,
    load,
    measure,
    measured,
    on_disk,
    own_files,
    peek,
    records,
    run,
    saw,
    set_switch,
    start,
    until,
    write_rows,
)

import maponce
from maponce import Dataset, DatasetDict
from maponce._store import records as metadata
from maponce.exceptions import CacheError, DependencyWarning, FingerprintWarning, RandomnessWarning


def noise(row):
    saw(row["id"])
    return {"noise": os.urandom(8).hex()}


def test_a_new_process_hits_with_any_num_proc():
    script = """
    result = load().map(measure, num_proc=int(sys.argv[1]))
    result = result.filter(lambda row: saw(row["id"]) or row["size"] > 3)
    print(json.dumps([list(result), result._fingerprint]))
    """
    write_rows(records(50))
    first = run(script, 2, PYTHONHASHSEED="1")
    assert len(calls()) == 100
    assert run(script, 0, PYTHONHASHSEED="2") == first
    assert calls() == []


def test_the_chain_names_every_step():
    source = on_disk()
    result = source.shuffle(seed=1).map(measure).select([0])
    assert [link.operation for link in result.lineage()] == ["load", "shuffle", "map", "select"]
    assert result.lineage()[0].fingerprint == source._fingerprint
    assert (result.lineage()[2].name, result.lineage()[-1].fingerprint) == (
        "measure",
        result._fingerprint,
    )
    assert len({link.fingerprint for link in result.lineage()}) == 4


def test_only_arguments_that_affect_rows_are_in_the_fingerprint():
    source = on_disk()

    def same(*arguments, **_):
        return {}

    plain = source.map(same)._fingerprint
    assert (
        source.map(same, num_proc=2, desc="x", writer_batch_size=3, batch_size=7)._fingerprint
        == plain
    )
    others = [
        source.map(same, **options)._fingerprint
        for options in (
            {"batched": True},
            {"batched": True, "batch_size": 7},
            {"with_indices": True},
            {"with_rank": True},
            {"input_columns": "id"},
            {"remove_columns": "id"},
            {"fn_kwargs": {"a": 1}},
            {"features": source.features},
            {"batched": True, "batch_size": 7, "drop_last_batch": True},
            {"try_original_type": False},
        )
    ]
    others += [source.with_format("numpy").map(same)._fingerprint, source.filter(same)._fingerprint]
    others += [
        source.with_format("numpy", dtype="float64").select_columns("id").map(same)._fingerprint
    ]
    others += [
        source.with_transform(f).map(same)._fingerprint
        for f in (lambda b: b, lambda b: {"x": b["id"]})
    ]
    assert len({plain, *others}) == len(others) + 1


def test_in_memory_data_is_cached_by_content():
    for expected in ([0, 1], []):
        assert list(Dataset.from_list(records(2)).map(measure)) == measured(records(2))
        assert calls() == expected


def test_new_fingerprint_stands_in_for_the_function_but_not_for_the_input():
    source = on_disk()
    first = source.take(2).map(measure, new_fingerprint="sizes-v1")
    assert first._fingerprint == "sizes-v1"
    assert list(source.take(2).map(noise, new_fingerprint="sizes-v1")) == list(first)
    assert list(source.skip(18).map(measure, new_fingerprint="sizes-v1")) == measured(
        records(2, 18)
    )
    splits = DatasetDict(a=source.select([3]), b=source.select([4])).map(
        measure, new_fingerprint="both"
    )
    assert [split[0]["id"] for split in splits.values()] == [3, 4]


def test_a_forced_run_replaces_the_result_and_spares_its_readers():
    source = on_disk(3)
    old = source.map(noise)
    new = source.map(noise, load_from_cache_file=False)
    assert source.map(noise)["noise"] == new["noise"] != old["noise"]
    echo = lambda row: {"echo": row["noise"]}  # noqa: E731
    assert old.map(echo)["echo"] == old["noise"]
    assert new.map(echo)["echo"] == new["noise"]


def test_rows_that_were_forced_out_do_not_come_back_by_reuse():
    source = on_disk(6)
    trial = source.take(3).map(noise)
    source.skip(3).map(noise, load_from_cache_file=False)
    assert not set(trial["noise"]) & set(source.map(noise)["noise"])


def test_an_unhashable_function_warns_and_is_never_cached(cache):
    database = sqlite3.connect(":memory:")
    ask = lambda row: {"one": database.execute("select 1").fetchone()[0]}  # noqa: E731
    with pytest.warns(FingerprintWarning, match="database.*Connection") as caught:
        random.seed(0)
        first = on_disk(2).map(ask)
        random.seed(0)
        second = on_disk(2).map(ask)
    assert (len(caught), caught[0].filename) == (2, __file__)
    assert first._fingerprint != second._fingerprint
    assert cache not in own_files(first, load())[0].parents


def test_strict_mode_raises_every_time():
    database = sqlite3.connect(":memory:")
    for _ in range(2):
        with warnings.catch_warnings(), pytest.raises(FingerprintWarning):
            warnings.simplefilter("error", FingerprintWarning)
            on_disk().map(lambda row: saw(0) or {"x": str(database)})
    assert calls() == []


def test_without_caching_results_are_temporary():
    write_rows(records(3))
    script = """
    maponce.disable_caching()
    results = [load().map(measure, num_proc=n) for n in (None, 2)]
    files = [str(file) for result in results for file in own_files(result, load())]
    assert all(map(os.path.exists, files)) and not maponce.is_caching_enabled()
    maponce.enable_caching()
    print(json.dumps([files, list(results[1]), maponce.is_caching_enabled()]))
    """
    os.mkdir("tmp")
    files, rows, enabled = run(script, TMPDIR=os.path.abspath("tmp"))
    assert (rows, enabled, len(calls())) == (measured(records(3)), True, 6)
    assert files
    assert os.listdir("tmp") == []


def test_keep_in_memory_reads_the_cache_but_adds_nothing(cache):
    source = on_disk(3)
    before = set(cache.rglob("*.arrow"))
    held = source.map(measure, keep_in_memory=True).filter(
        lambda row: row["id"], keep_in_memory=True
    )
    gc.collect()
    assert (list(held), own_files(held, source)) == (measured(records(2, 1)), [])
    assert set(cache.rglob("*.arrow")) == before
    source.map(measure)
    calls()
    assert own_files(source.map(measure, keep_in_memory=True), source) == calls() == []


def test_cache_file_name_holds_the_whole_table_and_is_never_stale(monkeypatch):
    result = on_disk(3).map(measure, cache_file_name="out/sizes.arrow")
    assert result.cache_files == [{"filename": os.path.abspath("out/sizes.arrow")}]
    assert pa.ipc.open_stream("out/sizes.arrow").read_all().to_pylist() == measured(records(3))
    calls()
    monkeypatch.setenv("MAPONCE_CACHE_DIR", "another-cache")
    assert list(load().map(measure, cache_file_name="out/sizes.arrow")) == measured(records(3))
    assert calls() == []
    assert load().map(lambda row: {"size": 0}, cache_file_name="out/sizes.arrow")["size"] == [0] * 3
    assert list(result) == measured(records(3))


def test_a_damaged_cache_file_name_is_written_again():
    on_disk(3).map(measure, cache_file_name="out.arrow")
    Path("out.arrow").write_bytes(Path("out.arrow").read_bytes().replace(b"ab z", b"XX z"))
    assert list(load().map(measure, cache_file_name="out.arrow")) == measured(records(3))


def test_a_file_that_the_function_reads_is_checked_on_a_hit():
    def prefix(row):
        saw(row["id"])
        return {"out": Path("prefix.txt").read_text()}

    for text, expected_calls in (("a", 2), ("a", 0), ("b", 2), ("a", 0)):
        Path("prefix.txt").write_text(text)
        assert on_disk(2).map(prefix, num_proc=2)["out"] == [text] * 2
        assert len(calls()) == expected_calls


def test_nothing_is_published_if_a_file_moves_during_the_run():
    Path("prefix.txt").write_text("old")
    write_rows(records(2))
    script = """
    def prefix(row):
        text = open("prefix.txt").read()
        saw(row["id"])
        while not switch("go"):
            time.sleep(0.01)
        return {"out": text}
    print(json.dumps(list(load().map(prefix)["out"])))
    """
    process = start(script)
    until(peek)
    Path("prefix.txt").write_text("new")
    set_switch("go")
    assert finish(process) == ["old", "new"]
    assert run(script) == ["new", "new"]


def test_global_randomness_is_cached_for_files_and_not_for_memory():
    def draw(row):
        return {"x": random.random()}

    for source, is_cached in ((on_disk(5), True), (Dataset.from_list(records(5)), False)):
        with pytest.warns(RandomnessWarning, match="random"):
            assert (source.map(draw)["x"] == source.map(draw)["x"]) == is_cached


@pytest.mark.filterwarnings("ignore::maponce.exceptions.RandomnessWarning")
def test_workers_draw_different_numbers():
    np.random.seed(0)
    result = on_disk(12).map(
        lambda row: {"a": random.random(), "b": np.random.random()}, num_proc=3
    )
    assert len(set(result["a"])) == len(set(result["b"])) == 12


def test_a_hit_warns_if_an_indirect_dependency_moved():
    source = on_disk(2)
    manifest = own_files(source.map(measure), source)[0].with_name("manifest.json")
    metadata.write(manifest, {**metadata.read(manifest), "dependencies": {"numpy": "0.1"}})
    with pytest.warns(DependencyWarning, match=r"numpy 0\.1"):
        source.map(measure)


@pytest.mark.parametrize(
    "read", [lambda d: d.split, lambda d: d.info.description, lambda d: d.description]
)
def test_a_captured_dataset_counts_by_what_is_said_of_it_if_that_is_read(read):
    for name in ("train", "test"):
        dataset = Dataset.from_dict({"n": [1]}, split=name)
        dataset.info.description = name
        assert dataset.map(lambda _, d=dataset: {"name": read(d)})["name"] == [name]


def test_a_captured_dataset_counts_by_its_rows():
    def lookup_in(other):
        return on_disk(2).map(lambda row: saw(0) or {"x": other[row["id"]]["x"]})["x"]

    assert lookup_in(Dataset.from_dict({"x": [1, 2]})) == lookup_in(
        Dataset.from_dict({"x": [1, 2]})
    )
    assert len(calls()) == 2
    assert lookup_in(Dataset.from_dict({"x": [1, 3]})) == [1, 3]


def test_pickles_hold_paths_and_notice_a_replaced_file():
    source = on_disk(5000)
    result = source.map(measure)
    raw = pickle.dumps(result)
    assert len(raw.replace(os.fsencode(Path.cwd()), b"")) < 3000  # however deep the test's folder
    assert pickle.loads(raw)[4999] == result[4999]
    (file,) = own_files(result, source)
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content.replace(b"\x13", b"\x14"))
    with pytest.raises(CacheError, match="changed since"):
        pickle.loads(raw)[0]


def test_cache_dir_is_inherited(cache):
    write_rows(records(2))
    result = maponce.load_dataset("json", data_files="rows.jsonl", cache_dir="elsewhere")[
        "train"
    ].map(measure)
    assert all("elsewhere" in entry["filename"] for entry in result.cache_files)
    assert not cache.exists()
