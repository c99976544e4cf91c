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
needs_first_epoch = pytest.mark.skipif(
    HASH_EPOCH > 1, reason="a new epoch retires old keys, though not old files"
)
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


@needs_first_epoch
def test_a_cache_still_hits(old_cache):
    expected = [{**row, "any": {"was": row["any"]}, "half": row["id"] / 2} for row in ROWS[1:]]
    assert (exactly(list(pipeline())), calls()) == (exactly(expected), [])


KEYED = FIXTURES.with_name("format-1-keys")
WORDS = ["one", "two", "three", "four", "five", "six"]


def weigh(row):
    saw(row["id"])
    if row["word"] == "four":
        raise ValueError("no weight")
    return {"weight": len(row["word"]), "note": Path(row["path"]).read_text()}


def spell(batch):
    saw(*batch["id"])
    return {"letter": list("".join(batch["word"]))}


def words(order):
    return Dataset.from_list([{"id": n, "word": WORDS[n], "path": f"{n}.txt"} for n in order])


def weighed(order, **options):
    return words(order).map(weigh, new_fingerprint="weighed", on_error="skip", **options)


def spelled(order):
    options = {"batched": True, "batch_size": 2, "remove_columns": ["id", "word", "path"]}
    return words(order).map(spell, new_fingerprint="spelled", **options)


def weights(order):
    return [(len(WORDS[n]), WORDS[n].upper()) for n in order if n != 3]


@pytest.fixture
def keyed_cache(cache):
    """It holds `weighed` on rows 0 to 3 and then on 4, 2, 3, 0, and `spelled` on rows 0 to 4."""
    shutil.copytree(KEYED / "cache", cache)
    for number, word in enumerate(WORDS):
        Path(f"{number}.txt").write_text(word.upper())


def test_a_cache_with_keys_is_sound(keyed_cache):
    assert main(["verify"]) == 0


@needs_first_epoch
@pytest.mark.filterwarnings("ignore::maponce.exceptions.MaponceWarning")
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [4, 2, 3, 0]], ids=["computed", "gathered"])
def test_a_cache_with_keys_hits_and_knows_its_failures(keyed_cache, cache, order):
    runs = set(cache.rglob("run.json"))
    result = weighed(order, retry_failed=False)
    assert [(row["weight"], row["note"]) for row in result] == weights(order)
    assert [(f["row"], f["message"]) for f in result.failures()] == [(order.index(3), "no weight")]
    assert (calls(), set(cache.rglob("run.json"))) == ([], runs)


@needs_first_epoch
def test_a_cache_with_keys_lends_after_a_shuffle_but_for_an_edited_file(keyed_cache):
    Path("2.txt").write_text("3HREE")
    assert list(weighed([1, 5, 4, 0, 2])["note"]) == ["TWO", "SIX", "FIVE", "ONE", "3HREE"]
    assert calls() == [2, 5]
    assert "".join(spelled([2, 3, 0, 1, 4])["letter"]) == "threefouronetwofive"
    assert calls() == []


def test_rows_taken_from_a_cache_without_keys_gain_some(old_cache):
    source = Dataset.from_list(ROWS, FEATURES)
    options = {"new_fingerprint": "renamed", "reuse_from": "halved"}
    source.map(halve, **options)
    assert source.select([2, 0, 1]).map(halve, **options)["half"] == [1.0, 0.0, 0.5]
    assert calls() == []
