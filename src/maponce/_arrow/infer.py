"""Python values to Arrow, in the narrowest type that holds them all."""

import datetime
import decimal
import json
import marshal
import os
import struct
import uuid
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import iadd, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.features import NULL, Audio, Feature, Image, Json, List, value_of
from maponce._arrow.media import encode_cell
from maponce._arrow.schema import admit, feature_of
from maponce._arrow.unify import MixedTypesError, unify
from maponce._extras import is_instance, is_subclass

# marshal writes a list of small ints, or of floats, as tagged records of one size. That checks
# the types and unboxes the values in one pass of C, two to three times as fast as pyarrow.
_MARSHAL_RECORDS = {
    int: (ord("i"), np.dtype([("tag", "u1"), ("value", "<i4")]), np.dtype(np.int64)),
    float: (ord("g"), np.dtype([("tag", "u1"), ("value", "<f8")]), np.dtype(np.float64)),
}
_MARSHAL_HEADER = 5
_families: dict[type, str] = {}


class Encoded(NamedTuple):
    array: pa.Array
    feature: Feature
    exact: bool = True  # False if something was lost on the way, as when 1 became 1.0


def infer(values: Any, *, merge_keys: bool = False) -> Encoded:
    """Encode a list, array, tensor or series. The result shares no memory that can change."""
    if type(values) is list:
        return _marshalled(values) or _infer_list(values, merge_keys)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values, pa.Array):
        return Encoded(admit(values), feature_of(values.type))
    if is_instance(values, "polars", "Series"):
        return infer(values.to_arrow())
    if is_instance(values, "pandas", "Series") and values.dtype != object:
        return infer(pa.Array.from_pandas(values.copy()))
    if is_instance(values, "torch", "Tensor"):
        values = _tensor_to_numpy(values)
    if isinstance(values, np.ndarray):
        return _infer_ndarray(values, merge_keys)
    return infer(list(values), merge_keys=merge_keys)


def encode_json(values: Sequence[Any]) -> pa.Array:
    try:
        texts = [None if value is None else _to_json(value) for value in values]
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


def lengths_of(values: Collection[Any]) -> Numbers:
    return np.frombuffer(struct.pack(f"{len(values)}q", *map(len, values)), np.int64)


def int32_lists(values: Any) -> Encoded | None:
    """Lists of Python ints that all fit 32 bits, such as token ids; None for anything else.

    A list's header is as long as an int's record, so the whole is one array of records.
    """
    first = next(filter(None, values), None) if _is_list_of_lists(values) else None
    if first is None or type(first[0]) is not int:
        return None
    tag, record, _ = _MARSHAL_RECORDS[int]
    lengths = lengths_of(values)
    try:
        raw = marshal.dumps(values, 2)
    except ValueError:
        return None
    if len(raw) != _MARSHAL_HEADER + record.itemsize * (len(values) + int(lengths.sum())):
        return None
    records = np.frombuffer(raw, record, offset=_MARSHAL_HEADER)
    is_item = records["tag"] == tag
    if not np.array_equal(np.flatnonzero(~is_item), np.cumsum(lengths + 1) - lengths - 1):
        return None
    return _nest(lengths, _scalars(buffers.from_numpy(records["value"].copy()[is_item])))


def _is_list_of_lists(values: Any) -> bool:
    starts_so = type(values) is list and values and type(values[0]) is list
    return bool(starts_so) and set(map(type, values)) == {list}


def _marshalled(values: list[Any]) -> Encoded | None:
    if not values or (layout := _MARSHAL_RECORDS.get(type(values[0]))) is None:
        return None
    tag, record, dtype = layout
    try:
        raw = marshal.dumps(values, 2)
    except ValueError:
        return None
    if len(raw) != _MARSHAL_HEADER + record.itemsize * len(values):
        return None
    records = np.frombuffer(raw, record, offset=_MARSHAL_HEADER)
    if (records["tag"] != tag).any():
        return None
    return _scalars(buffers.from_numpy(records["value"].astype(dtype)))


