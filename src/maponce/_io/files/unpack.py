"""The plain bytes inside a file. Compression and archives are known by content, not by name."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from maponce._io.files.formats import is_clutter, of_format
from maponce._io.files.problems import MOST_REMARKS, Remark, refusal
from maponce._io.files.split_names import sort_into_splits

_HEAD_BYTES = 512
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    rb"\x04\x22\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "lz4"),
}
_DAMAGE = (
    EOFError,
    OSError,
    lzma.LZMAError,
    pa.ArrowInvalid,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_WORKBOOK = "this is an Excel workbook: save the sheet as CSV, or use Dataset.from_pandas"
_NOT_DATA = {
    b"version https://git-lfs.github.com/spec/": "this is a Git LFS pointer: run `git lfs pull`",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": _WORKBOOK,
}


class Entry(NamedTuple):
    """A file, or one member of an archive."""

    name: str
    stream: BinaryIO
    remarks: list[Remark]
    path: Path | None = None  # set if the stream is a file on disk, as it stands

    def remark(self, line: int | None, cause: str) -> None:
        """Note what the user is to be warned of, now and on each hit."""
        remark = Remark(self.name, line, cause)
        if len(self.remarks) <= MOST_REMARKS and remark not in self.remarks:
            self.remarks.append(remark)


def entries(file: Path, builder: str, remarks: list[Remark]) -> Iterator[Entry]:
    """The file itself, decompressed, or each member of it that may hold the builder's format."""
    with open(file, "rb") as stream:
        yield from _unpacked(Entry(str(file), stream, remarks, file), builder)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn the many errors of decompressors and parsers into one that names the file."""
    try:
        yield
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # the system's fault and not the file's
            raise
        raise refusal(name, None, f"the file is damaged or cut short: {error}") from error


def _unpacked(entry: Entry, builder: str) -> Iterator[Entry]:
    stream = io.BufferedReader(entry.stream) if entry.path is None else entry.stream  # type: ignore[type-var]
    head = stream.peek(_HEAD_BYTES)  # type: ignore[attr-defined]
    for start, cause in _NOT_DATA.items():
        if head.startswith(start):
            raise refusal(entry.name, None, cause)
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, head):
            with decompress(stream) as inner:
                yield from _unpacked(Entry(entry.name, inner, entry.remarks), builder)
            return
    if head.startswith(b"PK\x03\x04"):
        members = _zip_members(entry, stream, builder)
    elif head[257:263] in (b"ustar\0", b"ustar "):
        members = _tar_members(entry, stream, builder)
    else:
        yield entry._replace(stream=stream)
        return
    for member, inner in members:
        yield from _unpacked(Entry(f"{entry.name}/{member}", inner, entry.remarks), builder)


def _zip_members(entry: Entry, stream: BinaryIO, builder: str) -> Iterator[tuple[str, Any]]:
    with zipfile.ZipFile(stream) as archive:
        names = sorted(member for member in archive.namelist() if not member.endswith("/"))
        if "xl/workbook.xml" in names:
            raise refusal(entry.name, None, _WORKBOOK)
        for member in _wanted(entry, names, builder):
            with archive.open(member) as inner:
                yield member, inner


def _tar_members(entry: Entry, stream: BinaryIO, builder: str) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        files = {member.name: member for member in archive if member.isfile()}
        for member in _wanted(entry, sorted(files), builder):
            yield member, archive.extractfile(files[member])


def _wanted(archive: Entry, members: Sequence[str], builder: str) -> Sequence[str]:
    members = [member for member in members if not is_clutter(member)]
    if not members:
        raise refusal(archive.name, None, "the archive holds no data file")
    members = of_format(members, builder)
    splits = sort_into_splits({member: member for member in members}, are_media=False).splits
    if len(splits) > 1:
        cause = f"it holds files named for {list(splits)}, and all are loaded as one split"
        archive.remark(None, f"{cause}. Unpack it, and pass the folder as data_dir=")
    return members
