import os
import shutil

import numpy as np
import pytest
import soundfile
from kit import calls, saw
from PIL import Image

import maponce


@pytest.fixture(autouse=True)
def two_copies(new_machine):
    new_machine(mode="read-write")
    os.mkdir("here")
    for n in range(4):
        Image.new("L", (2, 2), n).save(f"here/{n}.png")
        soundfile.write(f"here/{n}.wav", np.zeros(n + 1), 8000)
    shutil.copytree("here", "there")


def folder(name, kind="imagefolder"):
    return maponce.load_dataset(kind, data_dir=name, split="train")


def shade(row):
    saw(value := row["image"].getpixel((0, 0)))
    return {"shade": value}


def test_an_image_folder_hits_in_another_place_but_for_what_differs(new_machine):
    folder("here").map(shade).filter(lambda row: saw(-1) or row["shade"] > 0)
    new_machine(), calls()
    Image.new("L", (2, 2), 9).save("there/2.png")
    kept = folder("there").map(shade).filter(lambda row: saw(-1) or row["shade"] > 0)
    assert (list(kept["shade"]), calls()) == ([1, 9, 3], [-1, 9])
    assert kept[0]["image"].filename == os.path.abspath("there/1.png")


def test_a_sound_folder_hits_in_another_place(new_machine):
    def length(batch):
        saw(-1)
        return {"length": [len(sound["array"]) for sound in batch["audio"]]}

    for name, computed in (("here", [-1]), ("there", [])):
        lengths = folder(name, "audiofolder").map(length, batched=True)["length"]
        assert (list(lengths), calls()) == ([1, 2, 3, 4], computed)
        new_machine()


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("imagefolder", lambda row: {"is_there": "there" in row["image"].filename}),
        ("audiofolder", lambda row: {"is_there": "there" in row["audio"]["path"]}),
        ("audiofolder", lambda row: {"is_there": str(row["audio"])}),
    ],
)
def test_a_folder_that_reaches_the_result_counts(new_machine, kind, function):
    theirs = list(folder("here", kind).map(function)["is_there"])
    new_machine()
    ours = folder("there", kind)
    assert list(ours.map(function)["is_there"]) == [function(row)["is_there"] for row in ours]
    assert theirs[0] != function(ours[0])["is_there"]


def test_rows_keyed_with_and_without_a_remote_mix_and_still_follow_their_files(monkeypatch):
    folder("here").take(2).map(shade)
    monkeypatch.delenv("MAPONCE_REMOTE")
    folder("here").select([3, 0, 2, 1]).map(shade)
    assert calls() == [0, 1, 2, 3]
    for n in (0, 3):
        Image.new("L", (2, 2), 10 + n).save(f"here/{n}.png")
    assert (list(folder("here").map(shade)["shade"]), calls()) == ([10, 1, 2, 13], [10, 13])