def _infer_list(values: list[Any], merge_keys: bool) -> Encoded:
    if values and type(values[0]) is str:
        with suppress(TypeError, UnicodeEncodeError):  # joining them checks their types too
            return _scalars(_text(values))
    types = set(map(type, values))
    families = {_family(kind) for kind in types}
    if families <= {"null"}:
        return Encoded(pa.nulls(len(values)), NULL)
    if "wrapped" in families:
        return infer([_unwrap(value) for value in values], merge_keys=merge_keys)
    if "null" in families:
        present = infer([value for value in values if value is not None], merge_keys=merge_keys)
        return present._replace(array=buffers.with_nulls(present.array, presence(values)))
    if families == {"list", "ndarray"}:
        families = {"list"}
    try:
        match families.pop() if len(families) == 1 else "mixed":
            case "str":
                return _scalars(_text(values))
            case "bytes":
                return _scalars(_byte_strings(values, pa.binary(), pa.large_binary()))
            case "bool":
                return _scalars(buffers.from_numpy(np.array(values, bool)))
            case "number":
                return _infer_numbers(values, types)
            case "list":
                return _nest(
                    lengths_of(values), infer(_joined(values, types), merge_keys=merge_keys)
                )
            case "ndarray":
                return _infer_arrays(values, merge_keys)
            case "dict":
                return _infer_dicts(values, merge_keys)
            case "image":
                return Encoded(encode_media(values, Image()), Image())
            case "datetime":
                return _infer_datetimes(values)
            case "date" | "time" | "timedelta" | "decimal":
                return _scalars(pa.array(values))
    except (UnicodeEncodeError, OverflowError):
        pass  # JSON can hold a lone surrogate, and an integer of any size
    return Encoded(encode_json(values), Json())


def _family(kind: type) -> str:
    """The group of Python types whose values can share a column type with this one's."""
    if kind not in _families:
        _families[kind] = _find_family(kind)
    return _families[kind]


def _find_family(kind: type) -> str:
    families: tuple[tuple[Any, str], ...] = (
        (type(None), "null"),
        (bool | np.bool_, "bool"),
        (np.datetime64 | np.timedelta64, "wrapped"),
        (int | float | np.integer | np.floating, "number"),
        (str, "str"),
        (bytes | bytearray, "bytes"),
        (list | tuple | range | set | frozenset | deque, "list"),
        (dict, "dict"),
        (np.ndarray, "ndarray"),
        (datetime.datetime, "datetime"),
        (datetime.date, "date"),
        (datetime.time, "time"),
        (datetime.timedelta, "timedelta"),
        (decimal.Decimal, "decimal"),
    )
    if kind.__name__ == "NaTType":
        return "wrapped"
    found = next((name for base, name in families if issubclass(kind, base)), None)
    return found or ("image" if is_subclass(kind, "PIL.Image", "Image") else "wrapped")


def _unwrap(value: Any) -> Any:
    """The plain value that another library's object stands for."""
    if _family(type(value)) != "wrapped":
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return pa.array(np.array([value]))[0].as_py()
    if is_instance(value, "torch", "Tensor"):
        return _tensor_to_numpy(value)
    if isinstance(value, Mapping):
        return dict(value)
    if is_instance(value, "pandas", "DataFrame"):
        return value.to_dict("list")
    if isinstance(value, os.PathLike | uuid.UUID):
        return str(value)
    if isinstance(value, pa.Scalar):
        return value.as_py()
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value.to_pylist()
    if isinstance(value, Sequence):
        return list(value)
    if hasattr(value, "__array__"):
        return np.asarray(value)
    raise TypeError(
        f"a {type(value).__name__} cannot be stored: turn it into numbers, text, bytes, "
        "lists or dicts"
    )


