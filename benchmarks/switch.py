"""What the switch costs: row-wise maps in maponce, and in `datasets` with and without it."""

import argparse
import os
import tempfile

import pyarrow.parquet as pq
from harness import Report, median_times
from kinds import KINDS, time_here
from workloads import input_table

import maponce

ROWS = 500_000
SWITCH = "under the switch"
NAMES = ("strings", "lists of words", "chat to text", "tokens changed in place", "shuffled input")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the median of these counts")
    parser.add_argument("-k", default="", help="only the kinds whose name holds this")
    parser.add_argument("--without", nargs="*", default=[], choices=["datasets"])
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        contender, name, file = args.child
        if contender == SWITCH:
            maponce.install()
        return time_here("datasets" if contender == SWITCH else contender, name, file)
    contenders = [name for name in ("maponce", SWITCH, "datasets") if name not in args.without]
    report = Report("Kind", *contenders)
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "input.parquet")
        for name in filter(lambda name: args.k in name, NAMES):
            pq.write_table(input_table(KINDS[name].column, ROWS), file)
            seconds = median_times(
                __file__, contenders, name, file, repeats=args.repeats, once=["datasets"]
            )
            report.add_times(name, seconds)
    if args.write_docs:
        report.write("performance.md", "switch")


if __name__ == "__main__":
    main()
