"""Python values to Arrow, in the narrowest type that holds them all."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers, codec
from maponce._arrow.admission import admit, feature_of
from maponce._arrow.buffers import Numbers, lengths_of
from maponce._arrow.families import family_of, tensor_to_numpy, unwrap
from maponce._arrow.features import NULL, Audio, Feature, Image, Json, List, value_of
from maponce._arrow.json_text import json_text
from maponce._arrow.media import encode_cell
from maponce._arrow.unify import MixedTypesError, fits_json, unify
from maponce._extras import is_instance

_EXACT_IN_A_FLOAT = 2**53


class Encoded(NamedTuple):
    array: pa.Array
    feature: Feature
    exact: bool = True  # False if something was lost on the way, as when 1 became 1.0
    stretched: bool = False  # some values are narrower by themselves, as float32 among float64
    typed: bool = False  # they came as a column with a type, which their nulls did not decide
    rounded: bool = False  # an integer stood among floats, and no float is equal to it


def infer(values: Any, *, merge_keys: bool = False) -> Encoded:
    """Encode a list, array, tensor or series. The result shares no memory that can change."""
    if type(values) is list:
        if (array := codec.encode(values)) is not None:
            return Encoded(array, feature_of(array.type))
        return _infer_list(values, merge_keys)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values, pa.Array):
        return Encoded(buffers.detached(admit(values)), feature_of(values.type), typed=True)
    if is_instance(values, "polars", "Series"):
        array = values.to_arrow()
        return Encoded(buffers.copied(admit(array)), feature_of(array.type), typed=True)
    if is_instance(values, "pandas", "Series") and values.dtype != object:
        return infer(pa.Array.from_pandas(values.copy()))
    if is_instance(values, "torch", "Tensor"):
        values = tensor_to_numpy(values)
    if isinstance(values, np.ndarray):
        return _infer_ndarray(values, merge_keys)
    return infer(list(values), merge_keys=merge_keys)


def encode_json(values: Sequence[Any], *, attachments: bool = False) -> pa.Array:
    try:
        texts = [None if v is None else json_text(v, attachments=attachments) for v in values]
    except TypeError as error:
        raise MixedTypesError(f"the values are of mixed kinds, and {error}") from None
    valid = presence(texts)
    return buffers.with_nulls(_text([text for text in texts if text is not None]), valid)


def encode_media(values: Sequence[Any], feature: Image | Audio) -> pa.Array:
    cells = [None if value is None else encode_cell(value, feature) for value in values]
    return pa.array(cells, feature.pa_type)


def presence(values: Sequence[Any]) -> Numbers | None:
    """Which values are not None, or None if that is all of them."""
    valid = np.fromiter([value is not None for value in values], bool, len(values))
    return None if valid.all() else valid


def floats_would_round(integers: Numbers) -> bool:
    large = integers[(integers > _EXACT_IN_A_FLOAT) | (integers < -_EXACT_IN_A_FLOAT)]
    return any(float(number) != number for number in large.tolist())


def _infer_list(values: list[Any], merge_keys: bool) -> Encoded:
    """Encode what the codec declines: mixtures, subclasses, times, and other libraries' objects."""
    types = set(map(type, values))
    families = {family_of(kind) for kind in types}
    if families <= {"null"}:
        return Encoded(pa.nulls(len(values)), NULL)
    if "wrapped" in families:
        return infer([unwrap(value) for value in values], merge_keys=merge_keys)
    if "null" in families:
        present = infer([value for value in values if value is not None], merge_keys=merge_keys)
        return present._replace(array=buffers.with_nulls(present.array, presence(values)))
    if len(families) > 1 and any(map(_is_one_number, values)):  # as a tensor's item is
        numbers = [value[()] if _is_one_number(value) else value for value in values]
        return infer(numbers, merge_keys=merge_keys)
    if families == {"list", "ndarray"}:
        families = {"list"}
    try:
        match families.pop() if len(families) == 1 else "mixed":
            case "str":
                return _scalars(_text(values))
            case "bytes":
                cells = values if types == {bytes} else list(map(bytes, values))
                return _scalars(_byte_strings(cells, pa.binary(), pa.large_binary()))
            case "bool":
                return _scalars(buffers.from_numpy(np.array(values, bool)))
            case "number":
                return _infer_numbers(values, types)
            case "list":
                # A subclass may have its own `len`, and `list += array` would add the numbers.
                lists = values if types <= {list, tuple} else list(map(list, values))
                items = infer(reduce(iadd, lists, []), merge_keys=merge_keys)
                return _nest(lengths_of(lists), items)
            case "ndarray":
                return _infer_arrays(values, types, merge_keys)
            case "dict":
                # A defaultdict would make up the keys that it lacks.
                plain = values if types == {dict} else list(map(dict, values))
                return _infer_dicts(plain, merge_keys)
            case "image":
                return Encoded(encode_media(values, Image()), Image())
            case "datetime":
                return _infer_datetimes(values)
            case "timedelta":
                is_fine = any(getattr(value, "nanoseconds", 0) for value in values)  # from pandas
                return _scalars(pa.array(values, pa.duration("ns" if is_fine else "us")))
            case "date" | "time" | "interval":
                return _scalars(pa.array(values))
            case "decimal":
                return _scalars(pa.array(values))._replace(stretched=len(values) > 1)
    except (UnicodeEncodeError, OverflowError):
        pass  # JSON can hold a lone surrogate, and an integer of any size
    return Encoded(encode_json(values, attachments=True), Json())


def _is_one_number(value: Any) -> bool:
    return type(value) is np.ndarray and not value.ndim and value.dtype.kind in "biuf"


