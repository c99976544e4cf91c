"""Turning a worker's outputs into pieces, and appending those to a part."""

import os
import time
from collections.abc import Callable

from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._arrow.unify import MixedTypesError, unify
from maponce._engine import tuning
from maponce._engine.reuse import keys, linked
from maponce._engine.spec import Job
from maponce._engine.worker import outputs
from maponce._engine.worker.lazy_rows import Window
from maponce._engine.worker.outputs import Output
from maponce._engine.worker.pending import Pending
from maponce._observe import Observation, Observer
from maponce._store.ledger import Ledger
from maponce._store.part import PartWriter, Sealed
from maponce._store.shard import Piece
from maponce._view.selection import as_array, as_range_if_unbroken

# Above this, a short last batch gets a file of its own, so that the rest can be shared as it is
# when rows are appended.
_WORTH_SHARING_BYTES = 1 << 20


class Committer:
    def __init__(
        self,
        job: Job,
        observer: Observer,
        open_part: Callable[[Features, int], PartWriter],
        record_files: Callable[[Observation], dict[str, str | None]],
    ) -> None:
        self.state: list[str] | None = None  # the user's objects that have changed
        self.state_since = 0  # the first row of the piece in which that was first seen
        self.lends = True  # False once other rows have forced its types, which no key covers
        self._job, self._observer = job, observer
        self._open_part, self._record_files = open_part, record_files
        self._pending = Pending(job)
        self._part: PartWriter | None = None
        self._rows_in_part = 0
        self._sealed: list[Sealed] = []
        self._committed_at = time.monotonic()
        self.watching_seconds = 0.0  # the processor time of one look at what the function touched
        if job.policy.timeout is not None:  # the scheduler has to know it before the first commit
            self._look()

    @property
    def unsealed(self) -> int:
        return self._pending.rows + (self._rows_in_part if self._part else 0)

    def add(self, window: Window, output: Output) -> None:
        if len(output.rows) % self._job.grid:  # appended rows would join this short last batch
            self.commit()
            if self._part and self._part.size > _WORTH_SHARING_BYTES:
                self._seal()
        if not self._pending.has_room_for(len(output.rows), weight := output.weight()):
            self.commit()
        self._pending.add(window, output, weight)
        self.commit_if_due()

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed_at > max(
            tuning.PIECE_SECONDS, self.watching_seconds / tuning.WATCHING_SHARE
        ):
            self.commit()

    def commit(self) -> None:
        pending, self._pending = self._pending, Pending(self._job)
        self._committed_at = time.monotonic()
        if not pending.rows:
            return
        made = pending.sorted_outputs()
        features = outputs.plan_layout(made, self._job).written
        if self._part and self._fits_part(features, self._part.features):
            features = self._part.features
        else:
            self._seal()
        joined = outputs.join(made, features, self._job)
        copied = {name for name in features if any(o.passes(name, self._job) for o in made)}
        # A part counts as open only between appends: a torn one is left to be salvaged.
        part, self._part = self._part, None
        if part is None:
            part, self._rows_in_part = self._open_part(features, int(joined.rows[0])), 0
        is_next = part.is_next(as_range_if_unbroken(joined.rows))
        part.append(
            joined.arrays(features), *self._describe(pending, joined, features, copied, is_next)
        )
        self._part = part
        self._rows_in_part += pending.rows
        if part.size > tuning.SHARD_BYTES:
            self._seal()

    def finish(self) -> None:
        self.commit()
        self._seal()

    def forget(self) -> None:
        self._pending, self._part = Pending(self._job), None

    def take_sealed(self) -> list[Sealed]:
        sealed, self._sealed = self._sealed, []
        return sealed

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

    def _describe(
        self, pending: Pending, joined: Output, features: Features, copied: set[str], is_next: bool
    ) -> tuple[Piece, Ledger]:
        job, rows = self._job, joined.rows
        read = None if pending.saw_whole_row or not pending.read else sorted(pending.read | copied)
        cells = {name: pending.cells(name, rows) for name in keys.names_read(job, read)}
        links = linked.choose(job, cells, joined.arrays(features))
        cells = linked.with_contents(job, cells, links)
        given = {name: cells[name] for name in pending.read}
        files = self._observer.files_of(rows, given, pending.rows_per_call())
        self._observer.note_outputs([portion.array for portion in joined.written.values()])
        seen = self._observe(int(rows[0]))
        piece = Piece(
            rows=len(rows),
            id=os.urandom(8).hex(),
            read=read,
            links=links,
            context=keys.context(job, features, joined.resized) if self.lends else "",
            scattered=not is_next,
            regrouped=pending.is_regrouped,
            names_files=files is not None,
            files=self._record_files(seen),
            written_files=sorted(seen.written),
            state=self.state or [],
            drew_random=seen.drew_random,
            output=joined.notes(),
        )
        return piece, Ledger(
            keys=keys.of_cells(job, rows, cells) if self.lends else None,
            rows=None if is_next else as_array(rows),
            lengths=pending.lengths() if joined.resized else None,
            files=files,
        )

    def _observe(self, first_row: int) -> Observation:
        seen = self._look()
        if not self.state:
            self.state_since = first_row
        self.state = sorted({*(self.state or ()), *seen.changed})
        return seen

    def _look(self) -> Observation:
        began = time.thread_time()
        seen = self._observer.report()
        self.watching_seconds = time.thread_time() - began
        return seen

    def _seal(self) -> None:
        part, self._part = self._part, None
        if part is not None:
            self._sealed.append(part.finish())
