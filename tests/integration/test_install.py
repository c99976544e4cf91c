"""Installing from the sdist, with a C compiler and without one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
SCRIPT = """
from maponce import Dataset
def split(row):
    print("called")
    return {"words": row["text"].split()}
rows = Dataset.from_dict({"text": ["crème brûlée", "tea"]})
print(rows.select([int(n) for n in input()]).map(split)[:]["words"])
"""


def run(*arguments, text=None, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        input=text,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs")
    clone = folder / "clone"
    shutil.copytree(PROJECT / "src", clone / "src", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, clone)
    run("-m", "build", "--sdist", "--no-isolation", "--outdir", folder, clone)
    (sdist,) = folder.glob("*.tar.gz")
    pip = "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-cache-dir", sdist
    run(*pip, "--target", folder / "compiled")
    run(*pip, "--target", folder / "plain", CC=folder / "no-such-compiler")
    return folder / "compiled", folder / "plain"


def test_the_version_says_which_codec_was_installed(installs):
    compiled, plain = (run("-m", "maponce", "--version", PYTHONPATH=path) for path in installs)
    assert compiled.endswith("(compiled codec)\n")
    assert plain.endswith("(plain Python codec: no C compiler built the extension)\n")
    assert (installs[0] / "maponce" / "py.typed").exists()


def test_each_install_reuses_the_rows_of_the_other(installs):
    Path("script.py").write_text(SCRIPT, "utf-8")
    compiled, plain = installs
    assert run("script.py", text="0", PYTHONPATH=compiled) == "called\n[['crème', 'brûlée']]\n"
    assert run("script.py", text="01", PYTHONPATH=plain).count("called") == 1
    assert run("script.py", text="10", PYTHONPATH=compiled) == "[['tea'], ['crème', 'brûlée']]\n"
