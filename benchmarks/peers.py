"""Time maponce beside its peers on the same work, each in a fresh process with an empty cache."""

import argparse
import json
import os
import tempfile
import time
import zlib
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from contenders import CACHING, FLOORS, STORING
from harness import DOCS, Report, median_times
from workloads import WORKLOADS, input_table

CONTENDERS = STORING | FLOORS


def digest_in_any_order(column):
    """Some peers do not keep the order of rows."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        items, edges = column.values.to_numpy(), column.offsets.to_pylist()
        return sum(zlib.crc32(items[start:stop]) for start, stop in pairwise(edges))
    return sum(zlib.crc32(str(value).encode()) for value in column.to_pylist())


def write_inputs(work, rows, folder):
    table = input_table(work.column, rows)
    if work.is_repeat:
        pq.write_table(table, f"{folder}/earlier.parquet", row_group_size=25_000)
        table = table.take(np.random.default_rng(0).permutation(rows))
    pq.write_table(table, f"{folder}/input.parquet", row_group_size=25_000)


def time_here(contender, workload, folder):
    prepare, work = CONTENDERS[contender], WORKLOADS[workload]
    cores = len(os.sched_getaffinity(0))
    if work.is_repeat and contender in CACHING:  # the others would keep nothing of it
        earlier_job, _ = prepare(f"{folder}/earlier.parquet", work, cores)
        earlier_job()
    job, read = prepare(f"{folder}/input.parquet", work, cores)
    started = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - started
    print(json.dumps([seconds, digest_in_any_order(read(result))]))


def draw(results, path):
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.hashsalt": "maponce", "svg.fonttype": "none"})
    from matplotlib import pyplot

    *firsts, again = results
    panels = [firsts[:3], firsts[3:], [again] * 3]
    figure, axes = pyplot.subplot_mosaic(panels, figsize=(10, 6), layout="constrained")
    for workload, panel in axes.items():
        seconds = results[workload]
        names = [name for name in seconds if name in STORING][::-1]
        colours = ["#0b6bcb" if name == "maponce" else "#a9b1ba" for name in names]
        panel.bar_label(
            panel.barh(names, [seconds[n] for n in names], color=colours), fmt=" %.2f s"
        )
        panel.set(title=workload, xticks=[], xlim=(0, 1.3 * max(map(seconds.get, names))))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the median of these counts")
    parser.add_argument("--rows", type=int, help="in place of each kind's own number")
    parser.add_argument("--cores", type=int, help="use only this many")
    parser.add_argument("-k", default="", help="only the work whose name holds this")
    parser.add_argument("--without", nargs="*", default=[], choices=list(CONTENDERS)[1:])
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return time_here(*args.child)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    contenders = [name for name in CONTENDERS if name not in args.without]
    results, report = {}, Report("Work", *contenders)
    with tempfile.TemporaryDirectory() as folder:
        for name in filter(lambda name: args.k in name, WORKLOADS):
            write_inputs(WORKLOADS[name], args.rows or WORKLOADS[name].rows, folder)
            results[name] = median_times(
                __file__, contenders, name, folder, repeats=args.repeats, once=FLOORS
            )
            report.add_times(name, results[name])
    if args.write_docs:
        report.write("performance.md", "peers")
        draw(results, DOCS / "peers.svg")


if __name__ == "__main__":
    main()
