"""Any selection of stored rows gets the values, types and column order of a cold run."""

import datetime
import decimal
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from kit import calls, exactly, saw

import maponce
from maponce import Dataset, Features, Json, Value

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.DataWarning")

LACKING = "lacking"
FAMILIES = [
    [None, 1, 2.5, 3.0, "x", True, LACKING],
    [None, 1, 2**40, np.int8(2), np.float32(0.5), 0.25],
    [None, [], [1], [None], [1.5, 2], ["x"], [[]], LACKING],
    [None, {"a": 1}, {"a": None}, {"a": 0.5}, {"b": "x"}, {"a": [1]}, {"a": []}],
    [None, decimal.Decimal("1.5"), decimal.Decimal("100.25"), LACKING],
    [None, datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), LACKING],
    [None, np.zeros(2, np.float32), np.ones(1, np.int32), np.zeros(0)],
]
_serial = itertools.count()


def answer(row, family, names, serial):
    saw(row["id"])
    values = (FAMILIES[family][pick % len(FAMILIES[family])] for pick in row["picks"])
    return {name: value for name, value in zip(names, values, strict=True) if value is not LACKING}


@settings(max_examples=settings().max_examples // 2, phases=[Phase.generate])
@given(
    family=st.integers(0, len(FAMILIES) - 1),
    picks=st.lists(st.lists(st.integers(0, 7), min_size=2, max_size=2), min_size=2, max_size=7),
    names=st.sampled_from([("new", "other"), ("old", "input_ids")]),
    window=st.sampled_from([1, 2, 100]),
    merges_keys=st.booleans(),
    data=st.data(),
)
def test_selections_one_after_the_other(family, picks, names, window, merges_keys, data):
    source = Dataset.from_dict({"id": range(len(picks)), "picks": picks, "old": [7] * len(picks)})
    options = {
        "fn_kwargs": {"family": family, "names": names, "serial": next(_serial)},
        "writer_batch_size": window,
        "on_mixed_types": None if merges_keys else "use_json",
    }
    assume(names[0] == "new" or family not in (4, 5))  # no type holds these beside the old numbers
    source.map(answer, **options)
    # Where a column has both None and gaps, it is not recorded which row was the first to have it.
    has_both = LACKING in map(str, FAMILIES[family]) and any(
        pick % len(FAMILIES[family]) == 0 for pair in picks for pick in pair
    )
    order = sorted if has_both else list
    rows = st.lists(st.integers(0, len(picks) - 1), min_size=1, unique=True)
    for _ in range(3):
        chosen = source.select(data.draw(rows))
        warm = chosen.map(answer, **options)
        cold = chosen.map(answer, **options, load_from_cache_file=False, keep_in_memory=True)
        assert order(warm.column_names) == order(cold.column_names)
        assert warm.features == cold.features
        assert list(warm) == list(cold)
        assert merges_keys or all(
            exactly(list(warm[n])) == exactly(list(cold[n])) for n in warm.features
        )


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5, None, 4],
        [np.float32(0.5), 1, 2, 3],
        [decimal.Decimal("1.5"), decimal.Decimal("22.25"), None, None],
        [1, "x", [2], None],
        [LACKING, None, 1, 2],
    ],
)
def test_shuffles_of_all_the_rows_never_run_again(values):
    def look_up(row):
        saw(row["id"])
        return {} if values[row["id"]] is LACKING else {"value": values[row["id"]]}

    source = Dataset.from_dict({"id": range(4)})
    for order in ([0, 1, 2, 3], [3, 2, 1, 0], [1, 0, 3, 2], [2, 0, 3, 1]):
        source.select(order).map(look_up)
    assert calls() == [0, 1, 2, 3]


def test_a_subset_runs_again_only_if_its_cells_leave_its_type_open():
    def score(row):
        saw(row["id"])
        return {"score": [1, 2.5, 3, None][row["id"]], **({"note": "!"} if row["id"] == 2 else {})}

    source = Dataset.from_dict({"id": range(4)})
    source.map(score)
    calls()
    assert source.select([1, 0]).map(score).to_dict() == {"id": [1, 0], "score": [2.5, 1.0]}
    assert calls() == []
    assert source.select([2, 0]).map(score).features["score"] == maponce.Value("int64")
    assert calls() == [0, 2]


def assert_as_cold(source, subsets, function, **options):
    for rows in [range(len(source)), *subsets]:
        chosen = source.select(rows)
        warm = chosen.map(function, **options)
        cold = chosen.map(function, **options, load_from_cache_file=False, keep_in_memory=True)
        assert list(warm.features.items()) == list(cold.features.items())
        assert exactly(list(warm.with_format(None))) == exactly(list(cold.with_format(None)))


def pick(row, values):
    return {"value": values[row["id"]]}


def test_one_piece_of_a_mixed_column_does_not_speak_for_the_others(tiny_pieces):
    source = Dataset.from_dict({"id": range(4)})
    options = {"fn_kwargs": {"values": ["x", 1, 2, "y"]}, "writer_batch_size": 2}
    assert_as_cold(source, [[0, 2]], pick, **options)


def test_lists_that_were_json_beside_inexact_ones_get_their_own_type():
    values = [[1.5, 2], ["x"], [1], [0.5]]
    source = Dataset.from_dict({"id": range(4)})
    assert_as_cold(source, [[3, 0]], pick, fn_kwargs={"values": values}, writer_batch_size=1)


@pytest.mark.parametrize("kind", [None, pa.int32()], ids=["inferred", "declared"])
@pytest.mark.parametrize("as_table", [False, True], ids=["dict", "table"])
def test_an_arrow_column_of_nulls_gets_the_type_that_it_would_have_had(kind, as_table):
    def sparse(batch):
        saw(*batch["id"])
        columns = {"value": pa.array([n if n > 1 else None for n in batch["id"]], kind)}
        return pa.table(columns) if as_table else columns

    source, options = Dataset.from_dict({"id": range(4)}), {"independent_rows": True}
    assert_as_cold(source, [[1, 0]], sparse, batched=True, **options)
    calls()
    source.select([3, 0]).map(sparse, batched=True, **options)
    assert calls() == []


def test_a_returned_table_keeps_the_old_type_where_the_subset_fits_it():
    def scale(table):
        return pa.table({"id": [100 * n for n in table["id"].to_pylist()]})

    source = Dataset.from_dict({"id": range(4)}, Features({"id": Value("int8")}))
    assert_as_cold(
        source.with_format("arrow"), [[1, 0]], scale, batched=True, independent_rows=True
    )


def test_keeping_a_result_in_memory_leaves_untouched_json_as_it_is():
    features = Features({"id": Value("int64"), "meta": Json()})
    source = Dataset.from_list([{"id": 0, "meta": {"a": 1}}], features)
    assert_as_cold(source, [], pick, fn_kwargs={"values": [1]})


def test_a_field_that_is_always_none_casts_no_doubt():
    def judge(row):
        saw(row["id"])
        return {"verdict": {"score": [1, 0.5, 0][row["id"]], "error": None}}

    source = Dataset.from_dict({"id": range(3)})
    expected = list(source.map(judge))[:2]
    assert list(source.take(2).map(judge)) == expected
    assert calls() == [0, 1, 2]
