"""`maponce run` and `maponce.install()`, from outside."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from kit import PATIENCE, calls

from maponce._switch.startup.sitecustomize import summary

RUN = ("-m", "maponce", "run")
PROBE = """
import sys
print(sys.argv, __name__, sys.path, sys.flags, sorted(set(sys.modules) - {"sitecustomize", "atexit", "__future__"}))
sys.exit(3)
"""  # noqa: E501
JOB = """
import datasets

def double(row):
    with open("calls.log", "a") as log:
        log.write(f"{row['n']} 0\\n")
    return {"m": 2 * row["n"]}

print(datasets.Dataset.from_dict({"n": [1, 2]}).map(double)[:]["m"])
"""


def python(*words, **environment):
    return subprocess.run(
        [sys.executable, *words],
        env={**os.environ, "HF_DATASETS_DISABLE_PROGRESS_BARS": "1", **environment},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@pytest.mark.parametrize("program", [("probe.py",), ("-m", "probe")])
def test_a_program_sees_plain_python(program):
    Path("probe.py").write_text(PROBE)
    words = (*program, "--help", "--", "-m", "a b")
    plain, switched = python("-O", *words), python("-O", *RUN, *words)
    assert (switched.returncode, switched.stdout, switched.stderr) == (3, plain.stdout, "")


def test_a_signal_reaches_the_program():
    script = "import time; print(flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, *RUN, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_children_share_the_cache_and_one_summary():
    Path("job.py").write_text(JOB)
    launcher = "import subprocess, sys\nfor _ in 'ab': subprocess.run([sys.executable, 'job.py'])\n"
    done = python(*RUN, os.path.basename(sys.executable), "-c", launcher)
    assert (done.stdout, calls()) == ("[2, 4]\n" * 2, [1, 2])
    assert done.stderr == (
        "maponce: 1 hit, 0 reused, 1 computed, 0 handed back (2 rows from the cache, 2 computed)\n"
    )


def test_install_imports_nothing_and_may_come_first():
    Path("job.py").write_text(JOB)
    script = "import maponce, sys; maponce.install(); assert 'datasets' not in sys.modules"
    done = python("-c", script + "; import job; maponce.install()")
    assert done.stderr.startswith("maponce: 0 hit, 0 reused, 1 computed, 0 handed back")


def test_another_sitecustomize_still_runs():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os; os.environ['MARK'] = str(os.getpid())")
    script = "import os, sitecustomize as s; print(os.environ['MARK'] == str(os.getpid()), s.os)"
    assert python(*RUN, "-c", script, PYTHONPATH="site").stdout.startswith("True")


def test_an_unsupported_version_is_named_at_import():
    Path("datasets.py").write_text("__version__ = '2.21.0'; arrow_dataset = None")
    done = python(*RUN, "-c", "import datasets, sys; print('next', file=sys.stderr)")
    assert done.stderr.endswith("2.21.0 is not supported: install 3.6, 4.x or 5.x\nnext\n")


def test_a_projects_own_datasets_module_is_left_alone():
    Path("datasets.py").write_text("names = ['mine']")
    done = python(*RUN, "-c", "import datasets; print(datasets.names)")
    assert (done.stdout, done.stderr) == ("['mine']\n", "")


def test_the_summary_stays_short_and_starts_with_what_was_handed_back():
    computed = [f"computed\t0\t1000\tf{n}: it changed\n" for n in range(20)]
    lines = summary("".join(computed) + "handed back\t0\t0\tg: why\n" * 2).splitlines()
    assert lines[0].endswith("20 computed, 2 handed back (0 rows from the cache, 20,000 computed)")
    assert (lines[1], lines[-1]) == ("  handed back: g: why (2 times)", "  and 13 more")
