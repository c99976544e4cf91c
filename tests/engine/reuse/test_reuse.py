"""Only what changed is computed, and reuse never changes a result."""

import os
import re
import uuid
from functools import partial

import pyarrow as pa
import pytest
from kit import (
    calls,
    exactly,
    load,
    measure,
    measured,
    on_disk,
    own_files,
    records,
    saw,
    set_switch,
    switch,
    write_rows,
)

import maponce
from maponce import ClassLabel, Dataset, Value


def again(rows, function, **options):
    """Map these rows, and check the result against a cold run. Returns the rows that were run."""
    source = rows if isinstance(rows, Dataset) else Dataset.from_list(rows)
    calls()
    result = source.map(function, **options)
    seen = calls()
    maponce.disable_caching()
    try:
        cold = source.map(function, **options)
    finally:
        maponce.enable_caching()
    assert (exactly(list(result)), result.features) == (exactly(list(cold)), cold.features)
    return seen


def test_rows_at_either_end_cost_only_themselves_through_a_chain():
    def chain(rows):
        write_rows(rows)
        odd = load().map(measure, num_proc=2).filter(lambda row: saw(row["id"]) or row["id"] % 2)
        return list(odd.map(lambda row: saw(row["id"]) or {"twice": row["size"] * 2}))

    chain(records(30, 10))
    for rows, new in ((records(32, 10), [40, 40, 41, 41, 41]), (records(34, 8), [8, 8, 9, 9, 9])):
        calls()
        assert chain(rows) == [{**row, "twice": row["size"] * 2} for row in measured(rows)[1::2]]
        assert calls() == new


def test_an_append_to_a_batched_map_costs_the_short_batch_too():
    def sizes(batch):
        saw(*batch["id"])
        return {"n": [len(batch["id"])] * len(batch["id"])}

    again(records(25), sizes, batched=True, batch_size=10)
    assert again(records(33), sizes, batched=True, batch_size=10) == list(range(20, 33))
    assert again(records(43, -10), sizes, batched=True, batch_size=10) == list(range(-10, 0))
    assert len(again(records(44, -11), sizes, batched=True, batch_size=10)) == 44


def test_a_trial_counts_toward_the_full_run():
    source = on_disk(30)
    again(source.select(range(10)), measure)
    assert again(source, measure) == list(range(10, 30))


def test_an_edited_row_costs_only_itself():
    rows = records(40)
    again(rows, measure, writer_batch_size=4)
    rows[21]["text"] = "edited"
    assert again(rows, measure, writer_batch_size=4) == [21]


def test_columns_that_are_not_read_do_not_matter():
    again([{**row, "weight": 1} for row in records(5)], measure)
    assert again([{"extra": "x", **row, "weight": 2.5} for row in records(5)], measure) == []


def test_removing_all_columns_is_one_step_whatever_they_are():
    again(records(5), measure, remove_columns=["id", "text"])
    assert (
        again([{**row, "x": 1} for row in records(5)], measure, remove_columns=["id", "text", "x"])
        == []
    )


def test_reused_shards_share_their_disk_and_outlive_their_lender():
    source = on_disk(10_010)
    (old,) = own_files(source.take(10_000).map(measure), source)
    result = source.map(measure)
    assert old.stat().st_ino in [file.stat().st_ino for file in own_files(result, source)]
    assert result.cleanup_cache_files() == 1
    assert not old.exists()
    assert again(source, measure) == []


def test_a_large_shard_is_shared_though_a_short_batch_followed_it():
    def inflate(batch):
        return {"big": ["x" * 100_000] * len(batch["id"])}

    source = on_disk(40)
    old = own_files(source.take(25).map(inflate, batched=True, batch_size=10), source)
    new = own_files(source.map(inflate, batched=True, batch_size=10), source)
    assert old[0].stat().st_ino == new[0].stat().st_ino


@pytest.mark.parametrize(
    "function",
    [
        lambda row: {"x": "extra" in row, "y": row["id"]},
        lambda row: {"x": row.get("extra", 0), "y": row["id"]},
        lambda row: {"x": len(row), "y": row["id"]},
        lambda row: {"x": list(row), "y": row["id"]},
        lambda row: {"x": row.pop("extra", None), "y": row["id"]},
        lambda row: {"extra": row["id"]},
    ],
)
def test_a_column_that_appears_is_noticed(function):
    def counted(row):
        saw(0)
        return function(row)

    again(records(3), counted)
    assert len(again([{"extra": 1.5, **row} for row in records(3)], counted)) == 3


def test_a_returned_table_also_drops_a_column_that_appears():
    def replace(batch):
        saw(0)
        return pa.table({"y": batch["id"]})

    again([{"id": 1}], replace, batched=True)
    assert again([{"id": 1, "z": 2}], replace, batched=True) == [0]


def test_an_edit_that_was_removed_counts_once_the_column_is_gone():
    def assign(row):
        saw(row["id"])
        row["y"] = row["k"] = 0
        return row

    again([{"id": 1, "y": 5}], assign, remove_columns=["id", "y"])
    assert again([{"id": 1}], assign, remove_columns=["id"]) == [1]


