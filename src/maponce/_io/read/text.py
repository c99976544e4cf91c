"""Text files, by line, by paragraph or whole."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import Value
from maponce._arrow.schema import Features
from maponce._io.conform import empty_table, make_table
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.lines import Lines, places_of, with_line_feeds
from maponce._io.read.options import TextOptions


def read(entry: Entry, options: TextOptions, known: Features) -> Iterator[pa.Table]:
    lines = Lines(entry, options)
    if options.sample_by == "line":
        arrays = (_split_lines(block, options.keep_linebreaks) for block in _blocks(lines))
    elif options.sample_by == "paragraph":
        arrays = (_strings(paragraphs) for paragraphs in _paragraphs(lines))
    else:
        arrays = (_strings([text]) for text in [_document(lines)])
    features = Features({next(iter(options.features or ["text"])): Value("string")})
    yield empty_table(features)
    for array in arrays:
        yield make_table([array], features)


def _blocks(lines: Lines) -> Iterator[bytes]:
    return map(with_line_feeds, iter(lines.block, b""))


def _split_lines(block: bytes, keep_ends: bool) -> pa.Array:
    ends = places_of(block, b"\n")
    lengths = np.diff(ends, prepend=-1) - (not keep_ends)
    if not block.endswith(b"\n"):
        lengths = np.append(lengths, len(block) - block.rfind(b"\n") - 1)
    data = block if keep_ends else block.replace(b"\n", b"")
    return buffers.make_strings(pa.string(), lengths, data)


def _paragraphs(lines: Lines) -> Iterator[list[bytes]]:
    rest = b""
    for block in _blocks(lines):
        *whole, rest = (rest + block).split(b"\n\n")
        if len(rest) > problems.MAX_RECORD_BYTES:
            raise problems.too_long(lines.name, lines.number - rest.count(b"\n"), "paragraph")
        yield [paragraph for paragraph in whole if paragraph]
    yield [rest] if rest else []


def _document(lines: Lines) -> bytes:
    text = bytearray()
    for block in _blocks(lines):
        text += block
        if len(text) > problems.MAX_RECORD_BYTES:
            raise problems.too_long(lines.name, 1, "document")
    return bytes(text)


def _strings(texts: list[bytes]) -> pa.Array:
    return buffers.make_strings(pa.string(), buffers.lengths_of(texts), b"".join(texts))
