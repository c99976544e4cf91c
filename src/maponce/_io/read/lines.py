"""A text file of any encoding, handed out as checked UTF-8 in blocks of whole lines."""

import codecs
import json
import re

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.options import EncodedOptions

BLOCK_BYTES = 4 << 20
_COLUMNS_PER_SCALE = 250
_LARGEST_SCALE = 16
_BYTES_IN_CACHE = 1 << 18  # the processor's
_SLACK = 32  # a block may be larger by one part in this many

_LINE_END = re.compile(rb"\r\n?|\n")


class Lines:
    """A cursor over a text file that knows its line number, for error messages.

    Whatever the file's encoding, all bytes handed out are valid UTF-8. Lines may end in LF, CRLF
    or CR, and keep their ends.
    """

    def __init__(self, entry: Entry, options: EncodedOptions) -> None:
        self.name = entry.name
        self.remark = entry.remark
        self.number = 1  # of the line that the next unread byte is on
        self._stream = entry.stream
        self._buffer = b""
        self._start = 0
        head = self._stream.read(16)
        self._encoding = _encoding_of(head, options.encoding)
        self._decoder = codecs.getincrementaldecoder(self._encoding)(options.encoding_errors)
        self._ended = not head
        self._buffer = self._transcode(head)

    def peek(self, size: int) -> bytes:
        """The next bytes, which stay unread. They may end inside a line or a character."""
        self._fill(size)
        return self._buffer[self._start : self._start + size]

    def block(self, size: int | None = None, *, whole_lines: bool = True) -> bytes:
        """About `size` bytes; none at the end. Without `whole_lines`, a long line is cut."""
        size = size or BLOCK_BYTES
        self._fill(size + 4)
        stop = self._start + size
        ends_soon = len(self._buffer) <= stop + 4 + size // _SLACK and self._buffer.endswith(b"\n")
        if ends_soon or stop >= len(self._buffer):
            return self._take(len(self._buffer))
        if end := self._buffer.rfind(b"\n", self._start, stop) + 1:
            return self._take(end)
        if end := self._buffer.rfind(b"\r", self._start, stop) + 1:
            return self._take(end + (self._buffer[end] == ord("\n")))
        if whole_lines:
            return self.line()
        while stop < len(self._buffer) and self._buffer[stop] & 0xC0 == 0x80:
            stop += 1  # the rest of a character
        return self._take(stop)

    def line(self) -> bytes:
        searched = 0
        while True:
            found = _LINE_END.search(self._buffer, self._start + searched)
            size = (found.end() if found else len(self._buffer)) - self._start
            if size > problems.MAX_RECORD_BYTES:
                raise problems.too_long(self.name, self.number, "line")
            if self._ended or (found and found.end() < len(self._buffer)):
                return self._take(self._start + size)
            searched = max(0, size - 2)
            self._fill(min(2 * size, problems.MAX_RECORD_BYTES) + (1 << 16))

    def put_back(self, taken: bytes) -> None:
        """Make the bytes that were taken last unread again."""
        self._buffer, self._start = taken + self._buffer[self._start :], 0
        self.number -= count_lines(taken)

    def _take(self, stop: int) -> bytes:
        taken, self._start = self._buffer[self._start : stop], stop
        self.number += count_lines(taken)
        return taken

    def _fill(self, size: int) -> None:
        while (missing := size - len(self._buffer) + self._start) > 0 and not self._ended:
            raw = self._stream.read(missing)
            raw += self._stream.readline(missing // _SLACK)  # a block that ends here needs no copy
            self._ended = not raw
            self._buffer, self._start = self._buffer[self._start :] + self._transcode(raw), 0

    def _transcode(self, raw: bytes) -> bytes:
        if self._encoding.startswith("utf-8") and self._is_whole_utf8(raw):
            return raw
        try:
            return self._decoder.decode(raw, final=not raw).encode(errors="replace")
        except UnicodeDecodeError as error:
            valid = max(0, len(raw) - len(error.object) + error.start)
            before = self._decoder.decode(raw[:valid]).encode()
            line = self.number + count_lines(self._buffer[self._start :] + before)
            cause = (
                f"the byte {error.object[error.start]:#04x} is not valid {self._encoding}. Pass "
                "the file's encoding, such as encoding='cp1252' for Western Windows, or "
                "encoding_errors='replace'"
            )
        raise problems.refusal(self.name, line, cause)

    def _is_whole_utf8(self, raw: bytes) -> bool:
        """Checking is several times as fast as decoding and encoding again."""
        pending, awaits_mark = self._decoder.getstate()
        if pending or awaits_mark:
            return False
        try:
            if not raw.isascii():
                buffers.make_strings(pa.large_string(), np.array([len(raw)]), raw).validate(
                    full=True
                )
        except pa.ArrowInvalid:
            return False
        return True


def scale_for(columns: int) -> int:
    """By how much blocks grow for a wide table, as each column of each block has a fixed cost."""
    return min(1 + columns // _COLUMNS_PER_SCALE, _LARGEST_SCALE)


def block_bytes(columns: int) -> int:
    return scale_for(columns) * BLOCK_BYTES


def count_lines(text: bytes) -> int:
    """How many line ends there are."""
    feeds = count_byte(text, b"\n")
    if b"\r" not in text:
        return feeds
    data = np.frombuffer(text, np.uint8)
    after_returns = data.take(places_of(text, b"\r") + 1, mode="clip")
    return feeds + int(np.count_nonzero(after_returns != ord("\n")))


def count_byte(text: bytes, byte: bytes) -> int:
    if len(text) < 4096:  # past this, numpy is several times as fast
        return text.count(byte)
    data, starts = np.frombuffer(text, np.uint8), range(0, len(text), _BYTES_IN_CACHE)
    return sum(int(np.count_nonzero(data[at : at + _BYTES_IN_CACHE] == ord(byte))) for at in starts)


def places_of(text: bytes, byte: bytes) -> buffers.Numbers:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord(byte))


def with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _encoding_of(head: bytes, chosen: str) -> str:
    """A byte-order mark is certain, so it overrules the option. Zero bytes are only a hint."""
    found = json.detect_encoding(head)
    if found in ("utf-8-sig", "utf-16", "utf-32"):
        return found
    if chosen not in ("utf-8", "utf-16", "utf-32"):
        return chosen
    if found != "utf-8" and found == json.detect_encoding(head[4:]):  # not just a stray zero
        return found
    return chosen if chosen == "utf-8" else f"{chosen}-le"
