"""Which remote pieces would answer rows that are missing, told from their keys alone."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._engine.plan import Plan
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.reuse.judge import Judge
from maponce._engine.reuse.search import Search
from maponce._engine.sharing import transfers
from maponce._frozen import unique
from maponce._platform import cached_property
from maponce._remote import blobs, download
from maponce._remote.download import Choice
from maponce._remote.entries import Entry, File
from maponce._remote.remote import Remote
from maponce._store import ledger
from maponce._store.contents import DataFile, FiledPiece, data_files
from maponce._store.run import Run
from maponce._store.shard import Stored

# Keys take about 16 bytes a row. A miss fetches this much of them, and more for each missing row.
_KEY_BYTES, _KEY_BYTES_PER_ROW = 256 << 20, 256
_MOST_RUNS_AT_ONCE = 32


class Wanted(NamedTuple):
    """What to fetch of one entry."""

    entry: Entry
    choices: list[Choice]
    keys: list[pa.Buffer]

    @property
    def size(self) -> int:
        return sum(choice.size for choice in self.choices)


@unique
class _Outline(DataFile):
    """A remote file with its ledgers and without its data, which is taken to be sound."""

    file: File
    keys: pa.Buffer

    @cached_property
    def pieces(self) -> list[FiledPiece]:
        starts, nothing = download.first_rows(self.file), pa.record_batch({})
        return [
            FiledPiece(self, Stored(nothing, frame.piece, 0), frame, starts[frame.piece.id])
            for frame in ledger.frames_in(self.keys)
            if frame.piece.id in starts
        ]

    @cached_property
    def features(self) -> Features:
        return Features(self.file.features)

    @cached_property
    def is_sound(self) -> bool:
        return True


class Preview:
    """The search of a miss, tried out on a copy of its coverage."""

    def __init__(self, remote: Remote, plan: Plan, coverage: Coverage) -> None:
        self._remote, self._plan = remote, plan
        self.coverage = coverage.copy()
        self._outlines: dict[Run, list[_Outline]] = {}
        self._entries: dict[Run, Entry] = {}

    def wanted_of(self, entries: Iterable[Entry]) -> list[Wanted]:
        """Those that come first are preferred, and keys are fetched only while rows are missing."""
        plan = self._plan
        judge = Judge(plan.job, plan.demands)
        search = Search(plan.job, plan.input_key, judge, self.coverage, self._outlines.__getitem__)
        waiting, count = list(self._with_new_files(entries)), 1
        while waiting and not self.coverage.is_complete and self._remote.may_read:
            search.borrow_from([run for some in waiting[:count] if (run := self._outline(*some))])
            waiting, count = waiting[count:], min(4 * count, _MOST_RUNS_AT_ONCE)
        used = {(f.file, f.piece.id) for f, _ in self.coverage.stock.usage(self.coverage.loans)}
        found = []
        for run, outlines in self._outlines.items():
            wanted = Wanted(self._entries[run], [], [])
            for outline in outlines:
                if pieces := [p for p in outline.file.pieces if (outline, p.id) in used]:
                    wanted.choices.append(Choice(outline.file, pieces))
                    wanted.keys.append(outline.keys)
            found += [wanted] if wanted.choices else []
        return found

    def _with_new_files(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, list[File]]]:
        """Leave out the shards that are here, and those that an earlier entry has too."""
        seen = {
            file.checksum
            for run in self._plan.step.runs()
            for file in data_files(run)
            if file.is_sound
        }
        missing = self.coverage.total - self.coverage.answered
        budget = _KEY_BYTES + _KEY_BYTES_PER_ROW * missing
        for entry in entries:
            files = [file for file in entry.files if file.keys and file.checksum not in seen]
            size = sum(blobs.size_of(file.keys) for file in files)
            if files and (size <= budget or entry.input_key == self._plan.input_key):
                budget -= size
                seen.update(file.checksum for file in files if file.checksum)
                yield entry, files

    def _outline(self, entry: Entry, files: list[File]) -> Run | None:
        """Fetch an entry's keys, and return a run that stands for it and is not on disk."""
        run = Run(self._plan.step.cache, Path(self._plan.step.path, entry.input_key, entry.id))
        size = sum(blobs.size_of(file.keys) for file in files)
        with self._remote.forgiving(), transfers.showing(f"keys of {entry.link}", size) as advance:
            if self._remote.may_read:
                keys = download.fetch_keys(self._remote, files, None, advance)
                self._entries[run] = entry
                self._outlines[run] = [
                    _Outline(run, "", file.first_row, file.checksum, file, its_keys)
                    for file, its_keys in zip(files, keys, strict=True)
                ]
                return run
        return None
