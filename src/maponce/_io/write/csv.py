"""Tables written as CSV, with every value exact."""

import csv
import datetime
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow.decode import decode
from maponce._arrow.features import ClassLabel, Feature, Json, Value
from maponce._frozen import frozen
from maponce._io.files.atomic import Target
from maponce._io.write.text import check_options, small_batches, spell, write_text
from maponce._view.table import Table

# What a spreadsheet takes for the start of a formula, also in full-width forms.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_to_json = json.JSONEncoder(ensure_ascii=False, default=spell).encode


def write_csv(
    table: Table,
    target: Target,
    *,
    escape_formulas: bool = False,
    sep: str = ",",
    columns: Sequence[str] | None = None,
    header: bool | Sequence[str] = True,
    na_rep: str = "",
    float_format: str | Callable[[float], str] | None = None,
    date_format: str | None = None,
    decimal: str = ".",
    quoting: int | None = None,
    quotechar: str = '"',
    doublequote: bool = True,
    escapechar: str | None = None,
    lineterminator: str | None = None,
    encoding: str | None = None,
    compression: str | None = "infer",
    **unused: Any,
) -> int:
    """The options are those of `pandas.DataFrame.to_csv`."""
    check_options("to_csv", unused)
    if columns is not None:
        table.require(columns, "columns")
        table = table.only(columns)
    names = list(header if isinstance(header, Iterable) else table.features)
    if len(names) != len(table.features):
        raise ValueError(f"header has {len(names)} names for {len(table.features)} columns")
    style = _Style(na_rep, float_format, date_format, decimal, escape_formulas)
    dialect = {
        "delimiter": sep,
        "quoting": quoting or csv.QUOTE_MINIMAL,
        "quotechar": quotechar,
        "doublequote": doublequote,
        "escapechar": escapechar,
    }

    def parts() -> Iterator[str]:
        end = lineterminator or os.linesep
        if header and names:
            yield _lines([list(map(style.text, names))], dialect, end)
        for batch in small_batches(table):
            cells = map(style.cells, batch.columns, table.features.values())
            yield _lines(zip(*cells, strict=True), dialect, end)

    return write_text(parts(), target, compression, encoding or "utf-8")


@frozen
class _Style:
    missing: str
    float_format: str | Callable[[float], str] | None
    date_format: str | None
    decimal: str
    escape_formulas: bool

    def cells(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        values = decode(column, feature, media=False)
        if isinstance(feature, Json) and not feature.decode:
            feature = Value("string")
        if (change := self._speller(feature)) is None and not column.null_count:
            return values
        change = change or (lambda value: value)
        return [self.missing if value is None else change(value) for value in values]

    def text(self, value: str) -> str:
        return f"'{value}" if self.escape_formulas and _FORMULA.match(value) else value

    def _speller(self, feature: Feature) -> Callable[[Any], Any] | None:
        if not isinstance(feature, Value | ClassLabel):
            return lambda value: self.text(value) if isinstance(value, str) else _to_json(value)
        dtype = feature.dtype
        if dtype.endswith("string"):
            return self.text if self.escape_formulas else None
        if dtype.endswith("binary"):
            return lambda value: self.text(spell(value))
        if dtype.startswith(("date", "timestamp")):
            return self._date
        if dtype.startswith("decimal"):
            return lambda value: str(value).replace(".", self.decimal)
        if dtype.startswith("float"):
            return self._float_speller(np.dtype(dtype).type)
        return None

    def _float_speller(self, kind: Any) -> Callable[[float], Any] | None:
        form = self.float_format
        if form is not None:
            spelled = form.__mod__ if isinstance(form, str) else form
            return lambda value: spelled(value).replace(".", self.decimal)
        if self.decimal != ".":
            return lambda value: str(kind(value)).replace(".", self.decimal)
        # The shortest digits that give the same float32 again, and not all those of its double.
        return None if kind is np.float64 else lambda value: float(str(kind(value)))

    def _date(self, value: datetime.date) -> str:
        return value.strftime(self.date_format) if self.date_format else str(value)


def _lines(rows: Iterable[Sequence[Any]], dialect: dict[str, Any], end: str) -> str:
    lines: list[str] = []
    sink = SimpleNamespace(write=lines.append)
    # Before Python 3.13, the only line ends that get quotes are those of the terminator.
    plain = csv.writer(sink, lineterminator="\r\n", **dialect)
    all_quoted: dict[str, Any] = dialect | {"quoting": dialect["quoting"] or csv.QUOTE_ALL}
    quoted = csv.writer(sink, lineterminator="\r\n", **all_quoted)
    nothing = dialect["delimiter"] + " \t\r\n"
    for row in rows:
        plain.writerow(row)
        if not lines[-1].strip(nothing):  # readers skip a row that looks blank
            lines.pop()
            quoted.writerow(row)
    return "".join([line[:-2] + end for line in lines])
