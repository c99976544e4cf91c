"""A worker: calls the function, cuts what it makes into pieces, and appends them to a part."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._arrow.unify import MixedTypesError, unify
from maponce._engine import tuning
from maponce._engine.reuse import inputs
from maponce._engine.reuse.inputs import InputDigest
from maponce._engine.spec import Job
from maponce._engine.worker import outputs
from maponce._engine.worker.calls import Caller, PlainCaller, is_async
from maponce._engine.worker.lazy_rows import Window
from maponce._engine.worker.outputs import Output
from maponce._engine.worker.protocol import Reply, Sealed, Task, lane_tag
from maponce._identity import Identity
from maponce._observe import Observation, Observer
from maponce._results import outside
from maponce._store import layout, records
from maponce._store.shard import NewFile, Piece, ShardWriter, Sink

# Above this, a short last batch gets a file of its own, so that the rest can be shared as it is
# when rows are appended.
_WORTH_SHARING_BYTES = 1 << 20


class _Pending:
    """The outputs that will be the next piece."""

    def __init__(self, job: Job, start: int) -> None:
        self.outputs: list[Output] = []
        self.start, self._table = start, job.table
        self.digest = InputDigest(job, start)
        self.read: set[str] = set()
        self.saw_whole_row = job.digests_whole_rows
        self.weight = 0

    def add(self, window: Window, output: Output) -> None:
        self.read.update(window.arrays)
        self.saw_whole_row |= window.saw_whole_row
        self.weight += output.weight
        self.outputs.append(output)
        for name, column in window.arrays.items():
            # Rows in their stored order cost nothing to read again, in one go at the commit.
            if not isinstance(self._table.columns[name].selection.positions, range):
                self.digest.feed(name, output.span.start, column.slice(0, len(output.span)))


@dataclass
class _Part:
    path: Path
    writer: ShardWriter
    span: range


class Worker:
    def __init__(
        self,
        job: Job,
        identity: Identity,
        rank: int | None,
        open_sink: Callable[[Path], Sink] = NewFile,
        record_files: Callable[[Observation], dict[str, str | None]] | None = None,
    ) -> None:
        self._job, self._lane, self._open_sink = job, rank or 0, open_sink
        self._record_files = record_files or (
            lambda seen: outside.record_outside(job.cache, seen.files)
        )
        self._observer = Observer(identity, unwatched=[str(job.cache.base)])
        self._caller = _caller_for(job, identity, rank, self._observer)
        self._pending: _Pending | None = None
        self._part: _Part | None = None
        self._reply = Reply()
        self._committed_at = time.monotonic()
        self._piece_seconds = tuning.PIECE_SECONDS
        self._task: Task

    def run(self, task: Task) -> Reply:
        """Never raises: an error comes back in the reply, with the work before it sealed."""
        self._task = task
        reply = self._reply = replace(self._reply, sealed=[], error=None)
        began, start = time.monotonic(), task.rows.start
        is_last = not task.rows
        try:
            if task.rows:
                self._caller.run(task.rows, task.seconds, task.final_types, self._accept)
                done = max(0, self._unsealed().stop - start)
                reply.rows_per_second = done / max(time.monotonic() - began, 1e-6)
                is_last = task.ends_stretch and done == len(task.rows)
            if task.commit:
                self._commit()
        except BaseException as error:
            reply.error = error
            if self._pending:  # Ctrl-C may have come in the middle of a feed
                self._pending.digest = InputDigest(self._job, self._pending.start)
        try:
            if reply.error is not None or is_last:
                self._caller.abandon()
                self._commit()
                self._seal()
        except BaseException as error:
            reply.error = reply.error or error
            self._pending = self._part = None
        reply.unsealed, reply.promised = self._unsealed(), self._caller.promised
        return reply

    def _unsealed(self) -> range:
        spans = [self._part.span] if self._part else []
        if self._pending and self._pending.outputs:
            spans.append(range(self._pending.start, self._pending.outputs[-1].span.stop))
        if spans:
            return range(spans[0].start, spans[-1].stop)
        position = self._reply.sealed[-1].span.stop if self._reply.sealed else self._task.rows.start
        return range(position, position)

    def _accept(self, window: Window, output: Output) -> None:
        self._reply.returned |= output.returned
        if len(output.span) % self._job.unit:  # appended rows would join this short last batch
            self._commit()
            if self._part and self._part.writer.size > _WORTH_SHARING_BYTES:
                self._seal()
        if self._pending and self._pending.weight + output.weight > tuning.PIECE_BYTES:
            self._commit()
        if self._pending is None:
            self._pending = _Pending(self._job, output.span.start)
        self._pending.add(window, output)
        if time.monotonic() - self._committed_at > self._piece_seconds:
            self._commit()

    def _commit(self) -> None:
        pending, self._pending = self._pending, None
        self._committed_at = time.monotonic()
        if pending is None or not pending.outputs:
            return
        features = outputs.plan_layout(pending.outputs, self._job).written
        if self._part and self._fits_part(features, self._part.writer.features):
            features = self._part.writer.features
        else:
            self._seal()
        joined = outputs.join(pending.outputs, features, self._job)
        self._append(joined, features, self._describe(pending, joined, features))

    def _fits_part(self, features: Features, schema: Features) -> bool:
        """Whether a piece can be widened to the open part's types. Else it starts a new one."""
        # A copy of the input fits only the input's own type, which is also the preferred one.
        copied = [name for name in schema if name not in features and name in self._job.kept]
        if not features.keys() <= schema.keys() or any(
            schema[n] != self._job.preferred(n) for n in copied
        ):
            return False
        try:
            merge_keys = self._job.spec.merge_keys
            return all(
                same_feature(unify(schema[name], feature, merge_keys=merge_keys), schema[name])
                and (feature == schema[name] or self._job.preferred(name) is None)
                for name, feature in features.items()
            )
        except MixedTypesError:
            return False

    def _describe(self, pending: _Pending, joined: Output, features: Features) -> Piece:
        began = time.process_time()
        seen = self._observer.report()
        if (stretched := (time.process_time() - began) / tuning.WATCHING_SHARE) > 1:
            self._piece_seconds = max(tuning.PIECE_SECONDS, stretched)
        self._reply.state = sorted({*(self._reply.state or ()), *seen.changed})
        copied = {n for n in features if any(o.passes(n, self._job) for o in pending.outputs)}
        read = None if pending.saw_whole_row or not pending.read else sorted(pending.read | copied)
        digests = {}
        if not self._task.final_types:  # types that other rows forced do not hold for another input
            digests = inputs.input_digests(
                self._job, joined.span, read, features, joined.resized, pending.digest
            )
        return Piece(
            rows=len(joined.span),
            id=os.urandom(8).hex(),
            read=read,
            input=digests.get("input", ""),
            probe=digests.get("probe", ""),
            files=self._record_files(seen),
            written_files=sorted(seen.written),
            state=self._reply.state,
            drew_random=seen.drew_random,
            output=joined.notes(),
        )

    def _append(self, joined: Output, features: Features, piece: Piece) -> None:
        # A part counts as open only between appends: a torn one is left to be salvaged.
        part, self._part = self._part, None
        with records.writing(self._task.folder):
            if part is None:
                name = layout.part_name(
                    joined.span.start, self._task.claimant, lane_tag(self._lane)
                )
                path = self._task.folder / name
                part = _Part(path, ShardWriter(self._open_sink(path), features), joined.span)
            part.writer.append(joined.arrays(features), piece)
        part.span = range(part.span.start, joined.span.stop)
        self._part = part
        if part.writer.size > tuning.SHARD_BYTES:
            self._seal()

    def _seal(self) -> None:
        part, self._part = self._part, None
        if part is not None:
            with records.writing(part.path):
                self._reply.sealed.append(Sealed(part.path, part.span, part.writer.finish()))


def _caller_for(job: Job, identity: Identity, rank: int | None, observer: Observer) -> Caller:
    if is_async(identity.function):
        from maponce._engine.worker.async_calls import AsyncCaller  # asyncio is slow to import

        return AsyncCaller(job, identity, rank, observer)
    return PlainCaller(job, identity, rank, observer)
