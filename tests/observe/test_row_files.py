"""Which files belong to single rows, and which to the whole run."""

import functools
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
import pytest

from maponce._identity import identify
from maponce._observe import Observer, current_call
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
