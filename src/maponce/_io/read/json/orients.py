"""Tables that are written as one JSON object, in the shapes that pandas calls orients."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

Rows: TypeAlias = list[dict[str, Any]]

_INDEX = "__index_level_0__"  # as `Dataset.from_pandas` names it
_INTEGER = re.compile(r"0|-?[1-9]\d*", re.ASCII)


def rows_in(document: Any, orient: str) -> Rows | None:
    """The rows of an object in this orient, or None if it has another shape."""
    return _READERS[orient](document) if isinstance(document, dict) else None


def evident_orient(document: dict[str, Any]) -> str | None:
    """The orient that pandas' marks on an object show: its own keys, or numbered rows."""
    if document.keys() - {"index"} == {"columns", "data"} and _split(document):
        return "split"
    if document.keys() == {"schema", "data"} and _table(document):
        return "table"
    if (labels := _common_keys(document)) and all(map(_INTEGER.fullmatch, labels)):
        return "columns"
    return None


def likely_options(document: dict[str, Any]) -> list[str]:
    """The options under which an object would be several rows instead of one."""
    values, options = document.values(), []
    if len(_common_keys(document)) > 1 or (
        _are_all(list, values) and len(_columns(document) or ()) > 1
    ):
        options.append("orient='columns'")
    if len(document) > 1 and (_are_all(dict, values) or all(map(_INTEGER.fullmatch, document))):
        options.append("orient='index'")
    fields = [key for key, v in document.items() if type(v) is list and v[1:] and _are_all(dict, v)]
    return options + [f"field={key!r}" for key in fields[:3]]


def by_column(columns: dict[str, Any]) -> Rows | None:
    """The rows of equally long lists, or of objects from a row's label to its cell."""
    if _are_all(dict, columns.values()):
        return [{n: cells.get(label) for n, cells in columns.items()} for label in _labels(columns)]
    if _are_all(list, columns.values()) and len(set(map(len, columns.values()))) == 1:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return None


def _columns(document: dict[str, Any]) -> Rows | None:
    rows = by_column(document)
    return _indexed(rows, _labels(document)) if rows and _are_all(dict, document.values()) else rows


def _index(document: dict[str, Any]) -> Rows | None:
    rows = [value if type(value) is dict else {"text": value} for value in document.values()]
    return _indexed(rows, list(document))


def _split(document: dict[str, Any]) -> Rows | None:
    names, data = document.get("columns"), document.get("data")
    if not (type(names) is list and type(data) is list):
        return None
    names, labels = list(map(str, names)), document.get("index", list(range(len(data))))
    if not (type(labels) is list and len(labels) == len(data) and len(set(names)) == len(names)):
        return None
    if not all(type(row) is list and len(row) == len(names) for row in data):
        return None
    return _indexed([dict(zip(names, row, strict=True)) for row in data], labels)


def _table(document: dict[str, Any]) -> Rows | None:
    schema, data = document.get("schema"), document.get("data")
    if not (type(schema) is dict and "fields" in schema and type(data) is list):
        return None
    return data if all(type(row) is dict for row in data) else None


def _indexed(rows: Rows, labels: list[Any]) -> Rows:
    """The rows with their labels as a last column, unless those merely count them."""
    if all(type(label) is str and _INTEGER.fullmatch(label) for label in labels):
        labels = list(map(int, labels))
    if labels == list(range(len(rows))):
        return rows
    return [row | {_INDEX: label} for row, label in zip(rows, labels, strict=True)]


def _labels(columns: dict[str, Any]) -> list[str]:
    return list({label: None for cells in columns.values() for label in cells})


def _common_keys(document: dict[str, Any]) -> list[str]:
    """The keys of the inner objects, if there is nothing else and all have the same."""
    if not _are_all(dict, document.values()):
        return []
    first, *others = document.values()
    return list(first) if all(other.keys() == first.keys() for other in others) else []


def _are_all(kind: type, values: Any) -> bool:
    return set(map(type, values)) == {kind}


_READERS: dict[str, Callable[[dict[str, Any]], Rows | None]] = {
    "columns": _columns,
    "index": _index,
    "split": _split,
    "table": _table,
}
