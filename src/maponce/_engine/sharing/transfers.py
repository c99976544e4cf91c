"""Whole runs going up and coming down, with a progress bar, and by one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from maponce._engine.progress import Progress
from maponce._remote import download
from maponce._remote.blobs import Advance
from maponce._remote.entries import Entry
from maponce._remote.remote import Remote
from maponce._remote.upload import Upload
from maponce._store import gc, locks
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.step import Step
from maponce._view.subject import lineage_of

_QUIET_SECONDS = 0.5


def send(upload: Upload, input_digest: str | None = None) -> Entry | None:
    links = lineage_of(upload.run.record)
    if not links:  # its record is damaged
        return None
    with showing(f"upload {links[-1]}", upload.size()) as advance:
        return upload.send(advance, input_digest)


def pull(remote: Remote, entry: Entry, cache: Cache) -> None:
    """Store an entry as it is, under the input that it was made for."""
    step = Step(cache, entry.step_key)
    finished = next((run for run in step.runs_on(entry.input_key) if run.is_finished), None)
    run, _pin = step.open_run(
        entry.input_key, entry.step_record, entry.run_record, private=False, after=finished
    )
    receive(remote, entry, run)
    gc.make_room(run)


def receive(remote: Remote, entry: Entry, run: Run) -> None:
    """Fill an open run from an entry, unless another process finishes it first."""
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
