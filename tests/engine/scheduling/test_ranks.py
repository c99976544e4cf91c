"""Processes that start the same map share the work, and survive each other."""

import os
import signal

import pytest
from kit import calls, finish, measured, peek, records, run, set_switch, start, until, write_rows

from maponce._store import locks
from maponce._store.layout import Cache

RANK = """
from maponce._engine import tuning
from maponce._store import claims, locks

mode, num_proc = sys.argv[1], int(sys.argv[2])
tuning.PIECE_SECONDS, tuning.FIRST_TASK_ROWS = 0.05, 20
if mode == "impatient":
    claims.STALE_AFTER_S, locks.MUTEX_PATIENCE_S = 1, 0.2
if mode in ("refused", "granted"):
    import errno, fcntl

    def flock(*arguments):  # as network filesystems answer
        if mode == "refused":
            raise OSError(errno.ENOLCK, "No locks available")

    fcntl.flock = flock

def draw(row):
    time.sleep(0.004)
    return {**measure(row), "draw": os.urandom(4).hex()}

saw(-1)
while not switch("go"):
    time.sleep(0.005)
print(json.dumps(list(load().map(draw, num_proc=num_proc))))
"""
ROWS = 500


def launch(*ranks):
    write_rows(records(ROWS))
    jobs = [start(RANK, *rank) for rank in ranks]
    until(lambda: len(peek()) == len(ranks))
    calls()
    set_switch("go")
    return jobs


def without_draws(rows):
    return [{name: row[name] for name in ("id", "text", "size")} for row in rows]


def test_each_row_is_computed_once_and_all_get_the_same_draws():
    first, *others = map(finish, launch(("", 0), ("", 0), ("", 2)))
    assert without_draws(first) == measured(records(ROWS))
    assert others == [first, first]
    assert len({pid for _, pid in peek()}) > 2
    assert calls() == list(range(ROWS))


@pytest.mark.parametrize("mode", ["refused", "granted"])
def test_results_stay_right_without_locks(mode):
    first, *others = map(finish, launch(*[(mode, 0)] * 3))
    assert without_draws(first) == measured(records(ROWS))
    assert others == [first, first]


def test_ranks_share_a_map_that_is_run_for_its_side_effects():
    script = """
    source = load()
    saw(-1)
    while not switch("go"):
        time.sleep(0.005)
    print(len(source.map(lambda row: time.sleep(0.004) or saw(row["id"]))))
    """
    write_rows(records(ROWS))
    jobs = [start(script) for _ in range(3)]
    until(lambda: len(peek()) == 3)
    set_switch("go")
    assert list(map(finish, jobs)) == [ROWS] * 3
    assert set(calls()) == set(range(-1, ROWS))


def test_a_killed_run_resumes_with_little_lost():
    (job,) = launch(("", 2))
    until(lambda: len(peek()) > ROWS // 2)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    before = set(calls())
    assert without_draws(run(RANK, "", 3)) == measured(records(ROWS))
    assert len(before & set(calls())) < ROWS // 8


@pytest.mark.parametrize(("number", "mode"), [(signal.SIGKILL, ""), (signal.SIGSTOP, "impatient")])
def test_the_others_take_over(number, mode):
    victim, survivor = launch((mode, 0), (mode, 0))
    try:
        until(lambda: sum(pid == victim.pid for _, pid in peek()) > 30)
        victim.send_signal(number)
        rows = finish(survivor)
        assert without_draws(rows) == measured(records(ROWS))
        if number == signal.SIGSTOP:
            victim.send_signal(signal.SIGCONT)
            assert finish(victim) == rows
    finally:
        victim.kill()
        victim.wait()


def test_an_owner_whose_lock_cannot_be_tried_is_not_taken_for_dead(cache):
    store = Cache(cache)
    host = locks.sign_in(store).partition(".")[0]
    neighbour = f"{host}.{os.getppid()}.00000000"
    store.owner_lock(neighbour).mkdir()  # it will not open, like the file of another user
    assert locks.is_alive(store, neighbour) is None
