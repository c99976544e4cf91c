"""Questions about a feature, and about those nested in it."""

from collections.abc import Iterator

import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import (
    ArrayXD,
    Audio,
    ClassLabel,
    Feature,
    Image,
    Json,
    LargeList,
    List,
    Value,
    as_lists,
    storage_type,
)


def same_feature(left: Feature, right: Feature) -> bool:
    """Equality that also minds the order of a struct's fields."""
    return left is right or (left == right and storage_type(left) == storage_type(right))


def item_feature(feature: Feature) -> "Feature | None":
    """The feature of the items, if this is any kind of list."""
    if isinstance(feature, ArrayXD):
        feature = as_lists(feature)
    return feature.feature if isinstance(feature, List | LargeList) else None


def struct_fields(feature: Feature) -> "dict[str, Feature] | None":
    """The fields, if the values read as dicts of fixed keys, as those of undecoded media do."""
    if isinstance(feature, Image | Audio):
        feature = feature.flatten()
    return feature if isinstance(feature, dict) else None


def leaves(feature: Feature) -> Iterator[Feature]:
    """The features that remain below all lists and structs."""
    if isinstance(feature, dict):
        for inner in feature.values():
            yield from leaves(inner)
    elif (item := item_feature(feature)) is not None:
        yield from leaves(item)
    else:
        yield feature


def holds_media(feature: Feature) -> bool:
    return type(feature) is not Value and any(
        isinstance(leaf, Image | Audio) for leaf in leaves(feature)
    )


def holds_json(feature: Feature) -> bool:
    return Json() in leaves(feature)


def is_chat(feature: Feature) -> bool:
    return isinstance(turn := item_feature(feature), dict) and "role" in turn


def is_scalar(feature: Feature) -> bool:
    """Whether its values cannot be changed in place."""
    return isinstance(feature, Value | ClassLabel)


def is_opaque(feature: Feature) -> bool:
    """Whether some of what is stored has to be decoded to be a value."""
    return any(isinstance(leaf, Json | Image | Audio) for leaf in leaves(feature))


def linked_paths(column: pa.Array | pa.ChunkedArray, feature: Feature) -> Iterator[str]:
    """The files behind the media cells that hold only a path."""
    if not holds_media(feature):
        return
    for array in buffers.chunks_of(column):
        if isinstance(feature, dict):
            for field, inner in zip(array.flatten(), feature.values(), strict=True):
                yield from linked_paths(field, inner)
        elif (item := item_feature(feature)) is not None:
            yield from linked_paths(buffers.items_of(array)[1], item)
        else:
            contents, paths = array.flatten()
            if (embedded := buffers.validity(contents)) is not None:
                yield from filter(None, paths.filter(buffers.from_numpy(~embedded)).to_pylist())
