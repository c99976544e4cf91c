"""A finished run, opened for reading."""

import errno

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._digest import FileStat, digest_of
from maponce._frozen import frozen
from maponce._store import failures
from maponce._store.failures import Failure
from maponce._store.manifest import Manifest
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce._view.selection import Selection, positions_digest
from maponce._view.storage import FileRef, Files
from maponce._view.table import Table
from maponce.exceptions import CacheError

MASK = "keep"  # the one column that a filter writes


@frozen
class Result:
    """The shards hold nothing for a row without an answer, so no failure passes for a value."""

    run: Run
    manifest: Manifest
    files: Files
    failures: tuple[Failure, ...] = ()
    answered: Numbers | None = None  # the input rows, where they are not all that did not fail

    @classmethod
    def open(cls, run: Run, manifest: Manifest, pin: Pin | None) -> "Result | None":
        """None if a shard is damaged or gone."""
        refs = []
        try:
            for shard in manifest.shards:
                path = run.path / shard.name
                stat = FileStat.of(path)
                if stat.size != shard.size or not run.has_intact(shard):
                    return None
                refs.append(FileRef(str(path), shard.checksum, stat))
            files = Files(refs, pin)
            if pin is None:
                files.tables  # noqa: B018  (without a pin, only a mapping keeps the files)
        except OSError as error:
            if isinstance(error, CacheError) and error.errno == errno.ENOMEM:
                raise
            return None
        failed = failures.read(run.path / manifest.failures)[0] if manifest.failures else []
        is_whole = sum(len(failure.rows) for failure in failed) == manifest.failed
        return cls(run, manifest, files, tuple(failed)) if is_whole else None

    def table(self) -> Table:
        """The columns that the run holds."""
        if not self.manifest.shards:
            return Table.from_arrow(pa.Table.from_batches([], self.manifest.features.arrow_schema))
        rows = sum(shard.rows for shard in self.manifest.shards)
        return Table.from_files(self.files, self.manifest.features, rows)

    def mapped(self, source: Table, *, in_memory: bool, keeps_failed: bool = False) -> Table:
        """With `keeps_failed`, a failed row has None in the columns that the others were given."""
        own, answered = self.table(), self._answered_among(len(source))
        if answered is not None and keeps_failed and len(own) in (len(answered), 0):
            own = _with_nulls(own, answered, len(source))
        elif answered is not None:
            source = source.take(answered)
        table = source.overlay(own, self.manifest.columns)
        return table.in_memory() if in_memory else table

    def kept(self, total: int, *, keeps_failed: bool = False) -> Selection:
        """The input rows that passed a filter. The mask is read when they are first needed."""

        def kept_rows() -> Numbers:
            own, answered = self.table(), self._answered_among(total)
            arrays = own.columns[MASK].read(range(len(own))).chunks if len(own) else ()
            mask = np.concatenate([np.zeros(0, bool), *map(buffers.to_numpy, arrays)])
            if answered is None:
                return np.flatnonzero(mask)
            is_kept = np.full(total, keeps_failed)
            is_kept[answered] = mask
            return np.flatnonzero(is_kept)

        return Selection(self.manifest.rows + keeps_failed * self.manifest.failed, kept_rows)

    def filtered(self, source: Table, *, in_memory: bool, keeps_failed: bool = False) -> Table:
        kept, stamp = self.kept(len(source), keeps_failed=keeps_failed), self.table().stamp
        if (answered := self._answered_among(len(source))) is not None:
            stamp = digest_of(stamp, positions_digest(answered), keeps_failed)
        if in_memory:
            return source.take_lazily(Selection.of(kept.positions), stamp)
        return source.take_lazily(kept, stamp, self.files)

    def _answered_among(self, total: int) -> Numbers | None:
        """None if every row has an answer."""
        if self.answered is not None or not self.failures:
            return self.answered
        return np.delete(
            np.arange(total), [row for failure in self.failures for row in failure.rows]
        )


def _with_nulls(own: Table, answered: Numbers, total: int) -> Table:
    if not own.columns:
        return own
    nulls = pa.Table.from_arrays([pa.nulls(1, f.type) for f in own.schema], schema=own.schema)
    places = np.full(total, len(answered))
    places[answered] = np.arange(len(answered))
    return Table.concat([own, Table.from_arrow(nulls)]).take(places)
