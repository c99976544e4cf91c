"""`recheck` computes a sample again, and speaks up if and only if the answers have changed."""

import random

import pytest
from kit import calls, measure, records, saw, set_switch, switch

from maponce import Dataset
from maponce.exceptions import StaleResultError

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.MaponceWarning")


def source(count=10):
    return Dataset.from_list(records(count))


def drifting(row):
    saw(row["id"])
    return {"same": 0, "score": 2 if switch("drift") and row["id"] == 3 else 1}


def changing(row, before, after):
    return (after if switch("drift") else before)[row["id"]]


def test_a_hit_runs_so_many_rows_again_and_a_cold_run_none(monkeypatch):
    source().map(measure, recheck=4)
    assert calls() == list(range(10))
    source().map(measure, recheck=4)
    assert len(set(calls())) == 4
    monkeypatch.setenv("MAPONCE_RECHECK", "99")
    source().map(measure)
    assert calls() == list(range(10))
    source().map(measure, recheck=0)
    assert calls() == []


@pytest.mark.parametrize("num_proc", [None, 2])
def test_it_names_the_row_and_the_column_and_its_advice_works(num_proc):
    source().map(drifting)
    set_switch("drift")
    with pytest.raises(StaleResultError, match="'score' in row 3 was 1, and is now 2"):
        source().map(drifting, recheck=10, num_proc=num_proc)
    assert source().map(drifting)[3]["score"] == 1
    source().map(drifting, load_from_cache_file=False)
    assert source().map(drifting, recheck=10)[3]["score"] == 2


def test_the_sample_of_a_miss_is_drawn_from_its_reused_rows():
    source(4).map(drifting)
    calls()
    source(20).shuffle(seed=0).map(drifting, recheck=4)
    assert calls() == list(range(20))
    set_switch("drift")
    with pytest.raises(StaleResultError, match="'score' in row 1 was 1, and is now 2"):
        source(40).select([30, 3, 31]).map(drifting, recheck=1)


def test_a_filter_is_rechecked():
    def keep(row):
        return row["id"] != 3 or switch("drift")

    source().filter(keep)
    assert len(source().filter(keep, recheck=10)) == 9
    set_switch("drift")
    with pytest.raises(StaleResultError, match="in row 3 was False, and is now True"):
        source().filter(keep, recheck=10)


def test_batches_are_rechecked_whole():
    def pack(batch):
        saw(*batch["id"])
        return {"total": [sum(batch["id"])] * (2 if switch("drift") else 1)}

    options = {"batched": True, "batch_size": 4, "remove_columns": ["id", "text"]}
    source().map(pack, **options)
    calls()
    source().map(pack, **options, recheck=1)
    assert calls() in ([0, 1, 2, 3], [4, 5, 6, 7], [8, 9])
    set_switch("drift")
    with pytest.raises(StaleResultError, match=r"it made 3 rows of .*, and now 6"):
        source().map(pack, **options, recheck=3)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({"x": [0.5, float("nan")]}, {"x": [0.50001, float("nan")]}, None),
        ({"x": 0.5}, {"x": 0.51}, "was 0.5, and is now 0.51"),
        ({"x": 10**6}, {"x": 10**6 + 1}, "was 1000000"),
        ({"x": 1}, {"x": 1, "y": 2}, "'y' in row 0 was None, and is now 2"),
        ({"x": 1}, {"x": 1, "text": "new"}, "'text' in row 0 was 'z'"),
    ],
)
def test_only_the_noise_of_floats_is_forgiven(before, after, message):
    options = {"fn_kwargs": {"before": [before], "after": [after]}, "recheck": 1}
    source(1).map(changing, **options)
    set_switch("drift")
    if message is None:
        assert source(1).map(changing, **options)[0]["x"][0] == 0.5
    else:
        with pytest.raises(StaleResultError, match=message):
            source(1).map(changing, **options)


@pytest.mark.parametrize(
    "answers",
    [
        [{"x": 2**60 + 1}, {"x": 0.5}],
        [{}, {"x": None}, {"x": 1}],
        [{"x": {"a": 1}}, {"x": {"b": None}}, {"x": {"b": 2}}],
    ],
)
def test_a_row_that_its_neighbours_have_widened_is_not_stale(answers, monkeypatch):
    options = {"fn_kwargs": {"before": answers, "after": answers}, "on_mixed_types": None}
    expected = list(source(len(answers)).map(changing, **options))
    monkeypatch.setattr(random.Random, "sample", lambda self, calls, count: [0])
    assert list(source(len(answers)).map(changing, **options, recheck=1)) == expected


def test_failed_rows_are_left_out_of_the_comparison():
    def flaky(row):
        if row["id"] == (2 if switch("drift") else 1):
            raise ConnectionError
        return {"double": 2 * row["id"]}

    options = {"on_error": "skip", "retry_failed": False}
    expected = list(source(4).map(flaky, **options))
    set_switch("drift")
    assert list(source(4).map(flaky, **options, recheck=4)) == expected


def test_a_random_function_is_not_rechecked_and_a_line_says_so(capsys):
    def draw(row):
        saw(row["id"])
        return {"noise": random.Random().random()}

    expected = list(source(3).map(draw))
    assert list(source(3).map(draw, recheck=3)) == expected
    assert calls() == [0, 1, 2]
    assert "not rechecked" in capsys.readouterr().err


def test_a_bad_count_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="recheck"):
        source().map(measure, recheck=-1)
    monkeypatch.setenv("MAPONCE_RECHECK", "yes")
    with pytest.raises(ValueError, match="MAPONCE_RECHECK='yes'"):
        source().map(measure)
