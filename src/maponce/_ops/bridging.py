"""The bridge to `datasets`: both ways, and without a copy wherever the layout allows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._digest import digest_of
from maponce._engine.source import open_files
from maponce._extras import require
from maponce._ops import rewriting
from maponce._ops.chain import begin
from maponce._view.formats import Format
from maponce._view.parts import OnDisk
from maponce._view.selection import as_array
from maponce._view.storage import Files
from maponce._view.stored_column import StoredColumn
from maponce._view.subject import Subject
from maponce._view.table import ColumnView, Table

# Their datasets derive others from ours unseen, so the files stay pinned until the process ends.
_lent: set[Files] = set()


def library(purpose: str = "This") -> Any:
    """Import `datasets`. If it is missing, the error says that `purpose` needs it."""
    return require("datasets", purpose)


def their_features(features: Mapping[str, Any]) -> Any:
    return library().Features.from_dict(Features(features).to_dict())


def from_hf(dataset: Any, root: Path) -> Subject:
    """Convert their dataset. It is identified by its data: their fingerprint can be stale."""
    schema = dataset.data.table.schema.with_metadata(dataset.features.arrow_schema.metadata)
    features = Features.from_arrow_schema(schema)
    table = _from_their_files(dataset.data, features, root) or Table.from_arrow(
        dataset.data.table.replace_schema_metadata(schema.metadata)
    )
    if dataset._indices is not None:
        chunks = dataset._indices.column(0).chunks
        table = table.take(
            np.concatenate(
                [np.empty(0, np.int64), *(buffers.to_numpy(c).astype(np.int64) for c in chunks)]
            )
        )
    subject = begin(table, "from_hf", str(dataset.split or ""), root=root)
    given = dataset.format
    format = Format.choose(
        table, given["type"], given["columns"], given["output_all_columns"], given["format_kwargs"]
    )
    return replace(subject, format=format, from_memory=not dataset.cache_files)


def to_hf(subject: Subject, info: Mapping[str, Any], split: str | None) -> Any:
    datasets = library("to_hf")
    table = subject.table
    shapes = {_shape_of(view) for view in table.columns.values()}
    if len(shapes) > 1:
        table = rewriting.flatten_indices(subject).table  # they have one row order for all columns
    first = next(iter(table.columns.values()), None)
    data, indices = _as_their_table(datasets, table), None
    if first is not None and _shape_of(first) != "whole":
        numbers = buffers.from_numpy(as_array(first.selection.positions).astype(np.uint64))
        indices = datasets.table.InMemoryTable(pa.Table.from_arrays([numbers], ["indices"]))
    features = their_features(table.features)
    if data.schema.types != features.arrow_schema.types:  # they want extension types
        data = data.cast(features.arrow_schema)
    made = datasets.Dataset(
        data,
        info=datasets.DatasetInfo(features=features, **info),
        split=split and datasets.NamedSplit(split) if str(split).isidentifier() else None,
        indices_table=indices,
        fingerprint=digest_of(subject.fingerprint, table.stamp),
    )
    format = subject.format
    if format != Format():
        made.set_format(
            format.type,
            format.columns and list(format.columns),
            format.output_all_columns,
            **format.options,
        )
    _lent.update(files for view in table.columns.values() for files in _files_of(view.storage))
    return made


def _shape_of(view: ColumnView) -> object:
    positions, stored = view.selection.positions, view.storage.length
    if isinstance(positions, range):
        return "whole" if positions == range(stored) else (positions, stored)
    return id(positions), stored


def _as_their_table(datasets: Any, table: Table) -> Any:
    """Make their kind of table: over our files if all columns have some, so it pickles as paths."""
    tables = datasets.table
    columns = [_as_their_column(tables, name, view.storage) for name, view in table.columns.items()]
    if columns and all(column is not None for column in columns):
        return tables.concat_tables(columns, axis=1)
    arrays = [v.storage.read(range(v.storage.length)) for v in table.columns.values()]
    return tables.InMemoryTable(pa.Table.from_arrays(arrays, schema=table.schema))


def _files_of(storage: StoredColumn) -> list[Files]:
    return [part.source.files for part in storage.parts if isinstance(part.source, OnDisk)]


def _as_their_column(tables: Any, name: str, storage: StoredColumn) -> Any:
    blocks = []
    for part in storage.parts:
        if not (part.is_plain and isinstance(part.source, OnDisk)):
            return None
        for ref in part.source.files.refs:
            try:
                blocks.append(
                    tables.MemoryMappedTable.from_file(ref.path)
                    .select([part.source.name])
                    .rename_columns([name])
                )
            except pa.ArrowInvalid:  # the IPC file format, which they do not read
                return None
    return tables.concat_tables(blocks) if blocks else None


def _from_their_files(data: Any, features: Features, root: Path) -> Table | None:
    """Open the files under their table, or return None if it is more than slices of whole files.

    Files are hashed only once and pickle as paths, which a table in memory does not.
    """
    tables = []
    for row in getattr(data, "blocks", [[data]]):
        if len(row) != 1 or not hasattr(row[0], "replays"):
            return None
        (block,) = row
        table = open_files(root, [block.path], features).table
        for name, arguments, options in block.replays:
            if name == "slice":
                table = _sliced(table, *arguments, **options)
            elif name != "replace_schema_metadata":
                return None
        if not same_feature(table.features, features) or len(table) != len(block):
            return None
        tables.append(table)
    return Table.concat(tables) if tables else None


def _sliced(table: Table, offset: int = 0, length: int | None = None) -> Table:
    return table.take(range(len(table))[offset:][:length])
