"""Rearranging Python values."""

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from types import NoneType
from typing import Any

_IMMUTABLE = (str, int, float, NoneType, bool, bytes)


def rows_of(names: Sequence[str], columns: Sequence[Any]) -> list[dict[str, Any]]:
    """Turn columns of one length into rows."""
    return [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def columns_of(rows: list[Any]) -> dict[Any, list[Any]] | None:
    """Turn rows into columns, or return None unless all are plain dicts with the same keys."""
    if not all(type(row) is dict and row.keys() == rows[0].keys() for row in rows):
        return None
    return {key: [row[key] for row in rows] for key in (rows[0] if rows else ())}


def same_objects(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def take_copies(values: Iterator[Any], count: int, copy_other: Callable[[Any], Any]) -> list[Any]:
    """Take up to `count` values, each as it is when it comes.

    Lists and dicts are copied at every depth. What is neither, nor a scalar, goes to `copy_other`.
    """
    return [_copy(value, copy_other) for value in islice(values, count)]


def _copy(value: Any, copy_other: Callable[[Any], Any]) -> Any:
    if type(value) is list:
        return [_copy(item, copy_other) for item in value]
    if type(value) is dict:
        return {key: _copy(member, copy_other) for key, member in value.items()}
    return value if type(value) in _IMMUTABLE else copy_other(value)
