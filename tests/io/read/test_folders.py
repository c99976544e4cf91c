import json
import os
import shutil

import pytest

from maponce._arrow.features import Audio, ClassLabel, Image, List, Value
from maponce.exceptions import DatasetGenerationError, MaponceWarning


def cell(name):
    return {"bytes": None, "path": os.path.abspath(name)}


def touch(load, *names):
    for name in names:
        load.write(name, name)


def test_labels_come_from_the_folders_of_all_splits(load):
    touch(load, "p/train/owl/1.PNG", "p/train/cat/2.jpg", "p/test/yak/3.png", "p/train/cat/.x.png")
    for splits in (load.splits("p"), load.splits("imagefolder", data_dir="p")):
        labels = ClassLabel(names=["cat", "owl", "yak"])
        assert splits["test"].features == {"image": Image(), "label": labels}
        assert load.rows_of(splits["train"]) == [
            {"image": cell("p/train/cat/2.jpg"), "label": 0},
            {"image": cell("p/train/owl/1.PNG"), "label": 1},
        ]
    assert list(load.splits("p", drop_labels=True)["train"].features) == ["image"]


def test_split_folders_are_no_labels(load):
    touch(load, "p/train/1.wav", "p/test/2.flac")
    assert load.splits("audiofolder", data_dir="p")["train"].features == {"audio": Audio()}


def test_features_give_the_order_of_labels(load):
    touch(load, "p/a/1.png", "p/b/2.png")
    features = {"image": Image(mode="L"), "label": ClassLabel(names=["b", "a"])}
    table = load.splits("imagefolder", data_dir="p", features=features)["train"]
    assert (table.features, [row["label"] for row in load.rows_of(table)]) == (features, [1, 0])


def test_metadata(load):
    touch(load, "p/train/a/1.wav", "p/train/2.wav", "p/test/3.wav")
    load.write("p/train/metadata.csv", "said;file_name\n007;2.wav\nNone;a\\1.wav\n")
    load.write("p/test/metadata.csv", "said,file_name\n12,3.wav\n")
    splits = load.splits("p")
    assert load.rows_of(splits["train"]) == [
        {"said": "007", "audio": cell("p/train/2.wav")},
        {"said": "None", "audio": cell("p/train/a/1.wav")},
    ]
    assert load.rows_of(splits["test"]) == [{"said": "12", "audio": cell("p/test/3.wav")}]
    assert list(load.splits("p", drop_metadata=True)["test"].features) == ["audio"]
    assert len(load.splits("p", filters=[("said", "=", "007")])["train"]) == 1


def test_one_metadata_file_serves_several_splits(load):
    touch(load, "p/train/1.png", "p/test/2.png")
    load.write("p/metadata.csv", "file_name,n\ntest/2.png,2\ntrain/1.png,1\n")
    splits = load.splits("imagefolder", data_dir="p")
    assert {name: load.rows_of(table) for name, table in splits.items()} == {
        "train": [{"image": cell("p/train/1.png"), "n": 1}],
        "test": [{"image": cell("p/test/2.png"), "n": 2}],
    }


def test_several_and_nested_file_names(load):
    touch(load, "p/1.png", "p/2.png")
    row = {
        "mask_file_name": "1.png",
        "file_names": ["2.png"],
        "turns": [{"file_name": None, "n": 1}],
    }
    load.write("p/metadata.jsonl", json.dumps(row))
    assert load.splits("p")["train"].features == {
        "mask": Image(),
        "images": List(Image()),
        "turns": List({"image": Image(), "n": Value("int64")}),
    }


def test_metadata_that_does_not_match_the_folder(load):
    touch(load, "p/1.png", "p/2.png", "outside.png")
    load.write("p/metadata.csv", "file_name\n1.png\n")
    with pytest.warns(MaponceWarning, match=r"2\.png: .*in no metadata file"):
        assert len(load.splits("p")["train"]) == 1
    for content, cause in (("file_name\n../outside.png\n", "inside"), ("f\n1.png\n", "file_name")):
        load.write("p/metadata.csv", content)
        with pytest.raises(DatasetGenerationError, match=rf"metadata\.csv.*{cause}"):
            load.splits("p")


