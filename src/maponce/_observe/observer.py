"""Watch a function while it runs, for what no fingerprint can know beforehand."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from maponce._digest import FileStat
from maponce._identity.identity import Identity
from maponce._observe import audit, charging
from maponce._observe.files import MAX_FILES, FileLog
from maponce._observe.folders import is_empty
from maponce._observe.held_files import tests_existence
from maponce._observe.memos import set_up
from maponce._observe.randomness import GlobalGenerators
from maponce._observe.rows.recorder import Recorder
from maponce._observe.rows.templates import Templates
from maponce._observe.state import watch_of

_FILE_TIMES = ("getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns")


@dataclass(frozen=True)
class Observation:
    """What a function has touched since its observer was made."""

    changed: tuple[str, ...]  # the user's objects and bindings that the function changed
    files: dict[str, FileStat | None]  # its inputs, as first seen; None for one that is absent
    written: frozenset[str]
    drew_random: str | None  # the module whose global generator it drew from


class Observer:
    """Watches one function for the files, state and randomness that it touches.

    Enter it around calls of the function, in the process that makes them. It may be entered many
    times, and what it has seen only grows.
    """

    def __init__(
        self, identity: Identity, *, unwatched: Sequence[str] = (), max_files: int = MAX_FILES
    ) -> None:
        self._identity = identity
        self._watch = watch_of(identity)
        self._files = FileLog(identity.footprint, unwatched, max_files)
        self._generators = GlobalGenerators(identity.footprint)
        self._is_set_up = False
        self._tests_existence = tests_existence(identity.footprint)
        footprint = identity.footprint
        code = frozenset(function.__code__ for function in footprint.functions())
        self._account = charging.Account(self._files, code, footprint.holds_whole)
        empty = {os.path.normpath(each) for each in self._files.held_folders if is_empty(each)}
        self._recorder = Recorder(
            self._files.ledger,
            Templates(self._files.held_folders, footprint.strings(), self._tests_existence),
            counts=self._files.counts,
            was_empty=empty.__contains__,
            reads_times=not footprint.mentions.isdisjoint(_FILE_TIMES),
        )
        audit.install()

    def __enter__(self) -> Self:
        charging.enter(self._account)
        if not self._is_set_up:
            try:
                if set_up(self._identity.footprint):
                    self._watch = watch_of(self._identity, anew=True)
            except BaseException:
                self.__exit__()
                raise
            self._is_set_up = True
        return self

    def __exit__(self, *_error: object) -> None:
        charging.leave(self._account)
        self._watch.note_loads()

    def note_columns(self, columns: Iterable[object]) -> None:
        """Look for paths of absent files in the decoded columns that the function was given."""
        for cells in columns if self._tests_existence else ():
            if type(cells) is list:
                self._files.may_have_tested(cells)

    def files_of(
        self,
        rows: range | NDArray[np.int64],
        cells: Mapping[str, pa.Array | pa.ChunkedArray],
        rows_per_call: int | NDArray[np.int64],
    ) -> pa.ListArray | None:
        """Return the files of each row of some finished calls, or None if they have none.

        `cells` are the columns that the calls read. Call this before `report`, since a file that
        one call opened may turn out to be an input of the whole run.
        """
        return self._recorder.files_of(rows, cells, rows_per_call, self._account.busy_since())

    def report(self) -> Observation:
        """Return all that has been seen so far."""
        drew_random = self._generators.drawn_from()
        changed = self._watch.mutations()
        return Observation(changed, *self._files.inputs_and_outputs(), drew_random)
