"""The points at which a map turns to the team's cache, for a machine that has none."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from maponce._engine.workspace import Workspace
from maponce._results.validity import Lookup
from maponce._store.run import Run


class Offer(NamedTuple):
    """What the remote would supply."""

    rows: int = 0
    size: int = 0  # in bytes
    is_result: bool = False


class Alone:
    """In the order of a miss. `Team` says what each does with a remote."""

    def look_up(self, local: Lookup) -> Lookup:
        return local

    def borrow(self, workspace: Workspace) -> None:
        pass

    def uploading(self, workspace: Workspace) -> AbstractContextManager[None]:
        return nullcontext()

    def share(self, run: Run, *, is_new: bool) -> None:
        pass

    def offer(self) -> Offer:
        return Offer()