def test_a_zip_file_is_unpacked(load):
    touch(load, "p/cat/1.png", "p/owl/2.png")
    rows = load.rows_of(load.splits("imagefolder", shutil.make_archive("z", "zip", "p"))["train"])
    with open(rows[1]["image"]["path"]) as file:
        assert (file.read(), rows[1]["label"]) == ("p/owl/2.png", 1)


def labels(load, splits):
    return {
        name: [
            table.features["label"].int2str(n) if n is not None else None
            for n in table.read()["label"].to_pylist()
        ]
        for name, table in splits.items()
    }


@pytest.mark.parametrize(
    "splits",
    [
        {"train": ["train/bullet train", "train/cat"], "test": ["test/bullet train", "test/cat"]},
        {"train": ["train/test tube", "train/train"], "test": ["test/test tube", "test/train"]},
        {"train": ["bullet train", "car", "plane"]},
        {"train": ["car", "plane", "train"]},
        {"train": ["seg_train/a", "seg_train/b"], "test": ["seg_test/a"]},
    ],
)
def test_a_class_may_be_named_like_a_split(load, splits):
    touch(load, *(f"p/{folder}/1.png" for folders in splits.values() for folder in folders))
    expected = {name: list(map(os.path.basename, folders)) for name, folders in splits.items()}
    assert labels(load, load.splits("p")) == expected
    assert labels(load, load.splits("imagefolder", data_dir="p")) == expected


def test_a_word_in_one_name_drops_no_image(load):
    touch(load, "p/cat/1.png", "p/dog/dog_training_2.png")
    assert labels(load, load.splits("p")) == {"train": ["cat", "dog"]}
    touch(load, "p/dog/test_3.png")
    with pytest.warns(MaponceWarning, match=r"test_3\.png.*data_files="):
        assert labels(load, load.splits("p")) == {"train": ["cat", "dog", "dog"]}


def test_classes_with_split_words_stay_classes(load):
    touch(load, "p/bullet train/1.png", "p/cat/2.png", "p/test tube/3.png")
    with pytest.warns(MaponceWarning, match="test tube"):
        assert labels(load, load.splits("p")) == {"train": ["bullet train", "cat", "test tube"]}


@pytest.mark.parametrize("folders", [("train2017", "val2017"), ("train/a",)])
def test_folders_beside_the_splits_do_not_join_them(load, folders):
    touch(load, *(f"p/{folder}/1.png" for folder in (*folders, "extra", "unlabelled")))
    with pytest.warns(MaponceWarning, match="2 of its files"):
        assert list(map(len, load.splits("p").values())) == [1] * len(folders)


def test_unlabelled_test_files_leave_the_labels_of_train(load):
    touch(load, "p/train/cat/1.png", "p/train/dog/2.png", "p/test/3.png")
    assert labels(load, load.splits("p")) == {"train": ["cat", "dog"], "test": [None]}


def test_the_splits_inside_a_zip_file_stay_apart(load):
    touch(load, "p/train/cat/1.png", "p/train/dog/2.png", "p/test/dog/3.png")
    archive = shutil.make_archive("d/z", "zip", "p")
    assert labels(load, load.splits("d")) == {"train": ["cat", "dog"], "test": ["dog"]}
    with pytest.warns(MaponceWarning, match="all are loaded as train"):
        assert len(load.splits("imagefolder", archive)["train"]) == 3


def test_files_that_cannot_be_decoded_are_not_dropped_silently(load):
    touch(load, "p/1.png", "p/2.heic", "p/Thumbs.db")
    with pytest.warns(MaponceWarning, match=r"2\.heic"):
        assert len(load.splits("p")["train"]) == 1
