"""The Python examples in the manual run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}

# What a page's examples take for granted.
SETTINGS = {
    "files.md": """
import os, PIL.Image
from maponce import load_dataset
import gzip
for folder in ("logs/old", "photos", "corpus"):
    os.makedirs(folder)
with gzip.open("logs/old/a.jsonl.gz", "wt") as file:
    file.write('{"n": 1}\\n' * 40)
for name in ("a.csv", "b.csv", "c.csv", "corpus/train.csv"):
    open(name, "w").write("n,m\\n1,2\\n")
PIL.Image.new("L", (1, 1)).save("photos/a.png")
""",
    "fingerprints.md": "import maponce",
}
NEEDS_RAY = {"scaling.md"}  # integration/test_ray.py makes the same calls


def examples_in(name):
    return re.findall(
        r"^```python\n(.*?)^```", PAGES[name].read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "name", sorted(name for name in PAGES.keys() - NEEDS_RAY if examples_in(name))
)
def test_the_examples_run(name):
    Path("page.py").write_text("\n".join([SETTINGS.get(name, ""), *examples_in(name)]), "utf-8")
    command = [sys.executable, "page.py"]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "HF_HUB_OFFLINE": "1"}
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")
    ):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), anchor


def test_the_demo_runs_on_a_users_file():
    Path("mine.txt").write_text("".join(f"some words in line {n}\n" for n in range(2500)))
    command = [sys.executable, ROOT / "docs" / "examples" / "demo.py", "mine.txt"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    counts = re.findall(r"tokenised ([\d,]+)", done.stdout)
    assert counts == ["2,500", "0", "5,000", "0", "2", "7,500"]
    assert "recomputing because VOCABULARY_SIZE changed" in done.stderr
