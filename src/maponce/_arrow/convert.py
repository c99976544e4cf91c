"""Arrays and Python values brought into a given feature."""

import enum
import json
import os
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.decode import decode
from maponce._arrow.features import (
    NULL,
    ArrayXD,
    Audio,
    ClassLabel,
    Feature,
    Image,
    Json,
    LargeList,
    List,
    Value,
    storage_type,
)
from maponce._arrow.infer import (
    Encoded,
    encode_json,
    encode_media,
    floats_would_round,
    infer,
    presence,
)
from maponce._arrow.json_text import parsed_if_nested
from maponce._arrow.traits import is_opaque, item_feature, same_feature
from maponce._arrow.unify import BINARY_TYPES, TEXT_TYPES
from maponce._extras import is_instance
from maponce._messages import warn
from maponce.exceptions import DataWarning

TOKEN_COLUMNS = {
    "input_ids": Value("int32"),
    "attention_mask": Value("int8"),
    "token_type_ids": Value("int8"),
    "special_tokens_mask": Value("int8"),
}
_MEDIA_KEYS = {"bytes", "path"}, {"array", "sampling_rate", "path"}


class Mode(enum.Enum):
    WIDEN = enum.auto()  # along `unify`, or back
    STORE = enum.auto()  # the same for good, and so with a warning if an integer is rounded
    FIT = enum.auto()  # only if the values stay equal, but for the rounding of floats
    CAST = enum.auto()  # on the user's word: also between numbers and text


_WIDENING = Mode.WIDEN, Mode.STORE


class MisfitError(ValueError):
    """Values that the requested feature cannot hold."""


def convert(array: pa.Array, source: Feature, target: Feature, mode: Mode) -> pa.Array:
    """An array of one feature as an array of another."""
    if same_feature(source, target):
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), storage_type(target))
    if isinstance(source, Json | Image | Audio) and type(source) is type(target):
        return array
    if isinstance(source, Json):
        if mode is Mode.CAST and storage_type(target) in TEXT_TYPES:
            return _as_text(array, source, target)
        return encode_as(decode(array, Json()), target, mode)
    if isinstance(target, Json) and not isinstance(source, Image | Audio):
        return encode_as(decode(array, source), target, mode)
    if isinstance(target, Audio) and isinstance(source, dict) and "array" in source:
        return encode_as(_with_typed_samples(decode(array, source), source["array"]), target, mode)
    if isinstance(target, Json | Image | Audio):
        return encode_as(decode(array, source, media=False), target, mode)
    if isinstance(source, Image | Audio) and mode is Mode.CAST:
        source = {"bytes": Value("binary"), "path": Value("string")}
    if isinstance(source, dict) and isinstance(target, dict):
        return _convert_struct(array, source, target, mode)
    item, target_item = item_feature(source), item_feature(target)
    if item is not None and target_item is not None:
        lengths, items = buffers.items_of(array)
        items = convert(items, item, target_item, mode)
        return _lists_as(target, lengths, items, buffers.validity(array))
    if isinstance(source, Value | ClassLabel):
        if isinstance(target, ClassLabel):
            return _convert_labels(array, source, target, mode)
        if isinstance(target, Value):
            return _convert_scalars(array, target, mode)
    raise MisfitError(f"{target} cannot hold values of type {source}")


def encode_as(values: Any, target: Feature, mode: Mode = Mode.CAST) -> pa.Array:
    """Python values, or an array, tensor or series, as an array of the given feature."""
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    if is_arrow or not is_opaque(target):
        found = infer(values, merge_keys=True)
        if is_arrow or (found.exact and not is_opaque(found.feature)):
            return convert(found.array, found.feature, target, mode)
    values = list(values)
    if isinstance(target, Json):
        values = list(map(parsed_if_nested, values)) if mode is Mode.CAST else values
        return encode_json(values, attachments=mode is not Mode.FIT)
    if isinstance(target, Image | Audio):
        if mode is Mode.FIT and not all(v is None or _is_evidently(v, target) for v in values):
            raise MisfitError(f"not every value is {target}")
        try:
            return encode_media(values, target)
        except TypeError as error:
            raise MisfitError(str(error)) from None
    present = [value for value in values if value is not None]
    return buffers.with_nulls(_encode_present(present, target, mode), presence(values))


def infer_column(values: Any) -> Encoded:
    """Encode a whole column in the type that it then keeps."""
    found = infer(values, merge_keys=True)
    if found.rounded:
        warn_of_rounding()
    return found


def warn_of_rounding() -> None:
    warn(
        "a column holds floats and also integers beyond 2**53, so it is float64 and those are "
        "rounded. To keep them, make all its values integers or text, or give Json() in features=",
        DataWarning,
    )


def moves_labels(source: Feature, target: Feature) -> bool:
    """Whether a name has another number in the target, so that keeping numbers would mislabel.

    If none has, the target only renames classes or adds some.
    """
    if not (isinstance(source, ClassLabel) and isinstance(target, ClassLabel)):
        return False
    numbers = target._str2int
    return any(numbers.get(name, at) != at for at, name in enumerate(source.names))


