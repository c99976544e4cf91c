"""Files that appear whole or not at all."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from maponce import _drafts
from maponce.exceptions import UnsupportedError

Target: TypeAlias = str | os.PathLike[str] | BinaryIO


class Counted(io.RawIOBase):
    """Counts what is written to a stream. Closing it leaves the stream open."""

    def __init__(self, stream: BinaryIO) -> None:
        self.size = 0
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(data)
        size = memoryview(data).nbytes
        self.size += size
        return size

    def tell(self) -> int:
        return self.size


@contextmanager
def writing(target: Target) -> Iterator[Counted]:
    """A stream to a file object, or to a path that is replaced only if all goes well."""
    if isinstance(target, io.TextIOBase):
        raise TypeError("the file must be open for bytes: open it with mode 'wb'")
    if not isinstance(target, str | os.PathLike):
        yield Counted(target)
        return
    path = local_path(target)
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with open(path, "wb") as stream:
            yield Counted(stream)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _drafts.replacing(path) as draft, durable(draft) as stream:
        with suppress(OSError):
            shutil.copymode(path, draft)
        yield Counted(stream)


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A new file that is on the disk when the block ends, so that it is safe to rename."""
    with open(path, "xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def local_path(path: str | os.PathLike[str]) -> Path:
    text = os.fspath(path).removeprefix("file://")
    if "://" in text:
        raise UnsupportedError(f"{text} is not a local path: use to_hf() for remote file systems")
    return Path(text).expanduser().absolute()
