"""The columns and types of a result: those that its rows would have had in a cold run."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.gather import Chunks, combine, spread
from maponce._arrow.traits import same_feature
from maponce._engine.assembly import subsets
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.spec import Job
from maponce._engine.worker import outputs
from maponce._engine.worker.outputs import Layout, Output
from maponce._store.contents import FiledPiece
from maponce._view.selection import Positions, as_array, index_of

Usage = list[tuple[FiledPiece, Positions]]


class Typing(NamedTuple):
    layout: Layout
    unclear: list[FiledPiece]  # their cells do not show which type these rows have by themselves
    lossy: list[FiledPiece]  # as when 1 was stored as 1.0, and the column has since become Json


class _Bounds(NamedTuple):
    """The narrowest and the widest that the rows taken from one piece may be. It holds no cells."""

    kind: str
    floor: Output
    ceiling: Output
    first_rows: dict[str, int]  # for each column, the first input row that has it


def type_result(job: Job, coverage: Coverage, usage: Usage) -> Typing:
    is_ragged = _is_ragged(usage)
    served = _rows_served(coverage) if is_ragged else None
    is_certain, misfits = _certainty(job, usage), _misfits(usage)
    kinds: dict[str, list[FiledPiece]] = {}
    bounds: list[_Bounds] = []
    witnessed: set[str] = set()  # no further piece of such a kind can widen the result
    doubted: set[str] = set()
    for filed, rows in usage:
        kinds.setdefault(kind := kind_of(filed), []).append(filed)
        if kind in witnessed and not is_ragged:
            continue
        whole = Output.from_stored(filed.stored, filed.file.features, _any_rows(filed))
        if served is not None:
            whole = replace(whole, rows=served[index_of(coverage.stock.numbers_of(filed))])
        floor = ceiling = whole
        if not is_certain(filed, rows):
            ceiling = as_subset(job, _cut(filed, whole, rows))
            floor = _floor(job, ceiling)
        if floor is not ceiling:
            doubted.add(kind)
        elif _types_of(floor) == _types_of(whole):
            witnessed.add(kind)
        first_rows = _first_rows(ceiling) if is_ragged else {}
        bounds.append(
            _Bounds(kind, _outline(floor, misfits), _outline(ceiling, misfits), first_rows)
        )
    layout = _layout(job, bounds)
    doubted -= witnessed
    if doubted and _floors_reach(job, bounds, layout):
        doubted = set()
    lossy = {one.kind for one in bounds if outputs.would_lose(one.ceiling, layout.written)}
    return Typing(layout, *([f for kind in some for f in kinds[kind]] for some in (doubted, lossy)))


def kind_of(filed: FiledPiece) -> str:
    """Equal for pieces whose columns came about in the same way, and are stored alike."""
    return json.dumps([filed.file.features_text, {**filed.piece.output, "length": None}])


def as_subset(job: Job, output: Output) -> Output:
    """Describe anew an output whose arrays have been cut down to some of its rows."""
    described = {
        name: subsets.ceiling(name, portion, job.preferred(name), job.spec.merge_keys)
        for name, portion in output.written.items()
    }
    return _without(job, replace(output, written=described), "gaps")


def _floor(job: Job, ceiling: Output) -> Output:
    merge_keys = job.spec.merge_keys
    floors = {name: subsets.floor(one, merge_keys) for name, one in ceiling.written.items()}
    is_same = all(floors[name] is portion for name, portion in ceiling.written.items())
    return _without(job, ceiling if is_same else replace(ceiling, written=floors), "both")


def _without(job: Job, output: Output, nulls: str) -> Output:
    """Take out the columns that hold nothing but nulls of this meaning."""
    empty = {
        name
        for name, portion in output.written.items()
        if portion.nulls == nulls and portion.array.null_count == len(portion.array) > 0
    }
    return outputs.without(output, empty, job) if empty else output


def _certainty(job: Job, usage: Usage) -> Callable[[FiledPiece, Positions], bool]:
    """Make the test of whether a piece's own record gives the types of the rows that are taken."""
    if job.spec.features is not None or job.spec.operation == "filter":
        return lambda filed, rows: True
    whole = {filed for filed, rows in usage if isinstance(rows, range)}
    files = {filed.file for filed in whole}
    taken = {file.run: 0 for file in files}
    for filed in whole:
        taken[filed.file.run] += filed.piece.rows
    gathered = {filed.file.run for filed in whole if filed.piece.gathered}
    # A gathered piece has inherited the record of others, which holds for its run as a whole.
    entire = {run for run in gathered if taken[run] == run.record.get("input_rows")}
    return lambda filed, _: (
        filed in whole and (not filed.piece.gathered or filed.file.run in entire)
    )


