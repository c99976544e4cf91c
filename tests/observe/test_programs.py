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


def output_of(command, **how):
    def run(row):
        saw(row["n"])
        shell = isinstance(command, str)
        output = subprocess.check_output(command, shell=shell, input="x", text=True, **how)
        return {"out": output.strip()}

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
        ("timeout 9 env A=1 tool", "bin/tool", "#!/bin/sh\necho {}"),
        (f"cd tools && {sys.executable} -B main.py", "tools/beside.py", "X = {}"),
        (["sh", "show.sh"], "table.txt", "{}"),
    ],
)
def test_an_edit_to_what_a_program_runs_is_a_miss(monkeypatch, command, edited, text):
    monkeypatch.setenv("PATH", os.path.abspath("bin"), os.pathsep)
    write("tools/main.py", "import beside; print(beside.X)")
    write("first.py", "import second")
    write("show.sh", "cat table.txt")
    write("outer.sh", "#!/bin/sh\n. ./inner.sh")
    for answer in ("1", "22"):
        write(edited, text.format(answer))
        assert (output_of(command), len(calls())) == (answer, 2)
    write("unrelated.py", "")
    assert (output_of(command), calls()) == ("22", [])


@pytest.mark.parametrize("how", [{"cwd": "tools"}, {"env": {"PYTHONPATH": "tools"}}])
def test_modules_are_sought_where_the_program_seeks_them(how):
    for answer in ("1", "22"):
        write("tools/score.py", f"print({answer})")
        assert output_of([*PYTHON, "-m", "score"], **how) == answer


def test_text_that_is_handed_to_a_program_is_not_taken_for_code():
    for answer, count in (("1", 2), ("22", 0)):
        write("notes.py", f"X = {answer}")
        assert (output_of(["echo", "import notes"]), len(calls())) == ("import notes", count)


def test_a_program_counts_by_what_it_is_and_not_by_where(monkeypatch):
    for folder, answer, count in (("a", "1", 2), ("b", "2", 2), ("copy", "2", 0)):
        write(f"{folder}/tool", f"#!/bin/sh\necho {answer}")
        monkeypatch.setenv("PATH", os.path.abspath(folder), os.pathsep)
        assert (output_of(["tool"]), len(calls())) == (answer, count)


def test_a_large_program_counts_to_its_last_byte(monkeypatch):
    monkeypatch.setenv("PATH", os.path.abspath("bin"), os.pathsep)
    for answer in ("1", "2"):
        write("bin/tool", f"#!/bin/sh\n{'#' * 2**21}\necho {answer}")
        assert output_of(["tool"]) == answer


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


def test_so_does_one_that_it_names_in_a_shells_line():
    def run(row):
        saw(row["n"])
        return {"out": subprocess.getoutput(f"sh job{row['n']}.sh | cat")}

    jobs = Dataset.from_dict({"n": [0, 1, 2]})
    for number in jobs["n"]:
        write(f"job{number}.sh", "printf old")
    jobs.map(run)
    calls()
    write("job1.sh", "printf newer")
    assert (jobs.map(run)["out"], calls()) == (["old", "newer", "old"], [1])
