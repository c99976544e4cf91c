"""The files that tables read from. They are opened when first read, and pickle as paths."""

import errno
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from maponce._digest import FileStat, file_digest, is_same_file
from maponce._platform import cached_property
from maponce._store.shard import map_file
from maponce.exceptions import CacheError

_IPC_FILE_MAGIC = b"ARROW1"


class FileRef(NamedTuple):
    """A file, as it was when a dataset was made from it."""

    path: str
    checksum: str
    stat: FileStat

    def read(self) -> pa.Table:
        try:
            data = map_file(self.path)
            is_untouched = is_same_file(FileStat.of(self.path), self.stat)
            if is_untouched or file_digest(self.path) == self.checksum:
                return read_ipc(data)
            fate = "changed"
        except FileNotFoundError:
            fate = "been removed"
        raise CacheError(
            errno.ESTALE,
            f"{self.path} has {fate} since this dataset was made: run the code that made it again",
        )


def is_ipc_file(data: pa.Buffer) -> bool:
    """Whether this is Arrow's random-access format, as opposed to its stream format."""
    return bool(data[: len(_IPC_FILE_MAGIC)].to_pybytes() == _IPC_FILE_MAGIC)


def read_ipc(data: pa.Buffer) -> pa.Table:
    """An Arrow IPC stream or file, without a copy."""
    return (pa.ipc.open_file if is_ipc_file(data) else pa.ipc.open_stream)(data).read_all()


class Files:
    """Arrow files with the same columns, end to end."""

    def __init__(self, refs: Sequence[FileRef], pin: object = None) -> None:
        self.refs = list(refs)
        self._pin = pin

    @cached_property
    def tables(self) -> list[pa.Table]:
        return [ref.read() for ref in self.refs]

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.refs, self._pin)

    def __deepcopy__(self, memo: object) -> "Files":
        return self
