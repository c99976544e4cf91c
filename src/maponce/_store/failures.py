"""Failure logs: the calls that gave no answer, a record to a line."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from maponce import _drafts
from maponce._store import layout, records
from maponce._store.run import Run

_SUMMARY_CHARACTERS = 500


class Failure(NamedTuple):
    rows: list[int]  # of the input
    error: str  # the name of the exception's class
    message: str
    traceback: str

    @property
    def summary(self) -> str:
        return f"{self.error}: {self.message[:_SUMMARY_CHARACTERS]}"


def append(path: Path, failures: Iterable[Failure]) -> None:
    with records.writing(path.parent), path.open("ab") as log:
        log.write(_lines(failures))


def write(path: Path, failures: Iterable[Failure]) -> None:
    with records.writing(path.parent), _drafts.replacing(path) as draft:
        draft.write_bytes(_lines(failures))


def _lines(failures: Iterable[Failure]) -> bytes:
    return b"".join(records.pack(failure._asdict()) + b"\n" for failure in failures)


def of_run(run: Run) -> list[Failure]:
    """Those of its result, or else all that have been logged in it, which may overlap."""
    if manifest := run.read_manifest():
        return read(run.path / manifest.failures)[0] if manifest.failures else []
    logs = filter(layout.FAILURES.fullmatch, run.names())
    return [failure for name in logs for failure in read(run.path / name)[0]]


def read(path: Path, offset: int = 0) -> tuple[list[Failure], int]:
    """The sound records from an offset on, and the offset after the last whole line."""
    try:
        with path.open("rb") as log:
            log.seek(offset)
            lines, newline, _ = log.read().rpartition(b"\n")
    except OSError:
        return [], offset
    found = filter(None, map(records.unpack_if_known, lines.splitlines()))
    failures = [Failure(*(record[name] for name in Failure._fields)) for record in found]
    return failures, offset + len(lines) + len(newline)
