"""Files that appear whole or not at all."""

import errno
import io
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from maponce import _drafts
from maponce._credentials import mask_urls
from maponce._digest import Hash
from maponce._remote.urls import is_url
from maponce.exceptions import UnsupportedError

# How mounted buckets and files say that they do not do a thing. Other errors are real failures.
_REFUSALS = {
    errno.EACCES, errno.EBUSY, errno.EEXIST, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP,
    errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV,
}  # fmt: skip


class Upload(NamedTuple):
    url: str
    storage_options: Mapping[str, Any] | None


Target: TypeAlias = str | os.PathLike[str] | Upload | BinaryIO


def target_of(given: Any, storage_options: Mapping[str, Any] | None) -> Any:
    return Upload(given, storage_options) if is_url(given) else given


def name_of(target: Target) -> str | None:
    path = target.url.partition("?")[0] if isinstance(target, Upload) else target
    return os.path.basename(path) if isinstance(path, str | os.PathLike) else None


class Counted(io.RawIOBase):
    """Counts what is written to a stream, and may hash it. Closing it leaves the stream open."""

    def __init__(self, stream: BinaryIO, digest: Hash | None = None) -> None:
        self.size = 0
        self.digest = digest
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(data)
        if self.digest:
            self.digest.update(data)
        size = memoryview(data).nbytes
        self.size += size
        return size

    def tell(self) -> int:
        return self.size


@contextmanager
def writing(target: Target) -> Iterator[Counted]:
    """A stream to a file object, or to a path or URL that is replaced only if all goes well."""
    if isinstance(target, io.TextIOBase):
        raise TypeError("the file must be open for bytes: open it with mode 'wb'")
    if isinstance(target, Upload):
        from maponce._io.files.remote import Remote

        with Remote(target.storage_options).uploading(target.url) as stream:
            yield Counted(stream)
        return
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
    with _drafts.inside(path.parent) as draft:
        with durable(draft) as stream:
            with suppress(OSError):
                shutil.copymode(path, draft)
            yield Counted(stream)
        try:
            draft.replace(path)
        except OSError as error:
            if error.errno not in _REFUSALS:
                raise
            copy_durably(draft, path)


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A file that is on the disk when the block ends, or else removed."""
    stream = open(path, "wb")  # noqa: SIM115
    try:
        with stream:
            yield stream
            stream.flush()
            _sync(stream)
    except BaseException:
        with suppress(OSError):
            path.unlink()
        raise


def copy_durably(source: Path, target: Path) -> None:
    with open(source, "rb") as content:
        with suppress(OSError):  # some mounts write only new files, and some keep the name
            target.unlink()
        with durable(target) as stream:
            shutil.copyfileobj(content, stream)


def _sync(stream: BinaryIO) -> None:
    try:
        os.fsync(stream.fileno())
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise


def local_path(path: str | os.PathLike[str]) -> Path:
    text = os.fspath(path).removeprefix("file://")
    if "://" in text:
        raise UnsupportedError(f"{mask_urls(text)} is no path and no plain URL: use to_hf()")
    return Path(text).expanduser().absolute()
