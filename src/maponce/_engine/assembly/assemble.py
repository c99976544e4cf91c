"""Linking the shards that line up, gathering the rest, and describing the whole."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from maponce._arrow import buffers
from maponce._arrow.schema import Features
from maponce._engine import tuning
from maponce._engine.assembly import links
from maponce._engine.assembly.gathering import Gatherer, gains_keys
from maponce._engine.assembly.types import Usage, type_result
from maponce._engine.scheduling import tiling
from maponce._engine.spec import Job
from maponce._engine.worker.outputs import Layout
from maponce._engine.workspace import Workspace
from maponce._frozen import frozen
from maponce._messages import warn
from maponce._platform import cached_property
from maponce._results import outside
from maponce._results.result import MASK
from maponce._store import failures, layout
from maponce._store.contents import DataFile, FiledPiece
from maponce._store.manifest import Manifest, ShardEntry
from maponce._store.part import PartWriter
from maponce._view.selection import as_array
from maponce.exceptions import DataWarning


@frozen
class Assembly:
    manifest: Manifest
    returned: bool  # False if the function was run only for its side effects
    moved_files: list[str]  # outside inputs that changed during the run


class Incomplete(NamedTuple):
    """The rows of these pieces have to run again, in the types that are by now final."""

    pieces: list[FiledPiece]
    final_types: Features


def assemble(workspace: Workspace, *, can_recompute: bool) -> Assembly | Incomplete:
    """Raises FileNotFoundError if another process finishes the run, and tidies it, meanwhile."""
    job, coverage = workspace.job, workspace.coverage
    usage = list(coverage.stock.usage(coverage.loans))
    typing = type_result(job, coverage, usage)
    if can_recompute and typing.unclear:
        return Incomplete(typing.unclear, Features())
    if can_recompute and typing.lossy:
        return Incomplete(typing.lossy, typing.layout.written)
    files = list(_Shards(workspace, usage, typing.layout.written).in_order())
    return _describe(workspace, files, usage, typing.layout)


class _Shards:
    def __init__(self, workspace: Workspace, usage: Usage, features: Features) -> None:
        self._workspace, self._usage, self._features = workspace, usage, features
        self._places = links.whole_pieces(workspace.coverage)

    def in_order(self) -> Iterator[DataFile]:
        workspace, position = self._workspace, 0
        coverage, files = workspace.coverage, {filed.file for filed, _ in self._usage}
        is_keyless = partial(gains_keys, workspace.job)
        for span, file in links.choose(
            coverage, files, self._places, self._features, workspace.run, is_keyless
        ):
            if (shard := workspace.link(file, span)) is not None:
                yield from self._gathered(range(position, span.start))
                yield shard
                position = span.stop
        yield from self._gathered(range(position, coverage.total))

    @cached_property
    def _gatherer(self) -> Gatherer:
        used = [filed for filed, _ in self._usage]
        return Gatherer(self._workspace.job, self._workspace.coverage, used, self._features)

    def _gathered(self, span: range) -> Iterator[DataFile]:
        workspace, writer = self._workspace, None
        for stretch, as_one in self._stretches(span) if span else ():
            for rows, columns, piece, ledger in self._gatherer.pieces(stretch, as_one=as_one):
                if writer is None:
                    name = layout.part_name(int(rows[0]), workspace.claims.claimant)
                    writer = PartWriter(workspace.run.path / name, self._features, int(rows[0]))
                if not writer.is_next(rows):  # there were failures in between
                    piece, ledger = (
                        replace(piece, scattered=True),
                        ledger._replace(rows=as_array(rows)),
                    )
                writer.append(columns, piece, ledger)
                if writer.size > tuning.SHARD_BYTES:
                    yield self._sealed(writer)
                    writer = None
        if writer is not None:
            yield self._sealed(writer)

    def _stretches(self, span: range) -> list[tuple[range, bool]]:
        """A piece that cannot be divided is neither cut nor joined to its neighbours."""
        whole = [s for f, s in self._places.items() if not f.is_divisible and s.start in span]
        rest = tiling.gaps(span.stop, [range(span.start), *whole])
        marked = [(each, True) for each in whole] + [(each, False) for each in rest]
        return sorted(marked, key=lambda pair: pair[0].start)

    def _sealed(self, writer: PartWriter) -> DataFile:
        if (shard := self._workspace.shard_of(writer.finish())) is None:
            raise FileNotFoundError(self._workspace.run.path)
        return shard


def _describe(workspace: Workspace, files: list[DataFile], usage: Usage, plan: Layout) -> Assembly:
    job, coverage = workspace.job, workspace.coverage
    entries = list(map(_entry, files))
    stored = [filed for file in files for filed in file.pieces]
    sources = [filed.piece for filed, _ in usage]
    written = {path for piece in sources for path in piece.written_files}
    seen = {entry for piece in sources for entry in piece.files.items() if entry[0] not in written}
    moved = {path for path, digest in seen if outside.changed_outside(job.cache, {path: digest})}
    if job.spec.operation == "filter":
        rows = sum(int(buffers.to_numpy(filed.batch[MASK]).sum()) for filed in stored)
    else:
        rows = sum(entry.rows for entry in entries)
    if halves := _half_removed(job, plan, stored):
        warn(
            f"the columns {sorted(halves)} are left out, since they are in remove_columns and some "
            "calls returned their row without them. To keep them, return them from every call",
            DataWarning,
        )
    manifest = Manifest(
        shards=entries,
        features=plan.written,
        columns=[name for name in plan.columns if name not in halves],
        rows=rows,
        files=dict(sorted(seen, key=lambda entry: entry[0])),
        state=sorted({name for piece in sources for name in piece.state}),
        drew_random=next((piece.drew_random for piece in sources if piece.drew_random), None),
        reused=min(workspace.reused, coverage.answered),
        regrouped=any(_is_regrouped(job, filed) for filed in stored),
        names_files=any(piece.names_files for piece in sources),
        failed=coverage.failed,
        failures=_failure_log(workspace) if coverage.failed else None,
    )
    returned = bool(coverage.failed) or any(piece.output["returned"] for piece in sources)
    return Assembly(manifest, returned, sorted(moved))


def _half_removed(job: Job, plan: Layout, stored: list[FiledPiece]) -> set[str]:
    """The removed columns that some calls put back, while others returned their input without."""
    if job.spec.features is not None or not any(f.piece.output.get("removes") for f in stored):
        return set()
    names = plan.written.keys() & job.spec.remove_columns
    return {name for name in names if any(filed.batch[name].null_count for filed in stored)}


def _entry(file: DataFile) -> ShardEntry:
    shard, size = layout.parse_shard_name(file.name), file.path.stat().st_size
    if shard is None or not file.pieces:
        raise FileNotFoundError(file.path)
    rows = sum(filed.piece.output["length"] for filed in file.pieces)
    return ShardEntry(shard.name, shard.start, shard.stop, rows, size, shard.checksum)


def _is_regrouped(job: Job, filed: FiledPiece) -> bool:
    """A linked shard keeps its batches, which need not be those of this input."""
    if not (job.spec.batched and job.independent_rows):
        return False
    span = range(filed.start, filed.start + filed.piece.rows)
    is_shifted = span.start % job.unit or (len(span) % job.unit and span.stop < len(job.table))
    return filed.piece.regrouped or bool(is_shifted)


def _failure_log(workspace: Workspace) -> str:
    name = f"{workspace.claims.claimant}.failures"
    failures.write(workspace.run.path / name, sorted(workspace.coverage.failures))
    return name
