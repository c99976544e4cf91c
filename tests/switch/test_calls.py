"""`datasets` under the switch, beside `datasets` without it."""

import contextlib
import gc
import os
import pickle
import random
from pathlib import Path

import datasets
import numpy as np
import PIL.Image
import pytest
from datasets import Array2D, ClassLabel, Dataset, Features, Value
from datasets.formatting.formatting import LazyBatch, LazyRow
from kit import calls, measure, measured, records, saw

from maponce.exceptions import RandomnessWarning, StatefulWarning

PLAIN = {name: getattr(Dataset, name) for name in ("map", "filter")}


def stored(dataset, name="stored", shards=2):
    dataset.save_to_disk(name, num_shards=min(shards, len(dataset)))
    return datasets.load_from_disk(name)


def on_disk(count=12, name="stored"):
    return stored(Dataset.from_list(records(count)), name)


@contextlib.contextmanager
def switch_off():
    with pytest.MonkeyPatch.context() as patch:
        for name, method in PLAIN.items():
            patch.setattr(Dataset, name, method)
        yield


def described(dataset):
    assert type(dataset) is Dataset
    return {
        "rows": repr(dataset[:]),
        "features": list(dataset.features.items()),
        "format": dataset.format,
        "license": dataset.info.license,
        "data": dataset.data.table.replace_schema_metadata(),
        "is on disk": bool(dataset.cache_files),
    }


def rich():
    features = {
        "id": Value("int32"),
        "text": Value("string"),
        "label": ClassLabel(names=["no", "yes"]),
        "grid": Array2D((1, 2), "int8"),
        "pair": datasets.Translation(languages=["de", "en"]),
        "turns": [{"role": Value("string")}],
    }
    extra = {"grid": [[1, 2]], "pair": {"de": "ja", "en": "yes"}, "turns": [{"role": "user"}]}
    rows = [{**row, "label": row["id"] % 2, **extra} for row in records(12)]
    info = datasets.DatasetInfo(license="MIT", features=Features(features))
    return Dataset.from_list(rows, info=info, split=datasets.Split.TRAIN)


def odd(row):
    return row["id"] % 2


