"""What a function asks about the machine: is this module, package or program installed?"""

import importlib
import importlib.metadata
import importlib.util
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import pytest
from kit import calls, saw

from maponce import Dataset

TOOL = "some-tool"


def answer(question):
    """What a map of one row gives, and whether the function was called for it."""
    importlib.invalidate_caches()
    rows = Dataset.from_dict({"id": [0]}).map(lambda row: saw(0) or {"answer": question()})
    return rows[0]["answer"], bool(calls())


def write(name, text=""):
    (path := Path("site-packages", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def site(cache, monkeypatch):
    write("unrelated.py")
    monkeypatch.syspath_prepend(os.path.abspath("site-packages"))
    monkeypatch.setenv("PATH", os.path.abspath("site-packages"), os.pathsep)


@pytest.mark.parametrize(
    ("question", "file"),
    [
        (lambda: importlib.util.find_spec("speedups") is not None, "speedups.py"),
        (lambda: find_spec("speedups") is not None, "speedups/__init__.py"),
        (lambda: shutil.which("some-tool") is not None, "some-tool"),
        (lambda: which(TOOL) is not None, "some-tool"),
    ],
)
def test_what_comes_or_goes_is_a_miss(question, file):
    assert answer(question) == (False, True)
    write("another.py")
    assert answer(question) == (False, False)
    write(file)
    assert answer(question) == (True, True)
    assert answer(question) == (True, False)


def test_so_is_a_module_inside_a_package():
    def question():
        return find_spec("outer_package.inner") is not None

    write("outer_package/__init__.py")
    assert answer(question) == (False, True)
    write("outer_package/inner.py")
    assert answer(question) == (True, True)


def test_a_version_that_is_asked_for_counts():
    def question():
        try:
            return importlib.metadata.version("some-tool")
        except importlib.metadata.PackageNotFoundError:
            return "none"

    assert answer(question) == ("none", True)
    for version in ("1.0", "2.0"):
        shutil.rmtree("site-packages")
        write(f"some_tool-{version}.dist-info/METADATA", f"Name: some-tool\nVersion: {version}\n")
        assert answer(question) == (version, True)
        assert answer(question) == (version, False)


def test_a_miss_names_what_has_come(capsys):
    def question():
        return bool(which("some-tool"))

    answer(question), write("some-tool"), answer(question)
    assert "the program some-tool was added" in capsys.readouterr().err


def test_a_folder_of_outputs_is_no_module():
    def question():
        return bool(find_spec("speedups"))

    answer(question), write("speedups/rows.txt")
    assert answer(question) == (False, False)
