"""Blocks of JSON lines parsed by pyarrow, where that surely gives what Python's parser would."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, repeat

import numpy as np
import pyarrow as pa
import pyarrow.json

from maponce._arrow import buffers
from maponce._arrow.convert import Mode, convert
from maponce._arrow.features import NULL, Feature, Json, List
from maponce._arrow.schema import Features
from maponce._arrow.traits import leaves
from maponce._io.conform import BOOL, make_table
from maponce._io.read.lines import scale_for

_EXACT_FLOATS = 2.0**53
_THREAD_BYTES = 1 << 19


def parse_in_threads(block: bytes, features: Features) -> list[pa.Table] | None:
    """The threads are our own, so that none is left running after an error or before a fork."""
    if Json() in leaves(features):
        return None
    # Not by the number of cores, since every machine should store the same bytes.
    count = max(1, len(block) // (_THREAD_BYTES * scale_for(len(features))))
    cuts = {block.find(b"\n", len(block) * index // count) + 1 for index in range(1, count)}
    parts = [block[start:stop] for start, stop in pairwise(sorted({0, *cuts, len(block)}))]
    with ThreadPoolExecutor(min(len(parts), pa.cpu_count())) as pool:
        tables = list(pool.map(parse_block, parts, repeat(features)))
    return None if any(table is None for table in tables) else tables


def parse_block(block: bytes, features: Features) -> pa.Table | None:
    """The objects in a block, or None if there is any doubt that they fit the features."""
    if not block[:100].lstrip().startswith(b"{"):
        return None
    parsed = Features({name: _without_null(feature) for name, feature in features.items()})
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(pa.schema(parsed.type), unexpected_field_behavior="error"),
        )
        arrays = [column.chunk(0) for column in table.combine_chunks().columns]
        if any(map(may_be_rounded, arrays)) or _may_lack_keys(table, block):
            return None
        triples = zip(arrays, parsed.values(), features.values(), strict=True)
        return make_table([convert(*triple, Mode.FIT) for triple in triples], features)
    except (ValueError, pa.ArrowException):
        return None


def _without_null(feature: Feature) -> Feature:
    """pyarrow infers a type wherever it is given null, and to any depth. Bool it only checks."""
    if isinstance(feature, dict):
        return {key: _without_null(inner) for key, inner in feature.items()}
    if isinstance(feature, List):
        return List(_without_null(feature.feature))
    return BOOL if feature == NULL else feature


def may_be_rounded(array: pa.Array) -> bool:
    """Whether there are floats so large that they may have been other integers."""
    if pa.types.is_struct(array.type):
        return any(map(may_be_rounded, array.flatten()))
    if buffers.is_list(array.type):
        return may_be_rounded(buffers.items_of(array)[1])
    if not pa.types.is_floating(array.type) or array.null_count == len(array):
        return False
    sizes = np.abs(buffers.to_numpy(array))
    return bool(((sizes >= _EXACT_FLOATS) & (sizes < np.inf)).any())


def _may_lack_keys(table: pa.Table, block: bytes) -> bool:
    """Whether a null in an inner object may be what pyarrow made of a missing key.

    Quotes inside strings are escaped, so `"key":` appears in the text only as a key. If it does so
    once for each object that should have it, none lacks it.
    """
    expected, doubtful = Counter(dict.fromkeys(table.column_names, len(table))), set()
    arrays = [chunk for column in table.columns for chunk in column.chunks]
    while arrays:
        if buffers.is_list((array := arrays.pop()).type):
            arrays.append(buffers.items_of(array)[1])
        elif pa.types.is_struct(array.type):
            for key, field in zip(array.type.names, array.flatten(), strict=True):
                expected[key] += len(array) - array.null_count
                arrays.append(field)
                if field.null_count > array.null_count:
                    doubtful.add(key)
    if doubtful and any('"' in key for key in expected):
        return True
    return not all(
        key.isidentifier() and block.count(f'"{key}":'.encode()) == expected[key]
        for key in doubtful
    )
