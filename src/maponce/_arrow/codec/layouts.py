"""Arrow arrays taken apart for the extension, and put together from what it returns.

Arrow's C interface gives addresses without sizes, so offsets could not be checked against them.
A layout holds the buffers themselves:

    (kind, width, tag, names, length, offset, validity, offsets, data, children)

c/codec.h explains the fields.
"""

import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import pyarrow as pa

from maponce._arrow.codec.plain.keys import fixed_width_tag, struct_tag

Layout: TypeAlias = tuple[Any, ...]

_FLAT = {
    pa.bool_().id: ("?", 0, b""),
    **{
        kind.id: ("f", kind.byte_width, fixed_width_tag(kind))
        for kind in (pa.float32(), pa.float64())
    },
    **{pa.type_for_alias(f"int{8 * width}").id: ("i", width, b"") for width in (1, 2, 4, 8)},
    **{pa.type_for_alias(f"uint{8 * width}").id: ("u", width, b"") for width in (1, 2, 4, 8)},
}
_STRINGS = {
    pa.string().id: ("s", 4),
    pa.large_string().id: ("s", 8),
    pa.binary().id: ("b", 4),
    pa.large_binary().id: ("b", 8),
}
_OFFSET_WIDTHS = {pa.list_(pa.null()).id: 4, pa.large_list(pa.null()).id: 8}
_ENCODED_TYPES = {
    name: pa.type_for_alias(name)
    for name in ("null", "bool", "int8", "int32", "int64", "float64", "string", "binary")
}


class UnknownLayoutError(Exception):
    """A type that the extension leaves to its twin."""


def layouts_of(arrays: Iterable[pa.Array], *, opaque: bool) -> tuple[Layout, ...]:
    """With `opaque`, times, decimals and other cells of one width are taken too, as bytes."""
    return tuple([_layout_of(array, opaque) for array in arrays])


def _layout_of(array: pa.Array, opaque: bool) -> Layout:
    kind, own, place = array.type, array.buffers(), (len(array), array.offset)
    if (head := _FLAT.get(kind.id)) is not None:
        return *head, (), *place, own[0], None, own[1], ()
    if (strings := _STRINGS.get(kind.id)) is not None:
        return *strings, b"", (), *place, *own, ()
    if (width := _OFFSET_WIDTHS.get(kind.id)) is not None:
        return (
            "l",
            width,
            b"",
            (),
            *place,
            own[0],
            own[1],
            None,
            (_layout_of(array.values, opaque),),
        )
    if pa.types.is_struct(kind):
        names = tuple(map(sys.intern, kind.names))  # so that `row["name"]` finds its key at once
        fields = layouts_of(map(array.field, range(len(names))), opaque=opaque)
        return "r", 0, struct_tag(names), names, *place, own[0], None, None, fields
    if pa.types.is_fixed_size_list(kind):
        items = _layout_of(array.values, opaque)
        return "w", kind.list_size, b"", (), *place, own[0], None, None, (items,)
    if pa.types.is_null(kind):
        return "n", 0, b"", (), *place, None, None, None, ()
    is_fixed = pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType)
    if opaque and is_fixed and kind.byte_width:
        return "x", kind.byte_width, fixed_width_tag(kind), (), *place, own[0], None, own[1], ()
    raise UnknownLayoutError


def encoded_array(name: str | list[str], length: int, buffers: Any, children: Any) -> pa.Array:
    """Make an array of the type that the extension names. A struct's name is that of its fields."""
    inner = [encoded_array(*child) for child in children]
    if isinstance(name, list):
        kind = pa.struct([(field, array.type) for field, array in zip(name, inner, strict=True)])
    else:
        kind = pa.list_(inner[0].type) if inner else _ENCODED_TYPES[name]
    return _assemble(kind, length, buffers, inner)


def gathered_array(kind: pa.DataType, length: int, buffers: Any, children: Any) -> pa.Array:
    inner = [gathered_array(kind.field(at).type, *child) for at, child in enumerate(children)]
    return _assemble(kind, length, buffers, inner)


def _assemble(kind: pa.DataType, length: int, buffers: Any, children: list[pa.Array]) -> pa.Array:
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(kind, length, wrapped, children=children or None)
