"""The user's own programs, which a function starts as other processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from kit import calls, saw

from maponce import Dataset

PYTHON = [sys.executable, "-B"]


def write(name, text):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def output_of(command):
    def run(row):
        saw(row["n"])
        shell = isinstance(command, str)
        return {"out": subprocess.check_output(command, shell=shell, input="x", text=True).strip()}

    return Dataset.from_dict({"n": [0, 1]}).map(run)["out"][0]


@pytest.mark.parametrize(
    ("command", "edited", "text"),
    [
        ([*PYTHON, "-m", "tools.score"], "tools/score.py", "print({})"),
        ([*PYTHON, "tools/main.py"], "tools/beside.py", "X = {}"),
        ([*PYTHON, "-c", "from tools import inner; print(inner.X)"], "tools/inner.py", "X = {}"),
        ([*PYTHON, "-c", "import os, first"], "second.py", "print({})"),
        (["sed", "--file=" + "rules.txt"], "rules.txt", "s/x/{}/"),
        (["./outer.sh"], "inner.sh", "echo {}"),
        (["tool"], "bin/tool", "#!/bin/sh\necho {}"),
        ("cat | tool", "bin/tool", "#!/bin/sh\ncat >/dev/null; echo {}"),
    ],
)
def test_an_edit_to_what_a_program_runs_is_a_miss(monkeypatch, command, edited, text):
    monkeypatch.setenv("PATH", os.path.abspath("bin"), os.pathsep)
    write("tools/main.py", "import beside; print(beside.X)")
    write("first.py", "import second")
    write("outer.sh", "#!/bin/sh\n. ./inner.sh")
    for answer in ("1", "22"):
        write(edited, text.format(answer))
        assert (output_of(command), len(calls())) == (answer, 2)
    write("unrelated.py", "")
    assert (output_of(command), calls()) == ("22", [])


def test_a_program_counts_by_what_it_is_and_not_by_where(monkeypatch):
    for folder, answer, count in (("a", "1", 2), ("b", "2", 2), ("copy", "2", 0)):
        write(f"{folder}/tool", f"#!/bin/sh\necho {answer}")
        monkeypatch.setenv("PATH", os.path.abspath(folder), os.pathsep)
        assert (output_of(["tool"]), len(calls())) == (answer, count)


def test_a_script_that_a_row_names_costs_only_that_row():
    def run(row):
        saw(ord(row["script"][0]))
        return {"out": subprocess.check_output(["sh", row["script"]], text=True)}

    scripts = Dataset.from_dict({"script": ["a.sh", "b.sh", "c.sh"]})
    for name in scripts["script"]:
        write(name, "printf old")
    scripts.map(run)
    calls()
    write("b.sh", "printf newer")
    assert (scripts.map(run)["out"], calls()) == (["old", "newer", "old"], [ord("b")])
