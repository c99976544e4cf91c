"""The rows of a CSV file as columns of text.

pyarrow takes each block that is a regular grid. Any other goes through the `csv` module, which can
say what is wrong and where.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from maponce._arrow import buffers
from maponce._arrow.infer import infer
from maponce._io.files import problems
from maponce._io.read.csv.dialect import Dialect, QuoteError, Record, long_fields
from maponce._io.read.csv.layout import Layout
from maponce._io.read.lines import Lines, count_byte
from maponce._io.read.options import CsvOptions

_MAX_LINES_TO_CLOSE_QUOTE = 2000


@dataclass(frozen=True)
class Cells:
    columns: list[pa.Array]
    line_of: Callable[[int], int]

    def __len__(self) -> int:
        return len(self.columns[0])

    def head(self, rows: int) -> "Cells":
        return Cells([column[:rows] for column in self.columns], self.line_of)


class CellReader:
    def __init__(self, lines: Lines, layout: Layout, options: CsvOptions) -> None:
        self._lines = lines
        self._dialect = layout.dialect
        self._width = len(layout.names)
        self._skipped = layout.skipped_rows
        self._options = options
        self._position = 0
        self._padded = False

    def __iter__(self) -> Iterator[Cells]:
        plain = self._dialect.is_plain and self._options.skip_blank_lines and not self._skipped
        while True:
            first = self._lines.number
            if not (block := self._block()):
                return
            if plain and (columns := parse_grid(block, self._dialect, self._width)):
                yield Cells(columns, partial(self._line_in_grid, block, first))
            elif rows := self._rows(block, first):
                texts = [infer(list(column)).array for column in zip(*rows.values(), strict=True)]
                yield Cells(texts, list(rows).__getitem__)

    def _block(self) -> bytes:
        """The next block, with more lines added if it seems to end inside a quoted field."""
        parts = [self._lines.block()]
        quote = (self._dialect.quote or "").encode()
        odd = len(quote) == 1 and count_byte(parts[0], quote) % 2
        size = 0
        while odd and len(parts) < _MAX_LINES_TO_CLOSE_QUOTE and size < len(parts[0]):
            parts.append(self._lines.line())
            size += len(parts[-1])
            odd ^= parts[-1].count(quote) % 2
        return b"".join(parts)

    def _line_in_grid(self, block: bytes, first: int, row: int) -> int:
        with long_fields():
            records = self._dialect.records(map(bytes.decode, block.splitlines(keepends=True)))
            return first + [record.start for record in records if record.cells][row]

    def _rows(self, block: bytes, first: int) -> dict[int, list[str]]:
        """The cells of each row by its line, reading on if the block ends inside quotes."""
        texts = block.splitlines(keepends=True)

        def feed() -> Iterator[str]:
            yield from map(bytes.decode, texts)
            yield from map(bytes.decode, iter(self._lines.line, b""))

        rows = {}
        try:
            with long_fields():
                for record in self._dialect.records(feed()):
                    if (cells := self._fitted(record, first + record.start)) is not None:
                        rows[first + record.start] = cells
                    if record.stop >= len(texts) or len(rows) == self._options.nrows:
                        break
        except QuoteError as error:
            hint = (
                "Pass quoting=3 if quotes are plain text in this file, or escapechar='\\\\' if "
                'they are written as \\"'
            )
            raise problems.refusal(
                self._lines.name, first + error.start, f"{error}. {hint}"
            ) from None
        return rows

    def _fitted(self, record: Record, line: int) -> list[str] | None:
        """One cell for each column, or None for a row that is left out."""
        cells, options = record.cells, self._options
        self._position += 1
        if self._position - 1 in self._skipped or (record.blank and options.skip_blank_lines):
            return None
        if len(cells) == self._width:
            return cells
        counts = f"the row has {len(cells)} fields, not {self._width}"
        if len(cells) < self._width:
            if not (self._padded or record.blank or options.skipfooter):
                problems.warn(self._lines.name, line, f"{counts}; such rows are filled with None")
                self._padded = True
            return cells + [""] * (self._width - len(cells))
        if not "".join(cells[self._width :]).strip():
            return cells[: self._width]
        if options.on_bad_lines == "error":
            raise problems.refusal(
                self._lines.name,
                line,
                f"{counts}, with {self._dialect.sep!r} as the separator. Put quotes around text "
                "that holds it, or pass sep= for another, skiprows= if the header is further "
                "down, column_names= if it lacks names, or on_bad_lines='skip' to drop such rows",
            )
        if options.on_bad_lines == "warn":
            problems.warn(self._lines.name, line, f"{counts}, so it is left out")
        return None


def parse_grid(block: bytes, dialect: Dialect, width: int) -> list[pa.Array] | None:
    """The columns of a block whose rows are all full and well quoted; else None."""
    if block.startswith("\ufeff".encode()) or not _is_well_quoted(block, dialect):
        return None
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.sep, quote_char=dialect.quote or False, newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not len(table):
        return None
    columns = [column.chunk(0) for column in table.combine_chunks().columns]
    blank = np.ones(len(table), bool)
    for column in columns:
        blank &= buffers.to_numpy(pc.match_substring_regex(column, r"^[ \t]*$"))
        if not blank.any():
            return columns
    return None


def _is_well_quoted(block: bytes, dialect: Dialect) -> bool:
    """pyarrow lets a quote close mid-field or never, which swallows the rows that follow."""
    if dialect.quote is None or dialect.quote.encode() not in block:
        return True
    whole = buffers.make_strings(pa.binary(), np.array([len(block)]), block)
    return bool(pc.match_substring_regex(whole, _grammar(dialect.sep, dialect.quote))[0].as_py())


@cache
def _grammar(sep: str, quote: str) -> str:
    ends, mark = rf"\x{ord(sep):02x}\r\n", rf"\x{ord(quote):02x}"
    field = f"(?:{mark}(?:[^{mark}]|{mark}{mark})*{mark}|[^{mark}{ends}][^{ends}]*)?"
    return rf"\A{field}(?:[{ends}]{field})*\z"
