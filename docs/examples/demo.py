"""Tokenise and pack real text, four times over, each in a new process.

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


def tokenize(batch):
    lines = (WORD.findall(line) for line in batch["text"])
    return {
        "input_ids": [[zlib.crc32(w.encode()) % VOCABULARY_SIZE for w in line] for line in lines]
    }


def pack(batch):
    ids = list(chain.from_iterable(batch["input_ids"]))
    ends = range(BLOCK_SIZE, len(ids) + 1, BLOCK_SIZE)
    return {"input_ids": [ids[end - BLOCK_SIZE : end] for end in ends]}


def prepare(files):
    started = time.perf_counter()
    text = datasets.load_dataset("text", data_files=files, split="train")
    to_run = text.explain(tokenize, batched=True, remove_columns=["text"]).rows_to_run
    tokens = text.map(tokenize, batched=True, remove_columns=["text"], num_proc=4)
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
        for title, given, vocabulary in (
            ("Cold: nothing is cached", files, 50_000),
            ("Again, in a new process: a hit", files, 50_000),
            ("With 5,000 more lines: only they and one short batch run", [*files, more], 50_000),
            ("After an edit: a miss that says why", [*files, more], 32_000),
        ):
            print(f"\n{title}", flush=True)
            settings = {
                "MAPONCE_CACHE_DIR": str(folder / "cache"),
                "VOCABULARY_SIZE": str(vocabulary),
            }
            command = [sys.executable, __file__, "--prepare", *map(str, given)]
            if subprocess.run(command, env=os.environ | settings).returncode:
                sys.exit(1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--prepare"]:
        prepare(sys.argv[2:])
    else:
        main(sys.argv[1:])
