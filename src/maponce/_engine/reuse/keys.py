"""Keys: what tells one question to the function from another.

A row's key covers the cells that were read, with their names and features. A batch's key covers
the keys of its rows. Whatever else shaped a piece is in its *context*.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers, codec
from maponce._arrow.buffers import Numbers
from maponce._arrow.features import to_json
from maponce._digest import Hash, digest_of
from maponce._engine.reuse import linked
from maponce._engine.spec import Job, Rows
from maponce._view.selection import as_array

_MOST_ROWS_AT_ONCE = 1 << 16
_LOW_BITS = (1 << 64) - 1


def names_read(job: Job, read: Collection[str] | None) -> list[str]:
    """The columns that keys cover. `read` is None for the whole row, whose order then counts."""
    return list(job.table.columns) if read is None else sorted(read)


def of_cells(job: Job, rows: Rows, cells: Mapping[str, pa.ChunkedArray]) -> Numbers:
    """The keys of rows whose cells are at hand, in the order of `names_read`."""
    columns: list[pa.Array | pa.ChunkedArray] = list(cells.values())
    if job.spec.with_indices:
        columns.append(buffers.from_numpy(as_array(rows)))
    salt = bytes.fromhex(digest_of(_features(job, cells)))
    return codec.row_keys(columns, len(rows), salt)


def of_rows(
    job: Job, rows: Rows, read: Collection[str] | None, links: str = linked.PATH
) -> Numbers:
    return np.concatenate([keys for _, keys in in_windows(job, rows, read, links)])


def in_windows(
    job: Job, rows: Rows, read: Collection[str] | None, links: str = linked.PATH
) -> Iterator[tuple[Rows, Numbers]]:
    """Key any number of input rows in flat memory."""
    table = job.table.only(names_read(job, read))
    while len(rows):
        window = rows[: table.rows_within(rows[:_MOST_ROWS_AT_ONCE])]
        cells = {name: view.read(window) for name, view in table.columns.items()}
        yield window, of_cells(job, window, linked.with_contents(job, cells, links))
        rows = rows[len(window) :]


def of_batches(row_keys: Numbers, size: int) -> Numbers:
    """One key for every `size` rows, and one for those left over."""
    row_keys = np.ascontiguousarray(row_keys)
    found = (
        Hash(row_keys[at : at + size].data).intdigest() for at in range(0, len(row_keys), size)
    )
    return np.array([(key >> 64, key & _LOW_BITS) for key in found], np.uint64)


def context(job: Job, stored: Iterable[str], resized: bool) -> str:
    """An output's type and place follow those of the input column of its name, if there is one."""
    typed = [*stored, *(job.table.columns if job.spec.features is not None else ())]
    return digest_of(_features(job, typed), resized and sorted(job.kept))


def _features(job: Job, names: Iterable[str]) -> list[tuple[str, object]]:
    features = job.table.features
    return [(name, name in features and to_json(features[name])) for name in names]
