"""What the scheduler and its workers say to each other."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from maponce._arrow.schema import Features


@dataclass(frozen=True)
class Task:
    rows: range  # follows the worker's unsealed rows, if it has any; empty to have them sealed
    folder: Path
    claimant: str
    seconds: float = 0.0  # answer after about this long, leaving the rest
    commit: bool = False
    ends_stretch: bool = False  # no free row follows, so seal once all of these are done
    final_types: Features = field(default_factory=Features)


class Sealed(NamedTuple):
    """A part that is complete, and only needs its name."""

    part: Path
    span: range
    checksum: str


@dataclass
class Reply:
    unsealed: range = range(0)  # rows that are done and still in the worker's hands
    promised: int = 0  # calls are under way up to this row
    rows_per_second: float = 0.0
    sealed: list[Sealed] = field(default_factory=list)
    state: list[str] | None = None  # the user's objects that changed; None if not yet looked at
    returned: bool = False  # some call has returned something
    error: BaseException | None = None


class Death(NamedTuple):
    cause: str  # such as "was killed by SIGKILL"


class Pool(Protocol):
    """Workers, each in a numbered lane. A lane whose worker has died gets a new one."""

    def lanes(self) -> Iterable[int]: ...
    def submit(self, lane: int, task: Task) -> None: ...
    def wait(self, seconds: float) -> list[tuple[int, Reply | Death]]: ...
    def close(self) -> None: ...


def lane_tag(lane: int) -> str:
    """Marks the parts of one lane."""
    return f"{lane:06x}"
