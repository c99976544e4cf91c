"""Reaching the leaves of a feature, and their cells, through any lists and structs above them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.features import Feature, LargeList, List
from maponce._arrow.traits import item_feature

# The way down to a leaf: the name of a field, or None for the items of a list.
Path: TypeAlias = tuple[str | None, ...]


def leaf_paths(feature: Feature, path: Path = ()) -> Iterator[tuple[Path, Feature]]:
    if isinstance(feature, dict):
        for key, inner in feature.items():
            yield from leaf_paths(inner, (*path, key))
    elif isinstance(feature, List | LargeList):
        yield from leaf_paths(feature.feature, (*path, None))
    else:
        yield path, feature


def spell_path(path: Path) -> str:
    """Return a path as users would write it: `messages[].content`."""
    return "".join("[]" if step is None else f".{step}" for step in path).removeprefix(".")


def with_leaves(
    feature: Feature, change: Callable[[Path, Feature], Feature], path: Path = ()
) -> Feature:
    """Return the feature with each leaf replaced by what `change` makes of it."""
    if isinstance(feature, dict):
        return {key: with_leaves(inner, change, (*path, key)) for key, inner in feature.items()}
    if isinstance(feature, List | LargeList):
        return replace(feature, feature=with_leaves(feature.feature, change, (*path, None)))
    return change(path, feature)


def cells_at(array: pa.Array, path: Path) -> tuple[pa.Array, Numbers]:
    """Return the cells at the end of a path, and the row of `array` that each is in."""
    rows = np.arange(len(array))
    for step in path:
        if step is None:
            lengths, array = buffers.items_of(array)
            rows = np.repeat(rows, lengths)
        else:
            array = buffers.field_of(array, array.type.get_field_index(step))
    return array, rows


def with_cells(
    array: pa.Array, feature: Feature, change: Callable[[pa.Array, Feature], pa.Array]
) -> pa.Array:
    """Return the array with the cells of each leaf replaced. Lists lose any fixed length."""
    valid = buffers.validity(array)
    if isinstance(feature, dict):
        pairs = zip(array.flatten(), feature.values(), strict=True)
        fields = [with_cells(field, inner, change) for field, inner in pairs]
        return buffers.make_struct(len(array), list(feature), fields, valid)
    if (item := item_feature(feature)) is not None:
        lengths, items = buffers.items_of(array)
        items = with_cells(items, item, change)
        return buffers.make_lists(lengths, items, valid, large=isinstance(feature, LargeList))
    return change(array, feature)
