"""A step's catalog: which of its many small runs could know a row, without opening any of them.

It is a sorted array of entries. Each has the first bits of a row's key, then the number of an input
whose run holds that row. A catalog that is old, damaged or missing costs only time, or some reuse.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from maponce import _drafts
from maponce._arrow.buffers import Numbers
from maponce._arrow.gather import spread
from maponce._engine.reuse import keys
from maponce._engine.spec import Job
from maponce._store import layout, records
from maponce._store.contents import data_files
from maponce._store.run import Run
from maponce._store.shard import map_file
from maponce._store.step import Step

_WORTH_LISTING = 32  # runs. Opening one takes about half a millisecond
_ROWS_KEYED_PER_RUN_SPARED = 2000
_MOST_ROWS_OF_A_RUN = 1 << 16
_MOST_ENTRIES = 1 << 24
_INPUT_BITS = 20
_INPUT_MASK = np.uint64((1 << _INPUT_BITS) - 1)

_Read = list[str] | None


class Catalog(NamedTuple):
    inputs: list[str]
    reads: list[_Read]  # each set of columns that keys were made from
    entries: Numbers


def unrelated_inputs(step: Step, job: Job) -> set[str]:
    """The inputs of this step that share no row with the job's."""
    present = set(filter(layout.DIGEST.fullmatch, layout.names_in(step.path)))
    if len(present) < max(_WORTH_LISTING, len(job.table) // _ROWS_KEYED_PER_RUN_SPARED):
        return set()
    catalog = _read(step)
    if len(unlisted := present.difference(catalog.inputs)) >= _WORTH_LISTING:
        catalog = _extended(step, catalog, present, sorted(unlisted))
    is_related = np.zeros(len(catalog.inputs), bool)
    for read in catalog.reads:
        if read is None or job.table.columns.keys() >= set(read):
            for _, row_keys in keys.in_windows(job, range(len(job.table)), read):
                is_related[_inputs_with(catalog.entries, row_keys, len(is_related))] = True
    return {name for name, flag in zip(catalog.inputs, is_related, strict=True) if not flag}


def forget(step: Step) -> None:
    with suppress(OSError):
        (step.path / layout.CATALOG).unlink()


def _inputs_with(entries: Numbers, row_keys: Numbers, input_count: int) -> Numbers:
    prefixes = np.unique(row_keys[:, 0] & ~_INPUT_MASK)
    firsts = np.searchsorted(entries, prefixes)
    counts = np.searchsorted(entries, prefixes | _INPUT_MASK, side="right") - firsts
    found: Numbers = entries[spread(firsts, np.maximum(counts, 0))] & _INPUT_MASK
    return found[found < input_count]


def _extended(step: Step, old: Catalog, present: set[str], unlisted: list[str]) -> Catalog:
    listable = {name: run for name in unlisted if (run := _only_plain_run(step, name))}
    if len(listable) < _WORTH_LISTING:
        return old
    stays = np.array([name in present for name in old.inputs] + [False])
    numbers = np.minimum(old.entries & _INPUT_MASK, len(old.inputs))
    renumbered = old.entries & ~_INPUT_MASK | (np.cumsum(stays) - 1).astype(np.uint64)[numbers]
    inputs, reads = [name for name in old.inputs if name in present], list(old.reads)
    lots = [renumbered[stays[numbers]]]
    size = len(lots[0])
    for name, run in listable.items():
        pieces = [filed for file in data_files(run) for filed in file.pieces]
        by_path = (filed.ledger.keys for filed in pieces if not filed.piece.links)
        found = [row_keys for row_keys in by_path if row_keys is not None]
        if (
            found
            and len(found) == len(pieces)
            and size < _MOST_ENTRIES
            and len(inputs) < _INPUT_MASK
        ):
            lots.append(
                np.unique(np.concatenate(found)[:, 0] & ~_INPUT_MASK) | np.uint64(len(inputs))
            )
            size += len(lots[-1])
            inputs.append(name)
            for filed in pieces:
                reads += [] if filed.piece.read in reads else [filed.piece.read]
    catalog = Catalog(inputs, reads, np.sort(np.concatenate(lots)))
    if inputs != old.inputs:
        _write(step, catalog)
    return catalog


def _only_plain_run(step: Step, input_key: str) -> Run | None:
    """A forced run is always opened, since it puts others in doubt, and so is an incomplete one."""
    runs = [run for run in step.runs_on(input_key) if not run.is_retired]
    if not runs or any(run.record.get("forced") for run in runs):
        return None
    manifest = runs[0].read_manifest()
    is_small = runs[0].record.get("input_rows", _MOST_ROWS_OF_A_RUN) < _MOST_ROWS_OF_A_RUN
    return runs[0] if manifest and not manifest.failed and is_small else None


def _read(step: Step) -> Catalog:
    with suppress(FileNotFoundError, PermissionError, ValueError):
        data = map_file(step.path / layout.CATALOG)
        end = 8 + int.from_bytes(data[:8], "little")
        if end <= len(data) and (record := records.unpack_if_known(data[8:end].to_pybytes())):
            entries = np.frombuffer(data, "<u8", record["entries"], end)
            return Catalog(record["inputs"], record["reads"], entries)
    return Catalog([], [], np.zeros(0, np.uint64))


def _write(step: Step, catalog: Catalog) -> None:
    record = records.pack({**catalog._asdict(), "entries": len(catalog.entries)})
    record += b" " * (-len(record) % 8)
    with (
        suppress(OSError),  # a read-only cache
        _drafts.replacing(step.path / layout.CATALOG) as draft,
        draft.open("wb") as file,
    ):
        file.write(len(record).to_bytes(8, "little") + record)
        file.write(catalog.entries.astype("<u8", copy=False).data)