def _scalars(array: pa.Array, exact: bool = True) -> Encoded:
    return Encoded(array, value_of(array.type), exact)


def _nest(lengths: Numbers, items: Encoded) -> Encoded:
    lists = buffers.make_lists(lengths, items.array)
    return items._replace(array=lists, feature=List(items.feature))


def _text(values: list[str]) -> pa.Array:
    if values and (array := codec.encode(values)) is not None:
        return array
    return _byte_strings(list(map(str.encode, values)), pa.string(), pa.large_string())


def _byte_strings(values: list[bytes], small: pa.DataType, large: pa.DataType) -> pa.Array:
    data = b"".join(values)
    kind = small if len(data) <= buffers.MAX_OFFSET else large
    return buffers.make_strings(kind, lengths_of(values), data)


def _infer_numbers(values: list[Any], types: Collection[type]) -> Encoded:
    plain = {kind: "f8" if issubclass(kind, float) else "i8" for kind in types}
    dtypes = {np.dtype(kind if issubclass(kind, np.generic) else plain[kind]) for kind in types}
    features: list[Feature] = [value_of(pa.from_numpy_dtype(dtype)) for dtype in dtypes]
    feature = reduce(unify, features)
    if isinstance(feature, Json | dict):
        return Encoded(encode_json(values), Json())
    exact = len({dtype.kind == "f" for dtype in dtypes}) == 1
    whole = [] if exact else [value for value in values if isinstance(value, int | np.integer)]
    rounded = floats_would_round(np.array(whole, np.int64))  # which may overflow
    numbers = np.array(values, buffers.NUMPY_DTYPES[feature.pa_type])
    stretched = len(dtypes) > 1 and dtypes != {np.dtype("i8"), np.dtype("f8")}
    return _scalars(buffers.from_numpy(numbers), exact)._replace(
        stretched=stretched, rounded=rounded
    )


def _infer_datetimes(values: list[datetime.datetime]) -> Encoded:
    zones = {str(value.tzinfo) for value in values}
    if len(zones) > 1 and "None" in zones:
        raise MixedTypesError("some datetimes have a time zone and others have none")
    array = pa.array(values, pa.timestamp("us", "UTC") if len(zones) > 1 else None)
    if any(getattr(value, "nanosecond", 0) for value in values):  # from pandas
        array = pa.array(values, pa.timestamp("ns", array.type.tz))
    return _scalars(array)._replace(stretched=len(zones) > 1)


def _infer_ndarray(array: Numbers, merge_keys: bool) -> Encoded:
    if not len(array):
        return Encoded(pa.nulls(0), NULL)  # np.array([]) is float64 by accident
    if array.ndim > 1:
        rows, width, *rest = array.shape
        items = _infer_ndarray(np.asarray(array).reshape(rows * width, *rest), merge_keys)
        return _nest(np.full(rows, width), items)
    if array.dtype.kind in "mM":
        return _scalars(pa.array(array.copy()))
    if array.dtype.kind in "biuf" and not hasattr(array, "mask"):
        return _scalars(buffers.from_numpy(array.copy()))
    return infer(array.tolist(), merge_keys=merge_keys)


def _infer_arrays(arrays: list[Numbers], types: Collection[type], merge_keys: bool) -> Encoded:
    if (joined := _joined_if_alike(arrays, types)) is not None:
        return _nest(lengths_of(arrays), _infer_ndarray(joined, merge_keys))
    if not all(array.ndim for array in arrays):
        unwrapped = [array if array.ndim else array[()] for array in arrays]
        return infer(unwrapped, merge_keys=merge_keys)
    items = infer([item for array in arrays for item in _items(array)], merge_keys=merge_keys)
    return _nest(lengths_of(arrays), items)


def _joined_if_alike(arrays: list[Numbers], types: Collection[type]) -> Numbers | None:
    if len(types) > 1 or hasattr(arrays[0], "mask"):
        return None
    try:
        return np.concatenate(arrays, casting="no")
    except (TypeError, ValueError):  # they differ in dtype or inner shape, or one is a scalar
        return None


def _items(array: Numbers) -> Any:
    return array.tolist() if hasattr(array, "mask") else array


def _infer_dicts(dicts: list[dict[Any, Any]], merge_keys: bool) -> Encoded:
    if columns := codec.columns_of(dicts):
        return _infer_struct(len(dicts), columns, merge_keys)
    if not merge_keys:
        try:
            return Encoded(encode_json(dicts), Json())
        except MixedTypesError:
            pass  # they hold bytes or images, for which a struct is better
    every_key = {key: None for other in dicts for key in other}
    columns = {key: [other.get(key) for other in dicts] for key in every_key}
    struct = _infer_struct(len(dicts), columns, merge_keys)
    if not merge_keys and fits_json(struct.feature):  # those are all inside Json fields
        return Encoded(encode_json(dicts, attachments=True), Json())
    return struct._replace(exact=not columns)  # None stands where a key was missing


def _infer_struct(length: int, columns: Mapping[Any, list[Any]], merge_keys: bool) -> Encoded:
    fields = {str(key): infer(column, merge_keys=merge_keys) for key, column in columns.items()}
    if len(fields) != len(columns):
        raise TypeError(f"a dict has keys that are equal as text: {list(columns)}")
    array = buffers.make_struct(length, list(fields), [field.array for field in fields.values()])
    feature = {name: field.feature for name, field in fields.items()}
    exact = all(field.exact for field in fields.values())
    stretched = any(field.stretched for field in fields.values())
    rounded = any(field.rounded for field in fields.values())
    return Encoded(array, feature, exact, stretched, rounded=rounded)
