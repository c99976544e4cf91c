"""The strings and integers in a commit's cells, any of which may name a file."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from maponce._arrow import buffers

Field = tuple[str, ...]  # a column, and the names that lead to a field inside it

LINK = "\0link"  # the last name of a field of images or sounds that lie in files of their own


class Values(NamedTuple):
    """The strings or integers of one field, and the row that each lies in."""

    cells: pa.Array | pa.ChunkedArray
    rows: NDArray[np.int64]

    def texts(self, places: Iterable[int]) -> list[str]:
        return [str(self.cells[int(place)].as_py()) for place in places]

    def of_rows(self, start: int, stop: int) -> list[str]:
        first, last = np.searchsorted(self.rows, (start, stop))
        return [str(cell) for cell in self.cells[first:last].to_pylist()]


def fields_of(field: Field, cells: pa.Array, rows: NDArray[np.int64]) -> dict[Field, Values]:
    """Find the strings and integers in a column, at any depth."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return {}
    if pa.types.is_dictionary(kind):
        return fields_of(field, cells.dictionary_decode(), rows)
    if pa.types.is_struct(kind) and {child.name for child in kind} == {"bytes", "path"}:
        parts = dict(zip(kind.names, cells.flatten(), strict=True))
        if (embedded := buffers.validity(parts["bytes"])) is None:
            return {}
        links = parts["path"].filter(buffers.from_numpy(~embedded))
        return fields_of((*field, LINK), links, rows[~embedded])
    if pa.types.is_struct(kind):
        children = zip(kind, cells.flatten(), strict=True)
        inner = (fields_of((*field, child.name), values, rows) for child, values in children)
        return {name: values for found in inner for name, values in found.items()}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        if not _has_text(kind):
            return {}  # token ids
        lengths, items = buffers.items_of(cells)
        return fields_of(field, items, np.repeat(rows, lengths))
    if not _has_text(kind) and not pa.types.is_integer(kind):
        return {}
    if (valid := buffers.validity(cells)) is not None:
        cells, rows = cells.drop_null(), rows[valid]
    return {field: Values(cells, rows)} if len(cells) and not pa.types.is_nested(kind) else {}


@functools.lru_cache(maxsize=256)
def _has_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _has_text(kind.value_type)
    inner = (_has_text(kind.field(number).type) for number in range(kind.num_fields))
    return kind in (pa.string(), pa.large_string()) or any(inner)
