"""Bytecode that the walk does not know is never cached, and still runs."""

import os
import sys
from pathlib import Path

import pytest
from kit import run

IMPORT = "from maponce._identity.inspect import bytecode\n"
PROGRAM = """
import multiprocessing, warnings
multiprocessing.set_start_method("spawn")
K = 3
def f(row): return saw(row["id"]) or {"n": -K}
with warnings.catch_warnings(record=True) as caught:
    rows = [on_disk(1).map(f, num_proc=n)[0]["n"] for n in (None, None, 1)]
print(json.dumps([rows, calls(), str(caught[0].message)]))
"""


@pytest.mark.parametrize(
    ("ignorance", "named"),
    [
        ("bytecode._KNOWN -= {'UNARY_NEGATIVE'}", "the instruction UNARY_NEGATIVE"),
        ("bytecode.NEWEST_PYTHON = (3, 0)", "Python 3."),
    ],
)
def test_the_map_runs_uncached_and_says_why(ignorance, named):
    # At start-up, so that the worker knows as little as the script.
    Path("sitecustomize.py").write_text(IMPORT + ignorance)
    folders = os.pathsep.join([os.getcwd(), *sys.path])
    rows, calls, warning = run(PROGRAM, PYTHONPATH=folders)
    assert (rows, calls) == ([-3] * 3, [0] * 3)
    assert f"does not know {named}" in warning