CHAINS = {
    "map": lambda ds: ds.map(measure),
    "workers": lambda ds: ds.map(measure, num_proc=2).filter(odd, num_proc=2),
    "shuffled": lambda ds: ds.shuffle(seed=0).map(measure),
    "filtered": lambda ds: ds.filter(odd).map(measure).filter(lambda row: row["size"] > 4),
    "nothing passes": lambda ds: ds.filter(lambda row: False).map(measure, remove_columns="text"),
    "in place": lambda ds: ds.map(lambda row: {"label": 1 - row["label"], "id": row["id"] + 0.5}),
    "nested": lambda ds: ds.map(lambda row: {"again": row["turns"], "input_ids": [[1], [2]]}),
    "more rows": lambda ds: ds.map(
        lambda texts: {"word": " ".join(texts).split()},
        input_columns="text", batched=True, batch_size=5, remove_columns=ds.column_names,
    ),
    "features": lambda ds: ds.select_columns("id").map(
        lambda row: {"y": "b"}, features=Features(y=ClassLabel(names=["a", "b"]), id=Value("int8"))
    ),
    "format": lambda ds: ds.with_format("numpy", ["id"]).map(lambda row: {"m": row["id"] * 2}),
    "transform": lambda ds: ds.with_transform(dict).filter(odd).map(measure),
    "short batch": lambda ds: ds.map(dict, batched=True, batch_size=5, drop_last_batch=True),
    "no result": lambda ds: ds.map(lambda row: None),
    "in memory": lambda ds: ds.map(measure, keep_in_memory=True),
    "their operations": lambda ds: (
        ds.map(measure).remove_columns(["text", "label", "grid", "turns"]).flatten()
        .select(range(2, 9)).rename_column("size", "n").add_column("k", [1] * 7)
        .map(lambda row: {"m": row["n"] + row["k"]}).select_columns(["m", "id"]).sort("m")
        .cast_column("m", Value("float32")).map(lambda row: {"half": row["m"] / 2})
    ),
    "side by side": lambda ds: datasets.concatenate_datasets(
        [ds.map(measure), ds.map(lambda row: {"m": 1}, remove_columns=ds.column_names)], axis=1
    ).select(range(1, 11)).map(lambda row: {"sum": row["size"] + row["m"]}),
    "joined": lambda ds: datasets.concatenate_datasets(
        [ds.map(measure).select(range(3, 7)), ds.select(range(2)), ds.map(measure)]
    ).map(lambda row: {"has": row["size"] is not None}),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:Specifying null_placement")
@pytest.mark.parametrize("place", [stored, lambda dataset: dataset], ids=["disk", "memory"])
@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_results_are_theirs(verdicts, chain, place):
    source = place(rich())
    result = chain(source)
    assert set(verdicts()) <= {"computed", "hit", "reused"}
    with switch_off():
        expected = described(chain(source))
    assert described(result) == expected
    assert result.split == (
        None if chain in (CHAINS["joined"], CHAINS["side by side"]) else source.split
    )
    if len(result):  # they cannot unpickle an empty slice of several files
        assert repr(pickle.loads(pickle.dumps(result))[:]) == expected["rows"]


def test_a_chain_hits_and_keeps_its_fingerprint(verdicts):
    source = on_disk()
    first = CHAINS["filtered"](source)
    assert (verdicts(), len(calls())) == (["computed"] * 3, 6)
    again = CHAINS["filtered"](datasets.load_from_disk("stored"))
    assert (verdicts(), calls(), again._fingerprint) == (["hit"] * 3, [], first._fingerprint)
    assert len({source._fingerprint, first._fingerprint, source.map(measure)._fingerprint}) == 3


def test_a_chain_copies_nothing(verdicts, cache, command):
    source = stored(Dataset.from_dict({"id": range(500), "text": ["x" * 10_000] * 500}))
    result = source.map(measure).with_format(None).map(lambda row: {"twice": 2 * row["size"]})
    assert result[499] == {"id": 499, "text": "x" * 10_000, "size": 10_000, "twice": 20_000}
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) < 200_000
    assert result.cache_files[-2:] == source.cache_files
    assert len(pickle.dumps(result)) < 20_000
    del result
    assert "<lambda>" in command("rm", "measure", "--dry-run")


def test_many_scattered_rows_are_put_in_order_on_disk(verdicts):
    source = on_disk(3000).shuffle(seed=0)
    result = source.map(measure)
    assert result.data.to_pylist() == measured(source)
    assert len(pickle.dumps(result)) < 20_000


def test_what_they_derive_stays_out_of_our_runs(verdicts, cache):
    result = on_disk().map(measure, remove_columns=["id", "text"]).shuffle(seed=0)
    assert Path(result.cache_files[-1]["filename"]).parent == cache / "named"


def test_cleaning_up_removes_the_results_that_nothing_uses(verdicts):
    source = on_disk(3)
    kept = source.map(measure, remove_columns=source.column_names)
    source.map(lambda row: {"m": 1})
    gc.collect()
    assert (kept.cleanup_cache_files(), source.cleanup_cache_files()) == (1, 0)
    verdicts(), source.map(lambda row: {"m": 1})
    assert (verdicts(), pickle.loads(pickle.dumps(kept))[:]) == (["computed"], kept[:])


def test_no_slice_can_overwrite_the_folder_that_it_reads_from(verdicts):
    joined = datasets.concatenate_datasets([on_disk(4, "a"), on_disk(12, "b")]).map(measure)
    for folder, rows in (("a", range(3, 4)), ("b", range(4, 6)), ("b", range(14, 16))):
        with pytest.raises(PermissionError):
            joined.select(rows).save_to_disk(folder)


def test_a_function_that_returns_nothing_runs_every_time(verdicts):
    source = on_disk(2)
    for _ in range(2):
        assert (source.map(lambda row: saw(row["id"])), calls()) == (source, [0, 1])


