"""Our tables as theirs, over the same files.

Their table of a file is a path and a list of *replays*: calls of `pyarrow.Table` methods that are
made again whenever the table is unpickled. A map's result has its columns in different files.
They can set files side by side, but such a table breaks once a file's last column is removed.
So here the first replay builds the rows from a `Loan`, and they only ever see whole rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._digest import digest_of
from maponce._frozen import unique
from maponce._ops import rewriting
from maponce._ops.bridging.vocabulary import library, their_features
from maponce._store.shard import map_file
from maponce._view.formats import Format
from maponce._view.parts import OnDisk, Part
from maponce._view.selection import Positions, Selection, as_array
from maponce._view.storage import is_ipc_file
from maponce._view.subject import Subject
from maponce._view.table import ColumnView, Table

# A column in more pieces than this is written anew, in order.
_MOST_PIECES = 1000


@unique
class Loan:
    """The columns of some rows, in their types. It pickles as paths, and keeps the files pinned."""

    subject: Subject
    rows: range
    schema: pa.Schema

    def __len__(self) -> int:
        return len(self.schema)

    def __iter__(self) -> Iterator[pa.ChunkedArray]:
        for field in self.schema:
            view = self.subject.table.columns[field.name]
            pieces = _pieces(view.selection.positions[self.rows.start : self.rows.stop])
            chunks = [chunk for rows in pieces for chunk in view.storage.read(rows).chunks]
            column = pa.chunked_array(chunks, view.storage.type)
            yield column if column.type == field.type else column.cast(field.type)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def to_hf(subject: Subject, info: Mapping[str, Any], split: str | None) -> Any:
    """Make their dataset with the same rows, features and format."""
    datasets = library("to_hf")
    stored, indices = _apart_from_its_order(subject.table)
    features = their_features(stored.features)
    made = datasets.Dataset(
        their_table(replace(subject, table=stored), features),
        info=datasets.DatasetInfo(features=features, **info),
        split=split and datasets.NamedSplit(split) if str(split).isidentifier() else None,
        indices_table=None if indices is None else their_indices(indices),
        fingerprint=digest_of(subject.fingerprint, subject.table.stamp),
    )
    if (format := subject.format) != Format():
        columns = format.columns and list(format.columns)
        made.set_format(format.type, columns, format.output_all_columns, **format.options)
    return made


def their_table(subject: Subject, features: Any, *, in_memory: bool = False) -> Any:
    """Make their table of these rows, in order. `features` are theirs, and give the types."""
    tables, schema = library().table, features.arrow_schema
    if not in_memory:
        subject = replace(subject, table=_in_few_pieces(subject), format=Format())
    if in_memory or not (paths := _readable_paths(subject.table)):
        return tables.InMemoryTable(_built(Loan(subject, range(len(subject.table)), schema)))
    # A block names one file in their `cache_files`. Each file that no band names gets an empty one.
    bands = _bands(subject.table, paths)
    named = {path for path, _ in bands}
    blocks = []
    for path, rows in [*((path, range(0)) for path in paths if path not in named), *bands]:
        loan = Loan(subject, rows, schema)
        replay = ("from_arrays", (loan,), {"schema": schema})
        blocks.append(tables.MemoryMappedTable(_built(loan), path, [replay]))
    return tables.concat_tables(blocks)


def their_indices(positions: Positions) -> Any:
    """Make the table by which their dataset shows some rows of its data."""
    numbers = buffers.from_numpy(as_array(positions).astype(np.uint64))
    return library().table.InMemoryTable(pa.Table.from_arrays([numbers], ["indices"]))


def _built(loan: Loan) -> pa.Table:
    return pa.Table.from_arrays(loan, schema=loan.schema)


def _bands(table: Table, paths: Sequence[str]) -> list[tuple[str, range]]:
    """Cut the rows by the file that holds them, in one of the columns.

    That is a column from a saved folder, if there is one. Their `save_to_disk` refuses to overwrite
    the files that a dataset names, so any slice of the rows must still name its own.
    """
    saved = {path for path in paths if Path(path).with_name("state.json").exists()}
    view = max(
        table.columns.values(),
        key=lambda view: any(_path_of(part) in saved for part in view.storage.parts),
    )
    readable, bands, start = set(paths), [], 0
    for path, stretches in groupby(_stretches(view), itemgetter(0)):
        stop = start + sum(length for _, length in stretches)
        bands.append((path if path in readable else paths[0], range(start, stop)))
        start = stop
    return bands


def _stretches(view: ColumnView) -> Iterator[tuple[str, int]]:
    """Yield the file and the length of each stretch of a column's rows."""
    stored = view.storage
    for piece in filter(len, _pieces(view.selection.positions)):
        span = range(piece[0], piece[-1] + 1)
        for index in stored.parts_under(span):
            start, stop = stored.starts[index : index + 2]
            yield _path_of(stored.parts[index]), min(stop, span.stop) - max(start, span.start)


def _path_of(part: Part) -> str:
    refs = part.source.files.refs if isinstance(part.source, OnDisk) else []
    return refs[0].path if refs else ""


def _readable_paths(table: Table) -> list[str]:
    """Return the files with the table's values. They cannot open Arrow's random-access format."""
    paths = replace(table, masks=()).paths()
    return [path for path in paths if not is_ipc_file(map_file(path))]


def _apart_from_its_order(table: Table) -> tuple[Table, Positions | None]:
    """Split a shuffled or filtered view into the stored rows and their numbers, as they keep it."""
    orders = {(view.selection, view.storage.length) for view in table.columns.values()}
    if len(orders) != 1:
        return table, None
    ((shown, length),) = orders
    if isinstance(shown.positions, range):
        return table, None
    whole = Selection.of(range(length))
    columns = {name: replace(view, selection=whole) for name, view in table.columns.items()}
    return Table(columns, digest_of(table.stamp, "stored")), shown.positions


def _in_few_pieces(subject: Subject) -> Table:
    table = subject.table
    scattered = {name: name for name, view in table.columns.items() if _is_scattered(view)}
    if not scattered:
        return table
    ordered = rewriting.flatten_indices(replace(subject, table=table.project(scattered)))
    return table.overlay(ordered.table, table.columns)


def _is_scattered(view: ColumnView) -> bool:
    return len(_breaks(view.selection.positions)) >= _MOST_PIECES


def _pieces(positions: Positions) -> list[Positions]:
    """Cut positions into stretches that are read without a copy, unless those are too many."""
    if len(breaks := _breaks(positions)) >= _MOST_PIECES:
        return [positions]
    return [positions[start:stop] for start, stop in pairwise([0, *breaks, len(positions)])]


def _breaks(positions: Positions) -> buffers.Numbers:
    if isinstance(positions, range):
        return np.empty(0, np.int64)
    return np.flatnonzero(np.diff(positions) != 1) + 1
