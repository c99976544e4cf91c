"""Whether stored work still holds. Maps, loads, generators and commands all ask here.

A key covers what is known before the function runs. What was seen only while it ran is recorded
beside the rows, and compared here with the world as it is today. No lock is taken, so a read-only
cache serves hits.
"""

from collections.abc import Collection
from dataclasses import field
from typing import NamedTuple

import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._frozen import mutable
from maponce._results import outside, row_files
from maponce._results.result import Result
from maponce._store.contents import data_files
from maponce._store.layout import Cache
from maponce._store.manifest import Manifest
from maponce._store.run import Run
from maponce._store.shard import Piece
from maponce._store.step import Step


class Demands(NamedTuple):
    """What a call asks of a stored result, beyond its key."""

    workers: int | None = None  # a function with state has one copy of it in each
    keeps_random_rows: bool = True
    independent_rows: bool = False
    most_failed: float = 0  # rows without an answer that it will not try again


@mutable
class Lookup:
    hit: Result | None = None
    outdated: Run | None = None  # the newest finished run, if it no longer holds
    objections: list[str] = field(default_factory=list)  # the reasons that it does not


def look_up(step: Step, input_key: str, demands: Demands = Demands()) -> Lookup:  # noqa: B008
    """Open the newest finished run on this input that is still valid."""
    found = Lookup()
    for run in step.runs_on(input_key):
        if run.is_retired or not run.is_finished:
            continue
        verdict = examine(run, demands)
        if isinstance(verdict, Result):
            return Lookup(verdict)
        if found.outdated is None and verdict:
            found.outdated, found.objections = run, verdict
    return found


def examine(run: Run, demands: Demands) -> Result | list[str]:
    """Open the run if it is still valid; otherwise return the reasons that it is not."""
    pin = run.try_pin()  # first, so that `gc` either sees the pin or has hidden the manifest
    manifest = run.read_manifest()
    if manifest is None:
        if run.needs_newer_maponce():
            return ["the cached result needs a newer maponce"]
        return ["the cached result's manifest is damaged"] if run.is_finished else []
    if objections := objections_to(run.cache, manifest, demands):
        return objections
    if manifest.names_files and (changed := _changes_to_named_files(run)):
        return changed
    return Result.open(run, manifest, pin) or ["a file of the cached result is damaged or gone"]


def objections_to(cache: Cache, manifest: Manifest, demands: Demands) -> list[str]:
    """What speaks against a result, as far as its manifest tells."""
    if changed := outside.changed_outside(cache, manifest.files):
        return [f"{outside.describe(path)} changed" for path in changed]
    if manifest.state and manifest.workers != demands.workers:
        return ["num_proc changed, and the function keeps state"]
    if manifest.drew_random and not demands.keeps_random_rows:
        return [f"the function draws from {manifest.drew_random}"]
    if manifest.regrouped and not demands.independent_rows:
        return ["the cached result was made with independent_rows=True"]
    if manifest.failed > demands.most_failed:
        return [f"{manifest.failed} of its rows failed last time"]
    return []


def may_reuse(cache: Cache, piece: Piece, demands: Demands, written: Collection[str] = ()) -> bool:
    """Whether a piece may stand in a new result. `written` holds the files that its run wrote."""
    return (
        not piece.state
        and (demands.independent_rows or not piece.regrouped)
        and (demands.keeps_random_rows or piece.drew_random is None)
        and not outside.changed_outside(cache, piece.files, {*written, *piece.written_files})
    )


def rows_unchanged(cache: Cache, files: pa.Array) -> Numbers:
    """For each row, whether the files that it named are as they were."""
    return row_files.unchanged(cache, files)


def _changes_to_named_files(run: Run) -> list[str]:
    naming = [filed for file in data_files(run) for filed in file.pieces if filed.piece.names_files]
    lists = [filed.ledger.files for filed in naming]
    if any(files is None for files in lists):
        return ["the list of the files that its rows named is damaged or gone"]
    return row_files.changes(run.cache, pa.chunked_array(lists, row_files.TYPE))
