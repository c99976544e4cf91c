"""A finished run, opened for reading."""

from dataclasses import dataclass

import numpy as np

from maponce._arrow import buffers
from maponce._digest import FileStat
from maponce._store.manifest import Manifest
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce._view.selection import Selection
from maponce._view.storage import FileRef, Files
from maponce._view.table import Table

MASK = "keep"  # the one column that a filter writes


@dataclass(frozen=True)
class Result:
    run: Run
    manifest: Manifest
    files: Files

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
        except OSError:
            return None
        return cls(run, manifest, files)

    def table(self) -> Table:
        """The columns that the run holds."""
        rows = sum(shard.rows for shard in self.manifest.shards)
        return Table.from_files(self.files, self.manifest.features, rows)

    def mapped(self, source: Table, *, in_memory: bool) -> Table:
        table = source.overlay(self.table(), self.manifest.columns)
        return table.in_memory() if in_memory else table

    def kept(self) -> Selection:
        """The input rows that passed a filter. The mask is read when they are first needed."""

        def kept_rows() -> buffers.Numbers:
            own = self.table()
            arrays = own.columns[MASK].read(range(len(own))).chunks
            return np.flatnonzero(np.concatenate([buffers.to_numpy(array) for array in arrays]))

        return Selection(self.manifest.rows, kept_rows)

    def filtered(self, source: Table, *, in_memory: bool) -> Table:
        if in_memory:
            return source.take_lazily(Selection.of(self.kept().positions), self.table().stamp)
        return source.take_lazily(self.kept(), self.table().stamp, self.files)
