"""Several files of a folder replaced as one, while its other files stay where they are.

A folder cannot be swapped for another if it is a mount point, someone's working folder, or home to
other files. So the new files are written to a draft folder inside it, and renaming the draft to
`.saved` is the commit. From then on readers use `.saved`, until its files have been linked into
their places and it is removed. Whenever a writer dies, one whole copy is there to read.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from maponce._digest import random_digest
from maponce._io.files.atomic import durable
from maponce._platform import folder_lock

_COMMITTED = ".saved"
_PLAN = ".plan.json"
_DRAFT = ".saving-"


def readable(folder: Path) -> Path:
    """The folder to read from: `.saved` while a commit is unfinished, else the folder itself."""
    return folder / _COMMITTED if (folder / _COMMITTED).is_dir() else folder


@contextmanager
def reading(folder: Path) -> Iterator[Path]:
    """The last whole copy, which no writer replaces until the block ends."""
    with folder_lock(folder, shared=True):
        yield readable(folder)


@contextmanager
def replacing(folder: Path, listing: Callable[[Path], list[Path]]) -> Iterator[Path]:
    """Yield an empty draft folder, and make its files the folder's own when the block ends.

    `listing` names the files of the dataset in a folder, index files first.
    """
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{_DRAFT}{random_digest()}"
    with folder_lock(folder) as alone:
        for abandoned in folder.glob(f"{_DRAFT}*") if alone else ():
            shutil.rmtree(abandoned, ignore_errors=True)
        _install(folder)
        try:
            draft.mkdir(parents=True)
            yield draft
            _write_plan(folder, draft, listing)
            draft.rename(folder / _COMMITTED)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            if created:
                _remove_if_empty(folder)
            raise
        _install(folder)


def _write_plan(folder: Path, draft: Path, listing: Callable[[Path], list[Path]]) -> None:
    """Note which files to remove and add, so that a later save can finish an interrupted one."""
    old = [str(file.relative_to(folder)) for file in listing(folder)]
    new = [str(file.relative_to(draft)) for file in reversed(listing(draft))]
    for name in new:
        if (place := folder / name).is_dir() or place.parent.is_file():
            raise FileExistsError(f"{place} cannot be written: something else has its name")
    with durable(draft / _PLAN) as stream:
        stream.write(json.dumps({"remove": old, "add": new}).encode())


def _install(folder: Path) -> None:
    """Finish a commit. The order leaves other libraries a whole copy or none, never a mixture."""
    if (committed := readable(folder)) == folder:
        return
    plan = json.loads((committed / _PLAN).read_bytes())
    if any(os.path.isabs(n) or os.pardir in Path(n).parts for n in plan["remove"] + plan["add"]):
        raise ValueError(f"{committed} names files outside {folder}: remove it")
    old = [folder / name for name in plan["remove"]]
    for file in old:
        file.unlink(missing_ok=True)
    for name in plan["add"]:
        place = folder / name
        place.parent.mkdir(exist_ok=True)
        if place.parent != folder:  # an unfinished save into the subfolder would hide this one
            shutil.rmtree(place.parent / _COMMITTED, ignore_errors=True)
        place.unlink(missing_ok=True)
        try:
            os.link(committed / name, place)
        except OSError:  # a file system without hard links
            shutil.copyfile(committed / name, place)
    for parent in {file.parent for file in old} - {folder}:
        _remove_if_empty(parent)
    spent = committed.rename(folder / f"{_DRAFT}{random_digest()}")
    shutil.rmtree(spent, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
