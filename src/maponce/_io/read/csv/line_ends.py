"""`lineterminator=`: a CR or LF that is not the terminator is text.

No parser here can be told so. Each such character travels as a stand-in, and is put back once the
cells are split. CRLF ends a line whichever terminator is chosen.
"""

import re

import pyarrow as pa

from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.csv import kernels
from maponce._io.read.lines import Lines
from maponce._io.read.options import CsvOptions

# Unicode sets these two aside for a program's inner use.
_STAND_INS = {"\r": "\ufdd0", "\n": "\ufdd1"}
_LONE = {"\r": re.compile(rb"\r(?!\n)"), "\n": re.compile(rb"\n(?<!\r\n)")}


class CsvLines(Lines):
    def __init__(self, entry: Entry, options: CsvOptions) -> None:
        chosen = options.lineterminator
        self._as_text = [end for end in _STAND_INS if chosen and end != chosen]
        self._held = b""  # a last CR, until it is known whether an LF follows
        super().__init__(entry, options)

    def restored(self, cells: pa.Array) -> pa.Array:
        for end in self._as_text:
            cells = kernels.replace_substring(cells, _STAND_INS[end], end)
        return cells

    def restored_name(self, name: str) -> str:
        return name.translate({ord(_STAND_INS[end]): end for end in self._as_text})

    def _transcode(self, raw: bytes) -> bytes:
        text = super()._transcode(raw)
        if not self._as_text:
            return text
        text, self._held = self._held + text, b""
        if raw and text.endswith(b"\r"):
            text, self._held = text[:-1], b"\r"
        for end in self._as_text:
            if (stand_in := _STAND_INS[end].encode()) in text:
                cause = f"lineterminator= cannot be used on a file that holds {_STAND_INS[end]!a}"
                raise problems.refusal(self.name, None, cause)
            text = _LONE[end].sub(stand_in, text)
        return text
