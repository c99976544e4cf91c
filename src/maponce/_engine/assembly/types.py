"""The columns and types of a result: those that its rows would have had in a cold run."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.gather import Chunks, combine, spread
from maponce._arrow.portion import Portion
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


def type_result(job: Job, coverage: Coverage, usage: Usage) -> Typing:
    is_ragged = _is_ragged(usage)
    served = _rows_served(coverage) if is_ragged else None
    is_certain = _certainty(job, usage)
    kinds: dict[str, list[FiledPiece]] = {}
    bounds: list[tuple[str, Output, Output]] = []  # a kind, with a floor and a ceiling
    witnessed: set[str] = set()  # no further piece of such a kind can widen the result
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
        bounds.append((kind, floor, ceiling))
        if _notes(floor) == _notes(whole):
            witnessed.add(kind)
    layout = _layout(job, [ceiling for *_, ceiling in bounds], is_ragged)
    doubted = {kind for kind, floor, ceiling in bounds if floor is not ceiling} - witnessed
    if doubted and same_feature(
        _layout(job, [b[1] for b in bounds], False).written, layout.written
    ):
        doubted = set()
    lossy = {kind for kind, _, ceiling in bounds if outputs.would_lose(ceiling, layout.written)}
    return Typing(layout, *([f for kind in some for f in kinds[kind]] for some in (doubted, lossy)))


def kind_of(filed: FiledPiece) -> str:
    """Equal for pieces whose columns came about in the same way, and are stored alike."""
    return json.dumps([filed.file.features_text, {**filed.piece.output, "length": None}])


def as_subset(job: Job, output: Output) -> Output:
    """Describe anew an output whose arrays have been cut down to some of its rows."""
    if output.order is not None:  # a table has its types, whatever its values
        return output
    described = {
        name: subsets.ceiling(name, portion, job.preferred(name), job.spec.merge_keys)
        for name, portion in output.written.items()
    }
    return _without(job, replace(output, written=described), "gaps")


def _floor(job: Job, ceiling: Output) -> Output:
    floors = {name: subsets.floor(portion) for name, portion in ceiling.written.items()}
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


def _notes(output: Output) -> object:
    return output.notes()["written"]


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


def _layout(job: Job, made: list[Output], is_ragged: bool) -> Layout:
    """New columns stand in the order in which the rows first show them."""
    if not made:
        return outputs.layout_without_rows(job)
    if not is_ragged:
        return outputs.plan_layout(made, job)
    made = sorted(made, key=lambda output: int(np.min(output.rows)))
    firsts: dict[str, float] = {}
    for output in made:
        for name, portion in output.written.items():
            firsts[name] = min(firsts.get(name, np.inf), _first_row(output, portion))
    return outputs.plan_layout(made, job, sorted(firsts, key=firsts.__getitem__))


def _first_row(output: Output, portion: Portion) -> int:
    rows, valid = as_array(output.rows), buffers.validity(portion.array)
    lacks_some = valid is not None and portion.nulls == "gaps" and not output.resized
    return int((rows[valid] if lacks_some and np.any(valid) else rows).min())
