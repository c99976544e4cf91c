"""What format 1 wrote must open whole in every later version. Never write the fixtures again."""

import json
import shutil
from pathlib import Path

import pytest
from kit import calls, exactly, saw

import maponce
from maponce import Array2D, ClassLabel, Dataset, Features, Image, Json, List, Value
from maponce._cli import main
from maponce._digest import HASH_EPOCH

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
FEATURES = Features(
    {
        "id": Value("int16"),
        "label": ClassLabel(names=["no", "yes"]),
        "turns": List({"role": Value("string")}),
        "any": Json(),
        "grid": Array2D((1, 2), "float32"),
        "image": Image(decode=False),
    }
)
ROWS = [
    {
        "id": n,
        "label": n % 2,
        "turns": [{"role": "é"}] * n,
        "any": [1, "x", None][n],
        "grid": [[0.5, float(n)]],
        "image": {"bytes": b"\x89%d" % n, "path": None},
    }
    for n in range(3)
]


def halve(row):
    saw(row["id"])
    return {"half": row["id"] / 2, "any": {"was": row["any"]}}


def pipeline(count=3):
    """Named steps, so that the keys hold on any version of Python."""
    mapped = Dataset.from_list(ROWS[:count], FEATURES).map(halve, new_fingerprint="halved")
    return mapped.filter(lambda row: saw(row["id"]) or row["half"], new_fingerprint="nonzero")


@pytest.fixture
def old_cache(cache):
    shutil.copytree(FIXTURES / "cache", cache)


def test_a_saved_dataset_opens_whole():
    splits = maponce.load_from_disk(FIXTURES / "saved")
    assert (splits["train"].features, splits["empty"].features) == (FEATURES, FEATURES)
    assert (exactly(list(splits["train"])), len(splits["empty"])) == (exactly(ROWS), 0)


def test_a_cache_is_sound_and_readable(old_cache, capsys):
    assert main(["verify"]) == 0
    capsys.readouterr()
    assert main(["show", "halved", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["first_rows"] == [
        {"any": {"was": row["any"]}, "half": row["id"] / 2} for row in ROWS
    ]


@pytest.mark.skipif(HASH_EPOCH > 1, reason="a new epoch retires old keys, though not old files")
def test_a_cache_still_hits(old_cache):
    expected = [{**row, "any": {"was": row["any"]}, "half": row["id"] / 2} for row in ROWS[1:]]
    assert (exactly(list(pipeline())), calls()) == (exactly(expected), [])
