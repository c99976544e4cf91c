"""Arrow columns to Python values."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers, codec
from maponce._arrow.features import Audio, Feature, Image, Json, Value
from maponce._arrow.json_text import json_values
from maponce._arrow.media import decode_cell
from maponce._arrow.traits import is_opaque, item_feature

rows_of = codec.rows_of


def decode(
    column: pa.Array | pa.ChunkedArray, feature: Feature, *, media: bool = True
) -> list[Any]:
    """The cells as users see them. Without `media`, images and sounds stay bytes and paths."""
    if type(feature) is Value or not is_opaque(feature):
        return codec.decode(column)
    chunks = buffers.chunks_of(column)
    return [value for chunk in chunks for value in _decode_opaque(chunk, feature, media)]


def _decode_opaque(array: pa.Array, feature: Feature, media: bool) -> list[Any]:
    if isinstance(feature, dict):
        pairs = zip(array.flatten(), feature.values(), strict=True)
        fields = [decode(*pair, media=media) for pair in pairs]
        return _blank_nulls(rows_of(list(feature), fields), array)
    if (item := item_feature(feature)) is not None:
        lengths, items = buffers.items_of(array)
        flat, edges = decode(items, item, media=media), [0, *np.cumsum(lengths).tolist()]
        return _blank_nulls([flat[start:stop] for start, stop in pairwise(edges)], array)
    values = codec.decode(array)
    if isinstance(feature, Json) and feature.decode:
        return json_values(values, media=media)
    if isinstance(feature, Image | Audio) and feature.decode and media:
        return [cell and decode_cell(cell, feature) for cell in values]
    return values


def _blank_nulls(values: list[Any], array: pa.Array) -> list[Any]:
    if (valid := buffers.validity(array)) is not None:
        for index in np.flatnonzero(~valid).tolist():
            values[index] = None
    return values