def test_a_file_that_was_replaced_is_not_taken_for_the_rows(verdicts):
    old = stored(Dataset.from_dict({"id": [1, 2]}), shards=1)
    new = stored(Dataset.from_dict({"id": [3, 4]}), "other", shards=1)
    os.replace(new.cache_files[0]["filename"], old.cache_files[0]["filename"])
    assert old.map(lambda row: {"m": row["id"]})[:] == {"id": [1, 2], "m": [1, 2]}


def test_a_captured_dataset_counts_by_its_rows(verdicts):
    def looked_up(value):
        table = Dataset.from_dict({"v": [value]})
        table._fingerprint = "same"
        return list(Dataset.from_dict({"id": [0]}).map(lambda row: table[row["id"]])["v"])

    assert [looked_up(1), looked_up(2), looked_up(1)] == [[1], [2], [1]]
    assert verdicts() == ["computed", "computed", "hit"]


def test_their_switches_keep_their_meaning(verdicts, monkeypatch, capsys):
    source = on_disk(3)
    source.map(measure)
    calls()
    source.map(measure, load_from_cache_file=False)
    assert calls() == [0, 1, 2]
    monkeypatch.setattr(datasets.fingerprint, "_CACHING_ENABLED", False)
    monkeypatch.setattr(datasets, "are_progress_bars_disabled", lambda: True)
    capsys.readouterr()
    assert source.map(measure).to_list() == measured(records(3))
    assert (calls(), capsys.readouterr().err) == ([0, 1, 2], "")
    assert verdicts(reasons=True)[-1] == "computed: measure: caching is disabled"


@pytest.mark.parametrize("operation", ["map", "filter"])
def test_a_named_file_is_written_and_then_trusted(verdicts, operation):
    apply = getattr(on_disk().shuffle(seed=0), operation)
    function = measure if operation == "map" else odd
    first = apply(function, cache_file_name="out/named.arrow")
    assert first.cache_files[-1] == {"filename": os.path.abspath("out/named.arrow")}
    assert apply(lambda row: 1 / 0, cache_file_name="out/named.arrow")[:] == first[:]
    apply(function, cache_file_name="out/named.arrow", load_from_cache_file=False)
    assert verdicts() == ["computed", "handed back", "computed"]


def test_a_new_fingerprint_names_a_result_of_one_dataset_on_disk(verdicts):
    def named(dataset, value):
        result = dataset.map(lambda row: {"v": value}, new_fingerprint="name")
        assert result._fingerprint == "name"
        return result[0]["v"]

    source, memory = on_disk(), Dataset.from_list(records(2))
    assert [named(source, 1), named(source, 2), named(on_disk(13, "other"), 3)] == [1, 1, 3]
    assert [named(memory, 1), named(memory, 2)] == [1, 2]


def test_rows_in_memory_get_their_side_effects_and_their_randomness(verdicts):
    for _ in range(2):
        seen = set()
        with pytest.warns(StatefulWarning):
            Dataset.from_list(records(3)).map(lambda row: {"n": seen.add(row["id"]) or len(seen)})  # noqa: B023
        assert seen == {0, 1, 2}
    source = Dataset.from_list(records(3)).map(measure)
    with pytest.warns(RandomnessWarning):
        first, second = (source.map(lambda row: {"r": random.random()})[:] for _ in range(2))
    assert first != second


def test_splits_are_named_to_the_function(verdicts):
    splits = datasets.DatasetDict(a=on_disk(2), b=on_disk(2, "other"))
    result = splits.map(lambda row, split: {"split": split}, with_split=True)
    assert (result["a"][0]["split"], result["b"][0]["split"]) == ("a", "b")
    assert verdicts() == ["computed"] * 2


def test_a_split_lends_its_rows_unless_it_would_be_typed_otherwise(verdicts):
    def tagged(row):
        return {"tags": {f"tag {row['id']}": 1}}

    splits = datasets.DatasetDict(train=Dataset.from_list(records(3)))
    splits.map(measure), splits.map(tagged), calls()
    some = splits["train"].select([2, 0])
    assert (some.map(measure).to_list(), calls()) == (measured(some), [])
    with switch_off():
        expected = described(some.map(tagged))
    assert described(some.map(tagged)) == expected


