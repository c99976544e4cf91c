"""What many tests need: a count of calls that no fingerprint sees, data files, and scripts."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import maponce

PATIENCE = 90
_PATHS = os.pathsep.join([str(Path(__file__).parent), str(Path(maponce.__file__).parents[1])])
_ENVIRONMENT = {"PYTHONPATH": _PATHS, "MAPONCE_DISABLE_PROGRESS_BARS": "1"}
_HEADER = "import json, os, signal, sys, time\nimport maponce\nfrom kit import *\n"


def saw(*numbers):
    """Called by a mapped function. A file that is only appended to is not an input."""
    with open("calls.log", "a") as log:
        log.write("".join(f"{number} {os.getpid()}\n" for number in numbers))


def peek():
    """The row and the process of each call so far."""
    text = Path("calls.log").read_text() if os.path.exists("calls.log") else ""
    return [tuple(map(int, line.split())) for line in text.split("\n")[:-1]]


def calls():
    """The rows seen since the last time that this was asked, sorted."""
    seen = sorted(row for row, _ in peek())
    Path("calls.log").write_text("")
    return seen


def switch(name):
    """Whether the test has set a switch. Like the network, it is in no fingerprint."""
    try:
        return bool(os.statvfs(name + ".switch"))
    except FileNotFoundError:
        return False


def set_switch(name, on=True):
    if on:
        Path(name + ".switch").touch()
    else:
        Path(name + ".switch").unlink()


def records(count, start=0):
    return [{"id": n, "text": "ab " * (n % 7) + "z"} for n in range(start, start + count)]


def write_rows(rows, name="rows.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def load(name="rows.jsonl"):
    return maponce.load_dataset("json", data_files=name, split="train")


def on_disk(count=20):
    write_rows(records(count))
    return load()


def measure(row):
    saw(row["id"])
    return {"size": len(row["text"])}


def measured(rows):
    return [{**row, "size": len(row["text"])} for row in rows]


def own_files(result, source):
    inherited = {entry["filename"] for entry in source.cache_files}
    return [Path(e["filename"]) for e in result.cache_files if e["filename"] not in inherited]


def exactly(value):
    """Text in which 1, 1.0 and True differ, as does the order of keys."""
    return repr(value)


def start(source, *arguments, name="job.py", **environment):
    """Start a script that has maponce and this module's names imported."""
    text = _HEADER + textwrap.dedent(source)
    if not os.path.exists(name) or Path(name).read_text() != text:
        Path(name).write_text(text)
    return subprocess.Popen(
        [sys.executable, name, *map(str, arguments)],
        env={**os.environ, **_ENVIRONMENT, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    """What a script printed last, as JSON."""
    try:
        out, err = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return json.loads(out.splitlines()[-1])


def run(source, *arguments, **options):
    return finish(start(source, *arguments, **options))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
