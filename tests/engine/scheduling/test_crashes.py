"""Rows that end their worker or freeze it, and ranks that meet failures."""

import ctypes
import os
import signal
import time

import pytest
from kit import calls, finish, measure, measured, on_disk, records, saw, start, write_rows

import maponce
from maponce._engine import tuning

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.FailureWarning")


def deadly(row):
    if row["id"] in (9, 30):
        os.kill(os.getpid(), signal.SIGKILL)
    return {"size": len(row["text"])}


async def deadly_async(row):
    return deadly(row)


def deadly_batch(batch):
    rows = zip(batch["id"], batch["text"], strict=True)
    return {"size": [deadly({"id": n, "text": text})["size"] for n, text in rows]}


@pytest.mark.parametrize(
    ("function", "how", "lost"),
    [
        (deadly, {}, [9, 30]),
        (deadly, {"max_concurrency": 4}, [9, 30]),
        (deadly_async, {}, [9, 30]),
        (deadly_batch, {"batched": True, "batch_size": 16, "independent_rows": True}, [9, 30]),
        (deadly_batch, {"batched": True, "batch_size": 2}, [8, 9, 30, 31]),
    ],
)
def test_a_row_that_kills_its_worker_is_set_aside(function, how, lost):
    result = on_disk(40).map(function, num_proc=2, on_error="skip", **how)
    assert list(result) == [row for row in measured(records(40)) if row["id"] not in lost]
    assert list(result.failures()["row"]) == lost
    assert set(result.failures()["error"]) == {"WorkerError"}


def frozen(row):
    saw(row["id"])
    if row["id"] == 5:
        ctypes.PyDLL(None).sleep(600)  # holds the GIL
    return {"size": len(row["text"])}


async def frozen_async(row):
    return frozen(row)


@pytest.mark.parametrize("function", [frozen, frozen_async])
def test_a_timeout_ends_a_call_that_holds_the_interpreter(function, monkeypatch):
    monkeypatch.setattr(tuning, "STUCK_SECONDS", 0.7)
    result = on_disk(12).map(function, timeout=0.5, on_error="skip")
    assert list(result) == [row for row in measured(records(12)) if row["id"] != 5]
    assert list(result.failures()["error"]) == ["TimeoutError"]
    assert calls().count(5) <= 2


def test_a_slow_set_up_is_no_timeout(monkeypatch):
    monkeypatch.setattr(tuning, "STUCK_SECONDS", 0.5)
    function = maponce.transform(setup=lambda: time.sleep(1.5))(lambda row: measure(row))
    assert list(on_disk(3).map(function, timeout=0.5, num_proc=1)) == measured(records(3))


RANK = """
def ask(row):
    saw(row["id"])
    until(lambda: switch("a") and switch("b"))
    time.sleep(0.005)
    if row["id"] % 10 == 7:
        raise ConnectionError("busy")
    return {"size": len(row["text"])}
ds = load()
set_switch(sys.argv[1])
try:
    ds = ds.map(ask, on_error="skip", retry_failed=False, max_errors=int(sys.argv[2]))
    print(json.dumps([ds._fingerprint, ds["id"][:], ds.failures()["row"][:]]))
except Exception as error:
    print(json.dumps(error.__notes__[0 if type(error) is RuntimeError else 1]))
"""


def test_ranks_agree_on_what_failed_and_try_each_row_once():
    write_rows(records(200))
    first, second = map(finish, [start(RANK, name, 20) for name in "ab"])
    assert first == second == finish(start(RANK, "late", 20))
    assert first[1:] == [[n for n in range(200) if n % 10 != 7], list(range(7, 200, 10))]
    assert calls() == list(range(200))


def test_every_rank_stops_past_max_errors():
    write_rows(records(200))
    for outcome in map(finish, [start(RANK, name, 15) for name in "ab"]):
        assert "past max_errors=15" in outcome
