"""Copying answers from wherever they lie into new shards, in the order of the input."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.gather import Chunks, combine, grouped, spread
from maponce._arrow.schema import Features
from maponce._arrow.sizes import stretch_sizes
from maponce._arrow.traits import same_feature
from maponce._engine import tuning
from maponce._engine.assembly.types import as_subset, kind_of
from maponce._engine.reuse import keys, linked
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.spec import Job, Rows
from maponce._engine.worker import outputs
from maponce._engine.worker.outputs import Output
from maponce._platform import cached_property
from maponce._store.contents import FiledPiece
from maponce._store.ledger import Ledger
from maponce._store.shard import Piece
from maponce._view.selection import as_range_if_unbroken

_ROWS_AT_ONCE = 1 << 18
_LEDGER_BYTES_PER_ROW = 24


class Gathered(NamedTuple):
    rows: Rows
    columns: list[pa.Array]
    piece: Piece
    ledger: Ledger


class _Shelf:
    """Pieces that are alike in all but their rows, end to end. One gather then serves them all."""

    def __init__(self, pieces: list[FiledPiece]) -> None:
        self.sample, self._pieces = pieces[0], pieces
        self.starts = np.cumsum([0, *(filed.piece.rows for filed in pieces)])
        self._output = Output.from_stored(self.sample.stored, self.sample.file.features, range(0))
        self._columns = {
            name: Chunks([filed.batch[name] for filed in pieces], portion.array.type)
            for name, portion in self._output.written.items()
        }

    def output(self, rows: Numbers, places: Numbers) -> Output:
        if self._output.resized:
            places = spread(self._offsets[places], self.lengths(places))
        written = {
            name: replace(portion, array=combine(self._columns[name].take(places)))
            for name, portion in self._output.written.items()
        }
        return replace(self._output, rows=rows, length=len(places), written=written)

    def lengths(self, places: Numbers) -> Numbers:
        if not self._output.resized:
            return np.ones(len(places), np.int64)
        lengths: Numbers = self._offsets[places + 1] - self._offsets[places]
        return lengths

    def sizes(self, places: Numbers) -> Numbers:
        """The bytes in each answer. A mean would not do, since a sort puts the largest together."""
        sizes: Numbers = self._sizes[places]
        return sizes

    def passes(self, name: str, job: Job) -> bool:
        return self._output.passes(name, job)

    def keys(self, places: Numbers) -> Numbers:
        return _pairs(combine(self._keys.take(places)))

    def ids(self, places: Numbers) -> Numbers:
        if self.sample.ledger.ids is not None:
            return _words(combine(self._ids.take(places)))
        homes = np.searchsorted(self.starts, places, side="right") - 1
        ids: Numbers = self._first_ids[homes] + (places - self.starts[homes]).view(np.uint64)
        return ids

    def files(self, places: Numbers) -> pa.Array | None:
        return combine(self._files.take(places)) if self.sample.piece.names_files else None

    @cached_property
    def _offsets(self) -> Numbers:
        return np.cumsum(np.concatenate([[0], *map(_lengths_of, self._pieces)]))

    @cached_property
    def _sizes(self) -> Numbers:
        return np.concatenate([_sizes_of(filed, self._columns) for filed in self._pieces])

    @cached_property
    def _keys(self) -> Chunks:
        return _chunks_of([filed.ledger.keys for filed in self._pieces], 16)

    @cached_property
    def _ids(self) -> Chunks:
        return _chunks_of([filed.ledger.ids for filed in self._pieces], 8)

    @cached_property
    def _first_ids(self) -> Numbers:
        return np.array([filed.piece.first_id for filed in self._pieces], np.uint64)

    @cached_property
    def _files(self) -> Chunks:
        arrays = [filed.ledger.files for filed in self._pieces]
        return Chunks(arrays, arrays[0].type)  # type: ignore[union-attr]


class Gatherer:
    def __init__(
        self, job: Job, coverage: Coverage, used: list[FiledPiece], features: Features
    ) -> None:
        self._job, self._coverage, self._features = job, coverage, features
        alike: dict[str, list[FiledPiece]] = {}
        for filed in used:
            alike.setdefault(_shelf_of(filed), []).append(filed)
        self._shelves = [_Shelf(pieces) for pieces in alike.values()]
        spots = {
            filed: (number, start)
            for number, pieces in enumerate(alike.values())
            for filed, start in zip(pieces, self._shelves[number].starts, strict=False)
        }
        table = np.array([spots.get(filed, (0, 0)) for filed in coverage.stock.pieces], np.int64)
        self._shelf_numbers, self._starts = table.reshape(-1, 2).T

    def pieces(self, span: range, *, as_one: bool = False) -> Iterator[Gathered]:
        """The answers to these rows, in pieces of the usual size that are cut between calls."""
        grid = len(span) if as_one else self._job.grid
        step = max(1, _ROWS_AT_ONCE // grid) * grid
        for block in (span[at : at + step] for at in range(0, len(span), step)):
            rows, answers = self._coverage.answers_within(block)
            homes, places = self._coverage.stock.locate(answers)
            shelves, places = self._shelf_numbers[homes], places + self._starts[homes]
            ends, at = np.cumsum(self._row_bytes(rows, shelves, places)), 0
            while at < len(rows):
                fitting = int(np.searchsorted(ends, ends[at] + tuning.PIECE_BYTES)) - at
                window = slice(at, at + -(-fitting // grid) * grid)
                yield self._gather(rows[window], shelves[window], places[window])
                at = window.stop

    def _row_bytes(self, rows: Numbers, shelf_numbers: Numbers, places: Numbers) -> Numbers:
        """What gathering these rows will take, with the input cells that have to be copied."""
        sizes = np.full(len(rows), _LEDGER_BYTES_PER_ROW)
        for number, where in grouped(shelf_numbers):
            shelf = self._shelves[number]
            sizes[where] += shelf.sizes(places[where])
            for name in self._features:
                if shelf.passes(name, self._job):
                    sizes[where] += self._job.table.columns[name].sizes(rows[where])
        return sizes

    def _gather(self, rows: Numbers, shelf_numbers: Numbers, places: Numbers) -> Gathered:
        job, features = self._job, self._features
        groups = list(grouped(shelf_numbers))
        picks = [(self._shelves[number], places[where]) for number, where in groups]
        made = [
            self._fitted(shelf.output(rows[where], chosen))
            for (shelf, chosen), (_, where) in zip(picks, groups, strict=True)
        ]
        joined = outputs.join(made, features, job)
        order = np.argsort(np.concatenate([where for _, where in groups]), kind="stable")
        lengths = np.concatenate([shelf.lengths(chosen) for shelf, chosen in picks])
        columns = joined.arrays(features)
        if len(groups) > 1:
            in_order = spread((np.cumsum(lengths) - lengths)[order], lengths[order])
            columns = [_take(column, in_order) for column in columns]
        copied = {name for name in features if any(output.passes(name, job) for output in made)}
        piece = _merged(job, [shelf.sample for shelf, _ in picks], joined, features, copied)
        is_divisible = all(shelf.sample.is_divisible for shelf, _ in picks)
        ledger = Ledger(
            keys=self._keys(rows, picks, piece, order) if piece.context and is_divisible else None,
            ids=np.concatenate([shelf.ids(chosen) for shelf, chosen in picks])[order],
            lengths=lengths[order] if joined.resized and is_divisible else None,
            files=_take(_files_of(picks), order) if piece.names_files else None,
        )
        return Gathered(as_range_if_unbroken(rows), columns, piece, ledger)

    def _fitted(self, output: Output) -> Output:
        """An output whose record allows for the result's types being narrower than its own."""
        features = self._features
        written = output.written.items()
        if all(
            name in features and same_feature(one.stored, features[name]) for name, one in written
        ):
            return output
        if self._job.spec.features is None:
            output = as_subset(self._job, output)
        return outputs.without(output, output.written.keys() - features.keys(), self._job)

    def _keys(
        self, rows: Numbers, picks: list[tuple[_Shelf, Numbers]], piece: Piece, order: Numbers
    ) -> Numbers:
        samples = [shelf.sample for shelf, _ in picks]
        basis = piece.read, piece.links
        if any(
            one.ledger.keys is None or (one.piece.read, one.piece.links) != basis for one in samples
        ):
            return keys.of_rows(self._job, as_range_if_unbroken(rows), *basis)
        found: Numbers = np.concatenate([shelf.keys(chosen) for shelf, chosen in picks])
        return found if len(picks) == 1 else found[order]


