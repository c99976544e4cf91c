"""What the function receives, and what becomes of what it returns."""

import asyncio
import datetime
import json
import os
from collections import UserDict

import numpy as np
import pyarrow as pa
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import calls, exactly, load, measure, measured, on_disk, own_files, peek, records, saw

import maponce
from maponce import ClassLabel, Dataset, Features, List, Value
from maponce._engine import tuning
from maponce._engine.worker import masks
from maponce.exceptions import DataWarning


@pytest.mark.parametrize("num_proc", [None, 0, 1, 3, 16])
def test_rows_are_the_same_for_any_num_proc(num_proc):
    result = on_disk(100).map(measure, num_proc=num_proc)
    processes = {pid for _, pid in peek()}
    assert list(result) == measured(records(100))
    assert calls() == list(range(100))
    assert (os.getpid() in processes) == (not num_proc)
    assert len(processes) == (num_proc or 1)


@pytest.mark.parametrize("num_proc", [None, 3])
def test_batches_are_cut_from_the_view_whatever_the_workers(num_proc):
    view = on_disk(50).shuffle(seed=1)
    ids = list(view["id"])
    result = view.map(
        lambda b: {"ids": [b["id"]]},
        batched=True,
        batch_size=8,
        remove_columns=["id", "text"],
        num_proc=num_proc,
    )
    assert result["ids"] == [ids[start : start + 8] for start in range(0, 50, 8)]


def test_only_new_columns_are_written_and_pyarrow_opens_them():
    source = on_disk()
    result = source.map(lambda row: {**row, "size": len(row["text"])})
    (file,) = own_files(result, source)
    assert file.name == f"cache-{result._fingerprint}.arrow"
    assert pa.ipc.open_stream(file).read_all().to_pydict() == {"size": list(result["size"])}


def test_a_list_that_is_read_but_not_changed_is_not_written():
    source = Dataset.from_dict(
        {"ids": [[1, 2], [3]], "x": [[0.0, float("nan")], []], "at": [[datetime.date.min], []]}
    )
    result = source.map(lambda row: {"n": len(row["ids"] + row["at"])})
    assert pa.ipc.open_stream(own_files(result, source)[0]).schema.names == ["n"]


def test_nanoseconds_survive_being_read():
    table = pa.table({"at": pa.array([[1_000_000_001]], pa.list_(pa.timestamp("ns")))})
    assert Dataset(table).map(lambda row: {"n": len(row["at"])}).data["at"] == table["at"]


@pytest.mark.parametrize("batched", [False, True])
def test_changes_in_place_count(batched):
    def change(item):
        for tags, zero in (
            zip(item["tags"], item["zero"], strict=True)
            if batched
            else [(item["tags"], item["zero"])]
        ):
            tags.append("new")
            zero[0] = -0.0
        del item["gone"]
        item["set"] = item["n"]
        return {}

    source = Dataset.from_dict(
        {"n": [1, 2], "tags": [["a"], []], "zero": [[0.0], [0.0]], "gone": [0, 0]}
    )
    expected = {
        "n": [1, 2],
        "tags": [["a", "new"], ["new"]],
        "zero": [[-0.0], [-0.0]],
        "set": [1, 2],
    }
    assert exactly(source.map(change, batched=batched)[:]) == exactly(expected)
    assert source["tags"] == [["a"], []]


def test_a_batch_list_changed_in_place_counts():
    result = Dataset.from_dict({"n": [2, 1]}).map(
        lambda batch: batch["n"].sort() or {}, batched=True
    )
    assert result["n"] == [1, 2]


def test_rows_that_return_none_or_other_keys_lose_nothing(tiny_pieces):
    def patchy(row):
        row["tags"].append("seen")
        return [None, {"a": 1}, {"b": "x", "n": -1}][row["n"]]

    source = Dataset.from_dict({"n": [0, 1, 2], "tags": [["t"]] * 3})
    for size in (1, 1000):
        assert source.map(patchy, writer_batch_size=size, load_from_cache_file=False)[:] == {
            "n": [0, 1, -1],
            "tags": [["t"], ["t", "seen"], ["t", "seen"]],
            "a": [None, 1, None],
            "b": [None, None, "x"],
        }


def test_a_function_that_returns_nothing_runs_every_time():
    source = on_disk(3)
    for _ in range(2):
        result = source.map(lambda row: saw(row["id"]))
        assert (calls(), result._fingerprint) == ([0, 1, 2], source._fingerprint)


def test_one_dict_may_be_returned_again_and_again():
    @maponce.transform(pure=True)
    def fill(row, out={}):  # noqa: B006
        out["twice"] = row["id"] * 2
        return out

    assert on_disk(3).map(fill)["twice"] == [0, 2, 4]


def test_a_row_is_a_mapping_with_copies_of_its_own():
    def look(row):
        other = row.copy()
        other["id"] = -1
        merged = {"first": 0, "id": 9} | row
        assert (row["id"], merged["id"], "text" in row, row.get("absent")) == (0, 0, True, None)
        return UserDict(dump=json.dumps(dict(row | {"x": 1})))

    assert json.loads(on_disk(1).map(look)[0]["dump"]) == {"id": 0, "text": "z", "x": 1}


