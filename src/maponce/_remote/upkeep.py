"""Removing things from the remote, for `maponce gc --remote` and `maponce rm --remote`.

Entries go before their blobs, so a reader sees a whole run or none. One that is overtaken in
mid-download finds a blob missing, which is a miss.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from maponce import _drafts
from maponce._remote import blobs, entries
from maponce._remote.entries import Entry, TooNew
from maponce._remote.remote import Remote
from maponce._remote.store import Listed
from maponce._store.gc.purge import SourcePath

# A blob that no entry names may belong to an upload that is under way.
UPLOAD_GRACE_S = 24 * 3600


@dataclass
class Held:
    """One run on the remote, with each object that holds its entry."""

    entry: Entry
    objects: list[Listed] = field(default_factory=list)

    @property
    def written(self) -> float:
        return max(item.written for item in self.objects)


@dataclass
class Removal:
    runs: list[Held]
    freed_bytes: int
    kept_bytes: int


class Inventory:
    """The entries of a remote, the oldest first. Those signed with any key, or none, count."""

    def __init__(self, remote: Remote, *, checks_signatures: bool = False) -> None:
        self._remote = remote
        self.unusable: list[tuple[Listed, str]] = []
        self.too_new: list[Listed] = []
        remote.check()
        listed = [*remote.list_entries(entries.RUNS), *remote.list_entries(entries.RESULTS)]
        held: dict[str, Held] = {}
        for item, entry in remote.read_each(listed, checks_signatures=checks_signatures):
            if isinstance(entry, Entry):
                held.setdefault(entry.name, Held(entry)).objects.append(item)
            elif isinstance(entry, TooNew):
                self.too_new.append(item)
            else:
                self.unusable.append((item, str(entry)))
        self.runs = sorted(held.values(), key=lambda run: run.written)

    def collect(
        self,
        *,
        max_bytes: int | None = None,
        older_than_s: float | None = None,
        dry_run: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> Removal:
        """Remove what is damaged, overtaken or too old, and then the oldest, down to a size."""
        tally = _Tally(self, self._list_blobs())
        tally.drop_strays(before=clock() - UPLOAD_GRACE_S)
        finished = {_input_of(run.entry): run.written for run in self.runs if run.entry.manifest}
        for run in self.runs:
            is_old = older_than_s is not None and clock() - run.written > older_than_s
            is_overtaken = not run.entry.manifest and (
                run.written <= finished.get(_input_of(run.entry), 0)
            )
            if is_old or is_overtaken:
                tally.drop(run)
        for run in self.runs:
            if max_bytes is not None and tally.kept_bytes > max_bytes:
                tally.drop(run)
        return self._carry_out(tally, dry_run)

    def purge(self, fingerprints: Collection[str], *, dry_run: bool) -> Removal:
        """Remove each run with one of these origins, and all stray blobs: any may hold its rows."""
        tally = _Tally(self, self._list_blobs())
        tally.drop_strays(before=float("inf"))
        for run in self.runs:
            if not set(run.entry.origins).isdisjoint(fingerprints):
                tally.drop(run)
        return self._carry_out(tally, dry_run)

    def _list_blobs(self) -> list[Listed]:
        return [
            item
            for item in self._remote.store.list(blobs.FOLDER)
            if blobs.NAME.fullmatch(item.name) or _drafts.NAME.fullmatch(item.name.split("/")[-1])
        ]

    def _carry_out(self, tally: "_Tally", dry_run: bool) -> Removal:
        for items in () if dry_run else (tally.entries, tally.blobs):
            self._remote.store.remove(item.name for item in items)
        freed = sum(item.size for item in (*tally.entries, *tally.blobs))
        return Removal(list(tally.runs.values()), freed, tally.kept_bytes)


def undoubted(latest_first: Iterable[Held]) -> Iterator[Held]:
    """As in the local cache, a forced run puts its step's earlier runs in doubt."""
    doubted: set[str] = set()
    for held in latest_first:
        if held.entry.run_record.get("forced"):
            doubted.add(held.entry.step_key)
        elif held.entry.step_key in doubted:
            continue
        yield held


def versions_of(shared: Iterable[Entry], source: SourcePath) -> set[str]:
    """Return the fingerprint of everything in these entries that was read from a source."""
    found: set[str] = set()
    for entry in shared:
        notes = (note.with_paths_here() for note in entry.sources)
        found.update(note.fingerprint for note in notes if source.is_among(note.paths))
        if entry.manifest and source.is_among(entry.manifest.files):
            found.add(entry.fingerprint)
    return found


class _Tally:
    """What is to go. A blob goes with the last run that names it."""

    def __init__(self, inventory: Inventory, stored: list[Listed]) -> None:
        self._inventory = inventory
        self._stored = {item.name: item for item in stored}
        self._holders = Counter(name for run in inventory.runs for name in _blob_names(run))
        self.runs: dict[str, Held] = {}
        self.entries = [item for item, _ in inventory.unusable]
        self.blobs: list[Listed] = []
        records = [item for run in inventory.runs for item in run.objects]
        self.kept_bytes = sum(item.size for item in (*stored, *records, *inventory.too_new))

    def drop(self, run: Held) -> None:
        if run.entry.name not in self.runs:
            self.runs[run.entry.name] = run
            self.entries += run.objects
            self.kept_bytes -= sum(item.size for item in run.objects)
            self._holders.subtract(names := _blob_names(run))
            self._drop_blobs([name for name in names if not self._holders[name]])

    def drop_strays(self, *, before: float) -> None:
        if not self._inventory.too_new:  # else they may be the blobs of those entries
            old = (item.name for item in self._stored.values() if item.written < before)
            self._drop_blobs([name for name in old if name not in self._holders])

    def _drop_blobs(self, names: list[str]) -> None:
        dropped = [self._stored.pop(name) for name in names if name in self._stored]
        self.blobs += dropped
        self.kept_bytes -= sum(item.size for item in dropped)


def _blob_names(run: Held) -> set[str]:
    return {blob.name for blob in run.entry.blobs}


def _input_of(entry: Entry) -> tuple[str, str]:
    return entry.step_key, entry.input_key
