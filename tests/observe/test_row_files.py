"""Which files belong to single rows, and which to the whole run."""

import contextlib
import functools
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
import pytest

from maponce import Dataset
from maponce._identity import identify
from maponce._observe import Observer, current_call
from maponce._observe.rows.entries import for_each
from maponce._results import row_files
from maponce._store.layout import Cache

NAMES = [f"{number}.txt" for number in range(6)]


@pytest.fixture(autouse=True)
def data(cache):
    Path("data").mkdir()
    for name in NAMES:
        Path("data", name).write_text(name)
    Path("model").write_text("weights")


def native_read(path):
    with pyarrow.fs.LocalFileSystem().open_input_file(os.path.abspath(path)) as file:
        return file.read()


class Recorded:
    """Calls a function on each cell, as a worker does, and keeps what was seen."""

    def __init__(self, function, cells, rows_per_commit=4):
        observer, lists = Observer(identify(function, {})), []
        for start in range(0, len(cells), rows_per_commit):
            rows = range(start, min(start + rows_per_commit, len(cells)))
            for row in rows:
                with observer:
                    token = current_call.set(row)
                    function(cells[row])
                    current_call.reset(token)
            files = observer.files_of(rows, {"cell": pa.array(cells)[start : rows.stop]}, 1)
            lists.append(pa.nulls(len(rows), row_files.TYPE) if files is None else files)
        self.files = pa.chunked_array(lists)
        self.of_run = {path for path, stat in observer.report().files.items() if stat}

    def stale(self):
        holds = row_files.unchanged(Cache(Path("memos")), self.files)
        return [row for row, is_fresh in enumerate(holds) if not is_fresh]


@pytest.mark.parametrize(
    ("function", "cells"),
    [
        (native_read, [f"data/{name}" for name in NAMES]),
        (lambda name: native_read(os.path.join("data", name)), NAMES),
        (lambda number: native_read(f"data/{number}.txt"), list(range(6))),
        (lambda name: Path("data", name).read_text(), NAMES),
        (
            lambda word: Path("DATA".lower(), f"{len(word)}.txt").read_text(),
            ["x" * n for n in range(6)],
        ),
        (lambda path: native_read(path.replace("raw", "data")), [f"raw/{name}" for name in NAMES]),
        (lambda name: os.path.getsize(os.path.join("DATA".lower(), name)), NAMES),
        (lambda cell: native_read(cell.split(":")[0]), [f"data/{name}:17" for name in NAMES]),
        (lambda cell: native_read(json.loads(cell)[0]), [f'["data/{name}"]' for name in NAMES]),
        (len, [{"bytes": None, "path": f"data/{name}"} for name in NAMES]),
    ],
)
def test_an_edited_file_costs_its_own_row(function, cells):
    recorded = Recorded(function, cells)
    assert (recorded.stale(), recorded.of_run) == ([], set())
    Path("data/4.txt").write_text("other")
    assert recorded.stale() == [4]


def test_a_file_that_is_written_again_with_the_same_content_costs_nothing():
    recorded = Recorded(native_read, [f"data/{name}" for name in NAMES])
    Path("data/4.txt").write_text("4.txt")
    assert recorded.stale() == []


def test_a_model_that_the_first_call_loads_belongs_to_the_run():
    load = functools.cache(lambda: Path("MODEL".lower()).read_text())
    assert Recorded(lambda name: load() + name, NAMES, rows_per_commit=1).of_run == {"model"}


def test_prose_names_no_files():
    assert Recorded(len, ["The end. Really.", "a b", "data"] * 2).files.null_count == 6


def test_a_function_that_loads_a_model_hands_on_the_model_and_not_its_rows_files():
    model = None

    def function(name):
        nonlocal model
        if model is None:
            model = Path("MODEL".lower()).read_text().count
        return model(Path("DATA".lower(), name).read_text())

    Recorded(function, NAMES[:3], rows_per_commit=1)
    assert Recorded(function, NAMES[3:]).of_run == {"model"}


def test_a_file_that_a_memo_answers_for_reaches_the_rows_that_did_not_open_it():
    load = functools.cache(lambda name: Path("DATA".lower(), name).read_text())
    recorded = Recorded(lambda name: load(name), NAMES[:3] * 2)
    Path("data/1.txt").write_text("other")
    assert recorded.stale() == [1, 4]


