"""Columns that are stored in the names of folders, as in `lang=en/part-0.parquet`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import Value
from maponce._arrow.schema import Features
from maponce._io.conform import make_table

Partition: TypeAlias = dict[str, int | str | None]

_FOLDER = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(
    splits: Mapping[str, Sequence[str]], spelled: Mapping[str, Sequence[str]]
) -> dict[str, Partition]:
    """The values that each file's folders give it.

    `spelled` has the paths and patterns that each split was asked for by. A folder that all of
    them spell out, such as `runs/seed=1`, is where the data lies and is no part of it.
    """
    found = {file: _pairs(file) for files in splits.values() for file in files}
    keys: dict[str, None] = {}
    for split, files in splits.items():
        outside = set.intersection(*(set(_pairs(f"{p}/_").items()) for p in spelled[split]))
        keys |= {pair[0]: None for f in files for pair in found[f].items() if pair not in outside}
    columns = {key: _typed([pairs.get(key) for pairs in found.values()]) for key in keys}
    return {file: {key: columns[key][at] for key in keys} for at, file in enumerate(found)}


def with_partition(table: pa.Table, partition: Partition | None) -> pa.Table:
    """The table with a last column for each value, unless the file has that column itself."""
    if not partition or not (lacking := partition.keys() - set(table.column_names)):
        return table
    features, columns = Features.from_arrow_schema(table.schema), table.columns
    for name in filter(lacking.__contains__, partition):
        columns.append(_repeated(partition[name], len(table)))
        features[name] = Value(str(columns[-1].type))
    return make_table(columns, features)


def _pairs(file: str) -> dict[str, str]:
    matches = map(_FOLDER.fullmatch, file.replace(os.sep, "/").split("/")[:-1])
    return {unquote(match[1]): unquote(match[2]) for match in matches if match}


def _typed(texts: Iterable[str | None]) -> list[int | str | None]:
    values = [None if text == _NO_VALUE else text for text in texts]
    if all(value is None or _INTEGER.fullmatch(value) for value in values):
        return [None if value is None else int(value) for value in values]
    return list(values)


def _repeated(value: int | str | None, count: int) -> pa.Array:
    if value is None:
        return pa.nulls(count)
    if isinstance(value, int):
        return buffers.from_numpy(np.full(count, value, np.int64))
    text = value.encode(errors="replace")
    return buffers.make_strings(pa.string(), np.full(count, len(text)), text * count)
