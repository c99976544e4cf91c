"""`on_error` and what goes with it, for each way in which calls are made."""

import asyncio
import io
import os
from pathlib import Path

import PIL.Image
import pytest
from kit import calls, load, measured, on_disk, records, saw, set_switch, switch, write_rows

import maponce
from maponce import Dataset, DatasetDict
from maponce.exceptions import FailureWarning

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.FailureWarning")

FLAKY = [7, 17, 27, 37]


def annotate(row):
    saw(row["id"])
    if row["id"] == 5 or (switch("outage") and row["id"] % 10 == 7):
        raise ConnectionError(f"no answer for {row['id']}")
    return {"size": len(row["text"])}


async def annotate_async(row):
    await asyncio.sleep(row["id"] % 3 / 1000)
    return annotate(row)


def annotate_batch(batch):
    rows = zip(batch["id"], batch["text"], strict=True)
    return {"size": [annotate({"id": n, "text": text})["size"] for n, text in rows]}


async def annotate_batch_async(batch):
    return annotate_batch(batch)


BATCHES = {"batched": True, "batch_size": 8, "independent_rows": True}
WAYS = {
    "plain": (annotate, {}),
    "threads": (annotate, {"max_concurrency": 4}),
    "async": (annotate_async, {}),
    "batched": (annotate_batch, BATCHES),
    "async batches": (annotate_batch_async, BATCHES),
}
each_way = pytest.mark.parametrize(("function", "how"), WAYS.values(), ids=WAYS)
anywhere = pytest.mark.parametrize("num_proc", [None, 2])


def failed_rows(result):
    return list(result.failures()["row"])


def without(rows, numbers):
    return [row for row in rows if row["id"] not in numbers]


@each_way
@anywhere
def test_failed_rows_are_set_aside_and_only_they_are_tried_again(function, how, num_proc):
    ds, expected = on_disk(40), measured(records(40))
    set_switch("outage")
    with pytest.warns(FailureWarning, match="5 of 40 rows.*row 5, with ConnectionError") as caught:
        first = ds.map(function, on_error="skip", num_proc=num_proc, **how)
    assert len(caught) == 1
    assert list(first) == without(expected, [5, *FLAKY])
    assert failed_rows(first) == [5, *FLAKY]
    calls()

    set_switch("outage", False)
    second = ds.map(function, on_error="null", num_proc=num_proc, **how)
    assert set(calls()) == {5, *FLAKY}
    assert list(second) == [{**row, "size": None} if row["id"] == 5 else row for row in expected]
    (failure,) = second.failures()
    assert list(failure.values())[:3] == [5, "ConnectionError", "no answer for 5"]
    assert "in annotate" in failure["traceback"]

    with pytest.raises(ConnectionError):
        ds.map(function, num_proc=num_proc, **how)
    assert calls() == [5]


@each_way
@anywhere
def test_an_exception_costs_no_answer(function, how, num_proc):
    ds = on_disk(40).select(range(39, -1, -1))
    with pytest.raises(ConnectionError):
        ds.map(function, num_proc=num_proc, **how)
    finished = ds.partial(function, **how)
    assert len(finished) >= 8
    assert list(finished) == [r for r in measured(list(ds)) if r["id"] in set(finished["id"])]
    calls()
    ds.map(function, on_error="skip", **how)
    assert set(calls()) == set(range(40)) - set(finished["id"])


@pytest.mark.parametrize("how", [{}, {"num_proc": 2}, {"max_concurrency": 3}])
def test_a_filter_drops_or_keeps_the_rows_that_it_could_not_judge(how):
    def is_short(row):
        return annotate(row)["size"] < 5

    ds = on_disk(10)
    assert list(ds.filter(is_short, on_error="skip", **how)["id"]) == [0, 1, 7, 8]
    kept = ds.filter(is_short, on_error="null", **how)
    assert (list(kept["id"]), failed_rows(kept)) == ([0, 1, 5, 7, 8], [5])


def test_each_split_has_its_own_failures_and_may_have_its_own_policy():
    splits = DatasetDict(train=on_disk(8), test=Dataset.from_list(records(3, 4)))
    done = splits.map(annotate, on_error={"train": "skip", "test": "null"})
    assert done.num_rows == {"train": 7, "test": 3}
    assert [failed_rows(split) for split in done.values()] == [[5], [1]]


@anywhere
def test_a_batch_of_rows_that_are_not_independent_fails_whole(num_proc):
    ds = on_disk(20).map(
        annotate_batch, batched=True, batch_size=4, on_error="skip", num_proc=num_proc
    )
    assert failed_rows(ds) == [4, 5, 6, 7]
    assert list(ds) == without(measured(records(20)), range(4, 8))


