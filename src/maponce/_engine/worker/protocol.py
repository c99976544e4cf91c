"""What the scheduler and its workers say to each other."""

from collections.abc import Iterable
from dataclasses import field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from maponce._arrow.schema import Features
from maponce._engine.spec import Rows
from maponce._frozen import frozen, mutable
from maponce._store.failures import Failure
from maponce._store.part import Sealed


@frozen
class Task:
    rows: Rows  # to start on; empty to go on with the calls that are under way
    folder: Path
    claimant: str
    seconds: float = 0.0  # answer after about this long, leaving the rest
    follows: int = -1  # no row between this one and the task's first is missing
    commit: bool = False
    ends_stretch: bool = False  # no free row follows, so seal once all of these are done
    stop: bool = False  # give up the calls that are under way, and seal
    most_failed_rows: int = 1  # answer early at this many, since the map may have to end
    final_types: Features = field(default_factory=Features)

    def without_rows(self) -> "Task":
        return replace(self, rows=range(0))


@mutable
class Reply:
    started: int = 0  # how many of the task's rows the worker has taken on
    unsealed: int = 0  # rows that are done and still in the worker's hands
    under_way: range = range(0)  # holds the rows whose calls are running, or wait for a retry
    rows_per_second: float = 0.0
    sealed: list[Sealed] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    last_failure: BaseException | None = None  # to raise, should there be too many
    retries: int = 0
    has_answered: bool = False  # some call has succeeded
    returned: bool = False  # some call has returned something
    state: list[str] | None = None  # the user's objects that changed; None if not yet looked at
    state_since: int = 0  # the rows before this one were done before any such change
    watching_seconds: float = 0.0  # that a look for changed state takes, during which it is silent
    is_spent: bool = False  # it holds nothing, and its process had better be replaced
    was_terminated: bool = False  # SIGTERM came to it
    error: BaseException | None = None

    @property
    def holds_rows(self) -> bool:
        return bool(self.unsealed or self.under_way)


class Death(NamedTuple):
    cause: str  # such as "was killed by SIGKILL"
    timed_out: bool = False


class Pool(Protocol):
    """Workers, each in a numbered lane. A lane whose worker has died gets a new one."""

    def lanes(self, calls_left: int) -> Iterable[int]:
        """Those that may be given a task now."""

    def submit(self, lane: int, task: Task) -> None: ...
    def wait(self, seconds: float) -> list[tuple[int, Reply | Death]]: ...

    def interrupt(self, lane: int) -> None:
        """Ask a worker to break off the call that it is in, and to answer."""

    def dismiss(self, lane: int) -> None:
        """End a worker at once. Nothing more is heard of it."""

    def close(self) -> None: ...


def lane_tag(lane: int) -> str:
    """Marks the parts of one lane."""
    return f"{lane:06x}"
