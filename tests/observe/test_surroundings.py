"""The variables, arguments and packages that a run uses, also through a library."""

import argparse
import functools
import importlib
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from kit import calls, saw

from maponce import Dataset, transform

LIBRARY = """
import importlib, os, sys

def mode():
    return os.environ.get("SOME_MODE")

def settings():
    return {name.lower(): value for name, value in os.environ.items()}.get("some_mode")

def own_settings():
    return [value for name, value in os.environ.items() if name.startswith("SOME_")]

def place():
    return [os.environ.get(name) for name in ("HOME", "LOCAL_RANK", "SOME_API_KEY")] and 1

def start():
    return os.environ.setdefault("SOME_STARTED", "yes")

def load(name):
    return importlib.import_module(name).ANSWER
"""


def install(name, version, source):
    site = Path("site-packages")
    for old in site.glob(f"{name}*"):
        shutil.rmtree(old)
    (site / name).mkdir(parents=True)
    (site / name / "__init__.py").write_text(source)
    (record := site / f"{name}-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (record / "RECORD").write_text(f"{name}/__init__.py,,\n")
    sys.modules.pop(name, None)
    importlib.invalidate_caches()


@pytest.fixture
def library(cache, monkeypatch):
    install("toolkit", "1", LIBRARY)
    monkeypatch.syspath_prepend(os.path.abspath("site-packages"))
    yield importlib.import_module("toolkit")
    for name in ("toolkit", "weights_en"):
        sys.modules.pop(name, None)
    os.environ.pop("SOME_STARTED", None)


def answer(compute, **options):
    """What a map of one row gives, and whether the function was called for it."""

    def function(row):
        saw(0)
        return {"v": compute()}

    return Dataset.from_dict({"id": [0]}).map(function, **options)[0]["v"], bool(calls())


@pytest.mark.parametrize("num_proc", [None, 2])
@pytest.mark.parametrize(
    "read",
    [
        lambda library: library.mode(),
        lambda library: library.settings(),
        lambda library: "".join(library.own_settings()) or None,
        lambda _: os.getenv("some_mode".upper()),
        lambda _: dict(os.environ).get("some_mode".upper()),
        lambda _: subprocess.getoutput("echo $SOME_MODE") or None,
    ],
)
def test_a_variable_that_is_read_counts(library, monkeypatch, read, num_proc):
    compute = functools.partial(read, library)
    assert answer(compute, num_proc=num_proc) == (None, True)
    for value in ("fast", "slow"):
        monkeypatch.setenv("SOME_MODE", value)
        assert answer(compute, num_proc=num_proc) == (value, True)
    assert answer(compute, num_proc=num_proc) == ("slow", False)


@pytest.mark.parametrize(
    "read",
    [
        lambda library: library.place(),
        lambda library: len(library.own_settings()) * 0,
        lambda _: os.getenv("some_mode".upper()),
        lambda _: len(urllib.request.getproxies()) * 0,
    ],
)
def test_other_variables_and_those_of_the_machine_do_not(library, monkeypatch, read):
    answer(functools.partial(read, library))
    for name in ("UNRELATED", "HOME", "LOCAL_RANK", "SOME_API_KEY"):
        monkeypatch.setenv(name, "something-else-1")
    assert not answer(functools.partial(read, library))[1]


def test_a_variable_named_after_a_package_counts_unread(library, monkeypatch):
    answer(library.place)
    monkeypatch.setenv("TOOLKIT_PRECISION", "64")
    assert answer(library.place)[1]


def test_a_named_result_depends_on_no_variable(library, monkeypatch):
    answer(library.mode, new_fingerprint="mine")
    monkeypatch.setenv("SOME_MODE", "fast")
    assert answer(library.mode, new_fingerprint="mine") == (None, False)


def test_a_variable_that_the_run_sets_is_no_change(library):
    assert [answer(library.start) for _ in range(2)] == [("yes", True), ("yes", False)]


def test_a_miss_names_the_variable_and_ignoring_it_gives_a_hit(library, monkeypatch):
    data = Dataset.from_dict({"id": [0]})
    plain = lambda row: {"v": library.mode()}  # noqa: E731
    lenient = transform(ignore="SOME_MODE")(lambda row: {"w": library.mode()})
    data.map(plain), data.map(lenient)
    monkeypatch.setenv("SOME_MODE", "fast")
    assert "the environment variable SOME_MODE changed" in str(data.explain(plain))
    assert data.explain(lenient).hit


def test_a_memo_hands_its_variable_on_to_later_maps(library, monkeypatch):
    mode = functools.cache(lambda: library.mode())
    for value in ("fast", "slow"):
        monkeypatch.setenv("SOME_MODE", value)
        assert [answer(mode)[0], answer(lambda: mode() + "!")[0]] == [value, value + "!"]


def test_the_command_line_counts_when_it_is_parsed_but_not_its_secrets(cache, monkeypatch):
    def size():
        parser = argparse.ArgumentParser()
        parser.add_argument("--size")
        return parser.parse_known_args()[0].size

    def given(*words):
        monkeypatch.setattr(sys, "argv", argv := ["script.py", *words])
        found = answer(size), answer(lambda: argparse.ArgumentParser().prog)[1]
        assert sys.argv is argv
        return found

    assert given("--size", "1", "--api-key", "first-key-1") == (("1", True), True)
    assert given("--size", "1", "--api-key", "other-key-2") == (("1", False), False)
    assert given("--size", "2", "--api-key", "other-key-2") == (("2", True), False)


@pytest.mark.parametrize("is_imported_before", [False, True])
def test_a_package_that_a_library_imports_counts(library, is_imported_before):
    name = "weights_en" if is_imported_before else "WEIGHTS_EN"
    for version in ("1", "2"):
        install("weights_en", version, f"ANSWER = {version}")
        if is_imported_before:
            importlib.import_module("weights_en")
        assert answer(lambda: library.load(name.lower())) == (int(version), True)
