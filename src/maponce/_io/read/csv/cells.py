"""The rows of a CSV file as columns of text.

pyarrow takes each block that is a regular grid. Any other goes through the `csv` module, which can
say what is wrong and where.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from maponce._arrow import buffers
from maponce._arrow.infer import infer
from maponce._frozen import frozen
from maponce._io.files import problems
from maponce._io.read.csv import kernels, quotes
from maponce._io.read.csv.dialect import Dialect, QuoteError, Record, long_fields
from maponce._io.read.csv.layout import Layout
from maponce._io.read.csv.line_ends import CsvLines
from maponce._io.read.csv.values import bytes_at, matches
from maponce._io.read.lines import block_bytes, count_byte
from maponce._io.read.options import CsvOptions

_MAX_LINES_TO_CLOSE_QUOTE = 2000


@frozen
class Cells:
    columns: list[pa.Array]
    line_of: Callable[[int], int]

    def __len__(self) -> int:
        return len(self.columns[0])

    def head(self, rows: int) -> "Cells":
        return Cells([column[:rows] for column in self.columns], self.line_of)


class _Block(NamedTuple):
    first: int  # the line that it starts on
    text: bytes
    columns: Future[list[pa.Array] | None]  # if it is a regular grid


class CellReader:
    def __init__(self, lines: CsvLines, layout: Layout, options: CsvOptions) -> None:
        self._lines = lines
        self._layout = layout
        self._dialect = layout.dialect
        self._width = len(layout.names)
        self._options = options
        self._position = 0
        self._last_skipped = max(layout.skipped_rows, default=-1)
        self._padded = self._dropped = False
        self._empty_line: int | None = None  # the first, in a file of one column
        self._tab_quotes = None
        if layout.may_lack_quoting:
            self._tab_quotes = quotes.TabQuotes(lines, self._dialect, self._width, options)

    def __iter__(self) -> Iterator[Cells]:
        """Two blocks are split in threads, while the one before them is typed and stored."""
        with ThreadPoolExecutor(2) as pool:

            def begin() -> _Block:
                first, text = self._lines.number, self._block()
                return _Block(first, text, pool.submit(self._grid_of, text))

            block = begin()
            while block.text:
                # What lies beyond `nrows` may be unreadable, and must not be looked at.
                ahead = begin() if self._options.nrows is None else None
                if (cells := self._as_grid(block)) is None:
                    if ahead:  # the last row may reach into it
                        self._lines.put_back(ahead.text)
                    cells, ahead = self._row_by_row(block), None
                if self._tab_quotes:
                    self._tab_quotes.see_block(block.text)
                if cells:
                    yield Cells(list(map(self._lines.restored, cells.columns)), cells.line_of)
                block = ahead or begin()

    def finish(self) -> None:
        """Call this once the last row that is wanted has been read."""
        if self._tab_quotes:
            self._tab_quotes.see_end()

    def _block(self) -> bytes:
        """The next block, with more lines added if it seems to end inside a quoted field."""
        parts = [self._lines.block(block_bytes(self._width))]
        quote = (self._dialect.quote or "").encode()
        odd = len(quote) == 1 and quote in parts[0] and count_byte(parts[0], quote) % 2
        size = 0
        while odd and len(parts) < _MAX_LINES_TO_CLOSE_QUOTE and size < len(parts[0]):
            parts.append(self._lines.line())
            size += len(parts[-1])
            odd ^= parts[-1].count(quote) % 2
        return b"".join(parts)

    def _without_bare_na(self, text: bytes) -> bytes:
        return quotes.without_bare_na(text, self._dialect) if self._layout.has_bare_na else text

    def _grid_of(self, text: bytes) -> list[pa.Array] | None:
        if not text or not self._dialect.is_plain_for(text):
            return None
        sees_empty_lines = self._width == 1 or not self._options.skip_blank_lines
        return parse_grid(self._without_bare_na(text), self._dialect, self._width, sees_empty_lines)

    def _as_grid(self, block: _Block) -> Cells | None:
        columns, watch = block.columns.result(), self._tab_quotes
        if columns is None or self._empty_line or self._position <= self._last_skipped:
            return None
        has_quotes = self._options.quotechar.encode() in block.text
        if watch and has_quotes and watch.must_see_records(columns):
            return None
        return Cells(columns, partial(self._line_in_grid, block.text, block.first))

    def _row_by_row(self, block: _Block) -> Cells | None:
        if not (rows := self._rows(self._without_bare_na(block.text), block.first)):
            return None
        texts = [infer(list(column)).array for column in zip(*rows.values(), strict=True)]
        return Cells(texts, list(rows).__getitem__)

    def _line_in_grid(self, block: bytes, first: int, row: int) -> int:
        with long_fields():
            records = self._dialect.records(map(bytes.decode, block.splitlines(keepends=True)))
            return first + [record.start for record in records if record.cells][row]

    def _rows(self, block: bytes, first: int) -> dict[int, list[str]]:
        """The cells of each row by its line, reading on if the block ends inside quotes."""
        texts = block.splitlines(keepends=True)
        count = len(texts)

        def feed() -> Iterator[str]:
            yield from map(bytes.decode, texts)
            for line in iter(self._lines.line, b""):
                texts.append(self._without_bare_na(b'"' + line)[1:])  # it starts inside quotes
                yield texts[-1].decode()

        rows = {}
        try:
            with long_fields():
                for record in self._dialect.records(feed()):
                    line = first + record.start
                    if self._tab_quotes:
                        self._tab_quotes.see_record(record, texts[record.start : record.stop], line)
                    if (cells := self._fitted(record, line)) is not None:
                        rows[line] = cells
                    if record.stop >= count or len(rows) == self._options.nrows:
                        break
        except QuoteError as error:
            if self._tab_quotes:
                self._tab_quotes.see_broken_quote(first + error.start)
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
        if self._position - 1 in self._layout.skipped_rows:
            return None
        if record.blank and options.skip_blank_lines:
            if len(cells) > 1:
                self._remark_on_blank(line)
            elif self._width == 1 and not options.comment:
                self._empty_line = self._empty_line or line
            return None
        if self._empty_line:  # only now does it move a row
            self._remark_on_blank(self._empty_line)
            self._empty_line = None
        if len(cells) == self._width:
            return cells
        counts = f"the row has {len(cells)} fields, not {self._width}"
        if len(cells) < self._width:
            if not (self._padded or record.blank or options.skipfooter):
                self._lines.remark(line, f"{counts}; such rows are filled with None")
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
                "down, column_names= if it lacks names, index_col=0 if rows start with their names "
                "as R writes them, or on_bad_lines='skip' to drop such rows",
            )
        if options.on_bad_lines == "warn":
            self._lines.remark(line, f"{counts}, so it is left out")
        return None

    def _remark_on_blank(self, line: int) -> None:
        if not self._dropped:
            self._dropped = True
            cause = "this row has no values, and such rows are left out"
            self._lines.remark(line, f"{cause}. Pass skip_blank_lines=False to keep them as None")


def parse_grid(
    block: bytes, dialect: Dialect, width: int, sees_empty_lines: bool = False
) -> list[pa.Array] | None:
    """The columns of a block whose rows are all full, well quoted and not blank; else None."""
    if block.startswith("\ufeff".encode()) or not quotes.is_well_quoted(block, dialect):
        return None
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.sep,
                quote_char=dialect.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=not sees_empty_lines,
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
    if dialect.skip_spaces:
        columns = [kernels.ascii_ltrim(column, " ") for column in columns]
    return None if _has_blank_row(columns) else columns


def _has_blank_row(columns: list[pa.Array]) -> bool:
    rows = np.arange(len(columns[0]))
    for column in columns:  # a look at the first byte of a few columns rules out most rows
        if not len(rows := rows[bytes_at(column, 0)[rows] <= ord(" ")]):
            return False
    cells = (column.take(buffers.from_numpy(rows)) for column in columns)
    return bool(np.all([matches(column, r"[ \t]*") for column in cells], axis=0).any())
