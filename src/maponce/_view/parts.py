"""The parts that a column's storage is made of, and how their values become the column's."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial

import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.admission import admit
from maponce._arrow.gather import combine
from maponce._arrow.sizes import total_size
from maponce._frozen import frozen, unique
from maponce._platform import cached_property
from maponce._view.storage import Files

# Copying this much costs less than keeping track of one more part.
_SMALL_BYTES = 64 << 10


@unique
class InMemory:
    column: pa.ChunkedArray

    def arrays(self) -> list[pa.Array]:
        return list(self.column.chunks)


@frozen
class OnDisk:
    files: Files
    name: str

    def arrays(self) -> list[pa.Array]:
        return [admit(chunk) for table in self.files.tables for chunk in table[self.name].chunks]


@frozen
class Conversion:
    """A function that turns stored cells into others, one for one, as they are read."""

    key: str  # equal for conversions that do the same
    function: Callable[[pa.Array], pa.Array] = field(compare=False)


@frozen
class Part:
    """Consecutive values of a column. Parts are equal if they show the same source alike."""

    source: InMemory | OnDisk
    length: int
    fields: tuple[int, ...] = ()  # the way down to one field of a struct
    conversions: tuple[Conversion, ...] = ()

    @classmethod
    def holding(cls, array: pa.Array) -> "Part":
        return cls(InMemory(pa.chunked_array([array])), len(array))

    @property
    def is_plain(self) -> bool:
        """Whether it shows its source as that is stored."""
        return not (self.fields or self.conversions)

    @cached_property
    def is_small(self) -> bool:
        """Whether it is in memory, ready to be read, and cheap to copy."""
        if self.conversions or not isinstance(self.source, InMemory):
            return False
        arrays = self.source.column.chunks
        return (
            sum(array.get_total_buffer_size() + len(array) for array in arrays) <= _SMALL_BYTES
            or sum(map(total_size, arrays)) <= _SMALL_BYTES  # slices of larger arrays
        )

    def arrays(self) -> list[pa.Array]:
        """The values before their conversions. Nothing is copied."""
        arrays = self.source.arrays()
        for index in self.fields:
            arrays = [buffers.field_of(array, index) for array in arrays]
        return arrays

    def converted(self, conversion: Conversion) -> "Part":
        return replace(self, conversions=(*self.conversions, conversion))

    def field(self, index: int) -> "Part":
        if self.conversions:
            return self.converted(
                Conversion(f"field {index}", partial(buffers.field_of, index=index))
            )
        return replace(self, fields=(*self.fields, index))

    def followed_by(self, other: "Part") -> "Part":
        """One part with the values of two small ones."""
        return Part.holding(combine(pa.chunked_array(self.arrays() + other.arrays())))