def _cut(filed: FiledPiece, whole: Output, rows: Positions) -> Output:
    if isinstance(rows, range):
        return whole
    lengths = filed.ledger.lengths
    places = (
        rows if lengths is None else spread((np.cumsum(lengths) - lengths)[rows], lengths[rows])
    )
    written = {
        name: replace(one, array=combine(Chunks([one.array], one.array.type).take(places)))
        for name, one in whole.written.items()
    }
    return replace(whole, rows=as_array(whole.rows)[rows], length=len(places), written=written)


def _types_of(output: Output) -> object:
    return {name: (portion.stored, portion.note()) for name, portion in output.written.items()}


def _misfits(usage: Usage) -> set[str]:
    """The columns that do not fit their preferred type in every piece."""
    notes = (filed.piece.output["written"] for filed, _ in usage)
    return {name for each in notes for name, note in each.items() if not note.get("fits")}


def _outline(output: Output, misfits: set[str]) -> Output:
    """Let go of the cells. Finding their own type may mean decoding them, so only misfits do."""
    known = {
        name: (one if one.own is not None or name in misfits else replace(one, own=one.stored))
        for name, one in output.written.items()
    }
    return replace(output, written={name: one.outline() for name, one in known.items()})


def _any_rows(filed: FiledPiece) -> Positions:
    """Which input rows they are matters only where a column is written for some and not others."""
    return range(filed.piece.rows) if filed.rows is None else filed.rows


def _is_ragged(usage: Usage) -> bool:
    notes = [filed.piece.output["written"] for filed, _ in usage]
    has_gaps = any(
        note.get("nulls") in ("gaps", "both") for each in notes for note in each.values()
    )
    return has_gaps or len(set(map(tuple, notes))) > 1


def _rows_served(coverage: Coverage) -> Numbers:
    served = np.zeros(len(coverage.stock), np.int64)
    for loan in coverage.loans:
        served[index_of(loan.answers)] = as_array(loan.rows)
    return served


def _layout(job: Job, bounds: list[_Bounds]) -> Layout:
    """New columns stand in the order in which the rows first show them."""
    if not bounds:
        return outputs.layout_without_rows(job)
    if any(one.first_rows for one in bounds):
        bounds = sorted(bounds, key=lambda one: int(np.min(one.ceiling.rows)))
    firsts: dict[str, int] = {}
    for one in bounds:
        for name, row in one.first_rows.items():
            firsts[name] = min(firsts.get(name, row), row)
    ceilings = [one.ceiling for one in bounds]
    return outputs.plan_layout(ceilings, job, sorted(firsts, key=firsts.__getitem__))


def _floors_reach(job: Job, bounds: list[_Bounds], layout: Layout) -> bool:
    """Whether the result has these types even if every piece is as narrow as it may be."""
    narrowest = outputs.plan_layout([one.floor for one in bounds], job).written
    return narrowest.keys() == layout.written.keys() and all(
        same_feature(feature, narrowest[name]) for name, feature in layout.written.items()
    )


def _first_rows(output: Output) -> dict[str, int]:
    rows, firsts = as_array(output.rows), {}
    for name, portion in output.written.items():
        valid = buffers.validity(portion.array)
        lacks_some = valid is not None and portion.nulls == "gaps" and not output.resized
        firsts[name] = int((rows[valid] if lacks_some and np.any(valid) else rows).min())
    return firsts
