"""The files that a run depends on: those held or read, less those that it writes."""

import os
import stat
import time
from collections.abc import Collection, Sequence
from itertools import islice
from types import FrameType

from maponce._digest import FileStat, stat_of
from maponce._identity.code.footprint import Footprint
from maponce._messages import OWN_FOLDER
from maponce._observe import facts
from maponce._observe.events.askers import Asker
from maponce._observe.events.charging import Charge, stack
from maponce._observe.facts import Seen
from maponce._observe.files.bounds import Bounds, Project
from maponce._observe.files.folders import Folders
from maponce._observe.files.held import declared_paths, files_named_in, held_paths, mode_of
from maponce._observe.files.programs import SCRIPT_SUFFIXES, Command, Scripts
from maponce._observe.keepers import Keepers, Keeping
from maponce._observe.listing import NEVER_DATA, names_in
from maponce._observe.rows.ledger import Ledger, Open
from maponce._platform import open_for_writing

_MOST_REPORTED = 1000  # outputs, and links
# A function that reads these gives other rows for a copy. A new mode or owner moves the ctime.
_FILE_TIMES = (
    *("getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"),
    *("st_mode", "st_uid", "st_gid", "W_OK", "X_OK"),
)
_ASK_FOR_LINKS = ("is_symlink", "islink", "readlink", "realpath", "resolve")