def _tensor_to_numpy(tensor: Any) -> Numbers:
    tensor = tensor.detach().cpu()
    array: Numbers = (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    return array


def _scalars(array: pa.Array, exact: bool = True) -> Encoded:
    return Encoded(array, value_of(array.type), exact)


def _nest(lengths: Numbers, items: Encoded) -> Encoded:
    return Encoded(buffers.make_lists(lengths, items.array), List(items.feature), items.exact)


def _joined(lists: list[Any], types: Collection[type]) -> list[Any]:
    if any(issubclass(kind, np.ndarray) for kind in types):
        lists = [list(value) for value in lists]  # `list += array` would add the numbers
    return reduce(iadd, lists, [])


def _text(values: list[str]) -> pa.Array:
    joined = "".join(values)
    if joined.isascii() and len(joined) <= buffers.MAX_OFFSET:
        return buffers.make_strings(pa.string(), lengths_of(values), joined.encode())
    return _byte_strings(list(map(str.encode, values)), pa.string(), pa.large_string())


def _byte_strings(values: list[bytes], small: pa.DataType, large: pa.DataType) -> pa.Array:
    data = b"".join(values)
    kind = small if len(data) <= buffers.MAX_OFFSET else large
    return buffers.make_strings(kind, lengths_of(values), data)


def _infer_numbers(values: list[Any], types: Collection[type]) -> Encoded:
    dtypes = {
        np.dtype(
            kind if issubclass(kind, np.generic) else "f8" if issubclass(kind, float) else "i8"
        )
        for kind in types
    }
    features: list[Feature] = [value_of(pa.from_numpy_dtype(dtype)) for dtype in dtypes]
    feature = reduce(unify, features)
    if isinstance(feature, Json | dict):
        return Encoded(encode_json(values), Json())
    exact = len({dtype.kind == "f" for dtype in dtypes}) == 1
    if not exact:
        np.array([value for value in values if isinstance(value, int)], np.int64)  # may overflow
    numbers = np.array(values, buffers.NUMPY_DTYPES[feature.pa_type])
    return _scalars(buffers.from_numpy(numbers), exact)


def _infer_datetimes(values: list[datetime.datetime]) -> Encoded:
    zones = {str(value.tzinfo) for value in values}
    if len(zones) > 1 and "None" in zones:
        raise MixedTypesError("some datetimes have a time zone and others have none")
    return _scalars(pa.array(values, pa.timestamp("us", "UTC") if len(zones) > 1 else None))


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


def _infer_arrays(arrays: list[Numbers], merge_keys: bool) -> Encoded:
    if any(not array.ndim for array in arrays):
        return infer(
            [array if array.ndim else array[()] for array in arrays], merge_keys=merge_keys
        )
    if len({(array.dtype, array.shape[1:], type(array)) for array in arrays}) > 1 or hasattr(
        arrays[0], "mask"
    ):
        items = infer([item for array in arrays for item in _items(array)], merge_keys=merge_keys)
    else:
        items = _infer_ndarray(np.concatenate(arrays), merge_keys)
    return _nest(lengths_of(arrays), items)


def _items(array: Numbers) -> Any:
    return array.tolist() if hasattr(array, "mask") else array


def _infer_dicts(dicts: list[dict[Any, Any]], merge_keys: bool) -> Encoded:
    keys = dicts[0].keys()
    if all(other.keys() == keys for other in dicts) and (keys or merge_keys):
        columns = {key: list(map(itemgetter(key), dicts)) for key in keys}
        return _infer_struct(len(dicts), columns, merge_keys)
    if not merge_keys:
        try:
            return Encoded(encode_json(dicts), Json())
        except MixedTypesError:
            pass  # they hold bytes or images, which only a struct can
    every_key = {key: None for other in dicts for key in other}
    columns = {key: [other.get(key) for other in dicts] for key in every_key}
    return _infer_struct(len(dicts), columns, merge_keys)._replace(exact=False)


def _infer_struct(length: int, columns: Mapping[Any, list[Any]], merge_keys: bool) -> Encoded:
    fields = {str(key): infer(column, merge_keys=merge_keys) for key, column in columns.items()}
    if len(fields) != len(columns):
        raise TypeError(f"a dict has keys that are equal as text: {list(columns)}")
    array = buffers.make_struct(length, list(fields), [field.array for field in fields.values()])
    feature = {name: field.feature for name, field in fields.items()}
    return Encoded(array, feature, all(field.exact for field in fields.values()))


def _json_fallback(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.bool_ | np.number):
        return value.tolist()
    if _family(type(value)) == "list":
        return list(value)
    if _family(type(value)) == "wrapped":
        return _unwrap(value)
    raise TypeError(f"Json cannot hold a {type(value).__name__}")


_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_json_fallback)
_ASCII_JSON = json.JSONEncoder(separators=(",", ":"), default=_json_fallback)


def _to_json(value: Any) -> str:
    text = _JSON.encode(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        return _ASCII_JSON.encode(value)
    return text
