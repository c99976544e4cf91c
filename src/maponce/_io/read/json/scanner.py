"""JSON values taken one at a time from a file of any size."""

import json
import re
from collections.abc import Iterator
from typing import Any

from maponce._io.files import problems
from maponce._io.read.lines import Lines, with_line_feeds
from maponce.exceptions import DatasetGenerationError

_READ_BYTES = 1 << 20
# Files that were joined with `cat` have byte-order marks between their values.
_SPACE = re.compile("[ \t\n\ufeff]*")
_BEFORE_OBJECT = re.compile(r",[ \t\n]*(?=\{)")
# A value that is cut short fails within this many characters of the cut, as in `-Infinit`.
_CUT_REACH = 16


class Scanner:
    def __init__(self, lines: Lines) -> None:
        self.consumed = 0  # characters of all values so far
        self.name = lines.name
        self._lines = lines
        self._text = ""
        self._at = 0
        self._decode = json.JSONDecoder(object_pairs_hook=self._object).raw_decode
        self._repeats: set[str] = set()

    def feed(self, block: bytes) -> None:
        """Add the bytes that were last taken from the file."""
        self._text, self._at = self._text[self._at :] + with_line_feeds(block).decode(), 0

    def is_drained(self) -> bool:
        self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
        return self._at == len(self._text)

    def peek(self) -> str:
        """The next character that is not white space, or none at the end of the file."""
        while self.is_drained():
            if not self._read_more():
                return ""
        return self._text[self._at]

    def value(self) -> Any:
        if self._text[self._at : self._at + 1] != "{":
            self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (self._may_be_cut(error.pos, error.msg) and self._read_more()):
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError as error:  # an integer of thousands of digits
                raise self._invalid(str(error), self._at) from None
            else:
                if type(value) in (int, float) and self._may_be_cut(end) and self._read_more():
                    continue
                if end - self._at > 2 * problems.MAX_NESTING and self._nests_too_deep(value, end):
                    raise self._too_deep()
                self.consumed += end - self._at
                self._at = end
                return value

    def items(self) -> Iterator[Any]:
        """The items of the array that starts here."""
        for _ in self._members("[", "]"):
            yield self.value()

    def fields(self) -> Iterator[str]:
        """The keys of the object that starts here. The caller takes the value of each."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self._invalid("Expecting a key", self._at)
            key = self.value()
            self._expect(":")
            yield key

    def skip(self) -> None:
        """Pass over a value. An array is never held whole."""
        for _ in self.items() if self.peek() == "[" else [self.value()]:
            pass

    def refusal(self, cause: str) -> DatasetGenerationError:
        return problems.refusal(self.name, self._line(self._at), cause)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            while comma := _BEFORE_OBJECT.match(self._text, self._at):  # a shortcut for most rows
                self._at = comma.end()
                yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._invalid(f"Expecting {mark!r}", self._at)
        self._at += 1

    def _read_more(self) -> bool:
        pending = len(self._text) - self._at
        if pending > problems.MAX_RECORD_BYTES:
            raise problems.too_long(self.name, self._line(self._at), "value")
        size = max(_READ_BYTES, min(pending, problems.MAX_RECORD_BYTES - pending))
        if block := self._lines.block(size, whole_lines=False):
            self.feed(block)
        return bool(block)

    def _may_be_cut(self, at: int, message: str = "") -> bool:
        return len(self._text) - at < _CUT_REACH or message.startswith("Unterminated")

    def _nests_too_deep(self, value: Any, end: int) -> bool:
        brackets = self._text.count("[", self._at, end) + self._text.count("{", self._at, end)
        return brackets > problems.MAX_NESTING and depth([value]) > problems.MAX_NESTING

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made = dict(pairs)
        if len(made) < len(pairs) and not self._repeats:
            seen: set[str] = set()
            for key, _ in pairs:
                (self._repeats if key in seen else seen).add(key)
            cause = f"an object has the keys {sorted(self._repeats)} twice; the last value is kept"
            self._lines.remark(self._line(self._at), cause)
        return made

    def _line(self, at: int) -> int:
        return self._lines.number - self._text.count("\n", at)

    def _too_deep(self) -> DatasetGenerationError:
        return self.refusal(f"a value is nested over the limit of {problems.MAX_NESTING} levels")

    def _invalid(self, message: str, at: int) -> DatasetGenerationError:
        found = self._text[at : at + 40].partition("\n")[0]
        if at >= len(self._text):
            at, where = self._at, "the file ends in the middle of a value"
        else:
            where = f"found {found!r}" if found else "the line ends too early"
        start = self._line(self._at)
        within = f", in the value that starts on line {start}" if start != self._line(at) else ""
        cause = (
            f"this is not valid JSON ({message}; {where}{within}). Correct it, or load the file "
            "as 'text' and parse its lines with map"
        )
        return problems.refusal(self.name, self._line(at), cause)


def depth(values: list[Any]) -> int:
    """How many arrays and objects lie inside one another, at the most."""
    levels = 0
    while nested := [value for value in values if type(value) in (list, dict)]:
        levels += 1
        values = []
        for value in nested:
            values += value.values() if type(value) is dict else value
    return levels
