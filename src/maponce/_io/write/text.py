"""What the CSV and JSON writers share: compression, encoding, and the spelling of values."""

import base64
import bz2
import codecs
import datetime
import decimal
import gzip
import lzma
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from maponce._io.files.atomic import Counted, Target, name_of, writing
from maponce._view.table import Table
from maponce.exceptions import UnsupportedError

_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
_BATCH_ROWS = 10_000  # Python objects take many times the room of their Arrow form
_TUNING = ("batch_size", "chunksize", "num_proc")
_DEFAULTS = {"index": False, "mode": "w"}


def check_options(method: str, unused: Mapping[str, Any]) -> None:
    """Refuse the options left over, unless they could change nothing."""
    for name, value in unused.items():
        if name not in _TUNING and value not in (None, _DEFAULTS.get(name)):
            raise UnsupportedError(
                f"{method} does not support {name}={value!r}: use to_pandas().{method}(...)"
            )


def small_batches(table: Table) -> Iterator[pa.Table]:
    return table.batches(most_rows=_BATCH_ROWS)


def write_text(
    parts: Iterable[str], target: Target, compression: str | None, encoding: str = "utf-8"
) -> int:
    encoder = codecs.getincrementalencoder(encoding)()
    name = name_of(target) or "data"
    if compression == "infer":
        compression = _BY_SUFFIX.get(os.path.splitext(name)[1].lower())
    if compression not in (None, *_BY_SUFFIX.values()):
        raise ValueError(f"compression must be one of {list(_BY_SUFFIX.values())}, or None")
    with writing(target) as sink, _compressing(sink, compression, name) as stream:
        for part in parts:
            stream.write(encoder.encode(part))
        stream.write(encoder.encode("", final=True))
    return sink.size


def spell(value: object) -> str:
    """Exact text for a value that JSON has no type for."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, decimal.Decimal | datetime.timedelta):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as text")


@contextmanager
def _compressing(sink: Counted, compression: str | None, name: str) -> Iterator[Any]:
    stream: Any = sink
    if compression == "zip":
        member = zipfile.ZipInfo(name.removesuffix(".zip"))
        member.compress_type = zipfile.ZIP_DEFLATED
        with (
            zipfile.ZipFile(stream, "w") as zipped,
            zipped.open(member, "w", force_zip64=True) as inner,
        ):
            yield inner
        return
    if compression == "gzip":
        stream = gzip.GzipFile("", "wb", 6, stream, mtime=0)  # equal rows give equal bytes
    elif compression == "zstd":
        stream = pa.CompressedOutputStream(stream, "zstd")
    elif compression is not None:
        stream = (bz2 if compression == "bz2" else lzma).open(stream, "wb")
    with stream:
        yield stream
