"""Watch a function while it runs, for what no fingerprint can know beforehand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from maponce._digest import FileStat
from maponce._identity.identity import Identity
from maponce._observe import audit
from maponce._observe.files import MAX_FILES, FileLog
from maponce._observe.held_files import tests_existence
from maponce._observe.memos import set_up
from maponce._observe.randomness import GlobalGenerators
from maponce._observe.state import watch_of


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
        audit.install()

    def __enter__(self) -> Self:
        audit.listeners.append(self._files)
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
        if self._files in audit.listeners:
            audit.listeners.remove(self._files)
        self._watch.note_loads()

    def note_columns(self, columns: Iterable[object]) -> None:
        """Look for paths of absent files in the decoded columns that the function was given."""
        for cells in columns if self._tests_existence else ():
            if type(cells) is list:
                self._files.may_have_tested(cells)

    def report(self) -> Observation:
        """Return all that has been seen so far."""
        drew_random = self._generators.drawn_from()
        changed = self._watch.mutations()
        return Observation(changed, *self._files.inputs_and_outputs(), drew_random)
