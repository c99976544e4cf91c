"""Tables written as JSON, with every digit of their numbers."""

import datetime
import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

from maponce._arrow.decode import decode, rows_of
from maponce._io.files.atomic import Target
from maponce._io.write.text import check_options, small_batches, spell, write_text
from maponce._messages import warn
from maponce._view.table import Table
from maponce.exceptions import MaponceWarning

_ORIENTS = ("records", "values", "split", "index", "columns")
_EPOCH = datetime.datetime(1970, 1, 1)


def write_json(
    table: Table,
    target: Target,
    *,
    orient: str = "records",
    lines: bool | None = None,
    force_ascii: bool = True,
    indent: int | None = None,
    date_format: str | None = None,
    double_precision: int | None = None,
    allow_nan: bool = False,
    compression: str | None = "infer",
    **unused: Any,
) -> int:
    """The options are those of `pandas.DataFrame.to_json`, and `allow_nan` as in `json.dumps`."""
    check_options("to_json", unused)
    lines = orient == "records" if lines is None else lines
    if orient not in _ORIENTS or (lines and orient != "records"):
        raise ValueError(f"orient must be one of {_ORIENTS}, and 'records' with lines=True")
    if date_format not in (None, "iso", "epoch"):
        raise ValueError(f"date_format must be 'iso' or 'epoch', not {date_format!r}")
    encoder = json.JSONEncoder(
        ensure_ascii=force_ascii,
        allow_nan=allow_nan,
        indent=indent or None,
        separators=(",", ": " if indent else ":"),
        default=_spell_epoch if date_format == "epoch" else spell,
    )

    def dump(value: Any) -> str:
        if double_precision is not None:
            value = _map_floats(partial(round, ndigits=double_precision), value)
        try:
            text = encoder.encode(value)
        except ValueError:
            text = encoder.encode(_map_floats(_finite, value))
        # Only an escape can carry half of a surrogate pair.
        return text if text.isascii() else text.encode(errors="backslashreplace").decode()

    if lines:
        parts = ("".join([dump(row) + "\n" for row in rows]) for rows in _records(table))
        return write_text(parts, target, compression)
    return write_text(_document(table, orient, dump), target, compression)


def _records(table: Table) -> Iterator[list[dict[str, Any]]]:
    for batch in small_batches(table):
        columns = list(map(partial(decode, media=False), batch.columns, table.features.values()))
        yield rows_of(list(table.features), columns)


def _document(table: Table, orient: str, dump: Callable[[Any], str]) -> Iterator[str]:
    rows = (row for records in _records(table) for row in records)
    if orient == "records":
        yield from _enclosed("[]", map(dump, rows))
    elif orient == "index":
        yield from _numbered(map(dump, rows))
    elif orient == "columns":
        yield "{"
        for position, name in enumerate(table.features):
            yield f"{',' if position else ''}{dump(name)}:"
            column = _records(table.only([name]))
            yield from _numbered(dump(row[name]) for records in column for row in records)
        yield "}"
    else:
        yield f'{{"columns":{dump(list(table.features))},"data":' if orient == "split" else ""
        yield from _enclosed("[]", (dump(list(row.values())) for row in rows))
        yield "}" if orient == "split" else ""


def _numbered(texts: Iterable[str]) -> Iterator[str]:
    return _enclosed("{}", map('"{}":{}'.format, count(), texts))


def _enclosed(brackets: str, texts: Iterable[str]) -> Iterator[str]:
    yield brackets[0]
    for position, text in enumerate(texts):
        yield f",{text}" if position else text
    yield brackets[1]


def _map_floats(change: Callable[[float], float | None], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_floats(change, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_map_floats(change, inner) for inner in value]
    return change(value) if isinstance(value, float) else value


def _finite(number: float) -> float | None:
    if math.isfinite(number):
        return number
    cause = "JSON has no NaN or infinity, so they are written as null"
    warn(f"{cause}. Pass allow_nan=True to keep them", MaponceWarning)
    return None


def _spell_epoch(value: object) -> int | str:
    """Dates and durations in milliseconds."""
    if isinstance(value, datetime.datetime):
        value = value - _EPOCH.replace(tzinfo=value.tzinfo and datetime.UTC)
    elif isinstance(value, datetime.date):
        value = value - _EPOCH.date()
    if isinstance(value, datetime.timedelta):
        return value // datetime.timedelta(milliseconds=1)
    return spell(value)
