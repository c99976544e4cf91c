"""Their datasets as ours.

Wherever a column of theirs is still what some file holds, it is read from that file: a file is
hashed only once, and pickles as a path. Any other column is shared in memory and hashed by value.
Their fingerprint is never used, since it can be random or stale.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import storage_type
from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._digest import FileStat, digest_of
from maponce._engine.source import open_files
from maponce._ops.bridging.lending import Loan
from maponce._ops.bridging.vocabulary import our_features
from maponce._ops.chain import begin
from maponce._store import origins
from maponce._store.shard import map_file
from maponce._view.formats import Format
from maponce._view.subject import Subject
from maponce._view.table import Table

_IMPORTED_NS = time.time_ns()
_HEAD_BYTES = 4 << 20
_MOST_OPEN_FILES = 256

_verified: set[tuple[int, FileStat]] = set()  # the address of their mapping, and its file


class _Trace(NamedTuple):
    """What a block of their table shows of one of our tables."""

    table: Table
    rows: range
    names: Mapping[str, str]  # each of their columns, with ours that it shows
    lender: Subject | None  # the dataset of ours that they were given


def from_hf(dataset: Any, root: Path) -> Subject:
    """Convert their dataset, with its order, features and format."""
    features = our_features({name: dataset.features[name] for name in dataset.column_names})
    bands = _traced_bands(dataset.data, root)
    table = _joined(bands, dataset.data.table, features)
    if dataset._indices is not None:
        table = table.take(row_numbers(dataset._indices))
    lenders = [trace.lender for _, traces in bands for trace in traces if trace.lender]
    subject = _derived(table, lenders, str(dataset.split or ""), root)
    if not lenders:
        _note_files(subject, dataset)
    given = dataset.format
    format = Format.choose(
        table, given["type"], given["columns"], given["output_all_columns"], given["format_kwargs"]
    )
    is_lent_memory = bool(lenders) and all(lender.from_memory for lender in lenders)
    return replace(subject, format=format, from_memory=is_lent_memory or not dataset.cache_files)


def row_numbers(indices: Any) -> buffers.Numbers:
    """Read the table by which their dataset shows some rows of its data."""
    parts = (buffers.to_numpy(chunk).astype(np.int64) for chunk in indices.column(0).chunks)
    return np.concatenate([np.empty(0, np.int64), *parts])


def origins_of(dataset: Any) -> set[str]:
    """Return the origins of the rows that their dataset has on loan. Nothing is read."""
    loans = (_loan_of(block) for blocks in _blocks_of(dataset.data) for block in blocks)
    return {origin for loan in loans if loan is not None for origin in loan.subject.origins}


def _blocks_of(data: Any) -> list[list[Any]]:
    """Return their table as a grid: each inner list holds blocks that lie side by side."""
    return getattr(data, "blocks", [[data]])


def _loan_of(block: Any) -> Loan | None:
    for method, arguments, _ in getattr(block, "replays", ())[:1]:
        if method == "from_arrays" and isinstance(arguments[0], Loan):
            return arguments[0]
    return None


def _derived(table: Table, lenders: Sequence[Subject], split: str, root: Path) -> Subject:
    """Carry on the lineage of what was lent, so that `maponce ls`, `why` and `rm` see one chain."""
    subject = begin(table, "from_hf", split, root=root)
    if not lenders:
        return subject
    first, *others = lenders
    if table is first.table:
        return replace(subject, lineage=first.lineage)
    joined = sorted({origin for lender in others for origin in lender.origins} - first.origins)
    return replace(subject, lineage=(*first.lineage, subject.lineage[0]._replace(joined=joined)))


def _note_files(subject: Subject, dataset: Any) -> None:
    loaded = [path for path in dataset.info.download_checksums or () if "://" not in path]
    if paths := [*loaded, *(file["filename"] for file in dataset.cache_files)]:
        origins.note_source(subject.cache, subject.fingerprint, paths)


def _traced_bands(data: Any, root: Path) -> list[tuple[int, list[_Trace]]]:
    """Return the stretches of rows that their table is made of: a length, and what is traced."""
    bands: list[tuple[int, list[_Trace]]] = []
    for blocks in _blocks_of(data):
        if not (length := max(map(len, blocks), default=0)):
            continue
        traces = [t for block in blocks if (t := _trace(block, root)) and len(t.rows) == length]
        if bands and _continues(bands[-1][1], traces):
            before, (first,) = bands.pop()
            traces = [first._replace(rows=range(first.rows.start, traces[0].rows.stop))]
            length += before
        bands.append((length, traces))
    return bands if bands and sum(n for n, _ in bands) == len(data) else [(len(data), [])]


def _continues(above: Sequence[_Trace], below: Sequence[_Trace]) -> bool:
    if len(above) != 1 or len(below) != 1:
        return False
    (a,), (b,) = above, below
    return a.table is b.table and a.names == b.names and a.rows.stop == b.rows.start


def _trace(block: Any, root: Path) -> _Trace | None:
    """Follow a block's replays. Return None if it has no file, or they did more than pick cells."""
    if not hasattr(block, "replays"):
        return None
    replays = block.replays
    if (loan := _loan_of(block)) is not None:
        lender, table, rows, schema = loan.subject, loan.subject.table, loan.rows, loan.schema
        replays = replays[1:]
    elif opened := _file_under(block, root):
        lender, (table, schema) = None, opened
        rows = range(len(table))
    else:
        return None
    # The replays run on a stand-in, whose one cell in each column names that column's origin.
    stand_in = pa.table({name: [name] for name in schema.names})
    for method, arguments, options in replays:
        if method == "slice":
            rows = _sliced(rows, *arguments, **options)
        elif method == "cast":
            stand_in = pa.table(dict(_surviving_cast(stand_in, schema, *arguments, **options)))
        elif method in ("select", "drop", "remove_column", "rename_columns"):
            stand_in = getattr(stand_in, method)(*arguments, **options)
        elif method != "replace_schema_metadata":
            return None
    names = {name: cells[0] for name, cells in stand_in.to_pydict().items() if cells[0] is not None}
    return _Trace(table, rows, names, lender)