def test_arguments_come_in_the_order_of_datasets():
    def report(text, number, index, rank, *, scale):
        return {"got": f"{text} {number * scale} {index} {rank}"}

    options = {
        "input_columns": ["text", "id"],
        "with_indices": True,
        "with_rank": True,
        "fn_kwargs": {"scale": 10},
    }
    assert on_disk().select([7, 0]).map(report, **options)["got"] == ["z 70 0 None", "z 0 1 None"]
    ranks = on_disk(30).map(lambda row, rank: {"rank": rank}, with_rank=True, num_proc=3)["rank"]
    assert set(ranks) == {0, 1, 2}


def test_drop_last_batch_and_whole_batches():
    sizes = lambda batch: {"size": [len(batch["id"])] * len(batch["id"])}  # noqa: E731
    assert (
        on_disk(7).map(sizes, batched=True, batch_size=3, drop_last_batch=True)["size"] == [3] * 6
    )
    assert on_disk(7).map(sizes, batched=True, batch_size=None, num_proc=2)["size"] == [7] * 7
    assert len(on_disk(2).map(sizes, batched=True, batch_size=3, drop_last_batch=True)) == 0


@pytest.mark.parametrize("nothing", [{}, None])
def test_a_batch_that_gives_no_columns_gives_no_rows(nothing):
    result = on_disk(4).map(
        lambda b: {"n": b["id"]} if b["id"][0] else nothing,
        batched=True,
        batch_size=2,
        remove_columns=["id", "text"],
    )
    assert result[:] == {"n": [2, 3]}


def test_only_some_batches_change_length(tiny_pieces):
    def thin(batch):
        return {name: values[:1] for name, values in batch.items()} if batch["id"][0] == 2 else {}

    assert list(on_disk(6).map(thin, batched=True, batch_size=2)) == [
        records(6)[n] for n in (0, 1, 2, 4, 5)
    ]


def test_features_set_types_and_order():
    features = Features(
        {
            "kind": ClassLabel(names=["even", "odd"]),
            "id": Value("int8"),
            "v": List(Value("float32")),
        }
    )
    result = on_disk(2).map(
        lambda row: {"kind": ["even", "odd"][row["id"]], "v": [1]},
        features=features,
        remove_columns="text",
    )
    assert (result.features, list(result.features)) == (features, ["kind", "id", "v"])
    assert exactly(result[1]) == exactly({"kind": 1, "id": 1, "v": [1.0]})


@pytest.mark.parametrize("num_proc", [None, 2])
def test_filter_takes_any_truth_and_any_mask(num_proc):
    source = on_disk(9)
    assert source.filter(lambda row: row["id"] % 3, num_proc=num_proc)["id"] == [1, 2, 4, 5, 7, 8]
    assert source.filter(
        lambda b: np.array(b["id"]) > 6, batched=True, batch_size=2, num_proc=num_proc
    )["id"] == [7, 8]
    assert source.filter(
        lambda n: pa.array([v == 1 or None for v in n]), batched=True, input_columns="id"
    )["id"] == [1]


@given(
    st.lists(
        st.booleans()
        | st.integers(-1, 300)
        | st.sampled_from([None, "", "x", 0.0, np.True_, np.int8(2), [0]]),
        min_size=1,
    )
)
def test_the_quick_mask_agrees_with_bool(results):
    mask = masks.of_rows(results, range(len(results))).written["keep"].array
    assert mask.to_pylist() == list(map(bool, results))


def test_empty_datasets_work():
    empty = on_disk().filter(lambda row: False)
    assert empty.map(measure, num_proc=2, remove_columns="text")[:] == {"id": []}
    assert list(empty.filter(measure).shuffle(seed=0)) == []
    assert (
        len(Dataset.from_dict({}).map(measure)) == len(Dataset.from_list([])) == len(calls()) == 0
    )
    assert on_disk().map(lambda b: {"x": []}, batched=True, remove_columns=["id", "text"])[:] == {
        "x": []
    }


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"remove_columns": ["nope"]}, ValueError, "nope.*id"),
        ({"input_columns": "nope"}, ValueError, "nope"),
        ({"new_fingerprint": ""}, ValueError, "empty"),
        ({"new_fingerprint": "x" * 65}, ValueError, "64"),
        ({"new_fingerprint": "../up"}, ValueError, "path"),
        ({"new_fingerprint": ".."}, ValueError, "path"),
        ({"num_proc": -1}, ValueError, "num_proc"),
        ({"num_proc": 1.5}, TypeError, "num_proc"),
        ({"executor": "spark"}, ValueError, "executor"),
        ({"reuse_from": "unheard-of"}, ValueError, "no such run"),
        ({"keep_in_memory": True, "cache_file_name": "x"}, ValueError, "not both"),
    ],
)
def test_bad_arguments_fail_before_any_work(options, error, words):
    source = on_disk(3)
    with pytest.raises(error, match=words):
        source.map(measure, **options)
    assert calls() == []
    assert list(source.map(measure)) == measured(records(3))


