"""What a command has to say, and the facts about a run that all commands share."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from maponce._engine.reuse import tiling
from maponce._store import layout
from maponce._store.gc import size_of
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.shard import read_pieces
from maponce._store.step import all_steps
from maponce._view.subject import LineageStep, lineage_of


class CommandError(Exception):
    pass


class Report(NamedTuple):
    data: dict[str, Any]  # for --json
    lines: list[str]
    ok: bool = True


@dataclass(frozen=True)
class Summary:
    run: Run
    lineage: list[LineageStep]
    status: str
    rows: int  # of the result; for an unfinished run, the input rows that are done
    size: int
    last_used: float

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
            status = (
                "running"
                if any(map(layout.CLAIMS.fullmatch, run.names())) and run.users()
                else "unfinished"
            )
        rows = manifest.rows if manifest else _rows_done(run)
        return cls(run, lineage, status, rows, size_of(run), run.last_used)

    @property
    def step(self) -> LineageStep:
        return self.lineage[-1]

    def as_json(self) -> dict[str, Any]:
        return {
            **self.step._asdict(),
            "parent": self.lineage[-2].fingerprint if len(self.lineage) > 1 else None,
            "status": self.status,
            "rows": self.rows,
            "input_rows": self.run.record.get("input_rows"),
            "bytes": self.size,
            "last_used": datetime.fromtimestamp(self.last_used, UTC).isoformat(timespec="seconds"),
            "path": str(self.run.path),
        }


def all_runs(cache: Cache) -> list[Run]:
    return [run for step in all_steps(cache) for run in step.runs()]


def _rows_done(run: Run) -> int:
    files = run.data_files()
    spans = [
        stored.span for name, start, _ in files for stored in read_pieces(run.path / name, start)
    ]
    return sum(map(len, tiling.best_cover(spans)))