def test_rows_pass_for_theirs(verdicts):
    source = Dataset.from_list(records(1))
    assert source.map(lambda row: {"is": isinstance(row, LazyRow)})[0]["is"]
    assert source.map(lambda rows: {"is": [isinstance(rows, LazyBatch)]}, batched=True)[0]["is"]


def test_images_are_decoded_and_made(verdicts):
    PIL.Image.new("L", (3, 2)).save("a.png")
    source = stored(Dataset.from_dict({"image": ["a.png"]})).cast_column("image", datasets.Image())
    result = source.map(lambda row: {"turned": row["image"].rotate(90, expand=True)})
    assert (result.features["turned"], result[0]["turned"].size) == (datasets.Image(), (2, 3))
    assert verdicts() == ["computed"]


def sounds():
    cells = {"id": [1], "sound": [{"bytes": b"", "path": "a.wav"}]}
    return Dataset.from_dict(cells).cast_column("sound", datasets.Audio())


def test_a_column_that_only_they_decode_is_carried_past_input_columns(verdicts):
    result = sounds().map(lambda n: {"m": n}, input_columns="id")
    assert (result.features["sound"], verdicts()) == (datasets.Audio(), ["computed"])


HANDED_BACK = {
    "only `datasets` decodes 'sound' (Audio)": lambda: sounds().map(lambda row: {"m": 1}),
    "only `datasets` takes disable_nullable": lambda: on_disk().map(
        lambda row: {"m": 1}, disable_nullable=True
    ),
    "a fixed share": lambda: on_disk().map(
        lambda row, rank: {"m": rank + 1}, with_rank=True, num_proc=2
    ),
    "has no attribute 'pa_table'": lambda: on_disk().map(lambda row: {"m": len(row.pa_table)}),
    "only `datasets` encodes 'pair'": lambda: rich().map(
        lambda row: {"m": 1}, features=Features({**rich().features, "m": Value("int8")})
    ),
}


@pytest.mark.parametrize("reason", HANDED_BACK)
def test_what_we_cannot_run_is_handed_back(verdicts, reason):
    assert HANDED_BACK[reason]().data["m"][0].as_py() == 1
    (line,) = verdicts(reasons=True)
    assert line.startswith("handed back: <lambda>: ") and reason in line


def test_a_cache_that_cannot_be_written_is_no_reason_to_stop(verdicts, cache):
    cache.write_text("a file")
    assert Dataset.from_list(records(2)).map(measure).to_list() == measured(records(2))
    assert verdicts() == ["handed back"]


@pytest.mark.parametrize("workers", [None, 2])
def test_an_error_of_the_function_is_not_tried_again(verdicts, workers):
    def fail(row):
        saw(row["id"])
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        on_disk(1).map(fail, num_proc=workers)
    assert calls() == [0]


def test_a_wrong_call_gets_their_error(verdicts):
    with pytest.raises(ValueError, match="Column to remove"):
        on_disk().map(measure, remove_columns="absent")
    with pytest.raises(TypeError, match="Provided `function`"):
        on_disk(2, "other").map(lambda row: 1)
    assert verdicts() == []


@pytest.mark.filterwarnings("ignore::maponce.exceptions.StatefulWarning")
def test_a_function_with_state_is_never_run_over(verdicts):
    seen = set()

    def first_time(row):
        is_new = row["id"] not in seen
        seen.add(row["id"])
        return {"new": is_new, "n": len(row.pa_table)}

    with pytest.raises(AttributeError, match="the function keeps state"):
        on_disk().map(first_time)


def test_arrays_that_change_under_a_dataset_are_seen(verdicts):
    values = np.arange(3)
    source = Dataset.from_dict({"id": values})
    for _ in range(2):
        assert source.map(lambda row: {"m": row["id"]})[:]["m"] == source[:]["id"]
        values += 1
