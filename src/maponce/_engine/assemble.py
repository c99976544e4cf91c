"""Turning the shards that cover an input into one result with one schema."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._engine.reuse import inputs
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.spec import Job
from maponce._engine.worker import outputs
from maponce._engine.worker.outputs import Output
from maponce._results import outside
from maponce._results.result import MASK
from maponce._store.layout import ShardName
from maponce._store.manifest import Manifest, ShardEntry
from maponce._store.shard import Stored, read_pieces


@dataclass
class _Shard:
    name: ShardName
    features: Features
    pieces: list[Stored]
    outputs: list[Output]


@dataclass(frozen=True)
class Assembly:
    manifest: Manifest
    returned: bool  # False if the function was run only for its side effects
    moved_files: list[str]  # outside inputs that changed during the run


@dataclass(frozen=True)
class Incomplete:
    """Some shards were rejected. Compute their rows again, in the types that are now final."""

    final_types: Features


def assemble(job: Job, coverage: Coverage, *, can_recompute: bool) -> Assembly | Incomplete:
    shards = [shard for name in list(coverage.cover) if (shard := _open(coverage, name))]
    if len(shards) != len(coverage.cover) or not coverage.is_complete:
        return Incomplete(Features())
    layout = outputs.plan_layout([output for shard in shards for output in shard.outputs], job)
    narrow = [shard for shard in shards if not same_feature(shard.features, layout.written)]
    # Rare: 1 was stored as 1.0, and a later "x" has made the column Json, where it should be 1.
    lossy = [s for s in narrow if any(outputs.would_lose(o, layout.written) for o in s.outputs)]
    if lossy and can_recompute:
        for shard in lossy:
            coverage.reject(shard.name)
        return Incomplete(layout.written)
    for shard in narrow:
        widened = coverage.run.add_copy(coverage.fingerprint, _widened(job, shard, layout.written))
        coverage.reject(shard.name)
        coverage.add(widened)
        shard.name = widened or shard.name
    try:
        entries = [_entry(coverage, shard) for shard in shards]
    except FileNotFoundError:  # another process has finished the run, and tidied it
        return Incomplete(Features())
    return _describe(job, shards, entries, layout)


def _open(coverage: Coverage, name: ShardName) -> _Shard | None:
    pieces = list(read_pieces(coverage.run.path / name.name, name.start))
    if not pieces or pieces[-1].span.stop != name.stop or not coverage.run.has_intact(name):
        coverage.reject(name)
        return None
    features = Features.from_arrow_schema(pieces[0].batch.schema)
    return _Shard(
        name, features, pieces, [Output.from_stored(stored, features) for stored in pieces]
    )


def _widened(job: Job, shard: _Shard, features: Features) -> Iterator[Stored]:
    schema = features.arrow_schema
    for stored, output in zip(shard.pieces, shard.outputs, strict=True):
        joined = outputs.join([output], features, job)
        piece = replace(stored.piece, output=joined.notes())
        if piece.input:
            copied = {name for name in features if output.passes(name, job)}
            read = piece.read and sorted({*piece.read, *copied})
            digests = inputs.input_digests(job, stored.span, read, features, joined.resized)
            piece = replace(piece, read=read, input=digests["input"], probe=digests["probe"])
        yield Stored(
            stored.start, pa.RecordBatch.from_arrays(joined.arrays(features), schema=schema), piece
        )


def _entry(coverage: Coverage, shard: _Shard) -> ShardEntry:
    name, start, stop, checksum = shard.name
    rows = sum(output.length for output in shard.outputs)
    return ShardEntry(name, start, stop, rows, (coverage.run.path / name).stat().st_size, checksum)


def _describe(
    job: Job, shards: list[_Shard], entries: list[ShardEntry], layout: outputs.Layout
) -> Assembly:
    every_output = [output for shard in shards for output in shard.outputs]
    pieces = [stored.piece for shard in shards for stored in shard.pieces]
    written = {path for piece in pieces for path in piece.written_files}
    seen = {entry for piece in pieces for entry in piece.files.items() if entry[0] not in written}
    moved = {path for path, digest in seen if outside.changed_outside(job.cache, {path: digest})}
    if job.spec.operation == "filter":
        rows = sum(int(buffers.to_numpy(o.written[MASK].array).sum()) for o in every_output)
    else:
        rows = sum(entry.rows for entry in entries)
    manifest = Manifest(
        shards=entries,
        features=layout.written,
        columns=layout.columns,
        rows=rows,
        files=dict(sorted(seen, key=lambda entry: entry[0])),
        state=sorted({name for piece in pieces for name in piece.state}),
        drew_random=next((piece.drew_random for piece in pieces if piece.drew_random), None),
    )
    return Assembly(manifest, any(output.returned for output in every_output), sorted(moved))
