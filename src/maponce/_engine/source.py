"""Runs that one producer writes from start to end: a loaded file, a generator, a cast."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from maponce._arrow.gather import combine
from maponce._arrow.schema import Features
from maponce._digest import HASH_EPOCH, FileStat, digest_of, random_digest
from maponce._engine import tuning
from maponce._engine.progress import Progress
from maponce._frozen import frozen
from maponce._memory import keep_freed_memory
from maponce._messages import warn
from maponce._results.result import Result
from maponce._results.validity import Lookup, look_up
from maponce._store import gc, layout, origins, records
from maponce._store.claims import Claims
from maponce._store.digests import content_digest
from maponce._store.layout import Cache
from maponce._store.manifest import Manifest, ShardEntry
from maponce._store.part import Sealed
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce._store.shard import NewFile, Piece, ShardWriter
from maponce._store.step import Step
from maponce._view.storage import FileRef, Files
from maponce._view.subject import LineageStep, lineage_record
from maponce._view.table import Table
from maponce.exceptions import CacheError, DatasetGenerationError, FingerprintWarning

Produce: TypeAlias = Callable[[], Iterable[pa.RecordBatch | pa.Table]]

_POLL_SECONDS = 0.05
_MOST_LOST_RESULTS = 3  # each is all of the work done again
_MOST_TURNS = 100  # most end at no cost, with another process's result that does not hold here
_QUIET_LOAD_SECONDS = 0.5  # or a folder of small files would draw a bar for each
_ENOUGH_BYTES = 2 << 20
_ENOUGH_BYTES_PER_COLUMN = 64 << 10
_EVERYTHING = range(1)


class Source(NamedTuple):
    table: Table
    fingerprint: str
    remarks: Sequence[Any] = ()  # what its reader had to say about the file


class Reader(Protocol):
    """Reads one file. Its `revision` rises when a fix may change the rows of some files."""

    revision: int

    def tables(self) -> Iterable[pa.Table]: ...

    def agrees_with(self, stored: Table) -> bool:
        """Whether it gives the rows that an earlier revision stored."""

    def remarks(self) -> Sequence[Any]:
        """What is to be said about the file, in a form that JSON can hold."""


class StartOver(Exception):
    """Raised by a producer to have what it wrote dropped, and to be called again."""


class Review(NamedTuple):
    """What is known only once the producer has ended."""

    keep: bool = True
    files: dict[str, str | None] | None = None  # outside inputs


@frozen
class Production:
    step: Step
    input_key: str
    lineage: tuple[LineageStep, ...]  # ends with this step
    produce: Produce
    review: Callable[[], Review] = Review
    force: bool = False

    def table(self) -> Table:
        return self.result().table()

    def result(self) -> Result:
        """The cached result, or else a new one. Of several processes, one produces it."""
        lost = 0
        for _ in range(_MOST_TURNS):
            runs = self.step.runs_on(self.input_key)
            found = Lookup() if self.force else look_up(self.step, self.input_key)
            if found.hit:
                return found.hit
            run, pin = self.step.open_run(
                self.input_key,
                *records_of(self.lineage),
                private=self.force,
                after=found.outdated,
            )
            with Claims(run) as claims:
                if not _wait_for_turn(claims):
                    continue
                if result := self._write(run, pin, claims.claimant):
                    for older in runs if self.force else ():
                        older.retire()
                    gc.make_room(result.run)
                    return result
            if (lost := lost + 1) == _MOST_LOST_RESULTS:
                break
        raise CacheError(
            f"{self.lineage[-1]} was stored in {run.path}, but cannot be read back. Check the "
            "disk and the memory limits, or set MAPONCE_CACHE_DIR to another folder"
        )

    def _write(self, run: Run, pin: Pin, claimant: str) -> Result | None:
        part, fingerprint = run.path / layout.part_name(0, claimant), self.lineage[-1].fingerprint
        began = time.monotonic()
        keep_freed_memory()
        try:
            writer, rows = self._fill(part)
            with records.writing(part):
                checksum = writer.finish()
            review = self.review()
            if not review.keep:
                run, pin = self.step.open_run(self.input_key, {}, run.record, private=True)
                pin.at_end(run.delete_unless_shared)
            shard = run.seal(fingerprint, Sealed(part, _EVERYTHING, checksum))
        finally:
            with suppress(OSError):
                part.unlink()
        if shard is None:
            return None
        entry = ShardEntry(shard.name, 0, 1, rows, writer.size, checksum)
        manifest = Manifest(
            [entry], writer.features, list(writer.features), rows, review.files or {}
        )
        is_costly = time.monotonic() - began > tuning.SYNC_AFTER_SECONDS
        published = run.publish(fingerprint, manifest, sync=is_costly) if review.keep else manifest
        return Result.open(run, published, pin) if published else None

    def _fill(self, part: Path) -> tuple[ShardWriter, int]:
        last = self.lineage[-1]
        delay = _QUIET_LOAD_SECONDS if last.operation == "load" else None
        with Progress(str(last), None, delay=delay) as progress:
            while True:
                with records.writing(part):
                    part.unlink(missing_ok=True)
                    file = NewFile(part)
                try:
                    return _write_all(file, part, self.produce(), progress)
                except StartOver:
                    file.close()
                except BaseException:
                    file.close()
                    raise


def records_of(lineage: Sequence[LineageStep]) -> tuple[records.Record, records.Record]:
    """The records of the step and of the run with which a lineage ends."""
    last = lineage[-1]
    step = {"operation": last.operation, "name": last.name}
    return step, {"fingerprint": last.fingerprint, "lineage": lineage_record(lineage)}


def load_source(
    root: Path, *, name: str, recipe: object, file: Path, reader: Reader, force: bool = False
) -> Source:
    """The rows of one file, keyed by its content and by `recipe`, which says how it is read.

    The reader's revision is in the run's record and not in the key. So a fix to a reader retires
    only the results that it changes, and all that was mapped from the others stays valid.
    """
    cache, before = Cache(root), FileStat.fresh(file)
    step, content = digest_of(HASH_EPOCH, "load", recipe), content_digest(cache, file)
    fingerprint, is_new = digest_of(step, content), False

    def review() -> Review:
        nonlocal fingerprint, is_new
        is_new = True
        if FileStat.fresh(file) == before:
            return Review()
        warn(f"{file} changed while it was read, so its rows are not cached", FingerprintWarning)
        fingerprint = random_digest()
        return Review(keep=False)

    origins.note_source(cache, fingerprint, [file])
    lineage = (LineageStep(fingerprint, "load", name),)
    production = Production(Step(cache, step), content, lineage, reader.tables, review, force)
    result = production.result()
    reading = result.run.record.get("reading", {"revision": 1})
    if is_new or reading["revision"] < reader.revision:
        if not is_new and not reader.agrees_with(result.table()):
            result = replace(production, force=True).result()
        reading = {"revision": reader.revision, "remarks": reader.remarks()}
        with suppress(OSError):  # a read-only cache is compared each time
            record = {**result.run.record, "reading": reading}
            records.write(result.run.path / layout.RUN_RECORD, record)
    return Source(result.table(), fingerprint, reading["remarks"])


def open_files(root: Path, paths: Sequence[str | Path], features: Features | None = None) -> Source:
    """Arrow files outside the cache, mapped where they are. Their content is their identity."""
    refs = []
    for path in map(Path, paths):
        stat = FileStat.fresh(path)
        refs.append(FileRef(str(path.absolute()), content_digest(Cache(root), path), stat))
    tables: list[Table] = []
    for ref in refs:
        files = Files([ref])
        try:
            (stored,) = files.tables
        except (pa.ArrowException, OSError) as error:
            raise DatasetGenerationError(
                f"{ref.path} is not a whole Arrow file: {error}"
            ) from error
        found = Features.from_arrow_schema(stored.schema)
        if features is not None:  # they count wherever they match the stored types
            found = Features.from_arrow_schema(
                stored.schema.with_metadata(features.arrow_schema.metadata)
            )
        if tables and found != tables[0].features:
            raise DatasetGenerationError(f"{ref.path} has other columns than {refs[0].path}")
        tables.append(Table.from_files(files, found, len(stored)))
    empty = Features(features or {}).arrow_schema.empty_table
    table = Table.concat(tables) if tables else Table.from_arrow(empty())
    origins.note_source(Cache(root), table.stamp, paths)
    return Source(table, table.stamp)


def _wait_for_turn(claims: Claims) -> bool:
    """False if another process has finished the run meanwhile."""
    while True:
        with claims.survey() as survey:
            if survey.is_finished:
                return False
            if not survey.taken:
                claims.announce([_EVERYTHING])
                return True
        time.sleep(_POLL_SECONDS)


def _write_all(
    file: NewFile, path: Path, batches: Iterable[pa.RecordBatch | pa.Table], progress: Progress
) -> tuple[ShardWriter, int]:
    writer, rows = None, 0
    for table in _in_large_pieces(batches, progress):
        with records.writing(path):
            writer = writer or ShardWriter(file, Features.from_arrow_schema(table.schema))
            writer.append([combine(column) for column in table.columns], Piece())
        rows += len(table)
    return writer or ShardWriter(file, Features()), rows


def _in_large_pieces(
    batches: Iterable[pa.RecordBatch | pa.Table], progress: Progress
) -> Iterator[pa.Table]:
    """Join small batches. Each column of a piece has a fixed cost, and joining costs a copy."""
    waiting: list[pa.RecordBatch] = []
    size = rows = 0
    for given in batches:
        parts = given.to_batches() if isinstance(given, pa.Table) else [given]
        enough = max(_ENOUGH_BYTES, _ENOUGH_BYTES_PER_COLUMN * given.num_columns)
        for batch in parts or [
            pa.RecordBatch.from_arrays([combine(c) for c in given.columns], schema=given.schema)
        ]:
            added = batch.nbytes
            if waiting and (size >= enough or size + added > tuning.SOURCE_PIECE_BYTES):
                yield pa.Table.from_batches(waiting)
                waiting, size = [], 0
            waiting.append(batch)
            size, rows = size + added, rows + len(batch)
        progress.show(rows)
    if waiting:
        yield pa.Table.from_batches(waiting)
