"""Whole results, of maps and generators alike: finding one on the remote, and leaving one there."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from maponce._engine.sharing import transfers
from maponce._frozen import frozen
from maponce._platform import cached_property
from maponce._remote import download, entries
from maponce._remote.entries import Entry
from maponce._remote.remote import Remote
from maponce._remote.store import Listed
from maponce._remote.upkeep import Held, undoubted
from maponce._remote.upload import Upload
from maponce._results import row_files
from maponce._results.validity import Demands, Lookup, look_up, objections_to
from maponce._store import gc, layout, ledger, locks
from maponce._store.records import Record
from maponce._store.run import Run
from maponce._store.step import Step

# A miss reads no more entries than this: those on its own input, and then the latest.
MOST_ENTRIES = 256


@frozen
class Shelf:
    """What the remote holds of one step, as seen from one input."""

    remote: Remote
    step: Step
    input_key: str
    demands: Demands

    @cached_property
    def entries(self) -> list[Entry]:
        """The step's runs that a later forced run has not put in doubt, the latest first."""
        listed = self.remote.list_entries(f"{entries.RUNS}/{self.step.key}")
        nearest = sorted(listed, key=lambda item: f"/{self.input_key}-" not in item.name)
        forced = [run for run in self.step.runs() if run.record.get("forced")] if listed else []
        doubted_until = max(map(_started, forced), default=0.0)
        found = []
        for item, entry in self.remote.read_each(sorted(nearest[:MOST_ENTRIES], key=_age)):
            if not isinstance(entry, Entry):
                self.remote.complain(entry)
            elif item.written > doubted_until:
                found.append(Held(entry, [item]))
        return [held.entry for held in undoubted(found)]

    def results(self, fits: Callable[[Entry], bool] = lambda entry: False) -> Iterator[Entry]:
        """Yield each result that holds here, and is for this input or `fits` it.

        The first is the last one uploaded for this input, which is found with no listing.
        """
        latest = None
        with self.remote.forgiving():
            if self.remote.may_read:
                latest = self.remote.read(entries.result_name(self.step.key, self.input_key))
        if latest and self._holds(latest):
            yield latest
        for entry in self.entries if self.remote.may_read else ():
            is_other = not latest or entry.name != latest.name
            if (
                is_other
                and (entry.input_key == self.input_key or fits(entry))
                and self._holds(entry)
            ):
                yield entry

    def _holds(self, entry: Entry) -> bool:
        """Whether a result would be valid here. None of its rows is downloaded to find out."""
        manifest, cache = entry.manifest, self.step.cache
        if (
            not self.remote.may_read
            or manifest is None
            or objections_to(cache, manifest, self.demands)
        ):
            return False
        if not manifest.names_files:
            return True
        with self.remote.forgiving():
            keys = download.fetch_keys(self.remote, entry.files, None, lambda size: None)
            ledgers = (frame.open() for data in keys for frame in ledger.frames_in(data))
            lists = [found.files for found in ledgers if found and found.files is not None]
            return not row_files.changes(cache, pa.chunked_array(lists, row_files.TYPE))
        return False

    def fetch(self, entry: Entry, local: Lookup, step_record: Record, run_record: Record) -> Lookup:
        """Download a result, and look again."""
        run, pin = self.step.open_run(
            self.input_key, step_record, run_record, private=False, after=local.outdated
        )
        with self.remote.forgiving():
            transfers.receive(self.remote, entry, run)
        found = look_up(self.step, self.input_key, self.demands)
        del pin
        if found.hit:
            gc.make_room(found.hit.run)
        elif not any(layout.is_work(name) for name in run.names()):
            gc.remove_if_unused(run)  # or it would pass for a map that broke off
        return found


def share(
    upload: Upload, *, is_new: bool, input_digest: Callable[[], str | None] = lambda: None
) -> None:
    """Upload a finished run, unless it has been on the remote or another rank sends it."""
    remote, run = upload.remote, upload.run
    if not remote.may_write or remote.has_marked(run) or run.is_retired:
        return
    with locks.turn(run.path), remote.forgiving("write"):
        if remote.has_marked(run) or (not is_new and upload.is_needless()):
            remote.mark(run)
        else:
            transfers.send(upload, input_digest())


def _started(run: Run) -> float:
    try:
        return (run.path / layout.RUN_RECORD).stat().st_mtime
    except OSError:
        return 0.0


def _age(item: Listed) -> float:
    return -item.written