def _sliced(rows: range, offset: int = 0, length: int | None = None) -> range:
    return rows[offset:][:length]


def _surviving_cast(
    stand_in: pa.Table, stored: pa.Schema, schema: pa.Schema
) -> Iterator[tuple[str, list[str | None]]]:
    """A column keeps its origin if the cast leaves its type alone."""
    before = stand_in.to_pydict()
    for field in schema:
        (origin,) = before.get(field.name, [None])
        is_same = origin is not None and stored.field(origin).type == field.type
        yield field.name, [origin if is_same else None]


def _file_under(block: Any, root: Path) -> tuple[Table, pa.Schema] | None:
    """Open a block's file. Return None if it has been replaced or removed since they did."""
    mapped = _mapping_under(block.table)
    try:
        stat = FileStat.fresh(block.path)
    except OSError:
        return None
    if mapped is None or mapped.size != stat.size:
        return None
    if (mapped.address, stat) not in _verified:
        # A file that has not changed lately is only checked for being the same one at all.
        size = stat.size if stat.ctime_ns > _IMPORTED_NS else _HEAD_BYTES
        if not mapped[:size].equals(map_file(block.path)[:size]):
            return None
        _verified.add((mapped.address, stat))
    return _opened(root, block.path, stat)


@lru_cache(_MOST_OPEN_FILES)
def _opened(root: Path, path: str, _stat: FileStat) -> tuple[Table, pa.Schema]:
    return open_files(root, [path]).table, pa.ipc.open_stream(map_file(path)).schema


def _mapping_under(table: pa.Table) -> pa.Buffer | None:
    """Return the largest buffer that the table's buffers are slices of."""
    roots = []
    for column in table.columns:
        for buffer in filter(None, column.chunk(0).buffers() if column.num_chunks else ()):
            while buffer.parent is not None:
                buffer = buffer.parent
            roots.append(buffer)
    return max(roots, key=len, default=None)


def _joined(bands: Sequence[tuple[int, list[_Trace]]], data: pa.Table, features: Features) -> Table:
    tables, start = [], 0
    for length, traces in bands:
        tables.append(_band(traces, data.slice(start, length), features))
        start += length
    return Table.concat(tables)


def _band(traces: Sequence[_Trace], data: pa.Table, features: Features) -> Table:
    """Set the traced columns side by side, and take the others from `data`."""
    parts = [part for trace in traces if (part := _shown(trace, features)).columns]
    others = Features({n: f for n, f in features.items() if not any(n in p.columns for p in parts)})
    if others or not parts:
        metadata = others.arrow_schema.metadata
        parts.append(Table.from_arrow(data.select(list(others)).replace_schema_metadata(metadata)))
    table, *rest = parts
    for part in rest:
        table = table.overlay(part, [*table.columns, *part.columns])
    return _projected(table, {name: name for name in features})


def _shown(trace: _Trace, features: Features) -> Table:
    """Return the traced columns that fit `features`, which may give their values a new meaning."""
    stored = trace.table.features
    names = {
        name: origin
        for name, origin in trace.names.items()
        if name in features and storage_type(stored[origin]) == storage_type(features[name])
    }
    table = _projected(trace.table.take(trace.rows), names)
    relabelled = Features(
        {n: features[n] for n, old in table.features.items() if not same_feature(old, features[n])}
    )
    if not relabelled:
        return table
    views = {name: replace(table.columns[name], feature=new) for name, new in relabelled.items()}
    return table.overlay(Table(views, digest_of(relabelled.to_dict())), table.columns)


def _projected(table: Table, names: Mapping[str, str]) -> Table:
    """Project, but leave a table that needs no change as it is: with the same stamp."""
    is_same = list(names) == list(names.values()) == list(table.columns)
    return table if is_same else table.project(names)