def test_halving_finds_a_bad_row_in_few_calls():
    def check(batch):
        saw(len(batch["id"]))
        return {"inverse": [1 / (n - 41) for n in batch["id"]]}

    ds = on_disk(64).map(check, batched=True, independent_rows=True, on_error="skip")
    assert failed_rows(ds) == [41]
    assert calls() == [1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 32, 32, 64]


@pytest.mark.parametrize("on_error", ["skip", "null"])
def test_a_failed_batch_that_would_have_been_resized_leaves_nothing(on_error):
    def twice(batch):
        return {"size": annotate_batch(batch)["size"] * 2}

    options = {"batched": True, "batch_size": 4, "remove_columns": ["id", "text"]}
    with pytest.warns(FailureWarning, match="left out"):
        ds = on_disk(7).map(twice, on_error=on_error, **options)
    assert list(ds["size"]) == [1, 4, 7, 10] * 2


@pytest.mark.parametrize("format", [None, "numpy"])
@pytest.mark.parametrize("how", [{}, {"num_proc": 2}, {"max_concurrency": 3}, BATCHES])
def test_a_cell_that_cannot_be_decoded_fails_its_own_row_alone(how, format):
    PIL.Image.new("L", (2, 2)).save(file := io.BytesIO(), "png")
    cells = [{"bytes": b"no" if n in (3, 20) else file.getvalue(), "path": None} for n in range(30)]
    ds = Dataset.from_dict({"image": cells}).cast_column("image", maponce.Image())

    def look(given):
        return {"seen": [True] * len(given["image"]) if "batched" in how else "L" in str(given)}

    result = ds.with_format(format).map(look, on_error="skip", **how)
    assert (len(result), failed_rows(result)) == (28, [3, 20])


@pytest.mark.parametrize("how", [{}, {"max_concurrency": 3}])
@pytest.mark.parametrize("bad", ["a text", {"value": object}])
def test_an_answer_that_cannot_be_stored_is_a_failure_and_is_not_retried(how, bad):
    def answer(row):
        saw(row["id"])
        return bad if row["id"] == 6 else {"value": row["id"]}

    ds = on_disk(12).map(answer, on_error="skip", retries=2, **how)
    assert (len(ds), failed_rows(ds)) == (11, [6])
    assert calls().count(6) == 1


@pytest.mark.parametrize("how", [{}, {"max_concurrency": 3}])
def test_answers_that_clash_with_each_other_are_no_single_rows_failure(how):
    with pytest.raises(TypeError, match="column 'm'"):
        on_disk(9).map(lambda row: {"m": b"a" if row["id"] == 7 else "a"}, on_error="skip", **how)


def test_a_null_row_keeps_its_input_even_if_no_call_has_answered():
    ds = on_disk(2)
    features = {**ds.features, "m": maponce.Value("int8")}
    result = ds.map(lambda row: 1 / 0, on_error="null", features=features)
    assert list(result) == [{**row, "m": None} for row in records(2)]


def test_a_named_file_never_stands_in_for_rows_that_failed():
    ds, options = on_disk(10), {"on_error": "skip", "cache_file_name": "sizes.arrow"}
    set_switch("outage")
    assert failed_rows(ds.map(annotate, **options)) == [5, 7]
    set_switch("outage", False)
    assert failed_rows(ds.map(annotate, **options)) == [5]


class Panic(BaseException):
    """As Rust libraries raise."""


@pytest.mark.parametrize("error", [Panic, asyncio.CancelledError])
def test_an_error_that_is_no_exception_is_a_failure_too(error):
    def plain(row):
        if row["id"] == 2:
            raise error
        return {"fine": True}

    async def awaited(row):
        return plain(row)

    for function in (plain, awaited):
        assert list(on_disk(4).map(function, on_error="skip").failures()["error"]) == [
            error.__name__
        ]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_a_wish_to_stop_is_never_set_aside(error):
    def stop(row):
        raise error

    with pytest.raises(error):
        on_disk(3).map(stop, on_error="skip", retries=5)


@each_way
@anywhere
def test_a_map_whose_first_100_calls_fail_is_ended(function, how, num_proc):
    ds = Dataset.from_dict({"id": [5] * 3000, "text": ["a"] * 3000})
    how = {"max_concurrency": 4, **how} if asyncio.iscoroutinefunction(function) else how
    with pytest.raises(ConnectionError) as caught:
        ds.map(function, on_error="skip", num_proc=num_proc, **how)
    assert "first 100 calls" in "".join(caught.value.__notes__)
    assert 100 <= len(calls()) <= 2000


