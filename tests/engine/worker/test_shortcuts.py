"""The engine's shortcuts, against the same map without them."""

import copy
import math

import numpy as np
import polars
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import exactly, on_disk, records
from strategies import AWKWARD, FLOATS, INTS, TEXTS, Text

from maponce import Dataset, List, Value
from maponce._arrow import codec
from maponce._arrow.codec import plain
from maponce._engine.worker.encoding import Encoder

ROWS = [
    {
        "n": n,
        "text": "ab"[:n],
        "ids": [1, 0, 300][:n],
        "floats": [0.0, 1.0, math.nan][:n],
        "chat": [{"role": "user", "parts": [1, 0]}, {"role": "bot", "parts": []}][:n],
    }
    for n in (2, 0, 3, 2)
]
ROW = ROWS[2]
PLACES = [
    ("text",), ("n",), ("new",), ("ids",), ("ids", 0), ("ids", 1), ("floats", 0), ("floats", 2),
    ("chat",), ("chat", 0), ("chat", 0, "role"), ("chat", 0, "more"), ("chat", 0, "parts"),
    ("chat", 0, "parts", 0), ("chat", 1, "parts"),
]  # fmt: skip
VALUES = AWKWARD | INTS | FLOATS | TEXTS | st.sampled_from([1, 1.0, 0, -0.0, [], Text("ab")])
ACTIONS = st.tuples(
    st.sampled_from(["read", "set", "same", "copy", "delete", "append", "reverse", "move"]),
    st.sampled_from(PLACES),
    VALUES,
    st.sampled_from([0, 2, 3, None]),
)


def act(holder, verb, path, value):
    try:
        for key in path[:-1]:
            holder = holder[key]
        key = path[-1]
        match verb:
            case "read":
                holder[key]
            case "set":
                holder[key] = copy.deepcopy(value)
            case "same":
                holder[key] = holder[key]
            case "copy":
                holder[key] = copy.deepcopy(holder[key])
            case "delete":
                del holder[key]
            case "append":
                holder[key].append(copy.deepcopy(value))
            case "reverse":
                holder[key].reverse()
            case "move":  # the same objects in the same order, in other lists
                holder[1]["parts"].insert(0, holder[0]["parts"].pop())
    except (LookupError, TypeError, AttributeError):
        pass


def on_row(row, actions, returns):
    n = row["n"]
    for verb, path, value, only in actions:
        if only in (None, n):
            act(row, verb, path, value)
    returns = {2: "new", 0: "row", 3: "dict"}[n] if returns == "mixed" else returns
    return {"row": row, "copy": row.copy(), "new": {"m": n}}.get(returns) or dict(row)


def on_batch(batch, actions, returns):
    for verb, (name, *path), value, only in actions:
        if name in ROW:
            act(batch, verb, (name, only or 0, *path), value)
    return batch if returns == "row" else {} if returns == "new" else dict(batch)


def outcome(batched, actions, returns):
    try:
        made = Dataset.from_list(ROWS).map(
            on_batch if batched else on_row,
            batched=batched,
            fn_kwargs={"actions": actions, "returns": returns},
            load_from_cache_file=False,
            new_fingerprint="shortcuts",
        )
    except (TypeError, ValueError) as error:
        return type(error)
    return made.features, exactly(made.to_list())


def call_each_and_keep_all(function, arguments, results, _columns, stop, _takes_edits):
    plain.call_each(function, arguments, results, None, stop)


@pytest.mark.parametrize("batched", [False, True])
@given(st.lists(ACTIONS, max_size=3), st.sampled_from(["row", "copy", "new", "dict", "mixed"]))
def test_shortcuts_change_no_row(batched, actions, returns):
    quick = outcome(batched, actions, returns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Encoder, "_is_untouched", lambda *_: False)
        patch.setattr(codec, "call_each", call_each_and_keep_all)
        assert quick == outcome(batched, actions, returns)


@pytest.mark.parametrize(
    ("verb", "path", "value"),
    [
        ("set", ("floats", 0), -0.0),
        ("set", ("chat", 0, "parts", 0), 7),
        ("set", ("chat", 0, "role"), "bot"),
        ("move", ("chat", 0), None),
    ],
)
def test_a_change_that_equality_or_a_flat_look_would_miss_is_kept(verb, path, value):
    def change(row):
        act(row, verb, path, value)
        return row

    expected = change(copy.deepcopy(ROW))
    assert exactly(expected) != exactly(ROW)
    assert exactly(Dataset.from_list([ROW]).map(change)[0]) == exactly(expected)


def test_a_row_that_is_kept_stays_that_row():
    def behind(row, kept=[]):  # noqa: B006
        kept.append(row)
        return {"before": kept[max(0, len(kept) - 2)]["id"]}

    with pytest.warns(Warning, match="kept"):
        assert on_disk(9).map(behind)["before"] == [0, *range(8)]


def test_a_row_that_is_given_back_and_kept_still_has_its_edits():
    def behind(row, kept=[]):  # noqa: B006
        row["twice"] = 2 * row["id"]
        row["before"] = kept[-1]["twice"] if kept else -1
        if row["id"] % 3 == 0:
            kept.append(row)
        return row

    with pytest.warns(Warning, match="kept"):
        result = on_disk(7).map(behind)
    assert result["before"] == [-1, 0, 0, 0, 6, 6, 6]
    assert result["twice"] == list(range(0, 14, 2))


def test_a_row_may_be_returned_inside_a_result():
    result = on_disk(5).map(lambda row: {"old": row, "all": [row]})
    assert (result["old"], result["all"]) == (records(5), [[row] for row in records(5)])


@pytest.mark.parametrize(
    "make",
    [
        lambda numbers: Dataset(pa.table({"x": numbers})),
        lambda numbers: Dataset.from_dict({"x": pa.array(numbers)}),
        lambda numbers: Dataset.from_polars(polars.DataFrame({"x": numbers})),
    ],
)
def test_a_dataset_does_not_follow_the_array_that_it_was_made_from(make):
    numbers = np.arange(3)
    dataset = make(numbers)
    numbers += 10
    assert dataset["x"] == [0, 1, 2]


@pytest.mark.parametrize(
    "wrap",
    [
        pa.table,
        polars.DataFrame,
        lambda columns: {"x": pa.array(columns["x"])},
        lambda columns: {"x": polars.Series(columns["x"])},
    ],
)
def test_a_function_may_fill_one_buffer_again_and_again(wrap):
    scratch = np.zeros(2, int)

    def fill(batch):
        scratch[:] = batch["id"]
        return wrap({"x": scratch})

    with pytest.warns(Warning, match="scratch"):
        assert on_disk(6).map(fill, batched=True, batch_size=2)["x"] == list(range(6))


def test_a_list_that_is_only_read_takes_a_declared_type_in_one_way():
    source = Dataset(pa.table({"x": pa.array([[0.1]] * 99, pa.list_(pa.float32()))}))
    result = source.map(lambda row: row["x"] and row, features={"x": List(Value("string"))})
    assert len({cell[0] for cell in result["x"]}) == 1


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.duration("ns")])
def test_nanoseconds_survive_an_edit_of_the_next_row(kind):
    def edit(row):
        if row["times"] and row["n"]:
            row["times"].pop()
        return row

    source = Dataset(pa.table({"n": [0, 1], "times": pa.array([[1001, 7]] * 2, pa.list_(kind))}))
    times = source.map(edit).data["times"]
    assert times.cast(pa.list_(pa.int64())).to_pylist() == [[1001, 7], [1001]]