def test_a_file_that_appears_costs_the_row_that_missed_it():
    recorded = Recorded(lambda name: os.path.exists(f"data/{name}"), [*NAMES, "new.txt"])
    Path("data/new.txt").touch()
    assert (recorded.stale(), recorded.of_run) == ([6], set())


def test_a_cell_that_names_a_folder_brings_its_files():
    recorded = Recorded(lambda folder: native_read(f"{folder}/{'3.TXT'.lower()}"), ["data"] * 2)
    Path("data/3.txt").write_text("other")
    assert recorded.stale() == [0, 1]


def test_files_that_the_function_makes_in_native_code_count_as_it_left_them():
    def convert(name):
        if not os.path.exists(target := f"out/{name}"):
            pa.OSFile(target, "w").close()

    os.mkdir("out")
    recorded = Recorded(convert, NAMES)
    assert (recorded.stale(), recorded.of_run) == ([], set())
    os.remove("out/2.txt")
    assert recorded.stale() == [2]


def test_a_label_that_names_the_folder_of_its_file_does_not_bring_the_others():
    cells = [{"label": "data", "path": f"data/{name}"} for name in NAMES]
    recorded = Recorded(lambda cell: native_read(cell["path"]), cells)
    Path("data/3.txt").write_text("other")
    assert recorded.stale() == [3]


def test_a_file_that_changes_between_its_call_and_the_commit_matches_nothing():
    def function(path):
        native_read(path)
        if path.endswith("2.txt"):
            time.sleep(0.02)
            downloader.submit(Path("DATA/1.TXT".lower()).write_text, "other").result()

    downloader = ThreadPoolExecutor(1, "maponce-stranger")
    assert Recorded(function, [f"data/{name}" for name in NAMES]).stale() == [1]
    downloader.shutdown()


def test_files_are_looked_at_in_threads_once_the_file_system_proves_slow():
    def slow(number):
        time.sleep(0.002)
        return number, threading.get_ident()

    numbers, threads = zip(*for_each(slow, range(200)), strict=True)
    assert numbers == tuple(range(200))
    assert len(set(threads)) > 2


def test_an_unchanged_file_costs_one_stat_and_is_not_read(monkeypatch):
    recorded = Recorded(native_read, [f"data/{name}" for name in NAMES])
    looked, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **_: looked.append(path) or stat(path))
    monkeypatch.setattr(row_files, "content_of", None)
    assert recorded.stale() == []
    assert sorted(map(os.fsdecode, looked)) == [f"data/{name}" for name in NAMES]


@pytest.mark.parametrize(
    ("function", "cell", "file"),
    [
        (lambda n: native_read(f"frame_{n}.png"), int, "frame_{}.png"),
        (lambda name: native_read("mask_" + name), "{}.png".format, "mask_{}.png"),
        (
            lambda path: native_read(Path(path).parent / "mask.png"),
            "scenes/{}/rgb.png".format,
            "scenes/{}/mask.png",
        ),
        (
            lambda path: native_read(Path(path).with_name("mask_" + Path(path).name)),
            "scenes/{}/rgb.png".format,
            "scenes/{}/mask_rgb.png",
        ),
    ],
)
def test_a_file_with_a_prefix_or_beside_a_named_one_is_that_rows(function, cell, file):
    for number in range(6):
        Path("scenes", str(number)).mkdir(parents=True)
        Path("scenes", str(number), "rgb.png").touch()
        Path(file.format(number)).write_text("old")
    recorded = Recorded(function, list(map(cell, range(6))))
    Path(file.format(4)).write_text("edited")
    assert recorded.stale() == [4]


def test_a_file_beside_a_named_one_counts_though_no_row_has_one_yet():
    def read_mask(path):
        with contextlib.suppress(FileNotFoundError):
            return native_read(Path(path).parent / "mask.png")

    images = [f"scenes/{number}/rgb.png" for number in range(6)]
    for image in map(Path, images):
        image.parent.mkdir(parents=True)
        image.touch()
    recorded = Recorded(read_mask, images)
    Path("scenes/4/mask.png").touch()
    assert recorded.stale() == [4]


def test_files_that_two_cells_name_together_count_with_their_folder():
    def read(row):
        return {"text": native_read(f"data/{row['video']}_{row['frame']}.png")}

    frames = Dataset.from_dict({"video": ["a", "b"], "frame": [1, 2]})
    for content in (b"old", b"edited"):
        for name in ("a_1", "b_2"):
            Path(f"data/{name}.png").write_bytes(content)
        assert frames.map(read)["text"] == [content] * 2
