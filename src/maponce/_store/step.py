"""A step: one transform, and its runs on every input that it has had."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache as memoized
from pathlib import Path

from maponce._frozen import frozen
from maponce._platform import cached_property
from maponce._store import layout, locks, records
from maponce._store.layout import Cache
from maponce._store.pins import Pin
from maponce._store.records import Record
from maponce._store.run import Run

_STEPS_PER_CALL = 16
_OPEN_ATTEMPTS = 5


@frozen
class Step:
    cache: Cache
    key: str

    @cached_property
    def path(self) -> Path:
        return self.cache.steps / self.key

    @property
    def is_stateful(self) -> bool:
        return (self.path / layout.STATEFUL_MARK).exists()

    def mark_stateful(self) -> None:
        with suppress(OSError):
            (self.path / layout.STATEFUL_MARK).touch()

    def read_record(self) -> Record:
        """The content of step.json, which no hit depends on. Empty if it is damaged."""
        return records.read(self.path / layout.STEP_RECORD) or {}

    def runs_on(self, input_key: str) -> list[Run]:
        """Newest first."""
        folder = self.path / input_key
        runs = [
            Run(self.cache, folder / n) for n in layout.names_in(folder) if layout.RUN.fullmatch(n)
        ]
        return sorted(runs, key=lambda run: (run.number, run.path.name), reverse=True)

    def runs(self, skipped_inputs: Container[str] = ()) -> Iterator[Run]:
        """Those on the latest input first."""
        for input_key in newest_first(self.path, skipped_inputs):
            yield from self.runs_on(input_key)

    def open_run(
        self,
        input_key: str,
        step_record: Record,
        run_record: Record,
        *,
        private: bool,
        after: Run | None = None,
    ) -> tuple[Run, Pin]:
        """Join the newest run on this input, if it is shared and newer than `after`, or start one.

        The run may have been finished since the caller last looked.
        """
        with records.writing(self.path):
            for _ in range(_OPEN_ATTEMPTS):
                # `gc` may remove an empty folder between any two of these lines.
                with suppress(FileNotFoundError), locks.mutex(self.cache, input_key):
                    run = self._choose_run(input_key, private, after)
                    run.path.mkdir(parents=True, exist_ok=True)
                    if not run.record:
                        records.write(run.path / layout.RUN_RECORD, run_record)
                    if not self.read_record():
                        records.write(self.path / layout.STEP_RECORD, step_record)
                    run = Run(self.cache, run.path)
                    return run, run.pin()
            raise FileNotFoundError("its folders keep disappearing")

    def note_call(self, call: str) -> None:
        """List this step under the name of its function, for a later miss to compare with."""
        folder = self.cache.calls / call
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / self.key).touch()
            if len(os.listdir(folder)) > 2 * _STEPS_PER_CALL:
                for old in newest_first(folder)[_STEPS_PER_CALL:]:
                    (folder / old).unlink()

    def _choose_run(self, input_key: str, private: bool, after: Run | None) -> Run:
        runs = self.runs_on(input_key)
        is_open = runs and not runs[0].is_private and not runs[0].is_retired
        if is_open and not private and (after is None or runs[0].number > after.number):
            return runs[0]
        name = layout.run_name(runs[0].number + 1 if runs else 0, private=private)
        return Run(self.cache, self.path / input_key / name)


def all_steps(cache: Cache) -> list[Step]:
    return [Step(cache, key) for key in newest_first(cache.steps)]


def steps_of_call(cache: Cache, call: str) -> list[Step]:
    """Newest first."""
    return [Step(cache, key) for key in newest_first(cache.calls / call)[:_STEPS_PER_CALL]]


def runs_named(cache: Cache, fingerprint: str) -> list[Run]:
    runs = (run for step in all_steps(cache) for run in step.runs())
    names = fingerprint, fingerprint.rpartition("+")[0]  # a result with failures has a suffix
    return [run for run in runs if run.record.get("fingerprint") in names]


def newest_first(folder: Path, skipped: Container[str] = ()) -> list[str]:
    """The entries that are named by a digest."""
    times = {}
    wanted = (name for name in layout.names_in(folder) if name not in skipped)
    for name in filter(layout.DIGEST.fullmatch, wanted):
        with suppress(OSError):
            times[name] = os.stat(os.path.join(folder, name)).st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


def temporary_cache() -> Cache:
    """A cache for results that must not outlive this process."""
    return _temporary_cache(os.getpid())


@memoized
def _temporary_cache(pid: int) -> Cache:
    folder = tempfile.mkdtemp(prefix="maponce-")
    atexit.register(_remove_own_folder, folder, pid)
    return Cache(Path(folder))


def _remove_own_folder(folder: str, pid: int) -> None:
    if os.getpid() == pid:  # and not in a forked child
        shutil.rmtree(folder, ignore_errors=True)
