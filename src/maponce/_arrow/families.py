"""Which Python types can share a column type, and the plain values behind others."""

import datetime
import decimal
import os
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._extras import is_instance, is_subclass

_families: dict[type, str] = {}


def family_of(kind: type) -> str:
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
        (pa.MonthDayNano, "interval"),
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


def unwrap(value: Any) -> Any:
    """The plain value that another library's object stands for."""
    if family_of(type(value)) != "wrapped":
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return pa.array(np.array([value]))[0].as_py()
    if is_instance(value, "torch", "Tensor"):
        return tensor_to_numpy(value)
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


def tensor_to_numpy(tensor: Any) -> Numbers:
    tensor = tensor.detach().cpu()
    array: Numbers = (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    return array
