"""The narrowest feature that holds the values of two others.

`unify` is associative, so a column's type depends on its values and not on how they were cut.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import NUMPY_DTYPES
from maponce._arrow.features import (
    NULL,
    Audio,
    ClassLabel,
    Feature,
    Image,
    Json,
    LargeList,
    List,
    Value,
    storage_type,
    value_of,
)
from maponce._arrow.traits import is_chat, item_feature, leaves

_TIME_UNITS = ("s", "ms", "us", "ns")
TEXT_TYPES = (pa.string(), pa.large_string())
BINARY_TYPES = (pa.binary(), pa.large_binary())


class MixedTypesError(TypeError):
    """Values that no one feature can hold, not even `Json`."""


def unify(left: Feature, right: Feature, *, merge_keys: bool = False) -> Feature:
    """Null yields to anything and int to float. Other mixtures become `Json`.

    Dicts with differing keys are such a mixture, unless `merge_keys` asks for a struct with all
    the keys, or they hold what JSON cannot.
    """
    if left == right or right == NULL:
        return left
    if left == NULL:
        return right
    if isinstance(left, dict) and isinstance(right, dict):
        if merge_keys or left.keys() == right.keys() or not (fits_json(left) and fits_json(right)):
            return {
                key: unify(left.get(key, NULL), right.get(key, NULL), merge_keys=merge_keys)
                for key in left | right
            }
    elif (ours := item_feature(left)) is not None and (theirs := item_feature(right)) is not None:
        item = unify(ours, theirs, merge_keys=merge_keys)
        return LargeList(item) if LargeList in (type(left), type(right)) else List(item)
    elif isinstance(left, Image | Audio) and type(left) is type(right):
        return left
    elif (
        isinstance(left, Value | ClassLabel)
        and isinstance(right, Value | ClassLabel)
        and (scalar := _unify_scalars(left.pa_type, right.pa_type)) is not None
    ):
        return value_of(scalar)
    if fits_json(left, attachments=True) and fits_json(right, attachments=True):
        return Json()
    raise MixedTypesError(f"no type holds both {left} and {right}")


def unify_columns(left: Feature, right: Feature, *, mixes_kinds: bool = False) -> Feature:
    """The type of two finished columns, one below the other. It is stricter than `unify`.

    Labels and media settings must agree, and structs merge their fields. Differing kinds are a
    mistake, unless one side is already `Json` or `mixes_kinds` allows them. Chats always may mix:
    a template tells an absent key from None, and a turn's content may be text or a list.
    """
    if NULL in (left, right) or left == right:
        return right if left == NULL else left
    inner = partial(unify_columns, mixes_kinds=mixes_kinds)
    if isinstance(left, dict) and isinstance(right, dict):
        return {key: inner(left.get(key, NULL), right.get(key, NULL)) for key in left | right}
    may_be_json = not any(map(_has_own_meaning, (*leaves(left), *leaves(right))))
    ours, theirs = item_feature(left), item_feature(right)
    if ours is not None and theirs is not None:
        if may_be_json and (mixes_kinds or (is_chat(left) and is_chat(right))):
            return unify(left, right)
        item = inner(ours, theirs)
        return LargeList(item) if LargeList in (type(left), type(right)) else List(item)
    common = unify(left, right)
    if common == Json():
        if may_be_json and (mixes_kinds or Json() in (left, right)):
            return common
    elif isinstance(left, Value) and isinstance(right, Value):
        return common
    raise MixedTypesError(f"{left} and {right} mean different things")


def _has_own_meaning(leaf: Feature) -> bool:
    """Whether the leaf says something that its values alone do not."""
    return not isinstance(leaf, Value) and leaf not in (Json(), Image())


def fits_json(feature: Feature, *, attachments: bool = False) -> bool:
    """Whether `Json` holds the values. `attachments` admits images and bytes in a dict or list."""
    plain: tuple[pa.DataType, ...] = (pa.null(), pa.bool_(), *TEXT_TYPES)
    if attachments and (isinstance(feature, dict) or item_feature(feature) is not None):
        plain += (*BINARY_TYPES, Image().pa_type)
    kinds = (storage_type(leaf) for leaf in leaves(feature))
    has_sound = any(isinstance(leaf, Audio) for leaf in leaves(feature))
    return not has_sound and all(kind in plain or kind in NUMPY_DTYPES for kind in kinds)


def _unify_scalars(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    both = (left, right)
    if left == right:
        return left
    if left in NUMPY_DTYPES and right in NUMPY_DTYPES:
        return _unify_numbers(left, right)
    for family in (TEXT_TYPES, BINARY_TYPES):
        if left in family and right in family:
            return family[1]
    if all(map(pa.types.is_decimal, both)):
        scale = max(kind.scale for kind in both)
        precision = max(kind.precision - kind.scale for kind in both) + scale
        return (pa.decimal128 if precision <= 38 else pa.decimal256)(min(precision, 76), scale)
    if all(map(pa.types.is_duration, both)):
        return pa.duration(max(left.unit, right.unit, key=_TIME_UNITS.index))
    if all(map(pa.types.is_timestamp, both)) and (left.tz is None) == (right.tz is None):
        unit = max(left.unit, right.unit, key=_TIME_UNITS.index)
        return pa.timestamp(unit, left.tz if left.tz == right.tz else "UTC")
    return None


def _unify_numbers(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    ours, theirs = NUMPY_DTYPES[left], NUMPY_DTYPES[right]
    if pa.uint64() in (left, right) and ours.kind != theirs.kind:
        return None  # a float would round 64-bit hashes
    if (ours.kind == "f") != (theirs.kind == "f"):
        return pa.float64()
    return pa.from_numpy_dtype(np.promote_types(ours, theirs))