def test_a_missing_file_is_named():
    with pytest.raises(FileNotFoundError, match="absent"):
        load("absent.jsonl")


@pytest.mark.parametrize("num_proc", [None, 2])
@pytest.mark.parametrize(
    ("function", "options", "error", "words"),
    [
        (lambda row: 5 if row["id"] == 13 else {}, {}, TypeError, "int for row 13"),
        (
            lambda b: {"x": 5} if 13 in b["id"] else {},
            {"batched": True},
            TypeError,
            "'x' for rows 10 to 19",
        ),
        (
            lambda b: {"x": [5]} if 13 in b["id"] else {},
            {"batched": True},
            ValueError,
            "rows 10 to 19.*remove_columns",
        ),
        (lambda row: {"x": object()}, {}, TypeError, "'x' in row.*object"),
        (
            lambda row: {"x": 1},
            {"features": {"id": Value("int8")}},
            ValueError,
            "lacks the column 'x'",
        ),
        (
            lambda row: {"id": 999},
            {"features": {"id": Value("int8")}, "remove_columns": "text"},
            ValueError,
            "999",
        ),
        (lambda row: next(iter(())), {}, StopIteration, None),
    ],
)
def test_bad_results_name_their_rows(function, options, error, words, num_proc):
    with pytest.raises(error, match=words):
        on_disk().map(function, batch_size=10, num_proc=num_proc, **options)


def test_a_mask_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="1 booleans for rows 0 to 19"):
        on_disk().filter(lambda batch: [True], batched=True)


@pytest.mark.parametrize("options", [{}, {"num_proc": 2}, {"batched": True, "batch_size": 3}])
def test_async_results_keep_their_order(options):
    async def late(item):
        await asyncio.sleep(0.002 * (hash(str(item["id"])) % 5))
        return {"again": item["id"]}

    assert on_disk(100).map(late, **options)["again"] == list(range(100))


def test_async_calls_overlap_up_to_the_bound(monkeypatch):
    monkeypatch.setattr(tuning, "ASYNC_CALLS", 8)
    waiting = set()

    @maponce.transform(pure=True)
    async def count(row):
        waiting.add(row["id"])
        await asyncio.sleep(0.01)
        seen = len(waiting)
        waiting.remove(row["id"])
        return {"seen": seen}

    assert max(on_disk(100).map(count)["seen"]) == 8


def test_async_calls_outlast_a_task_and_work_inside_a_running_loop(monkeypatch):
    monkeypatch.setattr(tuning, "TASK_SECONDS", 0.001)
    monkeypatch.setattr(tuning, "ASYNC_CALLS", 10)

    async def slow(row):
        saw(row["id"])
        await asyncio.sleep(0.01)
        return row["id"] % 2

    async def notebook_cell():
        return on_disk(150).filter(slow)

    assert asyncio.run(notebook_cell())["id"] == list(range(1, 150, 2))
    assert calls() == list(range(150))


def test_one_bar_for_all_workers_and_none_when_turned_off(capfd, monkeypatch):
    source = on_disk(40)
    capfd.readouterr()
    source.map(measure, num_proc=3, desc="measuring")
    bar = capfd.readouterr().err
    assert "measuring: 100%" in bar
    assert bar.count("\n") == 1
    monkeypatch.setenv("MAPONCE_DISABLE_PROGRESS_BARS", "1")
    source.map(measure, load_from_cache_file=False)
    assert capfd.readouterr().err == ""


def test_a_filter_that_catches_errors_gets_a_real_dict():
    def is_valid(row):
        try:
            return Strict.model_validate(row, strict=True).id > 0
        except pydantic.ValidationError:
            return False

    class Strict(pydantic.BaseModel):
        id: int

    assert Dataset.from_dict({"id": [0, 1, None, 2]}).filter(is_valid)["id"] == [1, 2]


@pytest.mark.parametrize("options", [{}, {"writer_batch_size": 1}, {"batched": True}])
def test_a_removed_column_is_never_kept_by_halves(options):
    def keep_some(given):
        return given if given["id"] in (0, [0]) else {"text": given["text"]}

    source = on_disk(4)
    options = {"remove_columns": "text", "batch_size": 1, **options}
    assert source.map(keep_some, **options).column_names == ["id"]
    assert source.skip(1).map(keep_some, **options).to_list() == records(3, 1)


def test_a_call_on_one_row_may_return_a_table():
    source = on_disk(3)
    result = source.map(lambda row: pa.table({"m": pa.array([row["id"]], pa.int8())}))
    assert (result[:], result.features) == ({"m": [0, 1, 2]}, {"m": Value("int8")})
    with pytest.raises(ValueError, match="returned 2 rows for row 0"):
        source.map(lambda row: pa.table({"m": [1, 2]}))


def test_a_removed_column_that_only_some_calls_put_back_is_not_lost_in_silence():
    def shout(row):
        return {"text": row["text"].upper()} if row["id"] else row

    with pytest.warns(DataWarning, match=r"\['text'\] are left out.*from every call"):
        assert on_disk(3).map(shout, remove_columns="text").column_names == ["id"]
