"""What the quotes in a block of lines mean."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._io.read.csv import kernels
from maponce._io.read.csv.dialect import QUOTE_NONE, Dialect, Record
from maponce._io.read.csv.values import bytes_of
from maponce._io.read.lines import Lines, places_of
from maponce._io.read.options import CsvOptions, OtherReading

_CHOICE = "Pass quoting=3 if quotes are plain text in this file, or quoting=0 if they enclose text"


class TabQuotes:
    """Finds out whether a tab-separated file uses quoting, since many are written without it.

    The file is read with quoting while this looks on. If a line anywhere shows that its quotes are
    plain text, `OtherReading` has it read again from the start.
    """

    def __init__(self, lines: Lines, dialect: Dialect, width: int, options: CsvOptions) -> None:
        self.is_settled = False  # by a row that makes sense only with quoting
        self._lines = lines
        self._dialect = dialect
        self._width = width
        self._without_quoting = replace(options, quoting=QUOTE_NONE)
        self._quote = options.quotechar.encode()
        self._has_enclosed = self._has_stray = False
        self._first_join: int | None = None

    def must_see_records(self, columns: list[pa.Array]) -> bool:
        """Whether a cell holds a tab or a line end, so that quotes have joined something."""
        texts = map(bytes_of, columns)
        return not self.is_settled and any(b"\t" in t or b"\n" in t or b"\r" in t for t in texts)

    def see_block(self, block: bytes) -> None:
        if self.is_settled or self._quote not in block:
            return
        starts = (end + self._quote for end in (b"\t", b"\n", b"\r"))
        self._has_enclosed = (
            self._has_enclosed or block.startswith(self._quote) or any(s in block for s in starts)
        )
        if not self._has_stray and not _is_quoted_as_by_a_writer(block, self._dialect):
            stray = rb"(?<![^\t\r\n])[^%b\t\r\n]+%b" % ((re.escape(self._quote),) * 2)
            self._has_stray = re.search(stray, block) is not None

    def see_record(self, record: Record, texts: Sequence[bytes], line: int) -> None:
        """Weigh a record against the lines that it was made of."""
        if self.is_settled or (len(texts) == 1 and texts[0].count(b"\t") < len(record.cells)):
            return
        whole = [text.count(b"\t") + 1 == self._width for text in texts if text.strip(b"\r\n")]
        if len(record.cells) != self._width:
            if all(whole):
                raise OtherReading(self._without_quoting)
        elif all(whole):
            self._first_join = self._first_join or line
        else:
            self.is_settled = True
            if sum(whole) > max(1, len(whole) / 2):
                self._remark_on_join(line)

    def see_broken_quote(self, line: int) -> None:
        if not self.is_settled:
            cause = f"a quote here encloses nothing, so all quotes are kept as text. {_CHOICE}"
            raise OtherReading(self._without_quoting, line, cause if self._has_enclosed else "")

    def see_end(self) -> None:
        if self.is_settled:
            return
        if self._first_join and self._width > 1:
            cause = "quoting would join lines that are each a whole row, so quotes are kept as text"
            raise OtherReading(self._without_quoting, self._first_join, f"{cause}. {_CHOICE}")
        if self._first_join:
            self._remark_on_join(self._first_join)
        elif self._has_enclosed and self._has_stray:
            cause = "quotes around whole cells are removed, though other cells have bare quotes"
            self._lines.remark(None, f"{cause}. {_CHOICE}")

    def _remark_on_join(self, line: int) -> None:
        self._lines.remark(line, f"quotes join lines that could be rows of their own. {_CHOICE}")


def is_well_quoted(block: bytes, dialect: Dialect) -> bool:
    """pyarrow lets a quote close mid-field or never, which swallows the rows that follow."""
    if dialect.quote is None or dialect.quote.encode() not in block:
        return True
    if _is_quoted_as_by_a_writer(block, dialect):
        return True
    whole = buffers.make_strings(pa.binary(), np.array([len(block)]), block)
    return bool(
        kernels.match_substring_regex(whole, _grammar(dialect.sep, dialect.quote))[0].as_py()
    )


def without_bare_na(block: bytes, dialect: Dialect) -> bytes:
    """The block with each field that is an unquoted `NA` made an empty one."""
    data, ends = np.frombuffer(block, np.uint8), f"{dialect.sep}\r\n"
    found = places_of(block, b"N")
    found = found[data.take(found + 1, mode="clip") == ord("A")]
    found = found[(found == 0) | _is_among(data[found - 1], ends)]
    found = found[(found + 2 == len(data)) | _is_among(data.take(found + 2, mode="clip"), ends)]
    if not len(found):
        return block
    quotes = places_of(block, b'"')
    if dialect.escape:
        quotes = quotes[data[quotes - 1] != ord(dialect.escape)]
    found, changed = found[np.searchsorted(quotes, found) % 2 == 0], data.copy()
    changed[found] = changed[found + 1] = ord('"')
    return changed.tobytes()


def _is_quoted_as_by_a_writer(block: bytes, dialect: Dialect) -> bool:
    """Whether each quote opens a field, closes one, or is doubled inside one."""
    data, borders = np.frombuffer(block, np.uint8), f"{dialect.sep}{dialect.quote}\r\n"
    quotes = places_of(block, borders[1].encode())
    outside = data.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    return len(quotes) % 2 == 0 and bool(_is_among(outside, borders).all())


def _is_among(data: Numbers, characters: str) -> Numbers:
    table = np.zeros(256, bool)
    table[list(characters.encode())] = True
    return table.take(data)


@cache
def _grammar(sep: str, quote: str) -> str:
    """As a writer quotes, but a field that does not start with a quote may hold some."""
    ends, mark = rf"\x{ord(sep):02x}\r\n", rf"\x{ord(quote):02x}"
    field = f"(?:{mark}(?:[^{mark}]|{mark}{mark})*{mark}|[^{mark}{ends}][^{ends}]*)?"
    return rf"\A{field}(?:[{ends}]{field})*\z"