class FileLog:
    """Sorts the file events of a run into inputs and outputs.

    An input keeps the stat that it had when it was first seen, so a change during the run shows.
    Paths are kept as they were spelled, and compared in their absolute form. What a known call
    reads goes to the `ledger`, which hands back the files that belong to the whole run.
    """

    def __init__(
        self, footprint: Footprint, keepers: Keepers, texts: set[str], unwatched: Sequence[str]
    ) -> None:
        self._began = time.time_ns()
        self._keepers = keepers
        self.reads_times = not footprint.mentions.isdisjoint(_FILE_TIMES)
        self._may_be_input = Bounds([*unwatched, *footprint.ignored()]).include
        self.held = held_paths(footprint, texts, self._may_be_input)
        self.project = Project([*self.held.folders, *self.held.files])
        self.folders = Folders(self.held)
        self.ledger = Ledger(self._add_to_run, keepers.release)
        self._held = {
            path: stat_of(path) for path in (*self.held.files, *declared_paths(footprint))
        }
        self._logs = {found[:2] for path in open_for_writing() if (found := stat_of(path))}
        self._read: dict[str, FileStat | None] = {}
        self._listed: dict[str, FileStat | None] = {}
        self._tested: dict[str, Seen] = {}  # folders and links
        if not footprint.mentions.isdisjoint(_ASK_FOR_LINKS):  # no event shows that one is none
            paths = islice((*self.held.used_folders, *self.held.files), _MOST_REPORTED // 2)
            plain = (path for path in paths if not os.path.islink(path))
            self._tested = dict.fromkeys(facts.key_of("link", path) for path in plain)
        self._scripts = Scripts()
        self._writable: set[str] = set()
        self._written = {
            os.path.abspath(path) for path, found in self._held.items() if self._is_log(found)
        }
        self._touched: set[str] = set()  # folders in which something was written
        self._made: set[str] = set()

    def read(self, path: str, charge: Charge) -> None:
        if path in self._read:
            self._keep(path, self._read[path], charge.frame)
        elif self.counts(path) and stat.S_ISREG(mode_of(path) or stat.S_IFREG):
            self.folders.note_heard(absolute := os.path.abspath(path))
            for spelling in (path, *self.folders.through_links(absolute)):
                self._note(spelling, charge)
            for named in files_named_in(path) if self.held.reaches_native_code else ():
                self.tested(named, charge, Asker.LIBRARY)

    def tested(self, path: str, charge: Charge, asker: Asker) -> None:
        """Code asks whether a file exists, or its size, as a library does before a native read."""
        if not self.counts(path):
            return
        mode = mode_of(path)
        if asker is Asker.LIBRARY:
            is_data = stat.S_ISREG(mode) and not path.endswith(NEVER_DATA)
            if is_data and not self._is_log(stat_of(path)):
                self.read(path, charge)
        elif not stat.S_ISDIR(mode):
            if mode and not self._read.get(path, True) and "sleep" in charge.frame.f_code.co_names:
                del self._read[path]  # it was waited for
            if not self._is_log(stat_of(path)):
                self.read(path, charge)
            if not mode and not charge.calls and self.held.reaches_native_code:
                self._writable.add(path)  # as before a conversion that is skipped once it is done
        elif charge.calls and path not in self.held.folders:
            self._note(path, charge)
        elif (key := facts.key_of("folder", path)) not in self._tested:
            self._tested[key] = facts.digest(key)

    def ran(self, command: Command, charge: Charge) -> None:
        """A program may read what its scripts name, or else write it."""
        given = set(map(os.path.basename, command.words))
        for path in filter(
            self.counts, map(self.project.spelling_of, self._scripts.behind(command))
        ):
            is_read = path.endswith(SCRIPT_SUFFIXES) or os.path.basename(path) in given
            (self.read if is_read else self.may_write)(path, charge)

    def followed(self, link: str) -> None:
        """The function asks where a link leads. A row's own file counts by its content alone."""
        is_shared = os.path.isdir(link) or link in self._held
        if is_shared and len(self._tested) < _MOST_REPORTED and os.path.islink(link):
            key = facts.key_of("link", link)
            self._tested.setdefault(key, facts.digest(key))

    def may_write(self, path: str, charge: Charge) -> None:
        if len(self._writable) < _MOST_REPORTED:
            self._writable.add(path)
            charge = charge._replace(calls=[])
        self.read(path, charge)

    def wrote(self, path: str, *, is_removal: bool = False) -> None:
        absolute = os.path.abspath(path)
        spellings = [absolute, *map(os.path.abspath, self.folders.through_links(absolute))]
        self._touched.update(map(os.path.dirname, spellings))
        self.folders.note_heard(absolute)
        earlier = self._read.get(path) or self.ledger.first_seen.get(path)
        is_scratch = earlier and is_removal and earlier.mtime_ns >= self._began
        # A file whose earlier content was read has shaped the rows, and stays an input.
        if (not earlier or not earlier.size or is_scratch) and not self._is_output(absolute):
            self._written.update(spellings)

    def listed(self, path: str, charge: Charge) -> None:
        """Record the listing of a folder, or the matches of a pattern."""
        if path in self._listed:
            self._keep(path, self._listed[path], charge.frame)
        elif self._may_be_input(path):
            for spelling in (path, *self.folders.through_links(os.path.abspath(path) + os.sep)):
                self._note(spelling, charge._replace(calls=[]) if "*" in path else charge)

    def made_folder(self, path: str) -> None:
        absolute = os.path.abspath(path)
        self._touched.add(os.path.dirname(absolute))
        self._made.add(absolute)
        self.folders.note_heard(absolute)

    def counts(self, path: str) -> bool:
        """Whether a path may be an input: it is the user's, and the function did not write it."""
        return self._may_be_input(path) and not self._is_output(os.path.abspath(path))

    def known_beforehand(self) -> dict[str, Seen]:
        every = self._held | self._keepers.inherited
        return {
            key: seen for key, seen in every.items() if not self._is_output(os.path.abspath(key))
        }

    def inputs_and_outputs(
        self, of_rows: Collection[str]
    ) -> tuple[dict[str, Seen], frozenset[str]]:
        """Return both. `of_rows` holds a path for each way in which rows name files."""
        for path in list(self._writable):
            if path in self._read and stat_of(path) != self._read[path]:
                self._written.add(os.path.abspath(path))
                self._touched.add(os.path.dirname(os.path.abspath(path)))
        seen, filled = self.folders.inputs_and_outputs(self._touched, of_rows)
        seen |= self._held | self._keepers.inherited | self._tested | self._listed | self._read
        paths = (path for path in seen if not facts.is_fact(path))
        outputs = {path for path in paths if self._is_output(os.path.abspath(path))}
        outputs -= {path for path in outputs if path in self._listed and self._is_left_empty(path)}
        outputs |= filled - seen.keys()
        inputs = {path: found for path, found in seen.items() if path not in outputs}
        for path, found in list(inputs.items()) if self.reads_times else ():
            if isinstance(found, FileStat):
                inputs[facts.key_of("times", path)] = facts.digest_of_times(found)
        written = list(self._written)[:_MOST_REPORTED]
        relative = (os.path.relpath(path) for path in written if path.startswith(os.getcwd()))
        return inputs, frozenset({*outputs, *written, *relative})

    def _note(self, path: str, charge: Charge) -> None:
        found = stat_of(path)
        if not charge.calls:
            self._add_to_run(path, found)
        keeping = self._keep(path, found, charge.frame)
        if charge.calls:
            opened = Open(path, found, _site_of(charge.frame))
            self.ledger.note(charge.calls, opened, keeping is Keeping.ALL_RESULTS)

    def _add_to_run(self, path: str, found: FileStat | None) -> None:
        if os.path.isdir(path) or ("*" in path and not found):
            self._listed.setdefault(path, found)
            self.folders.enter(path, is_listed=True)
        else:
            self._read.setdefault(path, found)
            self.folders.note_read(os.path.abspath(path))

    def _keep(self, path: str, found: FileStat | None, caller: FrameType) -> Keeping:
        """If a loader that keeps its result is running, make this an input of later maps too."""
        if not self._keepers.keep({path: found}, caller):
            return Keeping.NOTHING
        return self._keepers.keep(self.folders.weights_around(path), caller)

    def _is_log(self, found: FileStat | None) -> bool:
        return found is not None and found[:2] in self._logs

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


def _site_of(frame: FrameType) -> int:
    """Stands for the chain of calls that led here. The engine has several ways to make a call."""
    theirs = (each for each in stack(frame) if not each.f_code.co_filename.startswith(OWN_FOLDER))
    return hash(tuple((id(each.f_code), each.f_lineno) for each in theirs))