def renumber(
    array: pa.Array, label: ClassLabel, numbers: Sequence[int | None], giver: str
) -> pa.Array:
    """Replace each label by its entry in `numbers`. A negative one means no label, and stays."""
    old, valid = buffers.to_numpy(array), buffers.validity(array)
    is_label = old >= 0 if valid is None else (old >= 0) & valid
    for used in np.unique(old[is_label]).tolist():
        if used >= len(numbers) or numbers[used] is None:
            name = label.names[used] if used < len(numbers) else used
            raise MisfitError(f"{giver} lacks the label {name!r}")
    new = old.copy()
    new[is_label] = np.array([number or 0 for number in numbers], np.int64)[old[is_label]]
    return buffers.from_numpy(new, valid)


def narrow_tokens(name: str, found: Encoded) -> Encoded:
    """Store a tokenizer's columns in small integers, if they are int64 by nature and they fit."""
    if name not in TOKEN_COLUMNS:
        return found
    narrow = _narrowed(found.feature, TOKEN_COLUMNS[name])
    try:
        array = convert(found.array, found.feature, narrow, Mode.FIT)
        return found._replace(array=array, feature=narrow)
    except MisfitError:
        return found


def _narrowed(feature: Feature, integer: Value) -> Feature:
    if isinstance(feature, List):
        return List(_narrowed(feature.feature, integer), feature.length)
    return integer if feature == Value("int64") else feature


def _with_typed_samples(sounds: list[Any], stored: Feature) -> list[Any]:
    """Give samples their stored type back, since its width says how loud an integer is."""
    while (item := item_feature(stored)) is not None:
        stored = item
    if isinstance(stored, Value) and "int" in stored.dtype:
        for sound in sounds:
            if sound and sound["array"] is not None:
                sound["array"] = np.array(sound["array"], stored.dtype)
    return sounds


def _is_evidently(value: Any, feature: Image | Audio) -> bool:
    """Whether a value is this kind of media, and not a caption or an embedding put in its place."""
    if isinstance(value, str | os.PathLike):
        return os.path.isfile(value)
    if isinstance(value, Mapping):
        return any(value.keys() <= keys for keys in _MEDIA_KEYS)
    if isinstance(value, np.ndarray) and isinstance(feature, Image):
        return value.dtype == np.uint8 and value.ndim > 1 and value.shape[2:] in ((), (3,), (4,))
    return isinstance(value, bytes) or is_instance(value, "PIL.Image", "Image")


def _as_text(array: pa.Array, source: Json, target: Feature) -> pa.Array:
    """Text stays the text that it is, and other values keep their JSON spelling."""
    if not source.decode:
        return array.cast(storage_type(target))
    texts = [t and (json.loads(t) if t.lstrip()[0] == '"' else t) for t in array.to_pylist()]
    try:
        return pa.array(texts, storage_type(target))
    except UnicodeEncodeError as error:
        raise MisfitError(f"{target} cannot hold half of a surrogate pair: {error}") from None


def _encode_present(values: list[Any], target: Feature, mode: Mode) -> pa.Array:
    """Encode values of mixed kinds, none of them None, by following the target's structure."""
    if isinstance(target, dict):
        if not all(
            isinstance(value, Mapping) and value.keys() <= target.keys() for value in values
        ):
            raise MisfitError(f"each value must be a dict with no keys but {list(target)}")
        fields = [
            encode_as([value.get(key) for value in values], inner, mode)
            for key, inner in target.items()
        ]
        return buffers.make_struct(len(values), list(target), fields)
    if (item := item_feature(target)) is not None:
        if not all(_is_listlike(value) for value in values):
            raise MisfitError(f"each value must be a list, as the type is {target}")
        lists = list(map(list, values))
        items = encode_as([inner for cell in lists for inner in cell], item, mode)
        return _lists_as(target, buffers.lengths_of(lists), items, None)
    groups: dict[object, list[int]] = {}
    for at, value in enumerate(values):
        is_huge = isinstance(value, int) and not -(2**63) <= value < 2**63
        groups.setdefault((type(value), is_huge), []).append(at)
    parts = [_encode_alike([values[at] for at in group], target, mode) for group in groups.values()]
    if not parts:
        return pa.nulls(0, storage_type(target))
    places = np.argsort(np.concatenate(list(groups.values())))
    return pa.concat_arrays(parts).take(buffers.from_numpy(places))


