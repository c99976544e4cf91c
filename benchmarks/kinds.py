"""Kinds of map, in maponce, in `datasets`, and as a plain pyarrow loop that stores nothing."""

import argparse
import hashlib
import importlib
import json
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import multiprocess.connection  # noqa: F401 (see contenders.py)
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Report, median_times
from workloads import input_table, to_prompt, to_vector

ROWS, CHAIN_ROWS, CHAIN_STEPS, BATCH_ROWS = 100_000, 1000, 100, 1000
LOOP = "plain loop"


class Kind(NamedTuple):
    column: str  # the only one in the input
    function: Callable
    batched: bool = False
    view: str | None = None  # "shuffled" or "filtered"
    num_proc: int | None = None


def append_token(row):
    row["ids"].append(50_256)
    return row


def strip_turns(row):
    for turn in row["turns"]:
        turn["content"] = turn["content"].strip(".")
    return row


def clean(row):
    row["text"] = row["text"].strip().lower()
    return row


def scale(row):
    return {"scaled": [value / 255 for value in row["vector"]]}


def to_turns(row):
    return {"turns": [{"role": "user", "content": row["text"]}]}


def with_mask(batch):
    return {"ids": [ids[:32] for ids in batch["ids"]], "mask": [[1] * 32 for _ in batch["ids"]]}


KINDS = {
    "strings": Kind("text", lambda row: {"low": row["text"].lower()}),
    "strings, batched": Kind("text", lambda b: {"low": [t.lower() for t in b["text"]]}, True),
    "accented strings, batched": Kind(
        "accented", lambda b: {"low": [t.lower() for t in b["accented"]]}, True
    ),
    "lists of words": Kind("text", lambda row: {"words": row["text"].split()}),
    "token lists, batched": Kind("ids", with_mask, True),
    "floats": Kind("score", lambda row: {"half": row["score"] / 2, "high": row["score"] > 100}),
    "lists of floats": Kind("vector", scale),
    "numpy vectors": Kind("text", lambda row: {"vector": to_vector(row["text"])}),
    "numpy matrix, batched": Kind(
        "vector", lambda b: {"twice": 2 * np.array(b["vector"], np.float32)}, True
    ),
    "chat to text": Kind("turns", lambda row: {"prompt": to_prompt(row["turns"])}),
    "text to chat": Kind("text", to_turns),
    "text changed in place": Kind("text", clean),
    "tokens changed in place": Kind("ids", append_token),
    "chat changed in place": Kind("turns", strip_turns),
    "shuffled input": Kind("text", lambda row: {"n": len(row["text"])}, view="shuffled"),
    "filtered input": Kind("ids", lambda row: {"n": len(row["ids"])}, view="filtered"),
    "16 workers": Kind("text", lambda row: {"n": len(row["text"].split())}, num_proc=16),
}
CHAIN = f"{CHAIN_STEPS} maps of {CHAIN_ROWS:,} rows"


def add(row, amount):
    return {"score": row["score"] + amount}


def positions(view, count):
    if view == "shuffled":
        return np.random.default_rng(0).permutation(count)
    return np.flatnonzero(np.arange(count) % 3)


def with_library(name, file, kind):
    library = importlib.import_module(name)
    library.disable_progress_bars()
    data = library.load_dataset("parquet", data_files=file, split="train")
    if kind.view:
        data = data.select(positions(kind.view, len(data)))
    options = {"batched": kind.batched, "num_proc": kind.num_proc}
    return data, lambda data, function: data.map(function, **options)


def with_loop(file, kind):
    def apply(table, function):
        order = positions(kind.view, len(table)) if kind.view else None
        parts = []
        for start in range(0, len(table if order is None else order), BATCH_ROWS):
            stop = start + BATCH_ROWS
            part = table[start:stop] if order is None else table.take(order[start:stop])
            if kind.batched:
                made = {name: list(values) for name, values in function(part.to_pydict()).items()}
                parts.append(pa.table(made))
            else:
                parts.append(pa.Table.from_pylist(list(map(function, part.to_pylist()))))
        return pa.concat_tables(parts)

    pa.array([0])  # the first call imports pandas
    return pq.read_table(file).combine_chunks(), apply


def time_here(contender, name, file):
    kind = KINDS.get(name, Kind("score", add))
    data, apply = (
        with_loop(file, kind) if contender == LOOP else with_library(contender, file, kind)
    )
    steps = (
        [partial(add, amount=n) for n in range(CHAIN_STEPS)] if name == CHAIN else [kind.function]
    )
    started = time.perf_counter()
    for function in steps:
        data = apply(data, function)
    seconds = time.perf_counter() - started
    last = data.column_names[-1]
    values = data[last].to_pylist() if contender == LOOP else data[:][last]
    print(json.dumps([seconds, hashlib.md5(repr(values).encode()).hexdigest()]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the median of these counts")
    parser.add_argument("-k", default="", help="only the kinds whose name holds this")
    parser.add_argument("--without", nargs="*", default=[], choices=["datasets", LOOP])
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return time_here(*args.child)
    contenders = [name for name in ("maponce", "datasets", LOOP) if name not in args.without]
    report = Report("Kind", *contenders)
    inputs = {name: (kind.column, ROWS) for name, kind in KINDS.items()}
    inputs[CHAIN] = "score", CHAIN_ROWS
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "input.parquet")
        for name in filter(lambda name: args.k in name, inputs):
            pq.write_table(input_table(*inputs[name]), file)
            seconds = median_times(
                __file__, contenders, name, file, repeats=args.repeats, once=["datasets"]
            )
            report.add_times(name, seconds)
    if args.write_docs:
        report.write("performance.md", "kinds")


if __name__ == "__main__":
    main()
