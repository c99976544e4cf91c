"""200 concurrent calls whose times have a long tail: throughput and memory.

The ideal is a pool that starts each call, in order, the moment that a place is free, and costs
nothing. The map's time includes its start, its commits and putting the answers in order.
"""

import argparse
import asyncio
import heapq
import json
import random
import threading
import time
from contextlib import suppress

import psutil
from harness import Report, in_fresh_process

import maponce

CONCURRENCY = 200
ANSWER_BYTES = 2000


def call_times(count):
    """Log-normal, with a median of 0.2 s. One call in 100 takes over 2 s, and none over 10."""
    draw = random.Random(0)
    return [min(0.2 * draw.lognormvariate(0, 1), 10) for _ in range(count)]


def ideal_seconds(times):
    free_at = [0.0] * CONCURRENCY
    for seconds in times:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


def on_threads(row):
    time.sleep(row["seconds"])
    return {"answer": str(row["seconds"]).ljust(ANSWER_BYTES)}


async def as_tasks(row):
    await asyncio.sleep(row["seconds"])
    return {"answer": str(row["seconds"]).ljust(ANSWER_BYTES)}


WAYS = {
    "`async`": (as_tasks, {}),
    "`async`, with `timeout` and `retries`": (as_tasks, {"timeout": 60, "retries": 3}),
    "Threads": (on_threads, {}),
}


def note_memory(samples):
    """Of this process and its workers, without mapped files, which the system can take back."""
    ours = psutil.Process()
    while True:
        with suppress(psutil.NoSuchProcess):  # a worker that has just ended
            uses = [process.memory_info() for process in (ours, *ours.children())]
            samples.append(sum(use.rss - use.shared for use in uses))
        time.sleep(0.25)


def measure(way, count):
    function, options = WAYS[way]
    times, samples = call_times(int(count)), []
    ds = maponce.Dataset.from_dict({"seconds": times})
    threading.Thread(target=note_memory, args=[samples], daemon=True).start()
    began = time.perf_counter()
    answers = ds.map(function, max_concurrency=CONCURRENCY, **options)
    seconds, peak = time.perf_counter() - began, max(samples)
    assert [float(answer) for answer in answers["answer"]] == times
    print(json.dumps([ideal_seconds(times) / seconds, peak / 1e6]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[20_000, 100_000])
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return measure(*args.child)
    report = Report("Function", "Calls", "Share of ideal throughput", "Peak memory")
    for way in WAYS:
        for count in args.calls:
            share, megabytes = in_fresh_process(__file__, way, count)
            report.add(way, f"{count:,}", f"{share:.0%}", f"{megabytes:.0f} MB")
    if args.write_docs:
        report.write("failures.md", "long tail")


if __name__ == "__main__":
    main()
