"""JSON files: a value a line, one array, or one field of an object.

Python's parser decides the types, since pyarrow's turns dates into timestamps, rounds large
integers and gives objects keys that they lack. pyarrow then takes each block of lines that fits
the types found so far, and Python any block that does not.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from maponce._arrow.convert import Mode, convert, encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import NULL, Feature, Json
from maponce._arrow.infer import encode_json, infer
from maponce._arrow.schema import Features
from maponce._arrow.traits import leaves
from maponce._arrow.unify import unify
from maponce._io.conform import make_table
from maponce._io.files import formats
from maponce._io.files.unpack import Entry
from maponce._io.read.json import orients
from maponce._io.read.json.blocks import may_be_rounded, parse_in_threads
from maponce._io.read.json.scanner import Scanner, depth
from maponce._io.read.lines import Lines, block_bytes, scale_for
from maponce._io.read.options import JsonOptions

_FIRST_BLOCK_BYTES = 32 << 10
_BATCH_CHARACTERS = 2 << 20
_MAX_TYPED_DEPTH = 40  # Arrow files stop at 64 levels, so deeper values are stored as Json


def read(entry: Entry, options: JsonOptions, known: Features) -> Iterator[pa.Table]:
    lines = Lines(entry, options)
    scanner = Scanner(lines)
    encoder = _Encoder(scanner, known, next(iter(options.features or ["text"])))
    scanner.feed(lines.block(_FIRST_BLOCK_BYTES, whole_lines=False))
    if options.field is not None:
        yield from encoder.tables(_field_items(scanner, options.field, options.orient))
    elif options.orient not in (None, "records"):
        yield from encoder.tables(_oriented(scanner, options.orient))
    elif scanner.peek() == "[":
        yield from encoder.tables(scanner.items())
    else:
        first = [scanner.value()] if scanner.peek() == "{" else []
        if first and options.orient is None and not scanner.peek():
            first = _lone_object_rows(first[0], entry, options)
        yield from encoder.tables(chain(first, _until_drained(scanner)))
        yield from _read_lines(lines, scanner, encoder)
    if scanner.peek():
        raise scanner.refusal(
            "more follows the end of the JSON document. Write one object a line, or load the "
            "file as 'text' and parse its lines with map"
        )


def _read_lines(lines: Lines, scanner: Scanner, encoder: "_Encoder") -> Iterator[pa.Table]:
    while block := lines.block(block_bytes(len(encoder.features)), whole_lines=False):
        if encoder.objects and (tables := parse_in_threads(block, encoder.features)):
            yield from tables
        else:
            scanner.feed(block)
            yield from encoder.tables(_until_drained(scanner))


def _until_drained(scanner: Scanner) -> Iterator[Any]:
    while not scanner.is_drained():
        yield scanner.value()


def _field_items(scanner: Scanner, field: str, orient: str | None) -> Iterator[Any]:
    if scanner.peek() != "{":
        raise scanner.refusal(f"field={field!r} needs a file that is one object: leave it out")
    keys = []
    for key in scanner.fields():
        keys.append(key)
        if key == field and orient not in (None, "records"):
            yield from _oriented(scanner, orient)
        elif key == field:
            rows = scanner.items() if scanner.peek() == "[" else _transposed(scanner)
            yield from map(_numbered, rows)
        else:
            scanner.skip()
    if field not in keys:
        raise scanner.refusal(f"there is no field {field!r}. Pass one of {keys[:20]} as field=")


def _transposed(scanner: Scanner) -> orients.Rows:
    columns = scanner.value()
    if type(columns) is dict and (rows := orients.by_column(columns)) is not None:
        return rows
    raise scanner.refusal("field= must name a list of rows, or an object of equally long columns")


def _oriented(scanner: Scanner, orient: Any) -> Iterable[Any]:
    if orient == "values" and scanner.peek() == "[":
        return map(_numbered, scanner.items())
    if orient == "values" or (rows := orients.rows_in(scanner.value(), orient)) is None:
        raise scanner.refusal(f"this is not what pandas writes for orient={orient!r}: leave it out")
    return rows


def _numbered(row: Any) -> Any:
    return {str(at): cell for at, cell in enumerate(row)} if type(row) is list else row


def _lone_object_rows(document: dict[str, Any], entry: Entry, options: JsonOptions) -> list[Any]:
    """A file with one object may be one row, or a whole table."""
    as_one = "orient='records' for one row"
    if any(isinstance(feature, dict | Json) for feature in (options.features or {}).values()):
        return [document]
    if orient := orients.evident_orient(document):
        cause = f"the file is read as a table of pandas. Pass orient={orient!r} if it is one, or"
        entry.remark(None, f"{cause} {as_one}")
        return orients.rows_in(document, orient) or []
    others = orients.likely_options(document)
    if others and formats.extension(entry.name) not in ("jsonl", "ndjson"):
        cause = f"the file is one object, so it is read as one row. Pass {' or '.join(others)}"
        entry.remark(None, f"{cause} for the rows inside it, or {as_one}")
    return [document]


class _Encoder:
    """Parsed values to tables, in types that only ever widen."""

    def __init__(self, scanner: Scanner, known: Features, bare_name: str) -> None:
        self.features = known.copy()
        self.objects: bool | None = None  # whether rows are objects, or bare values
        self._scanner = scanner
        self._bare_name = bare_name

    def tables(self, values: Iterable[Any]) -> Iterator[pa.Table]:
        rows: list[dict[str, Any]] = []
        start = self._scanner.consumed
        for value in values:
            rows.append(value if self.objects and type(value) is dict else self._row(value))
            if self._scanner.consumed - start > _BATCH_CHARACTERS * scale_for(len(rows[0])):
                yield self._table(rows)
                rows, start = [], self._scanner.consumed
        if rows:
            yield self._table(rows)

    def _row(self, value: Any) -> dict[str, Any]:
        if value is None:
            return {}
        is_object = isinstance(value, dict)
        if self.objects not in (None, is_object):
            raise self._scanner.refusal(
                f"objects are mixed with bare values, at {value!r:.40}. Make every row an object"
            )
        self.objects = is_object
        return value if is_object else {self._bare_name: value}

    def _table(self, rows: list[dict[str, Any]]) -> pa.Table:
        columns = []
        names = dict.fromkeys(self.features) | {key: None for row in rows for key in row}
        for name in names:
            values = [row.get(name) for row in rows]
            array, self.features[name] = _encode(values, self.features.get(name, NULL))
            columns.append(array)
        return make_table(columns, self.features)


def _encode(values: list[Any], known: Feature) -> tuple[pa.Array, Feature]:
    if known != Json() and depth(values) <= _MAX_TYPED_DEPTH:
        found = infer(values)
        feature = unify(known, found.feature)
        if feature != found.feature and Json() in leaves(feature):
            array = encode_as(values, feature, Mode.WIDEN)  # from the values, so that 1 stays 1
        else:
            array = convert(found.array, found.feature, feature, Mode.WIDEN)
        if not may_be_rounded(array) or decode(array, feature) == values:
            return array, feature
    return encode_json(values), Json()
