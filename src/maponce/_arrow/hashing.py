"""Digests of what a column means.

Equal arrays can differ in their bytes: offsets, padding, what stands under a null, where chunks
end. So each level of the type feeds separate streams (null positions, lengths, values), which
come out the same however the column is cut.
"""

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.gather import undictionary
from maponce._digest import Hash, digest_of


class ColumnHasher:
    """The digest of a column that arrives in consecutive slices."""

    def __init__(self) -> None:
        self._count = 0
        self._nulls, self._lengths, self._values = Hash(), Hash(), Hash()
        self._children: dict[str, ColumnHasher] = {}

    def update(self, column: pa.Array | pa.ChunkedArray) -> None:
        for array in buffers.chunks_of(column):
            self._add(array)

    def hexdigest(self) -> str:
        streams = [stream.hexdigest() for stream in (self._nulls, self._lengths, self._values)]
        children = [(name, child.hexdigest()) for name, child in self._children.items()]
        return digest_of(self._count, streams, children)

    def _add(self, array: pa.Array) -> None:
        if isinstance(array.type, pa.BaseExtensionType):
            array = array.storage
        if pa.types.is_dictionary(array.type):
            for part in undictionary(array):
                self._add(part)
            return
        if array.type in (pa.string_view(), pa.binary_view()):
            array = array.cast(pa.large_binary())
        start = self._count
        self._count += len(array)
        if (valid := buffers.validity(array)) is not None:
            self._nulls.update((np.flatnonzero(~valid) + start).astype(np.int64).data)
            array = array.filter(buffers.from_numpy(valid))
        if len(array):
            self._add_values(array)

    def _add_values(self, array: pa.Array) -> None:
        kind = array.type
        if buffers.is_byte_string(kind):
            edges = buffers.offsets(array)
            self._lengths.update((edges[1:] - edges[:-1]).data)
            if edges[-1] > edges[0]:
                self._values.update(array.buffers()[2][int(edges[0]) : int(edges[-1])])
        elif buffers.is_list(kind):
            lengths, items = buffers.items_of(array)
            self._lengths.update(lengths.data)
            self._child("item").update(items)
        elif pa.types.is_struct(kind):
            for index, field in enumerate(kind):
                self._child(f"{index} {field.name}").update(array.field(index))
        elif pa.types.is_boolean(kind):
            self._values.update(buffers.to_numpy(array).view(np.uint8).data)
        elif pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType):
            width = kind.byte_width
            start = array.offset * width
            self._values.update(array.buffers()[1][start : start + len(array) * width])
        else:  # unions, run-end encoding, list views
            for value in array.to_pylist():
                self._values.update(repr(value).encode() + b"\n")

    def _child(self, name: str) -> "ColumnHasher":
        if name not in self._children:
            self._children[name] = ColumnHasher()
        return self._children[name]


def array_digest(column: pa.Array | pa.ChunkedArray) -> str:
    """The same for equal columns of one type, whatever their layout in memory."""
    hasher = ColumnHasher()
    hasher.update(column)
    return digest_of(str(column.type), hasher.hexdigest())