def gains_keys(job: Job, filed: FiledPiece) -> bool:
    """Whether a copy would have keys that the piece lacks, being old or damaged."""
    return filed.ledger.keys is None and filed.is_divisible and _may_have_keys(job, filed.piece)


def _may_have_keys(job: Job, piece: Piece) -> bool:
    # The first release kept no record of the files behind single images and sounds.
    return bool(piece.context or (piece.input and not job.links_files))


def _merged(
    job: Job, sources: list[FiledPiece], joined: Output, features: Features, copied: set[str]
) -> Piece:
    pieces = [filed.piece for filed in sources]
    reads = [piece.read for piece in pieces]
    lends = all(_may_have_keys(job, piece) for piece in pieces)
    return Piece(
        rows=len(joined.rows),
        id=os.urandom(8).hex(),
        read=None if None in reads else sorted(copied.union(*filter(None, reads))),
        context=keys.context(job, features, joined.resized) if lends else "",
        links=linked.merged(job, {piece.links for piece in pieces}, copied),
        gathered=True,
        regrouped=job.spec.batched and job.independent_rows,
        names_files=any(piece.names_files for piece in pieces),
        files={path: digest for piece in pieces for path, digest in piece.files.items()},
        written_files=sorted({path for piece in pieces for path in piece.written_files}),
        state=sorted({name for piece in pieces for name in piece.state}),
        drew_random=next((piece.drew_random for piece in pieces if piece.drew_random), None),
        output=joined.notes(),
    )


