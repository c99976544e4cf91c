"""Drafts: a file or folder is written under a private name, and renamed once it is whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from maponce._platform import pattern

NAME = pattern(r"\.[0-9a-f]{16}\.draft")


def new_name() -> str:
    """A hidden name that no other process, on any machine, will choose."""
    return f".{os.urandom(8).hex()}.draft"


@contextmanager
def inside(folder: Path) -> Iterator[Path]:
    """An unused path in the folder. Whatever is still there when the block ends is removed."""
    draft = folder / new_name()
    try:
        yield draft
    finally:
        if os.path.isdir(draft):
            shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` if the block ends without an error."""
    with inside(path.parent) as draft:
        yield draft
        draft.replace(path)
