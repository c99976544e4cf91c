"""Several files of a folder replaced as one, while its other files stay where they are.

A folder cannot be swapped for another if it is a mount point, someone's working folder, or home to
other files, and a mounted bucket may rename nothing at all. So the new files are written to a draft
folder inside it, and writing the draft's plan is the commit. From then on readers use the draft,
until its files have been linked into their places and the plan is removed. Whenever a writer dies,
one whole copy is there to read.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from maponce._digest import random_digest
from maponce._io.files.atomic import copy_durably, durable
from maponce._platform import folder_lock
from maponce._store import locks
from maponce._store.layout import Cache

_DRAFT = ".saving-"
_OWNER = re.compile(rf"{re.escape(_DRAFT)}(\w+\.\d+\.\w+)-\w+")
_PLAN = ".commit.json"
_EARLIER_PLAN = ".saved/.plan.json"  # earlier versions committed by renaming the draft
# On NFS a lock on a folder is known to one machine, and a lock on a file to all of them.
_LOCK = ".saving.lock"
_ABANDONED_SECONDS = 24 * 3600


def readable(folder: Path) -> Path:
    """The folder to read from: the draft while a commit is unfinished, else the folder itself."""
    return next((file.parent for file, _ in _commits(folder)), folder)


@contextmanager
def reading(folder: Path) -> Iterator[Path]:
    """The last whole copy, which no writer on this machine replaces until the block ends."""
    with folder_lock(folder, shared=True):
        yield readable(folder)


@contextmanager
def replacing(folder: Path, listing: Callable[[Path], list[Path]], cache: Cache) -> Iterator[Path]:
    """Yield an empty draft folder, and make its files the folder's own when the block ends.

    `listing` names the files of the dataset in a folder, index files first.
    """
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{_DRAFT}{locks.own_name()}-{random_digest()[:8]}"
    with folder_lock(folder):
        with locks.holding(folder / _LOCK):
            _finish_commits(folder)
            for other in folder.glob(f"{_DRAFT}*"):
                if _is_abandoned(other, cache):
                    shutil.rmtree(other, ignore_errors=True)
        try:
            draft.mkdir(parents=True)
            yield draft
            with locks.holding(folder / _LOCK):
                _finish_commits(folder)
                _write_plan(folder, draft, listing)
                _finish_commits(folder)
        finally:
            if readable(folder) != draft:
                shutil.rmtree(draft, ignore_errors=True)
            if created:
                _remove_if_empty(folder)


def _is_abandoned(draft: Path, cache: Cache) -> bool:
    """A draft of another machine may be in use for as long as something in it changes."""
    owner = _OWNER.fullmatch(draft.name)
    if owner and locks.is_alive(cache, owner[1]) is False:
        return True
    with suppress(OSError):
        changed = max(path.stat().st_mtime for path in (draft, *draft.rglob("*")))
        return time.time() - changed > _ABANDONED_SECONDS
    return False


def _write_plan(folder: Path, draft: Path, listing: Callable[[Path], list[Path]]) -> None:
    """Note which files to remove and add, so that a later save can finish an interrupted one."""
    old = [str(file.relative_to(folder)) for file in listing(folder)]
    new = [str(file.relative_to(draft)) for file in reversed(listing(draft))]
    for name in new:
        if (place := folder / name).is_dir() or place.parent.is_file():
            raise FileExistsError(f"{place} cannot be written: something else has its name")
    with durable(draft / _PLAN) as stream:
        stream.write(json.dumps({"remove": old, "add": new}).encode())


def _commits(folder: Path) -> Iterator[tuple[Path, dict[str, list[str]]]]:
    """The whole plans in a folder: one at the most, where locks work."""
    for file in (folder / _EARLIER_PLAN, *sorted(folder.glob(f"{_DRAFT}*/{_PLAN}"))):
        try:
            plan = json.loads(file.read_bytes())
        except (OSError, ValueError):
            continue
        yield file, plan


def _finish_commits(folder: Path) -> None:
    for file, plan in _commits(folder):
        names = plan["remove"] + plan["add"]
        if any(os.path.isabs(name) or os.pardir in Path(name).parts for name in names):
            raise ValueError(f"{file.parent} names files outside {folder}: remove it")
        _install(file.parent, folder, plan["remove"], plan["add"])
        file.unlink()
        shutil.rmtree(file.parent, ignore_errors=True)


def _install(draft: Path, folder: Path, old: list[str], new: list[str]) -> None:
    """The order leaves other libraries a whole copy or none, never a mixture."""
    for name in old:
        (folder / name).unlink(missing_ok=True)
    for subfolder in {(folder / name).parent for name in new} - {folder}:
        subfolder.mkdir(exist_ok=True)
        for file, _ in _commits(subfolder):  # an unfinished save in there would hide this one
            file.unlink()
            shutil.rmtree(file.parent, ignore_errors=True)
    for name in new:
        (folder / name).unlink(missing_ok=True)
        try:
            os.link(draft / name, folder / name)
        except OSError:  # a file system without hard links
            copy_durably(draft / name, folder / name)
    for subfolder in {(folder / name).parent for name in old} - {folder}:
        _remove_if_empty(subfolder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
