"""What other people's code imports from `datasets`, catches, and does with streams."""

import importlib
import os
import pickle
import threading
from pathlib import Path

import datasets
import pytest
from kit import load, on_disk, records, run

import maponce
from maponce._compat.modules import MODULES

LABEL = {"names": ["no", "yes"]}


@pytest.mark.parametrize("path", MODULES)
def test_each_module_path_is_theirs_too(path):
    ours, theirs = (importlib.import_module(f"{top}.{path}") for top in ("maponce", "datasets"))
    for name in ours.__all__:
        assert hasattr(theirs, name)
        assert getattr(ours, name) is getattr(maponce, name, getattr(ours, name))
    assert not hasattr(ours, "absent")


def test_module_paths_need_no_datasets():
    script = """
    sys.modules["datasets"] = None
    import maponce.features.features
    from maponce.distributed import split_dataset_by_node
    from maponce.formatting.formatting import LazyRow
    maponce.config.HF_DATASETS_CACHE = "moved"
    ds = split_dataset_by_node(on_disk(5), 1, 2).map(lambda row: {"is": isinstance(row, LazyRow)})
    print(json.dumps([ds[:]["id"], ds[0]["is"], str(maponce.config.HF_DATASETS_CACHE)]))
    """
    assert run(script) == [[3, 4], True, os.path.abspath("moved")]
    assert list(Path("moved").rglob("*.arrow"))


def test_settings_and_names_of_the_hub_are_theirs(monkeypatch):
    monkeypatch.setattr(maponce.config, "STREAMING_READ_MAX_RETRIES", 77)
    assert datasets.config.STREAMING_READ_MAX_RETRIES == 77
    assert maponce.DownloadConfig is datasets.DownloadConfig


def test_a_stream_is_split_by_node():
    stream = on_disk(4).to_iterable_dataset(2)
    assert list(maponce.distributed.split_dataset_by_node(stream, 1, 2)) == records(2, 2)


@pytest.mark.parametrize(
    "bounds",
    [
        {},
        {"to": 10, "unit": "%"},
        {"from_": -7, "unit": "abs"},
        {"from_": 5, "to": 55, "unit": "%", "rounding": "pct1_dropremainder"},
    ],
)
def test_a_read_instruction_picks_their_rows(bounds):
    on_disk(199)
    ours, theirs = (lib.ReadInstruction("train", **bounds) for lib in (maponce, datasets))
    (cut,) = theirs.to_absolute({"train": 199})
    picked = maponce.load_dataset("json", data_files="rows.jsonl", split=ours + ours)
    assert picked["id"] == list(range(cut.from_, cut.to)) * 2


def test_our_errors_are_caught_as_theirs():
    Path("empty").mkdir()
    Path("bad.jsonl").write_text("{")
    with pytest.raises(datasets.exceptions.DatasetGenerationError) as caught:
        load("bad.jsonl")
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin)) == (caught.type, str(caught.value))
    assert isinstance(twin, maponce.exceptions.DatasetGenerationError)
    for theirs in (datasets.data_files.EmptyDatasetError, datasets.exceptions.DatasetsError):
        with pytest.raises(theirs):
            maponce.load_dataset("empty")


def test_their_errors_are_caught_as_ours():
    Path("empty").mkdir()
    with pytest.raises(maponce.exceptions.DataFilesNotFoundError):
        maponce.load_dataset("empty", streaming=True)


def test_streams_take_and_show_our_features():
    kinds = maponce.Features(n=maponce.List(maponce.Value("int8")), y=maponce.ClassLabel(**LABEL))
    source = maponce.Dataset.from_dict({"n": [[1]], "y": ["yes"]})
    stream = source.to_iterable_dataset().shuffle(seed=0)
    assert stream.features == source.features
    edited = stream.features.copy()
    edited.update(kinds)
    made = maponce.IterableDataset.from_generator(source.to_list, kinds)
    labelled = stream.map(lambda row: {"y": 1}, features=kinds)
    for typed in (stream.cast(kinds), stream.cast(edited), labelled, made):
        assert list(typed) == [{"n": [1], "y": 1}]
        assert typed.features == kinds != source.features
        assert isinstance(typed.features["y"], maponce.ClassLabel)
        assert isinstance(typed.features["n"], maponce.Sequence)
        assert not isinstance(typed.features["y"], maponce.Value)
    assert source.cast(made.features).features["y"].__class__ is maponce.ClassLabel


def test_a_transform_counts_in_the_fingerprint():
    source, lock = on_disk(), threading.Thread()

    def scaled(factor):
        return source.with_transform(lambda batch: {"id": [n * factor for n in batch["id"]]})

    unhashable = [source.with_transform(lambda batch: lock.name and batch) for _ in range(2)]
    names = [ds._fingerprint for ds in (source, scaled(2), scaled(3), unhashable[0])]
    assert len(set(names)) == 4
    assert [scaled(2)._fingerprint, unhashable[0]._fingerprint] == names[1::2]
    assert scaled(2).with_format(None)._fingerprint == source._fingerprint


def test_a_fingerprint_that_was_set_gives_no_stale_rows():
    for count in (2, 3):
        with on_disk(count) as ds:
            ds._fingerprint = "mine"
            assert (ds._fingerprint, len(ds.map(lambda row: {"m": 1})["m"])) == ("mine", count)


def test_an_info_is_written_as_they_read_it():
    info = on_disk(3).info.copy()
    info.update(maponce.DatasetInfo(license="MIT"))
    info.write_to_directory(".", pretty_print=True)
    theirs = datasets.DatasetInfo.from_directory(".")
    assert (theirs.license, theirs.features) == ("MIT", info.features)
    assert theirs.splits["train"].num_examples == info.splits.total_num_examples == 3
    assert maponce.DatasetInfo.from_directory(".") == info
