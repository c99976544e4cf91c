import os
import zipfile
from pathlib import Path

import pytest
from kit import calls, load, measure, measured, on_disk, records, run, write_rows
from PIL import Image

import maponce

SECRET = {"id": -1, "text": "please-forget-me"}


def copy(row):
    return {"copy": row["text"] + "!"}


def again(row):
    return {"again": row["copy"] + "?"}


def holders(cache):
    files = (path for path in cache.rglob("*") if path.is_file())
    return [path for path in files if SECRET["text"].encode() in path.read_bytes()]


def names(report):
    return sorted(entry["name"] for entry in report["removed"])


def test_rm_takes_a_result_and_what_was_derived_from_it(command):
    on_disk().map(copy).shuffle(seed=0).map(again)
    load().map(measure)
    assert names(command("rm", "copy", "--dry-run", "--json")) == ["again", "copy"]
    assert names(command("rm", "copy", "--json")) == ["again", "copy"]
    assert sorted(run["name"] for run in command("ls", "--json")["runs"]) == ["json", "measure"]


def test_rm_wants_one_result_for_each_name(command):
    first = on_disk(3).map(copy)._fingerprint
    write_rows([SECRET])
    load().map(copy)
    assert first in command("rm", "copy", "--json", status=1)["error"]
    for unknown in ("unheard-of", ""):
        command("rm", unknown, status=1)
    assert [entry["fingerprint"] for entry in command("rm", first[:9], "--json")["removed"]] == [
        first
    ]
    with pytest.raises(SystemExit):
        command("rm")


@pytest.mark.parametrize("given", ["data/rows.jsonl", "./data", "link/rows.jsonl"])
def test_rm_source_takes_every_version_and_spares_other_sources(command, cache, given):
    os.mkdir("data")
    os.symlink("data", "link")
    for rows in ([*records(5), SECRET], records(5)):
        write_rows(rows, "data/rows.jsonl")
        load("data/rows.jsonl").map(copy).map(again)
    write_rows(records(4, 100), "data.jsonl")
    load("data.jsonl").map(measure)
    os.remove("data/rows.jsonl")
    assert len(holders(cache)) >= 3
    command("rm", "--source", given)
    assert holders(cache) == []
    calls()
    assert (list(load("data.jsonl").map(measure)), calls()) == (measured(records(4, 100)), [])


@pytest.mark.parametrize(
    "combine",
    [
        lambda: maponce.concatenate_datasets([load("other.jsonl"), load()]),
        lambda: maponce.interleave_datasets([load("other.jsonl"), load().flatten_indices()]),
        lambda: load(["other.jsonl", "rows.jsonl"]),
        lambda: maponce.Dataset.from_json("rows.jsonl"),
        lambda: maponce.Dataset.from_generator(
            lambda: ({"text": line} for line in Path("rows.jsonl").read_text().splitlines())
        ),
        lambda: maponce.Dataset.from_dict({"n": [1]}).map(
            lambda row: {"text": Path("rows.jsonl").read_text()}
        ),
    ],
)
def test_rm_source_follows_rows_by_any_way_into_the_cache(command, cache, combine):
    write_rows([SECRET])
    write_rows(records(1), "other.jsonl")
    combine().map(copy)
    assert holders(cache)
    write_rows(records(2))
    command("rm", "--source", "rows.jsonl")
    assert holders(cache) == []


def test_rm_source_finds_results_after_gc_took_the_loaded_file(command, cache):
    write_rows([SECRET])
    load().map(copy)
    (loaded,) = (run["path"] for run in command("ls", "--json")["runs"] if run["name"] == "json")
    os.utime(loaded, (0, 0))
    assert names(command("gc", "--older-than", "1d", "--json")) == ["json"]
    command("rm", "--source", "rows.jsonl")
    assert holders(cache) == []


def test_rm_source_takes_a_saved_dataset(command, cache):
    maponce.Dataset.from_list([SECRET]).save_to_disk("saved")
    maponce.load_from_disk("saved").map(copy)
    command("rm", "--source", "saved")
    assert holders(cache) == []


def test_rm_source_takes_unpacked_archives_and_named_files(command, cache):
    write_rows([SECRET])
    Image.new("L", (2, 2)).save("a.png")
    with zipfile.ZipFile("pictures.zip", "w") as archive:
        archive.write("a.png")
        archive.write("rows.jsonl", "notes.txt")
    run("""
        maponce.load_dataset("imagefolder", data_files="pictures.zip")
        load().map(measure, cache_file_name=load()._get_cache_file_path("0123"))
        print(1)
    """)
    assert {path.relative_to(cache).parts[0] for path in holders(cache)} == {
        "extracted",
        "named",
        "v1",
    }
    command("rm", "--source", "pictures.zip", "--source", "rows.jsonl")
    assert holders(cache) == []


def test_what_is_in_use_stays_readable_but_serves_no_more(command, cache):
    held = on_disk().map(measure)
    assert "run this again" in command("rm", "measure", status=1)
    assert list(held) == measured(records(20))
    calls()
    load().map(measure)
    assert calls() == list(range(20))


def test_a_source_that_was_never_loaded_is_an_error(command):
    on_disk()
    assert "rows.json" in command("rm", "--source", "rows.json", "--json", status=1)["error"]
    assert len(command("ls", "--json")["runs"]) == 1
