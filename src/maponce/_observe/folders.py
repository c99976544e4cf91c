"""The folders that a function reads from, perhaps by means that raise no event."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from maponce._digest import FileStat, stat_of
from maponce._observe.held_files import Held, Use

# Formats that libraries open from native code, given only their folder.
_NATIVE_SUFFIXES = (
    *(".safetensors", ".parquet", ".arrow", ".onnx", ".gguf", ".model", ".bin", ".h5"),
    "tokenizer.json",
)

Stats = dict[str, FileStat | None]


class Folders:
    """Records the listings of folders, and the files in them that native code may open."""

    def __init__(self, held: Held, use: Use, max_files: int) -> None:
        self._use = use
        # Two budgets, so that a folder of images leaves room for the weights beside them.
        self._room = self._room_for_others = max_files
        self._unread = {os.path.abspath(path) + os.sep: path for path in held.folders}
        self._links = {
            os.path.realpath(path) + os.sep: path
            for path in self._unread.values()
            if os.path.islink(path.rstrip(os.sep))
        }
        self._listings: Stats = {}
        self._files: dict[str, Stats] = {}  # by absolute folder
        for folder in held.used_unheard:
            if use is Use.TESTS:
                self._listings[folder] = stat_of(folder)
            else:
                self.enter(folder)
        unusual = (item for item in self._all_files() if not item[0].endswith(_NATIVE_SUFFIXES))
        self._guesses = self._listings | dict(unusual)

    def note_read(self, absolute: str) -> None:
        for prefix in [prefix for prefix in list(self._unread) if absolute.startswith(prefix)]:
            if (folder := self._unread.pop(prefix, None)) is not None:
                self.enter(folder)

    def enter(self, folder: str) -> None:
        if (absolute := os.path.abspath(folder)) in self._files or not os.path.isdir(folder):
            return
        self._listings.setdefault(folder, stat_of(folder))
        files = self._files[absolute] = {}
        for name in names_in(folder):
            path = os.path.join(folder, name)
            if name.endswith(_NATIVE_SUFFIXES) and self._room:
                self._room -= 1
                files[path] = stat_of(path)
            elif "=" in name and self._use >= Use.READS and self._room and os.path.isdir(path):
                self._room -= 1
                self.enter(path)  # a partition, such as lang=en
            elif self._use is Use.DELEGATES and self._room_for_others and _may_be_data(path):
                self._room_for_others -= 1
                files[path] = stat_of(path)

    def through_links(self, absolute: str) -> list[str]:
        """Other spellings of a resolved path, which change when a held link is moved."""
        return [
            os.path.join(link, absolute.removeprefix(target))
            for target, link in self._links.items()
            if absolute.startswith(target) and not os.path.abspath(link).startswith(target)
        ]

    def around(self, path: str) -> dict[Path, Stats]:
        """The files in each folder that is or holds the path."""
        absolute = Path(os.path.abspath(path))
        folders = (absolute, *absolute.parents)
        return {each: files for each in folders if (files := self._files.get(str(each)))}

    def inputs_and_outputs(self, written_in: Container[str]) -> tuple[Stats, set[str]]:
        """Return both. A guessed input that has changed during the run is taken for an output."""
        outputs = {path for path, then in self._guesses.items() if stat_of(path) != then}
        listings = self._listings.copy().items()
        found = [item for item in listings if os.path.abspath(item[0]) not in written_in]
        found += self._all_files()
        return {path: then for path, then in found if path not in outputs}, outputs

    def _all_files(self) -> Iterator[tuple[str, FileStat | None]]:
        for files in list(self._files.values()):
            yield from files.copy().items()


def _may_be_data(path: str) -> bool:
    return not path.endswith(".log") and os.path.isfile(path)


def is_empty(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
