"""Arrow columns to Python values."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import Audio, Feature, Image, Json
from maponce._arrow.media import decode_cell
from maponce._arrow.traits import item_feature

# Below this many cells, pyarrow's own conversion is done before ours has started.
_FEW = 4


def decode(
    column: pa.Array | pa.ChunkedArray, feature: Feature, *, media: bool = True
) -> list[Any]:
    """The cells as users see them. Without `media`, images and sounds stay bytes and paths."""
    arrays = buffers.chunks_of(column)
    if len(arrays) == 1:
        return _decode(arrays[0], feature, media)
    values: list[Any] = []
    for array in arrays:
        values += _decode(array, feature, media)
    return values


def _decode(array: pa.Array, feature: Feature, media: bool) -> list[Any]:
    if isinstance(feature, dict):
        names = list(feature)
        fields = [
            _decode(*pair, media) for pair in zip(array.flatten(), feature.values(), strict=True)
        ]
        rows = rows_of(names, fields) if names else [{} for _ in range(len(array))]
        return _blank_nulls(rows, array)
    if (item := item_feature(feature)) is not None:
        return _blank_nulls(_decode_lists(array, item, media), array)
    if len(array) > _FEW and array.type in buffers.NUMPY_DTYPES:
        return _blank_nulls(buffers.to_numpy(array).tolist(), array)
    values: list[Any] = array.to_pylist()
    if isinstance(feature, Json) and feature.decode:
        return [None if text is None else json.loads(text) for text in values]
    if isinstance(feature, Image | Audio) and feature.decode and media:
        return [cell and decode_cell(cell, feature) for cell in values]
    return values


def _decode_lists(array: pa.Array, item: Feature, media: bool) -> list[Any]:
    edges = buffers.offsets(array).tolist()
    first = edges[0]
    items = array.values.slice(first, edges[-1] - first)
    if items.type in buffers.NUMPY_DTYPES and not items.null_count:
        numbers = buffers.to_numpy(items)
        view = numbers if numbers.dtype == np.float16 else numbers.data
        return [view[start - first : stop - first].tolist() for start, stop in pairwise(edges)]
    flat = _decode(items, item, media)
    return [flat[start - first : stop - first] for start, stop in pairwise(edges)]


def rows_of(names: list[str], columns: list[Any]) -> list[dict[str, Any]]:
    """Columns turned into rows. Filling by column is twice as fast as `dict(zip(...))` by row."""
    if not names:
        return []
    first = names[0]
    rows = [{first: value} for value in columns[0]]
    for name, column in zip(names[1:], columns[1:], strict=True):
        for row, value in zip(rows, column, strict=True):
            row[name] = value
    return rows


def _blank_nulls(values: list[Any], array: pa.Array) -> list[Any]:
    if (valid := buffers.validity(array)) is not None:
        for index in np.flatnonzero(~valid).tolist():
            values[index] = None
    return values
