"""Image and sound cells. Each is stored as `{"bytes", "path"}`: a file's content, or a link to it.

Nothing in this package knows a feature class. `Image` and `Audio` are built on top of it.
"""

import io
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from maponce._digest import Hash, digest_of
from maponce._extras import is_instance

Cell: TypeAlias = dict[str, Any]

# Set in a worker whose machine may lack the files that cells link to.
fetch_absent: Callable[[str], bytes] | None = None


class Medium(Protocol):
    """Translates between the content of a file and the object that users see."""

    def _read(self, source: io.BytesIO, cell: Cell) -> Any: ...

    def _write(self, value: Any) -> Cell | None:
        """The cell for such an object, or None if the value is something else."""


def decode_cell(cell: Cell, medium: Medium) -> Any:
    """The image or sound that a stored cell stands for."""
    content, path = cell["bytes"], cell["path"]
    if content is None and path is None:
        return None
    source = io.BytesIO(read_linked(path) if content is None else content)
    try:
        return medium._read(source, cell)
    except Exception as error:
        error.add_note(f"while decoding {path or 'embedded bytes'} as {medium}")
        raise


def encode_cell(value: Any, medium: Medium) -> Cell:
    """The stored cell for a path, a file's content, another cell, or an image or sound."""
    if isinstance(value, str | os.PathLike):
        return {"bytes": None, "path": os.fspath(value)}
    if isinstance(value, bytes | bytearray):
        return {"bytes": bytes(value), "path": None}
    if isinstance(value, Mapping) and value and value.keys() <= {"bytes", "path"}:
        path = value.get("path")
        return {"bytes": value.get("bytes"), "path": path and os.fspath(path)}
    if (cell := medium._write(value)) is None:
        raise TypeError(f"{type(medium).__name__} cannot hold a {type(value).__name__}")
    return cell


def read_linked(path: str) -> bytes:
    """Read the file that a cell links to, unseen by the audit hook that watches a function.

    The file belongs to its row, so it must not count as an outside input of the function.
    """
    if fetch_absent is not None and not os.path.exists(path):
        return fetch_absent(path)
    with pa.OSFile(path) as file:
        content: bytes = file.read()
    return content


def snapshot(value: Any) -> object:
    """Something comparable that changes when a decoded value is changed in place."""
    if isinstance(value, dict):
        return [(key, snapshot(inner)) for key, inner in value.items()]
    if isinstance(value, list):
        return [snapshot(inner) for inner in value]
    if isinstance(value, np.ndarray):
        return digest_of(value.shape, value.dtype.str, Hash(value.tobytes()).hexdigest())
    if is_instance(value, "PIL.Image", "Image"):
        return digest_of(
            value.size, value.mode, value.getpalette(), Hash(value.tobytes()).hexdigest()
        )
    return repr(value)
