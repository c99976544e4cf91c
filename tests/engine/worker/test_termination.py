"""What SIGTERM, Ctrl-C and a kill cost, in real processes."""

import asyncio
import os
import signal
import time
from contextlib import contextmanager

import pytest
from kit import (
    PATIENCE,
    calls,
    load,
    measure,
    measured,
    on_disk,
    peek,
    records,
    run,
    set_switch,
    start,
    switch,
    until,
    write_rows,
)

from maponce import Dataset
from maponce._engine.worker.committer import Committer
from maponce._store.part import PartWriter


class Stopped(Exception):
    pass


def stop(*_):
    raise Stopped


@contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, before)


SIGNALS = [
    (signal.SIGTERM, stop, Stopped),
    (signal.SIGINT, signal.default_int_handler, KeyboardInterrupt),
]
each_signal = pytest.mark.parametrize(("number", "handler", "raised"), SIGNALS, ids=["term", "int"])


def signalling(number, kind):
    """A function that sends the signal on row 12, hangs, and then swallows whatever ends that."""
    parent = os.getpid()

    def plain(row):
        if row["id"] == 12 and switch("armed"):
            try:
                set_switch("armed", False)
                os.kill(parent, number)
                time.sleep(600 if kind != "threads" else 2)
            except BaseException:
                pass
            return {"size": -1}
        return measure(row)

    async def blocking(row):
        return plain(row)

    async def nested(row):
        return Dataset.from_list([dict(row)]).map(plain).select_columns("size")[0]

    set_switch("armed")
    return {"blocking": blocking, "nested": nested}.get(kind, plain)


WAYS = {
    "plain": {},
    "worker": {"num_proc": 1},
    "threads": {"max_concurrency": 2},
    "blocking": {},
    "nested": {},
}


@each_signal
@pytest.mark.parametrize("kind", WAYS)
def test_a_signal_costs_only_the_calls_under_way(number, handler, raised, kind):
    ds, function = on_disk(20), signalling(number, kind)
    with handling(number, handler), pytest.raises(raised):
        ds.map(function, **WAYS[kind])
    assert len(ds.partial(function)) >= 11
    assert list(ds.map(function)) == measured(records(20))
    assert len(calls()) <= 20 + (kind == "threads") * 2


@pytest.mark.parametrize("kind", WAYS)
def test_the_work_goes_on_if_the_users_handler_returns(kind):
    ds, function, kept = on_disk(20), signalling(signal.SIGTERM, kind), []
    with handling(signal.SIGTERM, lambda *_: kept.append(len(peek()))):
        assert list(ds.map(function, **WAYS[kind])) == measured(records(20))
    assert len(kept) == 1


@each_signal
@pytest.mark.parametrize("place", [(Committer, "add"), (PartWriter, "append")])
def test_a_signal_in_the_middle_of_a_commit_loses_nothing(
    number, handler, raised, place, monkeypatch
):
    ds, original = on_disk(10), getattr(*place)

    def interrupted(*arguments):
        os.kill(os.getpid(), number)
        return original(*arguments)

    with monkeypatch.context() as patch, handling(number, handler), pytest.raises(raised):
        patch.setattr(*place, interrupted)
        ds.map(measure)
    assert list(ds.map(measure)) == measured(records(10))
    assert calls() == list(range(10))


def test_ctrl_c_shows_where_the_function_was():
    with handling(*SIGNALS[1][:2]), pytest.raises(KeyboardInterrupt) as caught:
        on_disk(20).map(signalling(signal.SIGINT, "plain"))
    assert "plain" in [entry.name for entry in caught.traceback]


def test_tasks_that_are_broken_off_get_to_clean_up():
    async def wait(row):
        try:
            if row["id"] == 4:
                os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(600)
        finally:
            await asyncio.sleep(0)
            measure(row)

    with handling(signal.SIGTERM, stop), pytest.raises(Stopped):
        on_disk(5).map(wait)
    assert calls() == list(range(5))


BEHIND_A_STRAGGLER = """
import asyncio
from maponce._engine import tuning
tuning.PIECE_SECONDS = float(sys.argv[2])
async def ask(row):
    await asyncio.sleep(600 if row["id"] == 3 and switch("stuck") else 0)
    return measure(row)
print(json.dumps(list(load().map(ask, num_proc=int(sys.argv[1])))))
"""


@pytest.mark.parametrize("num_proc", [0, 2])
def test_without_a_handler_the_group_commits_and_dies_of_sigterm(num_proc):
    write_rows(records(50))
    set_switch("stuck")
    job = start(BEHIND_A_STRAGGLER, num_proc, 600)
    until(lambda: len(peek()) == 49)
    time.sleep(0.2)
    os.killpg(job.pid, signal.SIGTERM)
    assert (job.communicate(timeout=PATIENCE)[1], job.returncode) == ("", -signal.SIGTERM)
    set_switch("stuck", False)
    assert run(BEHIND_A_STRAGGLER, 0, 600) == measured(records(50))
    assert calls() == list(range(50))


def test_a_kill_costs_nothing_that_was_answered_a_while_ago(command):
    write_rows(records(50))
    set_switch("stuck")
    load()
    job = start(BEHIND_A_STRAGGLER, 0, 0.3)
    until(lambda: len(peek()) == 49)
    until(lambda: "49 of 50 rows" in command("ls"))
    job.kill()
    job.communicate()
    set_switch("stuck", False)
    assert run(BEHIND_A_STRAGGLER, 0, 0.3) == measured(records(50))
    assert calls() == list(range(50))
