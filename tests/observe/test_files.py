"""Which files count as inputs of a run."""

import functools
import glob
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import warnings
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maponce._digest import FileStat
from maponce._identity import identify, transform
from maponce._observe import Observer
from maponce._shipping import ship


def observe(function, **options):
    with Observer(identify(function, {}), **options) as observer:
        function()
    return observer.report()


def inputs(function, **options):
    """Those that exist. A string that merely looks like a file name is recorded as absent."""
    return {
        path for path, stat in observe(function, **options).files.items() if type(stat) is FileStat
    }


@pytest.fixture(autouse=True)
def data(cache):
    Path("data").mkdir()
    for name in ("words.txt", "data/a.txt", "data/b.txt"):
        Path(name).write_text(name)


def test_a_computed_path_keeps_its_spelling_and_its_first_stat():
    before = FileStat.of("words.txt")
    with Observer(identify(len, {})) as observer:
        Path("WORDS.TXT".lower()).read_text()
    Path("words.txt").write_text("changed")
    assert observer.report().files == {"words.txt": before}


def test_reads_count_from_any_thread_but_only_while_entered():
    observer = Observer(identify(len, {}))
    Path("data/a.txt").read_text()
    with observer:
        thread = threading.Thread(target=Path("data/b.txt").read_text)
        thread.start()
        thread.join()
    Path("words.txt").read_text()
    assert set(observer.report().files) == {"data/b.txt"}


@pytest.mark.parametrize("held", ["data/t.parquet", Path("data/t.parquet"), ["data/t.parquet"]])
def test_a_held_path_counts_though_native_code_reads_it(held):
    pq.write_table(pa.table({"a": [1]}), "data/t.parquet")
    assert "data/t.parquet" in inputs(lambda: pq.read_table(held))


def test_a_path_joined_from_a_held_folder_and_name():
    pq.write_table(pa.table({"a": [1]}), "data/t.parquet")
    folder = "data"
    assert "data/t.parquet" in inputs(lambda: pq.read_table(f"{folder}/t.parquet"))


def test_an_absent_file_counts_whether_tested_or_opened():
    def function():
        os.path.exists("override.json")
        with pytest.raises(FileNotFoundError):
            Path("LOCAL".lower()).read_text()

    files = observe(function).files
    assert (files["override.json"], files["local"]) == (None, None)


def test_a_string_that_could_be_a_secret_is_never_recorded():
    token, flag = "header.payload.signature", "STOP"
    files = observe(lambda: (token.upper(), os.path.exists(flag))).files
    assert files == {"STOP": None}


def test_a_folder_counts_if_it_is_listed_or_read_from():
    folder = Path("data")
    assert inputs(lambda: folder.name) == set()
    assert inputs(lambda: glob.glob("DATA/*".lower())) == {"data"}
    assert inputs(lambda: (folder / "A.TXT".lower()).read_text()) == {"data", "data/a.txt"}


def test_outputs_do_not_count():
    def function():
        with open("words.txt", "a") as log:
            log.write("x")
        Path("scratch.txt").write_text("x")
        Path("scratch.txt").read_text()
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(pa.table({"a": [1]}), f"{folder}/t")
            Path(folder, "t").read_bytes()

    observation = observe(function)
    assert not any(observation.files.values())
    assert {"words.txt", "scratch.txt"} <= observation.written


def test_a_log_that_was_already_open_does_not_count():
    with open("words.txt", "a"):
        assert inputs(lambda: len("words.txt")) == (
            set() if sys.platform == "linux" else {"words.txt"}
        )


def test_a_file_that_is_read_and_then_rewritten_still_counts():
    path = Path("words.txt")
    observation = observe(lambda: path.write_text(path.read_text() + "!"))
    assert "words.txt" in observation.files.keys() - observation.written


def test_a_file_opened_for_update_is_an_output_only_if_it_changed():
    def function(text):
        with open("words.txt", "r+") as file:
            file.read()
            file.write(text)

    assert inputs(functools.partial(function, "")) == {"words.txt"}
    assert inputs(functools.partial(function, "more")) == set()


def test_a_database_and_a_script_count():
    sqlite3.connect("prices").execute("create table t (a)").connection.close()
    Path("tool").write_text("pass")
    assert inputs(lambda: sqlite3.connect("PRICES".lower()).close()) == {"prices"}
    assert inputs(lambda: subprocess.run([sys.executable, "TOOL".lower()])) == {"tool"}


def test_libraries_the_system_and_the_cache_do_not_count():
    def function():
        for path in (np.__file__, os.__file__, os.devnull, "data/a.txt"):
            Path(path).read_bytes()

    assert inputs(function, unwatched=["data"]) == set()


def test_source_that_is_read_to_show_a_warning_does_not_count():
    Path("script.py").write_text("pass")
    assert inputs(lambda: warnings.formatwarning("", Warning, "SCRIPT.PY".lower(), 1)) == set()


def test_a_module_that_is_found_only_at_run_time_counts_as_a_file(lab):
    found = lab.run("""
        import sys
        def f(row):
            sys.path.append("tools")
            import helper
        # file: tools/helper.py
        """)
    assert {os.path.basename(path) for path in found.files} == {"tools", "helper.py"}


def test_any_number_of_files_count():
    def function():
        for number in range(1050):
            with pytest.raises(FileNotFoundError):
                Path(str(number)).read_text()

    assert len(observe(function).files) == 1050


def test_a_file_read_once_and_kept_counts_in_later_maps():
    load = functools.cache(lambda: Path("WORDS.TXT".lower()).read_text())
    first = observe(lambda: load().upper()).files["words.txt"]
    Path("words.txt").write_text("changed, but not read again")
    assert observe(lambda: load().title()).files["words.txt"] == first


def test_a_worker_reports_what_was_read_before_the_function_was_sent(lab):
    model = None

    def function(row):
        nonlocal model
        if model is None:
            model = Path("WORDS.TXT".lower()).read_text().count

    observe(functools.partial(function, None))
    worker = lab.first.receive(ship(identify(function, {})), os.getcwd())
    assert worker.files["words.txt"] == FileStat.of("words.txt")


def test_what_a_finaliser_reads_does_not_count():
    finaliser = weakref.finalize(test_declared_paths, Path("WORDS.TXT".lower()).read_text)
    with Observer(identify(len, {})) as observer:
        assert finaliser() == "words.txt"
    assert observer.report().files == {}


def test_declared_paths():
    declared = transform(depends_on=["data"], ignore=[Path("words.txt")])
    found = inputs(declared(lambda: Path("words.txt").read_text()))
    assert found == {"data", "data/a.txt", "data/b.txt"}
