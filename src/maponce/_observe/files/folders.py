"""The files in a function's folders that native code or another process may read unheard.

A folder that the function holds or lists counts with all that is in it, unless something explains
its use: Python reads or writes there, rows name its files, or the function names one itself. Then
only the weights and tables in it count, and the files with an ending that the function spells.
"""

import os
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from dataclasses import field
from itertools import islice, starmap

from maponce._digest import stat_of
from maponce._frozen import mutable
from maponce._observe import facts
from maponce._observe.facts import Seen
from maponce._observe.files.held import Held
from maponce._observe.listing import data_in, names_in

# Formats that libraries open from native code, given only their folder.
_NATIVE_SUFFIXES = (
    *(".safetensors", ".parquet", ".arrow", ".onnx", ".gguf", ".model", ".bin", ".h5"),
    "tokenizer.json",
)
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
# Beyond these, a guess is not worth reading the files for, and sizes and times stand in.
_MOST_FILES, _MOST_BYTES = 1000, 1 << 30


@mutable
class _Folder:
    path: str  # as the function spelled it
    is_deep: bool  # its subfolders count too
    may_be_read_unheard: bool
    is_entered: bool = False  # Python has listed it, or read in it
    heard: set[str] = field(default_factory=set)  # the extensions that Python has read in it

    def __post_init__(self) -> None:
        self.listing = stat_of(self.path)
        self.inside = dict(islice(data_in(self.path, deep=self.is_deep), _MOST_FILES + 1))
        direct = (path for path in names_in(self.path) if path.endswith(_NATIVE_SUFFIXES))
        paths = (os.path.join(self.path, name) for name in islice(direct, _MOST_FILES))
        self.weights = {path: stat_of(path) for path in paths}
        self.summary: Seen = None


class Folders:
    """Follows the folders of one run. Each keeps its files as they were when it was first met."""

    def __init__(self, held: Held) -> None:
        self._held = held
        self._unread = {_prefix(path): path for path in held.folders}
        self._links = {
            os.path.realpath(path) + os.sep: path
            for path in held.folders
            if os.path.islink(path.rstrip(os.sep))
        }
        used = held.used_folders if held.reaches_native_code else ()
        self._folders = {_prefix(path): _Folder(path, True, True) for path in used}
        self._databases = [
            {path: stat_of(path) for path in (database, f"{database}-wal")}
            for folder in (held.folders if held.reaches_native_code else ())
            for database in _databases_in(folder)
        ]

    def note_heard(self, absolute: str) -> None:
        """Python has read or written this file."""
        for folder in self._around(absolute):
            folder.heard.add(os.path.splitext(absolute)[1])

    def note_read(self, absolute: str) -> None:
        """Python has read this file for the whole run, perhaps as one part of a model."""
        for prefix in [prefix for prefix in list(self._unread) if absolute.startswith(prefix)]:
            if (path := self._unread.pop(prefix, None)) is not None:
                self.enter(path)
        self.note_heard(absolute)

    def enter(self, path: str, *, is_listed: bool = False) -> None:
        if os.path.isdir(path):
            if (prefix := _prefix(path)) not in self._folders:
                self._folders[prefix] = _Folder(path, False, False)
            folder = self._folders[prefix]
            folder.is_entered = True
            folder.may_be_read_unheard |= is_listed and self._held.reaches_native_code

    def through_links(self, absolute: str) -> list[str]:
        """Other spellings of a resolved path, which change when a held link is moved."""
        return [
            os.path.join(link, absolute.removeprefix(target))
            for target, link in self._links.items()
            if absolute.startswith(target) and not os.path.abspath(link).startswith(target)
        ]

    def weights_around(self, path: str) -> dict[str, Seen]:
        """The weights in each folder that is or holds the path."""
        around = self._around(_prefix(path))
        return {path: found for each in around for path, found in each.weights.items()}

    def inputs_and_outputs(
        self, written_in: Container[str], of_rows: Collection[str]
    ) -> tuple[dict[str, Seen], set[str]]:
        """Return both. `of_rows` holds a path for each way in which rows name files."""
        inputs: dict[str, Seen] = {}
        outputs: set[str] = set()
        examples = [os.path.abspath(path) for path in of_rows]
        for prefix, folder in list(self._folders.items()):
            is_written = prefix.rstrip(os.sep) in written_in
            named = {os.path.splitext(path)[1] for path in examples if path.startswith(prefix)}
            if folder.is_entered:
                inputs |= (
                    folder.weights if is_written else {folder.path: folder.listing} | folder.weights
                )
            if folder.may_be_read_unheard:
                guesses = self._guesses(prefix, folder, folder.heard | named)
                # What changes under a running function is taken for its own work, weights aside.
                moved = (path for path, then in guesses.items() if _has_moved(path, then))
                outputs.update(path for path in moved if self._may_be_output(path))
                inputs |= guesses
        for parts in self._databases:  # one that changes under the function is its own memo
            database, then = next(iter(parts.items()))
            inputs[database] = then
            outputs.update(parts if any(starmap(_has_moved, parts.items())) else ())
        return {path: then for path, then in inputs.items() if path not in outputs}, outputs

    def _guesses(self, prefix: str, folder: _Folder, explained: set[str]) -> dict[str, Seen]:
        endings = tuple(
            ending
            for ending in (self._held.endings if folder.is_deep else ())
            if os.path.splitext(f"x{ending}")[1] not in explained
        )
        inner = (*self._folders, *map(os.path.abspath, self._held.joined))
        is_known = explained or any(
            path != prefix and path.startswith(prefix) for path in inner if folder.is_deep
        )
        if is_known and not endings:
            return {}
        endings = endings if is_known else ("",)
        found: dict[str, Seen] = {
            path: then for path, then in folder.inside.items() if path.endswith(endings)
        }
        others = (
            then
            for path, then in folder.inside.items()
            if path in found and not path.endswith(_NATIVE_SUFFIXES)
        )
        if (
            len(folder.inside) <= _MOST_FILES
            and sum(each.size for each in others if each) <= _MOST_BYTES
        ):
            return found if is_known else {folder.path: folder.listing} | found
        key = facts.key_of("tree", folder.path, "deep" if folder.is_deep else "", *endings)
        folder.summary = folder.summary or facts.digest(key)
        return {key: folder.summary}

    def _may_be_output(self, path: str) -> bool:
        return not path.endswith(_NATIVE_SUFFIXES) or self._held.may_write

    def _around(self, absolute: str) -> Iterator[_Folder]:
        parent = absolute
        while self._folders and (parent := parent.rpartition(os.sep)[0]):
            if folder := self._folders.get(parent + os.sep):
                yield folder


def _databases_in(folder: str) -> list[str]:
    """An object that holds the folder may have connected to these before the map."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [
            each.path for each in islice(entries, _MOST_FILES) if each.name.endswith(_DATABASES)
        ]
    return []


def _has_moved(path: str, then: Seen) -> bool:
    return not facts.is_fact(path) and stat_of(path) != then


def _prefix(folder: str) -> str:
    return os.path.join(os.path.abspath(folder), "")