def _shelf_of(filed: FiledPiece) -> str:
    facts = vars(replace(filed.piece, rows=0, id="", content="", output={}, scattered=False))
    facts.update(input=bool(filed.piece.input), probe="")
    lacks = [column is None for column in filed.ledger._replace(rows=None)]
    return json.dumps([kind_of(filed), facts, lacks])


def _lengths_of(filed: FiledPiece) -> Numbers:
    """Without its ledger, a piece counts as one call."""
    if filed.ledger.lengths is not None:
        return filed.ledger.lengths
    return np.pad([filed.piece.output["length"]], (0, filed.piece.rows - 1))


def _sizes_of(filed: FiledPiece, names: Iterable[str]) -> Numbers:
    is_resized = filed.piece.output["resized"]
    lengths = _lengths_of(filed) if is_resized else np.ones(filed.piece.rows, np.int64)
    stops = np.cumsum(lengths)
    sizes = (stretch_sizes(filed.batch[name], stops - lengths, stops) for name in names)
    return np.minimum(sum(sizes, lengths * 0), tuning.PIECE_BYTES).astype(np.uint32)


def _files_of(picks: list[tuple[_Shelf, Numbers]]) -> pa.Array:
    found = [shelf.files(chosen) for shelf, chosen in picks]
    kind = next(files.type for files in found if files is not None)
    pairs = zip(found, picks, strict=True)
    return pa.concat_arrays([pa.nulls(len(p[1]), kind) if f is None else f for f, p in pairs])


def _take(array: pa.Array, places: Numbers) -> pa.Array:
    return combine(Chunks([array], array.type).take(places))


def _chunks_of(arrays: list[Numbers | None], width: int) -> Chunks:
    kind = pa.binary(width)
    stored = (array for array in arrays if array is not None)
    return Chunks(
        (pa.Array.from_buffers(kind, len(a), [None, pa.py_buffer(a)]) for a in stored), kind
    )


def _words(array: pa.Array) -> Numbers:
    width = array.type.byte_width
    return np.frombuffer(array.buffers()[1], "<u8", len(array) * width // 8, array.offset * width)


def _pairs(array: pa.Array) -> Numbers:
    return _words(array).reshape(-1, 2)
