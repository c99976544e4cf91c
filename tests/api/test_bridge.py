"""The hand-over to the real `datasets`, on a local dataset repository."""

import copy
import gc
import os
import pickle
from pathlib import Path

import datasets
import PIL.Image
import pyarrow as pa
import pytest
from kit import calls, measure, measured, on_disk, records, run, write_rows

import maponce

CARD = """---
configs:
- config_name: small
  data_files:
  - {split: train, path: small.jsonl}
- config_name: large
  data_files:
  - {split: train, path: large.jsonl}
  - {split: test, path: small.jsonl}
---
"""


@pytest.fixture
def repository(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path(os.environ["HF_DATASETS_CACHE"]))
    Path("repo").mkdir()
    Path("repo/README.md").write_text(CARD)
    write_rows(records(3), "repo/small.jsonl")
    write_rows(records(20_000), "repo/large.jsonl")
    return "repo"


def test_a_repository_comes_back_as_ours_over_their_files(repository):
    splits = maponce.load_dataset(repository, "large")
    assert (type(splits), type(splits["test"]), splits["test"].config_name) == (
        maponce.DatasetDict,
        maponce.Dataset,
        "large",
    )
    assert list(splits["test"].map(measure)) == measured(records(3))
    part = maponce.load_dataset(repository, "large", split="train[10:]")
    assert (part[0], len(part)) == (records(1, 10)[0], 19_990)
    assert "hf-cache" in part.cache_files[0]["filename"]
    assert len(pickle.dumps(part)) < 5000


def test_streams_are_theirs(repository):
    stream = maponce.load_dataset(repository, "small", split=maponce.Split.TRAIN, streaming=True)
    assert type(stream) is datasets.IterableDataset
    assert isinstance(stream, maponce.IterableDataset)
    assert not isinstance(on_disk(), maponce.IterableDataset | maponce.IterableDatasetDict)
    assert list(maponce.concatenate_datasets([stream, on_disk(2)])) == records(3) + records(2)
    assert list(on_disk(4).skip(1).to_iterable_dataset(num_shards=2)) == records(3, 1)


def test_our_features_work_in_their_streams():
    PIL.Image.new("L", (3, 2)).save("a.png")
    stream = maponce.Dataset.from_dict({"image": ["a.png"], "n": [1]}).to_iterable_dataset()
    stream = stream.cast_column("image", maponce.Image()).cast_column("n", maponce.Value("float32"))
    (row,) = stream
    assert (row["image"].size, repr(row["n"])) == ((3, 2), "1.0")


def test_without_datasets_the_error_gives_the_install_line():
    script = """
    sys.modules["datasets"] = None
    try:
        maponce.load_dataset("owner/name")
    except ImportError as error:
        print(json.dumps(str(error)))
    """
    assert "pip install datasets" in run(script)


def test_identity_comes_from_the_data_and_not_from_their_fingerprint():
    def theirs(rows, fingerprint):
        return maponce.from_hf(
            datasets.Dataset(pa.Table.from_pylist(rows), fingerprint=fingerprint)
        )

    theirs(records(2), "one").map(measure)
    calls()
    assert (list(theirs(records(2), "other").map(measure)), calls()) == (measured(records(2)), [])
    assert list(theirs(records(2, 5), "one").map(measure)) == measured(records(2, 5))


def test_from_hf_keeps_views_features_and_format():
    theirs = (
        datasets.Dataset.from_list(records(9))
        .class_encode_column("text")
        .shuffle(seed=1)
        .with_format("numpy", columns=["id"])
    )
    ours = maponce.from_hf(theirs)
    assert (ours.to_list(), ours.format) == (theirs.to_list(), theirs.format)
    assert ours.features["text"].names == theirs.features["text"].names


@pytest.mark.parametrize(
    "view",
    [
        lambda ds: ds,
        lambda ds: ds.skip(3),
        lambda ds: ds.map(measure).shuffle(seed=0),
        lambda ds: ds.shuffle(seed=0).map(measure),
        lambda ds: ds.repeat(2),
    ],
)
def test_to_hf_shares_our_files(view):
    ours = view(on_disk(3000)).rename_column("id", "n")
    theirs = ours.to_hf()
    assert (type(theirs), theirs.to_list()) == (datasets.Dataset, ours.to_list())
    assert theirs.cache_files
    assert maponce.from_hf(theirs).to_list() == ours.to_list()


@pytest.mark.parametrize("stored", [False, True])
def test_special_features_cross_both_ways(stored):
    features = {
        "j": maponce.Json(),
        "g": maponce.Array2D((1, 2), "int8"),
        "c": [maponce.ClassLabel(names=["a"])],
    }
    ours = maponce.Dataset.from_dict(
        {"j": [{"a": 1}, 2], "g": [[[1, 2]]] * 2, "c": [["a"], []]}, features
    )
    ours = ours.map(lambda row: {}, cache_file_name="stored.arrow") if stored else ours
    theirs = ours.to_hf()
    assert theirs[:] == ours[:]
    assert (maponce.from_hf(theirs).features, maponce.from_hf(theirs)[:]) == (
        ours.features,
        ours[:],
    )


def test_ours_pass_for_theirs():
    ours = on_disk(4).shuffle(seed=0)
    splits = maponce.DatasetDict(train=ours)
    assert isinstance(ours, datasets.Dataset)
    assert isinstance(splits, datasets.DatasetDict)
    assert [type(copy.deepcopy(x)) for x in (ours, splits)] == [
        maponce.Dataset,
        maponce.DatasetDict,
    ]
    assert datasets.concatenate_datasets([ours, ours]).to_list() == ours.to_list() * 2
    wide = datasets.concatenate_datasets([ours, datasets.Dataset.from_dict({"x": [1] * 4})], axis=1)
    assert wide.to_list() == [{**row, "x": 1} for row in ours]
    assert (
        ours.cast(
            datasets.Features({"id": datasets.Value("int8"), "text": datasets.Value("string")})
        )
        .features["id"]
        .dtype
        == "int8"
    )


def test_their_functions_combine_our_views():
    plain = maponce.Dataset.from_dict({"x": [1, 2, 3]})
    assert datasets.concatenate_datasets([plain, plain.select([2, 0])])["x"] == [1, 2, 3, 3, 1]


def test_files_stay_pinned_for_what_they_derive_from_ours():
    theirs = on_disk().map(measure).to_hf().select([1, 0])
    gc.collect()
    assert all(list(Path(file["filename"]).parent.glob("*.pin")) for file in theirs.cache_files)
    assert len(theirs.cache_files) > 1
