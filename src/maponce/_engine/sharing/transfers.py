"""Whole runs going up and coming down, with a progress bar, and by one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from maponce._engine.progress import Progress
from maponce._remote import download
from maponce._remote.blobs import Advance
from maponce._remote.entries import Entry
from maponce._remote.remote import Remote
from maponce._remote.upload import Upload
from maponce._store import locks
from maponce._store.run import Run
from maponce._view.subject import lineage_of

_QUIET_SECONDS = 0.5


def send(remote: Remote, run: Run) -> Entry | None:
    upload = Upload(remote, run)
    with showing(f"upload {lineage_of(run.record)[-1]}", upload.size()) as advance:
        return upload.send(advance)


def receive(remote: Remote, entry: Entry, run: Run) -> None:
    """Fill an open run from a finished entry, unless another process finishes it first."""
    with locks.turn(run.path):
        if not run.is_finished:
            with showing(f"download {entry.link}", entry.size) as advance:
                download.install(remote, entry, run, advance)


@contextmanager
def showing(title: str, total_bytes: int) -> Iterator[Advance]:
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress.show(done)

    with Progress(title, total_bytes, delay=_QUIET_SECONDS, unit="B") as progress:
        yield advance
