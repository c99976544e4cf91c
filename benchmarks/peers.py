"""Time maponce beside its peers on the same work, each in a fresh process with an empty cache."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from contenders import FLOORS, NO_TELEMETRY, STORING
from workloads import WORKLOADS, input_table

CONTENDERS = STORING | FLOORS
DOCS = Path(__file__).parents[1] / "docs"


def time_here(contender, workload, file, cores):
    job, read = CONTENDERS[contender](file, WORKLOADS[workload], int(cores))
    started = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - started
    values = read(result).to_pylist()
    print(
        json.dumps([seconds, hashlib.md5("".join(sorted(map(repr, values))).encode()).hexdigest()])
    )


def time_in_child(contender, workload, file, cores):
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as folder:
        caches = {"MAPONCE_CACHE_DIR": folder, "HF_DATASETS_CACHE": folder}
        done = subprocess.run(
            [
                sys.executable,
                Path(__file__).resolve(),
                "--child",
                contender,
                workload,
                file,
                str(cores),
            ],
            env=os.environ | NO_TELEMETRY | caches,
            cwd=folder,
            capture_output=True,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, chosen),
        )
    if done.returncode:
        sys.exit(f"{contender} failed on {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def measure(file, workload, contenders, cores, repeats):
    runs = [
        {name: time_in_child(name, workload, file, cores) for name in contenders}
        for _ in range(repeats)
    ]
    if len({digest for run in runs for _, digest in run.values()}) > 1:
        sys.exit(f"the results of {workload} differ: {runs[0]}")
    return {name: min(run[name][0] for run in runs) for name in contenders}


def table_row(workload, seconds):
    ours = seconds["maponce"]
    cells = [
        f"{ours:.2f} s",
        *(f"{taken / ours:.2f}x" for name, taken in seconds.items() if name != "maponce"),
    ]
    return f"| {workload} | {' | '.join(cells)} |"


def draw(results, path):
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.hashsalt": "maponce", "svg.fonttype": "none"})
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, -(-len(results) // 2), figsize=(10, 4), layout="constrained")
    for panel, (workload, seconds) in zip(axes.flat, results.items(), strict=False):
        names = [name for name in seconds if name in STORING][::-1]
        colours = ["#0b6bcb" if name == "maponce" else "#a9b1ba" for name in names]
        panel.bar_label(
            panel.barh(names, [seconds[n] for n in names], color=colours), fmt=" %.2f s"
        )
        panel.set(title=workload, xticks=[], xlim=(0, 1.3 * max(seconds.values())))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2, help="the best of these counts")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--without", nargs="*", default=[], choices=list(CONTENDERS)[1:])
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return time_here(*args.child)
    contenders = [name for name in CONTENDERS if name not in args.without]
    lines = [f"| Work | {' | '.join(contenders)} |", "| --- |" + " ---: |" * len(contenders)]
    print(*lines, sep="\n")
    results, table = {}, input_table()
    with tempfile.TemporaryDirectory() as folder:
        for name, work in WORKLOADS.items():
            file = os.path.join(folder, f"{work.column}.parquet")
            pq.write_table(table.select([work.column]), file, row_group_size=25_000)
            results[name] = measure(file, name, contenders, args.cores, args.repeats)
            lines.append(table_row(name, results[name]))
            print(lines[-1], flush=True)
    if args.write_docs:
        page = DOCS / "performance.md"
        pattern = r"(?s)(<!-- peers -->\n).*?(<!-- end -->)"
        page.write_text(
            re.sub(pattern, lambda m: m[1] + "\n".join(lines) + "\n" + m[2], page.read_text())
        )
        draw(results, DOCS / "peers.svg")


if __name__ == "__main__":
    main()
