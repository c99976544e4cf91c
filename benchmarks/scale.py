"""How time and memory grow with rows, columns, runs and workers, as ratios within one run."""

import argparse
import contextlib
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from itertools import islice
from pathlib import Path

from corpus import paragraphs
from harness import Report

import maponce

SMALL, LARGE, TINY = 2_000_000, 20_000_000, 20_000
OTHER_RUNS = 10_000
CORPUS_ROWS = 1_000_000
LOOKUP_ROWS = 100_000


def load(*files):
    return maponce.load_dataset("json", data_files=list(files), split="train")


def length(row):
    return {"n": len(row["text"])}


def spin(row):
    return {"n": sum(n * n for n in range(5000)) + row["id"]}


def spin_share(rows):
    for n in range(rows):
        spin({"id": n})


def spin_bare(count):
    """The same calls in plain processes: what the machine itself gains from a second core."""
    processes = [
        multiprocessing.Process(target=spin_share, args=(TINY // count,)) for _ in range(count)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def timed(action):
    """Seconds, and the peak heap in MB. Mapped files do not count."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.05):
            peak.append(
                int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])
            )

    threading.Thread(target=watch).start()
    started = time.perf_counter()
    try:
        action()
        return time.perf_counter() - started, max(peak) / 1024
    finally:
        done.set()


def tokenizing():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    return lambda batch: tokenizer(batch["text"])


def lookup_share(earlier_runs):
    """The seconds of a lookup that finds nothing, and of the whole map that it is a part of.

    `explain` makes the same lookup, and also hashes the function, which is taken off.
    """
    function, options = tokenizing(), {"batched": True, "independent_rows": True}
    texts = [f"{n} {text}" for n, text in enumerate(paragraphs(LOOKUP_ROWS * 2))]
    new = maponce.Dataset.from_dict({"text": texts[:LOOKUP_ROWS]})

    def explaining():
        return min(timed(lambda: new.explain(function, **options))[0] for _ in range(5))

    alone, size = explaining(), LOOKUP_ROWS // earlier_runs
    for start in range(LOOKUP_ROWS, len(texts), size):
        maponce.Dataset.from_dict({"text": texts[start : start + size]}).map(function, **options)
    return explaining() - alone, timed(lambda: new.map(function, **options))[0]


def child(task, *arguments):
    if task == "load":
        return timed(lambda: load(*arguments))
    if task == "tokenize":
        function = tokenizing()
        return timed(lambda: load(*arguments).map(function, batched=True))
    if task == "lookup":
        return lookup_share(int(arguments[0]))
    if task == "hit":
        return timed(lambda: len(load(*arguments).map(length)))
    if task == "bare":
        return timed(lambda: spin_bare(int(arguments[0])))
    data = load(arguments[0])
    if task == "fill":
        return timed(
            lambda: [data.take(1).map(lambda row, n=n: {"n": n}) and 0 for n in range(OTHER_RUNS)]
        )
    if task == "reuse":
        return timed(lambda: data.shuffle(seed=0).map(length))
    if task == "deduplicate":
        return timed(data.drop_duplicates)
    if task == "rewrite":
        return timed(lambda: data.shuffle(seed=0).map(lambda row: {k: -row[k] for k in row})[:])
    if task == "spin":
        return timed(lambda: data.map(spin, num_proc=int(arguments[1]), load_from_cache_file=False))
    return timed(lambda: data.map(length) if task == "map" else sum(1 for _ in data))


def run(*arguments, repeats=1):
    """The quickest of some fresh processes."""
    command = [sys.executable, Path(__file__).resolve(), "--child", *map(str, arguments)]
    environment = os.environ | {"MAPONCE_CACHE_DIR": "cache", "MAPONCE_DISABLE_PROGRESS_BARS": "1"}
    return min(
        json.loads(subprocess.check_output(command, env=environment)) for _ in range(repeats)
    )


def write(name, texts, mode="w"):
    with open(name, mode) as file:
        file.writelines(
            f'{{"id": {n}, "text": {json.dumps(text)}}}\n' for n, text in enumerate(texts)
        )
    return name


def short_rows(count):
    some = [text[:32] for text in paragraphs(TINY)]
    return write(f"{count}.jsonl", (f"{n} {some[n % TINY]}" for n in range(count)))


def compare(what, bar, first, second, more=""):
    return what, f"{first / second:.3g}", bar, f"{first:.3g} s and {second:.3g} s{more}"


def rows():
    small, large, tiny = map(short_rows, (SMALL, LARGE, TINY))
    for task in ("load", "map", "reuse", "iterate", "deduplicate"):
        (few, _), (many, heap) = run(task, small), run(task, large)
        name = "Reuse after a shuffle" if task == "reuse" else task.title()
        what = f"{name}: 20 million rows against 2 million"
        yield compare(what, "at most 12", many, few, f"; heap {heap:.0f} MB")
    run("map", tiny)
    few, many = (run("hit", file, repeats=5)[0] for file in (tiny, large))
    yield compare("Hit: 20 million rows against 20,000", "under 3", many, few)


def columns():
    seconds = []
    for count in 10_000, 1_000:
        row = json.dumps({f"c{n}": n + 1 for n in range(count)})
        Path(f"{count}.jsonl").write_text(f"{row}\n" * 10)
        seconds.append(run("rewrite", f"{count}.jsonl")[0])
    yield compare("A map of every cell: 10,000 columns against 1,000", "at most 12", *seconds)


def runs():
    tiny = short_rows(TINY)
    run("map", tiny)
    alone = run("hit", tiny, repeats=5)[0]
    run("fill", tiny)
    crowded = run("hit", tiny, repeats=5)[0]
    yield compare("Hit: among 10,000 other runs against alone", "under 3", crowded, alone)


def lookups():
    for count, among in (1, "one earlier run"), (1000, "1,000 earlier runs"):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            what = f"A lookup that finds nothing in {among}, against GPT-2 on 100,000 rows"
            yield compare(what, "under 0.05", *run("lookup", count))


def workers():
    file = short_rows(TINY)
    tasks = [("spin", file, 1), ("spin", file, 2), ("spin", file, 16), ("bare", 1), ("bare", 2)]
    laps = [[run(*task)[0] for task in tasks] for _ in range(5)]
    one, two, many, bare_one, bare_two = map(min, zip(*laps, strict=True))
    yield compare("CPU-bound: 1 worker against 2", "at least 1.8", one, two)
    yield compare("The same calls in plain processes", "", bare_one, bare_two)
    yield compare("CPU-bound: 16 workers against 2", "at most 1.3", many, two)


def append():
    texts = paragraphs(CORPUS_ROWS + CORPUS_ROWS // 100)
    file = write("corpus.jsonl", islice(texts, CORPUS_ROWS))
    cold = run("tokenize", file)[0]
    warm = run("tokenize", write(file, texts, "a"))[0]
    yield compare("GPT-2 on 1 million rows: 1% appended against cold", "under 0.05", warm, cold)


PARTS = {part.__name__: part for part in (rows, columns, runs, lookups, workers, append)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(child(*args.child)))
    else:
        report = Report("Comparison", "Ratio", "Goal", "Measured")
        for name in args.only:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                for cells in PARTS[name]():
                    report.add(*cells)
        if args.write_docs:
            report.write("performance.md", "scale")
