"""How the lines of a CSV file split into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from maponce._frozen import frozen
from maponce._io.files import problems

QUOTE_NONE = 3


class Record(NamedTuple):
    cells: list[str]
    start: int  # the lines that it covers, counted from 0
    stop: int
    blank: bool  # nothing but separators and spaces; quotes around nothing make a row of nulls


class QuoteError(ValueError):
    def __init__(self, start: int, cause: str) -> None:
        super().__init__(cause)
        self.start = start


@frozen
class Dialect:
    sep: str  # a regular expression, if longer than one character
    quote: str | None
    doublequote: bool
    escape: str | None
    skip_spaces: bool
    comment: str | None

    @property
    def is_bytewise(self) -> bool:
        """Whether the separator and the quote are one byte each."""
        return len(self.sep) == 1 and (self.sep + (self.quote or "")).isascii()

    def is_plain_for(self, block: bytes) -> bool:
        """Whether pyarrow splits these lines in the same way, but for spaces after separators."""
        if not self.is_bytewise or (self.skip_spaces and self.sep == " "):
            return False
        quotes_differ = self.skip_spaces or not self.doublequote
        marks = (self.escape, self.comment, quotes_differ and self.quote)
        return not any(mark and mark.encode() in block for mark in marks)

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        """Split lines, taking no more of them than each record needs."""
        taken: list[str] = []
        start = 0

        def feed() -> Iterator[str]:
            quoted = False
            for line in lines:
                if self.comment:
                    line, quoted = self._without_comment(line, quoted and bool(taken))
                if not taken and self.quote and f"{self.quote} " in line:
                    line = self._without_padding(line)
                taken.append(line)
                yield line

        try:
            for cells in self._split(feed()):
                blank = not "".join(cells).strip(" \t") and (self.quote or "\0") not in taken[0]
                yield Record(cells, start, start + len(taken), blank)
                start += len(taken)
                taken.clear()
        except csv.Error as error:
            closed = "never closed" if "expected after" not in str(error) else "closed mid-field"
            raise QuoteError(start, f"a quote opens in this row and is {closed}") from None

    def _split(self, lines: Iterator[str]) -> Iterator[list[str]]:
        settings: dict[str, Any] = {
            "quotechar": self.quote,
            "quoting": csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            "doublequote": self.doublequote,
            "escapechar": self.escape,
            "strict": True,
        }
        if len(self.sep) == 1:
            return csv.reader(
                lines, delimiter=self.sep, skipinitialspace=self.skip_spaces, **settings
            )
        if self.sep == r"\s+":
            spaced = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
            return csv.reader(spaced, delimiter=" ", skipinitialspace=True, **settings)
        # As a pattern, a separator like `||` would match between any two characters.
        pattern = re.compile(re.escape(self.sep) if re.match(self.sep, "") else self.sep)
        return (pattern.split(line.rstrip("\r\n")) for line in lines)

    def _without_padding(self, line: str) -> str:
        """The first line of a record, less the spaces between a closing quote and a separator."""
        if self.escape or len(self.sep) > 1 or self.sep == " ":
            return line
        sep, quote = re.escape(self.sep), re.escape(self.quote or "")
        indent = " *" if self.skip_spaces else ""
        field = f"{indent}{quote}(?:[^{quote}]|{quote}{quote})*(?:{quote}|$)"
        return re.sub(rf"(?<![^{sep}])({field})(?: +(?=[{sep}\r\n]|$))?", r"\1", line)

    def _without_comment(self, line: str, quoted: bool) -> tuple[str, bool]:
        """The line up to a comment, and whether it ends inside quotes."""
        marks = re.escape(f"{self.comment}{self.quote or ''}")
        for match in re.finditer(f"[{marks}]", line):
            if match[0] == self.quote:
                quoted = not quoted
            elif not quoted:
                return line[: match.start()] + "\n", False
        return line, quoted


@contextmanager
def long_fields() -> Iterator[None]:
    """Lift the `csv` module's limit of 128 kB, which is global, for as short as can be."""
    before = csv.field_size_limit(problems.MAX_RECORD_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)
