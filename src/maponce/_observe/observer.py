"""Watch a function while it runs, for what no fingerprint can know beforehand."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from maponce._frozen import frozen
from maponce._identity.identity import Identity
from maponce._observe import audit
from maponce._observe.events import charging, taps
from maponce._observe.facts import Seen, is_about_files
from maponce._observe.files.log import FileLog
from maponce._observe.files.sources import Sources
from maponce._observe.keepers import Keepers
from maponce._observe.memos import set_up
from maponce._observe.randomness import GlobalGenerators
from maponce._observe.rows.recorder import Reconcile, Recorder
from maponce._observe.state import watch_of
from maponce._observe.surroundings import FactLog
from maponce._observe.texts import texts_used_by


@frozen
class Observation:
    """What a function has touched since its observer was made."""

    changed: tuple[str, ...]  # the user's objects and bindings that the function changed
    files: dict[str, Seen]  # its inputs, files and facts, as first seen; None if absent
    written: frozenset[str]
    drew_random: str | None  # the module whose global generator it drew from


class Observer:
    """Watches one function for the files, state and randomness that it touches.

    Enter it around calls of the function, in the process that makes them. It may be entered many
    times, and what it has seen only grows.
    """

    def __init__(
        self,
        identity: Identity,
        *,
        unwatched: Sequence[str] = (),
        is_named: bool = False,
        reconcile: Reconcile | None = None,
    ) -> None:
        """A result that the user has named depends on files, but on no variable or package."""
        footprint, self._identity, self._is_named = identity.footprint, identity, is_named
        self._watch = watch_of(identity)
        self._generators = GlobalGenerators(footprint)
        self._is_set_up = False
        keepers, texts = Keepers(footprint), texts_used_by(footprint)
        files = FileLog(footprint, keepers, texts, unwatched)
        self._logs = audit.Listener(
            files, Sources(footprint, files), FactLog(footprint, keepers, texts)
        )
        code = frozenset(function.__code__ for function in footprint.functions())
        self._account = charging.Account(self._logs, code, footprint.holds_whole)
        self._recorder = Recorder(footprint, files, texts, reconcile)
        audit.install()

    @property
    def awaits_loads(self) -> bool:
        """Whether to leave after one call, to see what it loads before others change it."""
        return self._watch.awaits_loads

    @property
    def held_files(self) -> dict[str, Seen]:
        """The inputs that are known before the function runs."""
        return self._logs.files.known_beforehand()

    def __enter__(self) -> Self:
        charging.enter(self._account)
        taps.update()
        if not self._is_set_up:
            try:
                if set_up(self._identity.footprint):
                    self._watch = watch_of(self._identity, anew=True)
            except BaseException:
                self._leave()
                raise
            self._is_set_up = True
        return self

    def __exit__(self, *_error: object) -> None:
        self._leave()
        self._watch.note_loads()

    def set_up(self) -> None:
        """Run `setup=` now, and not as a part of the first call."""
        self.__enter__()
        self._leave()

    def _leave(self) -> None:
        charging.leave(self._account)
        taps.update()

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

    def note_outputs(self, columns: list[pa.Array]) -> None:
        """Look at what some calls have returned. Call this before `report`."""
        self._logs.facts.outputs(columns)

    def report(self) -> Observation:
        """Return all that has been seen so far."""
        drew_random = self._generators.drawn_from()
        changed = self._watch.mutations()
        self._logs.sources.catch_up()
        inputs, outputs = self._logs.files.inputs_and_outputs(self._recorder.examples)
        inputs |= self._logs.facts.inputs()
        if self._is_named:
            inputs = {key: seen for key, seen in inputs.items() if is_about_files(key)}
        return Observation(changed, inputs, outputs, drew_random)
