"""Where files are and when they were written, which their content does not show."""

import glob
import os
from pathlib import Path

import pytest
from kit import calls, saw

from maponce import Dataset


def answer_of(function):
    rows = Dataset.from_dict({"name": ["a.txt"]})
    return rows.map(lambda row: saw(0) or {"out": str(function(row["name"]))})["out"][0]


@pytest.fixture(autouse=True)
def folders(cache):
    for folder in ("first", "second"):
        Path(folder).mkdir()
        Path(folder, "a.txt").write_text("the same")
        Path(folder, "own.txt").write_text(folder)


@pytest.mark.parametrize("function", [os.path.abspath, lambda name: Path(name).resolve()])
def test_rows_that_hold_the_working_folder_depend_on_it(monkeypatch, tmp_path, function):
    for folder in ("first", "second"):
        monkeypatch.chdir(tmp_path / folder)
        assert answer_of(lambda name: os.path.abspath(function(name))) == os.path.abspath("a.txt")


def test_generated_rows_do_too(monkeypatch, tmp_path):
    for folder in ("first", "second"):
        monkeypatch.chdir(tmp_path / folder)
        assert Dataset.from_generator(lambda: [{"at": os.getcwd()}])["at"] == [os.getcwd()]


def test_a_path_that_is_resolved_only_to_be_read_moves_with_the_project(monkeypatch, tmp_path):
    def read(row):
        return {"text": Path(row["name"]).resolve().read_text(), "run": os.urandom(4).hex()}

    results = []
    for folder in ("first", "second"):
        monkeypatch.chdir(tmp_path / folder)
        results.append(Dataset.from_dict({"name": ["a.txt"]}).map(read)[0])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "function",
    [lambda _: os.readlink("latest"), lambda name: Path("latest", name).resolve().parent.name],
)
def test_a_link_that_is_followed_counts_by_where_it_leads(function):
    for folder, count in (("first", 1), ("second", 1), ("second", 0)):
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(folder)
        assert (answer_of(function), len(calls())) == (folder, count)


def test_a_link_that_a_row_names_costs_only_that_row():
    def read(row):
        return saw(row["n"]) or {"text": Path(row["link"]).resolve().read_text()}

    links = Dataset.from_dict({"n": [0, 1], "link": ["a.lnk", "b.lnk"]})
    for link in links["link"]:
        Path(link).symlink_to("first/own.txt")
    links.map(read)
    calls()
    Path("b.lnk").unlink()
    Path("b.lnk").symlink_to("second/own.txt")
    assert (links.map(read)["text"], calls()) == (["first", "second"], [1])


@pytest.mark.parametrize(
    ("variable", "function"),
    [
        ("HOME", lambda _: (Path.home() / "own.txt").read_text()),
        ("XDG_DATA_HOME", lambda _: Path(os.path.expandvars("$XDG_DATA_HOME/own.txt")).read_text()),
    ],
)
def test_a_variable_of_the_machine_counts_when_a_path_is_made_of_it(
    monkeypatch, variable, function
):
    for folder in ("first", "second"):
        monkeypatch.setenv(variable, os.path.abspath(folder))
        assert answer_of(function) == folder


def test_times_count_for_a_function_that_reads_them():
    def newest(_):
        return Path(max(glob.glob("*/own.txt"), key=os.path.getmtime)).read_text()

    for seconds, folder in enumerate(("first", "second"), 2 * 10**9):
        os.utime(f"{folder}/own.txt", (seconds, seconds))
        assert (answer_of(newest), len(calls())) == (folder, 1)
    assert (answer_of(newest), calls()) == ("second", [])


@pytest.mark.parametrize(
    "function",
    [lambda name: Path(name).resolve().as_uri(), lambda name: Path(name).resolve().parent.name],
)
def test_so_do_rows_that_hold_the_working_folder_escaped_or_in_part(
    monkeypatch, tmp_path, function
):
    for folder in ("première fois", "deuxième fois"):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        assert answer_of(function) == function("a.txt")


def test_so_does_a_path_that_leads_out_of_it(monkeypatch, tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder / "inner").mkdir()
        monkeypatch.chdir(tmp_path / folder / "inner")
        assert answer_of(lambda _: os.path.abspath("..")) == str(tmp_path / folder)


@pytest.mark.parametrize(
    "function", [lambda _: os.path.islink("own.txt"), lambda _: Path("own.txt").resolve().parent]
)
def test_a_file_that_becomes_a_link_to_its_like_is_a_miss_if_that_shows(function):
    Path("own.txt").write_text("first")
    before = answer_of(function)
    Path("own.txt").unlink()
    Path("own.txt").symlink_to("first/own.txt")
    assert answer_of(function) == str(function("")) != before


@pytest.mark.parametrize(
    "function",
    [
        lambda _: os.access("first/own.txt", os.X_OK),
        lambda name: Path("first", name).stat().st_mode,
    ],
)
def test_permissions_count_for_a_function_that_reads_them(function):
    for mode in (0o644, 0o755):
        for file in Path("first").iterdir():
            file.chmod(mode)
        assert (answer_of(function), len(calls())) == (str(function("a.txt")), 1)
