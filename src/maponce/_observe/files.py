"""The files that a run depends on: those held or read, less those that it writes."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType

from maponce._digest import FileStat, stat_of
from maponce._identity.code.footprint import Footprint
from maponce._identity.code.imports import sources_behind
from maponce._identity.inspect.distributions import SITE_FOLDERS
from maponce._identity.inspect.origin import STANDARD_LIBRARY
from maponce._messages import OWN_FOLDER
from maponce._observe import memos
from maponce._observe.charging import Charge, stack
from maponce._observe.folders import Folders, names_in
from maponce._observe.held_files import (
    Held,
    declared_paths,
    held_paths,
    is_missing_from_a_folder,
    mode_of,
    unheard_use,
)
from maponce._observe.rows.ledger import Ledger, Open
from maponce._platform import open_for_writing

# Past this many, each row names a file of its own, and checking them all would make hits slow.
MAX_FILES = 1000

_SYSTEM = (
    *("/proc/", "/sys/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/usr/lib", "/usr/bin/"),
    *("/usr/share/zoneinfo/", "/usr/share/locale/", "/usr/share/fonts/", "/usr/include/"),
    *("/System/", "/private/etc/", STANDARD_LIBRARY, OWN_FOLDER, sys.executable),
)
_LIBRARY_FOLDERS = (
    *(f"{os.sep}{name}{os.sep}" for name in (*SITE_FOLDERS, ".triton")),
    *("torchinductor_", ".dist-info", ".egg-info"),
)
# These list folders to find modules, not data.
_SEARCHERS = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "zipimport")
_OWN_LISTERS = ("maponce._identity", "maponce._observe")
_MAX_OUTPUTS = 100_000


class FileLog:
    """Sorts the file events of a run into inputs and outputs.

    An input keeps the stat that it had when it was first seen, so a change during the run shows.
    Paths are kept as they were spelled, and compared in their absolute form.
    """

    def __init__(self, footprint: Footprint, unwatched: Sequence[str], max_files: int) -> None:
        self._max_files = max_files
        ignored = (
            os.path.abspath(os.path.expanduser(path)) for path in (*unwatched, *footprint.ignored())
        )
        self._unwatched = tuple(path + os.sep for path in ignored)
        self._keepers = memos.keepers_of(footprint)
        self._kept: set[tuple[CodeType, object]] = set()
        self._unpickled: set[str] = set()
        self._being_imported: dict[str, Charge] = {}
        self._missing: dict[str, None] = {}
        self._reads_source = not footprint.mentions.isdisjoint(("getsource", "getsourcelines"))
        held = Held._make(
            list(filter(self._may_be_input, paths)) for paths in held_paths(footprint, max_files)
        )
        self._held = {path: stat_of(path) for path in held.files}
        self.held_folders = held.folders
        self._folders = Folders(held, unheard_use(footprint), max_files)
        self._declared = {path: stat_of(path) for path in declared_paths(footprint)}
        self._inherited = memos.read_earlier(footprint)
        self._held.update(self._inherited)
        self._read: dict[str, FileStat | None] = {}
        self._listed: dict[str, FileStat | None] = {}
        self._writable: set[str] = set()
        logs = open_for_writing() if any(self._held.values()) else set()
        self._written = {
            os.path.abspath(path) for path in self._held if os.path.realpath(path) in logs
        }
        self._touched: set[str] = set()  # folders in which something was written
        self._made: set[str] = set()
        self.ledger = Ledger(self._add_to_run)

    def read(self, path: str, charge: Charge) -> None:
        if path.endswith((".py", ".pyc")):
            if not self._reads_source and _called_from(charge.frame, ("linecache",), 4):
                return  # for a traceback or a warning
            path = _source_of(path)
        if path in self._read:
            self._keep(path, self._read[path], charge.frame)
        elif self.counts(path) and stat.S_ISREG(mode_of(path) or stat.S_IFREG):
            for spelling in (path, *self._folders.through_links(os.path.abspath(path))):
                self._note(spelling, charge)

    def _note(self, path: str, charge: Charge) -> None:
        found = stat_of(path)
        if not charge.calls:
            self._add_to_run(path, found)
        is_kept = self._keep(path, found, charge.frame)
        if charge.calls:
            self.ledger.note(charge.calls, Open(path, found, _site_of(charge.frame)), is_kept)

    def _add_to_run(self, path: str, found: FileStat | None) -> None:
        if os.path.isdir(path) or ("*" in path and not found):
            self._listed.setdefault(path, found)
            self._folders.enter(path)
        else:
            self._read.setdefault(path, found)
            self._folders.note_read(os.path.abspath(path))

    def counts(self, path: str) -> bool:
        """Whether a path may be an input: it is the user's, and the function did not write it."""
        return self._may_be_input(path) and not self._is_output(os.path.abspath(path))

    def unpickled(self, module: str, charge: Charge) -> None:
        """No code names the class of a pickled object, so its source files are inputs."""
        if module not in sys.modules:
            self._being_imported[module] = charge
        elif module not in self._unpickled:
            self._unpickled.add(module)
            for path in sources_behind(module):
                self.read(path, charge)

    def may_have_tested(self, cells: Iterable[object]) -> None:
        """A test for a file's existence raises no event, so look at the cells that it may get."""
        for path in cells:
            if len(self._missing) >= self._max_files:
                return
            if type(path) is str and is_missing_from_a_folder(path) and self._may_be_input(path):
                self._missing[path] = None

    def may_write(self, path: str, charge: Charge) -> None:
        if len(self._writable) < MAX_FILES:
            self._writable.add(path)
        self.read(path, charge._replace(calls=[]))

    def wrote(self, path: str) -> None:
        if len(self._written) >= _MAX_OUTPUTS:
            return
        absolute = os.path.abspath(path)
        spellings = [absolute, *map(os.path.abspath, self._folders.through_links(absolute))]
        self._touched.update(map(os.path.dirname, spellings))
        earlier = self._read.get(path) or self.ledger.first_seen.get(path)
        # A file whose earlier content was read has shaped the rows, and stays an input.
        if (earlier is None or not earlier.size) and not self._is_output(absolute):
            self._written.update(spellings)

    def listed(self, path: str, charge: Charge) -> None:
        """Record the listing of a folder, or the matches of a pattern."""
        if str(charge.frame.f_globals.get("__package__")).startswith(_OWN_LISTERS):
            return  # that is this log at work, or the hashing of an inner map
        if path in self._listed:
            self._keep(path, self._listed[path], charge.frame)
        elif self._may_be_input(path) and not _called_from(charge.frame, _SEARCHERS, 3):
            for spelling in (path, *self._folders.through_links(os.path.abspath(path) + os.sep)):
                self._note(spelling, charge._replace(calls=[]) if "*" in path else charge)

    def made_folder(self, path: str) -> None:
        absolute = os.path.abspath(path)
        self._touched.add(os.path.dirname(absolute))
        self._made.add(absolute)

    def inputs_and_outputs(self) -> tuple[dict[str, FileStat | None], frozenset[str]]:
        for module in list(self._being_imported):
            self.unpickled(module, self._being_imported.pop(module))
        for path in list(self._writable):
            if path in self._read and stat_of(path) != self._read[path]:
                self._written.add(os.path.abspath(path))
        seen, filled = self._folders.inputs_and_outputs(self._touched)
        seen |= self._missing | self._held | self._declared | self._listed | self._read
        outputs = {path for path in seen if self._is_output(os.path.abspath(path))}
        outputs -= {path for path in outputs if path in self._listed and self._is_left_empty(path)}
        outputs |= filled - seen.keys()
        inputs = {path: found for path, found in seen.items() if path not in outputs}
        written = list(self._written)[:MAX_FILES]
        relative = (os.path.relpath(path) for path in written if path.startswith(os.getcwd()))
        return inputs, frozenset({*outputs, *written, *relative})

    def _keep(self, path: str, found: FileStat | None, caller: FrameType) -> bool:
        """If a loader that keeps its result is running, make this an input of later maps too."""
        running = self._keepers and self._keepers & {frame.f_code for frame in stack(caller)}
        if not running:
            return False
        for place, files in [*self._folders.around(path).items(), (path, {path: found})]:
            if keepers := [code for code in running if (code, place) not in self._kept]:
                self._kept.update((code, place) for code in keepers)
                memos.remember_reads(keepers, files)
                self._held.update((each, files[each]) for each in files if each in self._inherited)
        return True

    def _is_left_empty(self, folder: str) -> bool:
        """Whether a folder was made only to be listed, as by `makedirs(inbox, exist_ok=True)`."""
        is_untouched = os.path.abspath(folder) not in self._touched
        return is_untouched and os.path.isdir(folder) and not names_in(folder)

    def _is_output(self, absolute: str) -> bool:
        if absolute in self._written:
            return True
        while self._made and (parent := os.path.dirname(absolute)) != absolute:
            if absolute in self._made:
                return True
            absolute = parent
        return False

    def _may_be_input(self, path: str) -> bool:
        inside = os.path.abspath(path) + os.sep
        if inside.startswith(_SYSTEM) or inside.startswith(self._unwatched):
            return False
        return not any(part in inside for part in _LIBRARY_FOLDERS)


def _site_of(frame: FrameType) -> int:
    """Stands for the chain of calls that led here. The engine has several ways to make a call."""
    theirs = (each for each in stack(frame) if not each.f_code.co_filename.startswith(OWN_FOLDER))
    return hash(tuple((id(each.f_code), each.f_lasti) for each in theirs))


def _called_from(caller: FrameType, packages: Sequence[str], depth: int) -> bool:
    names = (
        str(frame.f_globals.get("__name__"))
        for frame, _ in zip(stack(caller), range(depth), strict=False)
    )
    return any(name.partition(".")[0] in packages for name in names)


def _source_of(path: str) -> str:
    """A module that is imported while the function runs counts by its source."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) != "__pycache__":
        return path
    return os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
