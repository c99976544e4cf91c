"""What a command has to say, and the facts about a run that all commands share."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from maponce._frozen import frozen
from maponce._store import layout
from maponce._store.contents import data_files
from maponce._store.gc import size_of
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.step import all_steps
from maponce._view.selection import index_of
from maponce._view.subject import LineageStep, lineage_of


class CommandError(Exception):
    pass


class Report(NamedTuple):
    data: dict[str, Any]  # for --json
    lines: list[str]
    ok: bool = True


@frozen
class Summary:
    run: Run
    lineage: list[LineageStep]
    status: str
    rows: int  # of the result; for an unfinished run, the input rows that are done
    size: int
    last_used: float
    reused: int | None = None  # input rows that it did not compute, if that is known
    failed: int = 0

    @classmethod
    def of(cls, run: Run) -> "Summary":
        manifest = run.read_manifest()
        lineage = lineage_of(run.record) or [LineageStep(run.input_key, "unknown")]
        if run.needs_newer_maponce():
            status = "newer format"
        elif run.is_retired:
            status = "replaced"
        elif run.is_finished:
            is_whole = manifest and all(
                (run.path / shard.name).exists() for shard in manifest.shards
            )
            status = "finished" if is_whole else "damaged"
        else:
            is_claimed = any(map(layout.CLAIMS.fullmatch, run.names()))
            status = "running" if is_claimed and run.users() else "unfinished"
        rows = manifest.rows if manifest else _rows_done(run)
        counts = (manifest.reused, manifest.failed) if manifest else ()
        return cls(run, lineage, status, rows, size_of(run), run.last_used, *counts)

    @property
    def step(self) -> LineageStep:
        return self.lineage[-1]

    @property
    def computed(self) -> int | None:
        total = self.run.record.get("input_rows")
        return None if self.reused is None or total is None else total - self.reused - self.failed

    def as_json(self) -> dict[str, Any]:
        return {
            **self.step._asdict(),
            "parent": self.lineage[-2].fingerprint if len(self.lineage) > 1 else None,
            "status": self.status,
            "rows": self.rows,
            "input_rows": self.run.record.get("input_rows"),
            "rows_reused": self.reused,
            "rows_run": self.computed,
            "rows_failed": self.failed,
            "bytes": self.size,
            "last_used": datetime.fromtimestamp(self.last_used, UTC).isoformat(timespec="seconds"),
            "path": str(self.run.path),
        }


def all_runs(cache: Cache) -> list[Run]:
    return [run for step in all_steps(cache) for run in step.runs()]


def _rows_done(run: Run) -> int:
    pieces = (filed for file in data_files(run) for filed in file.pieces)
    is_done = np.zeros(run.record.get("input_rows", 0), bool)
    for filed in pieces:
        if filed.rows is not None and len(filed.rows) and filed.rows[-1] < len(is_done):
            is_done[index_of(filed.rows)] = True
    return int(is_done.sum())
