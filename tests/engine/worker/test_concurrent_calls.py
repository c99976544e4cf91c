"""Calls side by side, their retries and their timeouts."""

import asyncio
import email.utils
import threading
import time
from types import SimpleNamespace

import pytest
from kit import calls, measure, measured, on_disk, peek, records, saw

import maponce
from maponce import Dataset
from maponce._engine import tuning
from maponce._engine.worker.recovery import _delay
from maponce.exceptions import FailureWarning

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.FailureWarning")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_BACKOFF_SECONDS", 0.001)


def as_async(function):
    async def awaited(row):
        await asyncio.sleep(0)
        return function(row)

    return awaited


@pytest.mark.parametrize("kind", ["threads", "tasks"])
def test_max_concurrency_is_reached_and_never_passed(kind):
    running, counts, barrier = set(), [], threading.Barrier(5)

    @maponce.transform(pure=True, ignore=["running", "counts", "barrier"])
    def plain(row):
        running.add(row["id"])
        barrier.wait(60)
        counts.append(len(running))
        running.remove(row["id"])
        return {"size": len(row["text"])}

    @maponce.transform(pure=True, ignore=["running", "counts"])
    async def awaited(row):
        running.add(row["id"])
        await asyncio.sleep(0.001)
        counts.append(len(running))
        running.remove(row["id"])
        return {"size": len(row["text"])}

    result = on_disk(40).map(plain if kind == "threads" else awaited, max_concurrency=5)
    assert (list(result), max(counts)) == (measured(records(40)), 5)


def test_a_straggler_holds_back_neither_the_calls_after_it_nor_their_commits(tiny_pieces):
    ds, release = on_disk(60), threading.Event()

    @maponce.transform(pure=True, ignore=["release"])
    async def ask(row):
        while row["id"] == 0 and not release.is_set():
            await asyncio.sleep(0.01)
        return measure(row)

    running = threading.Thread(target=ds.map, args=[ask], kwargs={"max_concurrency": 2})
    running.start()
    try:
        deadline = time.monotonic() + 60
        while len(finished := ds.partial(ask)) < 59 and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        release.set()
        running.join()
    assert list(finished) == measured(records(59, 1))
    assert list(ds.map(ask)) == measured(records(60))
    assert calls() == list(range(60))


@pytest.mark.parametrize("how", [{}, {"max_concurrency": 3}, {"num_proc": 2}, "async"])
def test_a_call_is_tried_again_as_often_as_it_may_be(how):
    made = {}

    @maponce.transform(pure=True, ignore=["made"])
    def busy(row):
        saw(row["id"])
        row["text"] += "!"  # each try starts from the row as it is stored
        made[row["id"]] = made.get(row["id"], 0) + 1
        if made[row["id"]] <= row["id"]:
            raise ConnectionError("busy")
        return row

    function, how = (as_async(busy), {}) if how == "async" else (busy, how)
    result = on_disk(4).map(function, retries=2, on_error="skip", **how)
    assert list(result["text"]) == [row["text"] + "!" for row in records(3)]
    assert calls() == [0, 1, 1, 2, 2, 2, 3, 3, 3]


def error_with(**attributes):
    error = ConnectionError()
    vars(error).update(attributes)
    return error


@pytest.mark.parametrize(
    ("attributes", "seconds"),
    [
        ({"retry_after": 7}, 7),
        ({"headers": {"Retry-After": "7"}}, 7),
        ({"response": SimpleNamespace(headers={"retry-after": "9", "retry-after-ms": "7000"})}, 7),
        ({"response": {"ResponseMetadata": {"HTTPHeaders": {"retry-after": "7"}}}}, 7),
        ({"retry_after": 1e12}, tuning.LONGEST_RETRY_AFTER_SECONDS),
        ({"retry_after": -3}, 0),
        ({"retry_after": float("nan")}, 0),
        ({"headers": {"retry-after": "soon"}}, 0),
        ({"response": "a text"}, 0),
    ],
)
def test_the_wait_that_an_error_asks_for_is_kept(attributes, seconds):
    assert seconds <= _delay(error_with(**attributes), 0) <= seconds + 0.01


def test_retry_after_may_be_a_date():
    date = email.utils.formatdate(time.time() + 100, usegmt=True)
    assert 60 < _delay(error_with(headers={"retry-after": date}), 0) < 101


def test_waits_grow_to_a_limit_and_differ():
    waits = [_delay(ConnectionError(), failed) for failed in (0, 2, 4, 5000, 5000)]
    assert waits[0] < waits[1] < waits[2] < waits[3] <= tuning.LONGEST_BACKOFF_SECONDS
    assert waits[3] != waits[4]


@pytest.mark.parametrize("how", [{}, {"max_concurrency": 2}])
def test_a_retry_does_wait(how):
    times = []

    @maponce.transform(pure=True, ignore=["times"])
    def throttled(row):
        times.append(time.monotonic())
        raise error_with(retry_after=0.3)

    with pytest.raises(ConnectionError):
        on_disk(1).map(throttled, retries=1, **how)
    assert times[1] - times[0] >= 0.3


def hang(row):
    saw(row["id"])
    time.sleep(600 if row["id"] == 2 else 0)
    return {"size": len(row["text"])}


async def hang_async(row):
    saw(row["id"])
    try:
        await asyncio.sleep(600 if row["id"] == 2 else 0)
    except asyncio.CancelledError:
        return {"size": -1}  # which must not pass for an answer
    return {"size": len(row["text"])}


@pytest.mark.parametrize(
    ("function", "how"), [(hang, {}), (hang, {"max_concurrency": 3}), (hang_async, {})]
)
def test_a_call_that_hangs_is_a_timeout(function, how):
    result = on_disk(6).map(function, timeout=0.5, retries=1, on_error="skip", **how)
    assert list(result) == [row for row in measured(records(6)) if row["id"] != 2]
    assert list(result.failures()["error"]) == ["TimeoutError"]
    assert "sleep(600" in result.failures()[0]["traceback"]
    assert calls() == [0, 1, 2, 2, 3, 4, 5]


def test_a_function_whose_effects_would_be_lost_in_a_worker_stays_here_and_is_warned():
    seen, release = [], threading.Event()

    @maponce.transform(pure=True, ignore=["seen", "release"])
    def note(row):
        seen.append(row["id"])
        release.wait(600 if row["id"] == 2 else 0)
        return {"fine": True}

    with pytest.warns(FailureWarning, match="num_proc=1"), pytest.raises(TimeoutError) as caught:
        on_disk(4).map(note, timeout=0.5)
    release.set()
    assert seen == [0, 1, 2]
    assert "on row 2" in caught.value.__notes__[0]


def test_an_async_function_that_blocks_is_committed_as_it_goes_and_stops_at_an_error():
    async def blocking(row):
        saw(row["id"])
        time.sleep(0.02)
        return {"inverse": 1 / (row["id"] - 3)}

    with pytest.raises(ZeroDivisionError):
        on_disk(500).map(blocking)
    assert len(peek()) < 50


async def inner(row):
    await asyncio.sleep(0)
    return {"square": row["n"] ** 2}


async def outer(row):
    await asyncio.sleep(0)
    return {"sum": sum(Dataset.from_dict({"n": range(row["id"] + 1)}).map(inner)["square"])}


@pytest.mark.parametrize("num_proc", [None, 2])
@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_an_async_map_works_inside_another(num_proc, in_a_notebook):
    def sums():
        return list(on_disk(4).map(outer, num_proc=num_proc)["sum"])

    async def cell():
        return sums()

    assert (asyncio.run(cell()) if in_a_notebook else sums()) == [0, 1, 5, 14]