def test_rows_that_are_known_to_fail_do_not_count_as_an_outage():
    ds = Dataset.from_dict({"id": [1] + [5] * 150, "text": ["a"] * 151})
    for version in (ds, ds, ds.select(range(150, -1, -1))):
        assert len(version.map(annotate, on_error="skip").failures()) == 150


@each_way
@pytest.mark.parametrize(("allowed", "too_few"), [(5, 4), (0.125, 0.1)])
def test_max_errors_is_a_count_or_a_share(function, how, allowed, too_few):
    ds = on_disk(40)
    set_switch("outage")
    with pytest.raises(ConnectionError) as caught:
        ds.map(function, on_error="skip", max_errors=too_few, **how)
    assert f"5 rows have failed, past max_errors={too_few}" in caught.value.__notes__
    assert len(ds.map(function, on_error="skip", max_errors=allowed, **how)) == 35


def test_a_result_can_be_taken_as_it_stands_but_not_past_max_errors():
    ds = on_disk(40)
    set_switch("outage")
    first = ds.map(annotate, on_error="skip")
    set_switch("outage", False)
    calls()
    again = ds.map(annotate, on_error="skip", retry_failed=False)
    assert (list(again), again._fingerprint) == (list(first), first._fingerprint)
    assert len(ds.map(annotate, on_error="null", retry_failed=False)) == 40
    with pytest.raises(RuntimeError, match="row 37 failed in another call"):
        ds.map(annotate, on_error="skip", retry_failed=False, max_errors=2)
    assert calls() == []
    assert ds.map(annotate, on_error="skip")._fingerprint != first._fingerprint


@pytest.mark.parametrize("on_error", ["skip", "null"])
def test_the_steps_after_a_retried_map_compute_only_what_was_gained(on_error):
    def is_odd(row):
        saw(100 + row["id"])
        return (row["size"] or 0) % 2

    def double(row):
        saw(200 + row["id"])
        return {"double": 2 * row["size"]}

    def pipeline():
        return list(load().map(annotate, on_error=on_error).filter(is_odd).map(double)["id"])

    write_rows(records(40))
    set_switch("outage")
    before = pipeline()
    set_switch("outage", False)
    calls()
    assert sorted(set(pipeline()) - set(before)) == [7, 27, 37]
    assert calls() == [5, *FLAKY, 107, 117, 127, 137, 207, 227, 237]


@anywhere
def test_no_credential_is_stored_and_no_escape_is_printed(num_proc, cache, command, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-" + "q7" * 12)

    def leak(row):
        if row["id"]:
            cause = OSError("GET https://ann:hunter2hunter2@shop.example/")
            raise PermissionError(f"\x1b[2J\udc80 bad key {os.environ['SHOP_API_KEY']}") from cause
        return {"fine": True}

    with pytest.warns(FailureWarning) as caught:
        ds = on_disk(2).map(leak, on_error="skip", num_proc=num_proc)
    assert ds.failures()[0]["message"].endswith("bad key ***")
    stored = b"".join(path.read_bytes() for path in Path(cache).rglob("*") if path.is_file())
    assert b"shop.example" in stored
    assert key.encode() not in stored
    assert b"hunter2" not in stored
    for text in (str(caught[0].message), command("show", "leak")):
        assert r"PermissionError: \x1b[2J" in text


def test_the_rows_of_a_failed_map_can_be_shown(command):
    with pytest.raises(ConnectionError):
        on_disk(20).map(annotate)
    shown = command("show", "annotate", "--json")
    assert shown["first_rows"][:3] == [{"size": 1}, {"size": 4}, {"size": 7}]


def test_the_bar_counts_failures_and_retries(capsys, monkeypatch):
    monkeypatch.setattr("maponce._engine.tuning.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("maponce._engine.progress.are_progress_bars_disabled", lambda: False)
    on_disk(10).map(annotate, on_error="skip", retries=2)
    assert "1 failed, 2 retries" in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize(
    "options",
    [
        {"on_error": "ignore"},
        {"on_error": None},
        {"retries": -1},
        {"retries": 1.5},
        {"retries": True},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"timeout": "10s"},
        {"max_concurrency": 0},
        {"max_errors": 3},
        {"max_errors": 1.5, "on_error": "skip"},
        {"max_errors": -1, "on_error": "skip"},
        {"retry_failed": False},
        {"retry_failed": "no", "on_error": "skip"},
    ],
    ids=str,
)
def test_values_that_make_no_sense_are_refused_before_any_work(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Dataset.from_list(records(2)).map(annotate, **options)
    assert calls() == []
