"""Four cooperating processes, killed at random 200 times, end with the right rows."""

import os
import random
import signal
import time
from contextlib import suppress

from kit import calls, finish, measured, peek, records, set_switch, start, until, write_rows

from maponce._cli import main

KILLS, RANKS, ROWS = 200, 4, 60_000
RANK = """
from maponce._engine import tuning
tuning.PIECE_SECONDS, tuning.SHARD_BYTES = 0.05, 20_000

def slow(row):
    if switch("slow"):
        time.sleep(0.01)
    return {**measure(row), "late": None if row["id"] < 1000 else row["id"] / 2}

result = load().map(slow, num_proc=int(sys.argv[1])).filter(lambda row: row["id"] % 3)
print(json.dumps(list(result)))
"""


def test_random_kills_end_in_the_right_rows():
    rows = measured(write_rows(records(ROWS)))
    expected = [
        {**row, "late": None if row["id"] < 1000 else row["id"] / 2}
        for row in rows
        if row["id"] % 3
    ]
    choose = random.Random(0)
    set_switch("slow")
    ranks = [start(RANK, choose.choice([0, 2])) for _ in range(RANKS)]
    try:
        until(peek)
        for _ in range(KILLS):
            time.sleep(choose.uniform(0, 1))
            victim = ranks.pop(choose.randrange(RANKS))
            assert victim.poll() is None, victim.communicate()[1]
            (os.killpg if choose.random() < 0.5 else os.kill)(victim.pid, signal.SIGKILL)
            victim.communicate()
            ranks.append(start(RANK, choose.choice([0, 2])))
        done_under_fire = len({row for row, _ in peek()})
        set_switch("slow", False)
        assert [finish(rank) == expected for rank in ranks] == [True] * RANKS
    finally:
        for rank in ranks:
            with suppress(ProcessLookupError):
                rank.kill()
    repeats = len(calls()) - ROWS
    print(f"\n{KILLS} kills while {done_under_fire} rows were done; {repeats} were computed again")
    assert repeats < done_under_fire / 2
    assert main(["verify"]) == 0