def _is_listlike(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _encode_alike(values: list[Any], target: Feature, mode: Mode) -> pa.Array:
    """Encode values of one Python type as scalars."""
    found = infer(values)
    if isinstance(found.feature, Value):
        return convert(found.array, found.feature, target, mode)
    kind = storage_type(target)
    if mode is Mode.CAST and kind in TEXT_TYPES:
        return encode_json(values).cast(kind)
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(values[0], int):  # beyond int64
            array = pa.array(map(float, values) if pa.types.is_floating(kind) else values, kind)
            if mode is Mode.CAST or array.to_pylist() == values:
                return array
    raise MisfitError(f"{target} cannot hold {reprlib.repr(values[0])}")


def _convert_struct(
    array: pa.Array, source: dict[str, Feature], target: dict[str, Feature], mode: Mode
) -> pa.Array:
    fields = dict(zip(source, array.flatten(), strict=True))
    extra = [key for key in source if key not in target]
    if extra and mode not in _WIDENING:
        raise MisfitError(f"the values have the keys {extra}, which {target} lacks")
    absent = pa.nulls(len(array))
    converted = [
        convert(fields.get(key, absent), source.get(key, NULL), inner, mode)
        for key, inner in target.items()
    ]
    return buffers.make_struct(len(array), list(target), converted, buffers.validity(array))


def _lists_as(
    target: Feature, lengths: buffers.Numbers, items: pa.Array, valid: buffers.Numbers | None
) -> pa.Array:
    lists = buffers.make_lists(lengths, items, valid, large=isinstance(target, LargeList))
    if isinstance(target, ArrayXD):
        _check_shape(lists, target.shape, target)
    elif isinstance(target, List) and target.length != -1:
        _check_shape(lists, [target.length], target)
        rows = len(lengths) if valid is None else int(valid.sum())
        return buffers.with_nulls(buffers.make_fixed_lists(rows, target.pa_type, items), valid)
    return lists


def _check_shape(lists: pa.Array, shape: Any, target: Feature) -> None:
    for size in shape:
        valid = buffers.validity(lists)
        lengths, lists = buffers.items_of(lists)
        wrong = lengths != size if valid is None else (lengths != size) & valid
        if size is not None and wrong.any():
            raise MisfitError(f"{target} cannot hold a list of length {lengths[wrong][0]}")


def _convert_labels(array: pa.Array, source: Feature, target: ClassLabel, mode: Mode) -> pa.Array:
    if isinstance(source, ClassLabel) and moves_labels(source, target):
        return renumber(array, source, list(map(target._str2int.get, source.names)), str(target))
    if array.type in TEXT_TYPES:
        names = array.dictionary_encode()
        spelled = names.dictionary.to_pylist()
        if mode is Mode.FIT and not set(spelled) <= set(target.names):
            raise MisfitError(f"not every value is a name of {target}")
        try:
            numbers = np.array(target.str2int(spelled), np.int64)
        except ValueError as error:
            raise MisfitError(str(error)) from None
        return buffers.from_numpy(numbers).take(names.indices)
    array = _convert_scalars(array, Value("int64"), mode)
    largest = buffers.present_numbers(array).max(initial=-1)
    if largest >= target.num_classes:
        raise MisfitError(f"the label {largest} is too high for {target.num_classes} classes")
    return array


def _convert_scalars(array: pa.Array, target: Value, mode: Mode) -> pa.Array:
    kinds = (array.type, target.pa_type)
    if kinds[0] == kinds[1]:
        return array
    if all(kind in buffers.NUMPY_DTYPES or kind == pa.bool_() for kind in kinds):
        return _convert_numbers(array, target, mode)
    if mode is Mode.CAST or _family(kinds[0]) == _family(kinds[1]):
        try:
            return array.cast(target.pa_type)
        except pa.ArrowException as error:
            raise MisfitError(f"{target} cannot hold these values: {error}") from None
    raise MisfitError(f"{target} cannot hold values of type {array.type}")


def _family(kind: pa.DataType) -> object:
    if pa.types.is_timestamp(kind):
        return "timestamp", kind.tz is None
    if pa.types.is_decimal(kind):
        return "decimal"
    return next((family for family in (TEXT_TYPES, BINARY_TYPES) if kind in family), kind.id)


def _convert_numbers(array: pa.Array, target: Value, mode: Mode) -> pa.Array:
    numbers, valid = buffers.to_numpy(array), buffers.validity(array)
    dtype = np.dtype(target.dtype)
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
        is_to_float = mode is Mode.STORE and numbers.dtype == np.int64 and dtype.kind == "f"
        if is_to_float and floats_would_round(buffers.present_numbers(array)):
            warn_of_rounding()
        if mode in _WIDENING or (mode is Mode.CAST and dtype.kind in "fb"):
            return buffers.from_numpy(converted, valid)
        if dtype.kind == numbers.dtype.kind == "f":
            changed = np.isinf(converted) != np.isinf(numbers)
        elif np.can_cast(numbers.dtype, dtype) and dtype.kind != "f":
            return buffers.from_numpy(converted, valid)
        elif dtype.kind == numbers.dtype.kind:
            if not len(numbers) or _holds(dtype, numbers.min(), numbers.max()):
                return buffers.from_numpy(converted, valid)
            changed = converted != numbers
        else:
            changed = (converted.astype(numbers.dtype) != numbers) | (
                (converted < 0) != (numbers < 0)
            )
    if valid is not None:
        changed &= valid
    if changed.any():
        raise MisfitError(f"{target} cannot hold the value {numbers[changed][0]}")
    return buffers.from_numpy(converted, valid)


def _holds(integer: np.dtype[Any], lowest: int, highest: int) -> bool:
    limits = np.iinfo(integer)
    return limits.min <= lowest and highest <= limits.max