def test_each_of_many_splits_finds_its_own_earlier_run():
    for count, expected in ((3, 36), (4, 12)):
        maponce.DatasetDict(
            {f"s{n}": Dataset.from_list(records(count, 10 * n)) for n in range(12)}
        ).map(measure)
        assert len(calls()) == expected


def test_a_column_that_was_copied_into_a_shard_counts_as_read(tiny_pieces):
    def patch(row):
        return {"text": "patched"} if row["id"] == 2 else {}

    again(records(5), patch, writer_batch_size=1)
    again([{**row, "text": "other"} for row in records(5)], patch, writer_batch_size=1)


def test_a_column_that_compared_equal_counts_as_read():
    lower = lambda row: {"text": row["text"].lower()}  # noqa: E731
    again(records(3), lower)
    again([{**row, "text": "LOUD"} for row in records(3)], lower)


def test_a_resized_batch_is_not_joined_to_a_new_column():
    halve = lambda batch: {"id": batch["id"][::2]}  # noqa: E731
    again([{"id": n} for n in range(4)], halve, batched=True)
    with pytest.raises(ValueError, match="differ in length"):
        Dataset.from_list(records(4)).map(halve, batched=True)


def test_indices_pin_the_position():
    number = lambda row, index: saw(row["id"]) or {"at": index}  # noqa: E731
    again(records(5), number, with_indices=True)
    assert again(records(6), number, with_indices=True) == [5]
    assert len(again(records(7, -1), number, with_indices=True)) == 7


def test_types_narrow_again_when_the_rows_that_widened_them_go(tiny_pieces):
    def drifting(row):
        saw(row["id"])
        return [{"v": None}, {"v": 1}, {"v": 2.5}, {"v": "x", "late": True}][row["id"]]

    for count in (3, 2, 4, 1, 3):
        again(records(count), drifting, writer_batch_size=1)


def test_a_changed_feature_is_a_changed_input():
    def relabel(names):
        source = Dataset.from_dict({"id": [0], "label": [0]}).cast_column(
            "label", ClassLabel(names=names)
        )
        return source.map(lambda row: {"label": "good", "echo": row["id"]})[0]["label"]

    assert (relabel(["bad", "good"]), relabel(["good", "bad"])) == (1, 0)


def test_declared_features_hold_for_columns_that_pass_through():
    features = {"id": Value("int64"), "w": Value("float64"), "x": Value("int64")}
    for weight in (1.0, 1):
        again([{"id": 1, "w": weight}], lambda row: {"x": row["id"]}, features=features)


def test_repeated_rows_get_samples_of_their_own():
    source = on_disk(10)
    sample = lambda row: {"sample": row["text"] + os.urandom(8).hex()}  # noqa: E731
    for copies in (1, 2, 3, 5):
        assert len(set(source.repeat(copies).map(sample)["sample"])) == 10 * copies


def test_random_values_are_not_handed_to_other_rows():
    tag = lambda row: {"tag": row["text"] + uuid.uuid4().hex}  # noqa: E731
    one, other = (
        Dataset.from_dict({"id": [n], "text": ["same"]}).map(tag)[0]["tag"] for n in (1, 2)
    )
    assert one != other


def test_reuse_from_keeps_the_rows_of_a_function_that_crashed():
    def broken(row):
        saw(row["id"])
        return {"by": "old", "x": 1 / (row["id"] - 7)}

    def fixed(row):
        saw(row["id"])
        return {"by": "new", "x": 0.0}

    source = on_disk(10)
    with pytest.raises(ZeroDivisionError) as caught:
        source.map(broken)
    name = re.search(r'reuse_from="(\w+)"', " ".join(caught.value.__notes__))[1]
    calls()
    assert source.explain(fixed, reuse_from=name).rows_to_run == 3
    mixed = source.map(fixed, reuse_from=name)
    assert (mixed["by"], calls()) == (["old"] * 7 + ["new"] * 3, [7, 8, 9])
    assert mixed.lineage()[-1].reused_from == name
    assert source.map(fixed)["by"] == ["new"] * 10
    assert source.map(fixed, reuse_from=name)["by"] == mixed["by"]
    with pytest.raises(ValueError, match="another remove_columns"):
        source.map(fixed, reuse_from=name, remove_columns="text")


def test_an_interrupted_run_lends_its_rows_to_a_longer_input(capsys):
    def fragile(row):
        if switch("fail") and row["id"] == 6:
            raise ConnectionError
        return measure(row)

    set_switch("fail")
    with pytest.raises(ConnectionError):
        on_disk(10).map(fragile)
    set_switch("fail", False)
    assert again(on_disk(12), fragile) == list(range(6, 12))
    assert "6 reused, 6 to run" in capsys.readouterr().err


def is_above(least, row):
    return saw(row["id"]) or row["id"] > least


class IsAbove:
    def __call__(self, row):
        return is_above(0, row)


@pytest.mark.parametrize("keep", [lambda row: is_above(0, row), partial(is_above, 0), IsAbove()])
def test_a_filter_that_only_looks_up_items_depends_on_those_alone(keep):
    Dataset.from_dict({"id": [0, 1], "other": ["a", "b"]}).filter(keep)
    calls()
    assert Dataset.from_dict({"id": [0, 1], "other": ["c", "d"]}).filter(keep)["other"] == ["d"]
    assert calls() == []
