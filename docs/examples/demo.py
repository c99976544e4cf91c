"""Tokenise and pack real text, six times over, each in a new process.

python demo.py [FILE ...]      without files, the text is this Python's standard library
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import zlib
from itertools import chain
from pathlib import Path

import maponce as datasets

BLOCK_SIZE = 512
WORD = re.compile(r"\w+|[^\w\s]")
VOCABULARY_SIZE = int(os.environ.get("VOCABULARY_SIZE", "50000"))


@datasets.transform(independent_rows=True)
def tokenize(batch):
    lines = (WORD.findall(line) for line in batch["text"])
    return {
        "input_ids": [[zlib.crc32(w.encode()) % VOCABULARY_SIZE for w in line] for line in lines]
    }


def pack(batch):
    ids = list(chain.from_iterable(batch["input_ids"]))
    ends = range(BLOCK_SIZE, len(ids) + 1, BLOCK_SIZE)
    return {"input_ids": [ids[end - BLOCK_SIZE : end] for end in ends]}


def edit_some(row, index):
    return {"text": row["text"] + f"  # edit {index}" * (index % 5000 == 0)}


def prepare(files, change):
    started = time.perf_counter()
    text = datasets.load_dataset("text", data_files=files, split="train")
    if change == "shuffle":
        text = text.shuffle(seed=0)
    elif change == "edit":
        text = text.map(edit_some, with_indices=True)
    options = {"batched": True, "remove_columns": ["text"], "num_proc": 4}
    to_run = text.explain(tokenize, **options).rows_to_run
    tokens = text.map(tokenize, **options)
    blocks = tokens.map(pack, batched=True, num_proc=4)
    seconds = time.perf_counter() - started
    print(
        f"=> {len(blocks):,} blocks; tokenised {to_run:,} of {len(text):,} lines; {seconds:.2f} s"
    )


def write_standard_library(path):
    library = Path(sysconfig.get_path("stdlib"))
    with path.open("w", encoding="utf-8") as corpus:
        for file in sorted(library.rglob("*.py")):
            if not {"site-packages", "dist-packages"} & set(file.relative_to(library).parts):
                corpus.write(file.read_text("utf-8", "replace"))
    return path


def main(files):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = files or [write_standard_library(folder / "corpus.txt")]
        more = folder / "more.txt"
        more.write_text("".join(f"This is new line number {n}.\n" for n in range(5000)))
        for title, given, change, vocabulary in (
            ("Cold: nothing is cached", files, "none", 50_000),
            ("Again, in a new process: a hit", files, "none", 50_000),
            ("With 5,000 more lines: only they are tokenised", [*files, more], "none", 50_000),
            ("Shuffled: no line is", [*files, more], "shuffle", 50_000),
            ("With one line in 5,000 edited: only those are", [*files, more], "edit", 50_000),
            ("With another vocabulary: a miss that says why", [*files, more], "none", 32_000),
        ):
            print(f"\n{title}", flush=True)
            settings = {
                "MAPONCE_CACHE_DIR": str(folder / "cache"),
                "VOCABULARY_SIZE": str(vocabulary),
            }
            command = [sys.executable, __file__, "--prepare", change, *map(str, given)]
            if subprocess.run(command, env=os.environ | settings).returncode:
                sys.exit(1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--prepare"]:
        prepare(sys.argv[3:], sys.argv[2])
    else:
        main(sys.argv[1:])
