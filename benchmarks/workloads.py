"""Kinds of work. Each function takes one value of a column, and makes one value of a new one."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from corpus import paragraphs


class Workload(NamedTuple):
    column: str
    function: Callable
    type: pa.DataType  # of the result, for the peers that must be told
    rows: int = 250_000  # once through the corpus
    is_repeat: bool = False  # the same rows have been mapped before, in another order


def to_tokens(text):
    return [zlib.crc32(word.encode()) % 50_000 for word in text.split()]


def to_vector(text):
    return np.frombuffer(text.encode().ljust(64)[:64], np.uint8).astype(np.float32)


def to_prompt(turns):
    return "".join(f"<{turn['role']}>{turn['content']}" for turn in turns)


WORKLOADS = {
    "text to number": Workload("text", lambda text: len(text), pa.int64(), 1_000_000),
    "text to text": Workload("text", lambda text: text.lower(), pa.string(), 1_000_000),
    "text to tokens": Workload("text", to_tokens, pa.list_(pa.int64())),
    "tokens to tokens": Workload("ids", lambda ids: [*ids[:64], 50_256], pa.list_(pa.int64())),
    "text to vector": Workload("text", to_vector, pa.list_(pa.float32())),
    "chat to text": Workload("turns", to_prompt, pa.string()),
    "text to tokens, again after a shuffle": Workload(
        "text", to_tokens, pa.list_(pa.int64()), is_repeat=True
    ),
}


COLUMNS = {
    "text": lambda text: text,
    "accented": lambda text: text.replace("e", "é", 1),
    "score": lambda text: float(len(text)),
    "ids": to_tokens,
    "vector": to_vector,
    "turns": lambda text: [
        {"role": "user", "content": text[:30]},
        {"role": "assistant", "content": text},
    ],
}


def input_table(column, rows):
    return pa.table({column: list(map(COLUMNS[column], paragraphs(rows)))})
