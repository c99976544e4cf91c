"""Arrow arrays from outside, brought into the few storage types that features have."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.decode import decode
from maponce._arrow.features import (
    NULL,
    Feature,
    Json,
    LargeList,
    List,
    Value,
    storage_type,
    value_of,
)
from maponce._arrow.gather import undictionary
from maponce._arrow.json_text import json_text
from maponce._arrow.traits import same_feature
from maponce._arrow.unify import fits_json
from maponce.exceptions import UnsupportedError

# Other extension types are read as their storage.
_EXTENSIONS: dict[str, Feature] = {"arrow.json": Json(), "arrow.bool8": Value("bool")}
# A shortcut for the types that a function's values usually get, which is asked for in each batch.
_USUAL = {value.pa_type.id: value for value in map(value_of, (pa.int64(), pa.float64(), pa.utf8()))}


def feature_of(kind: pa.DataType) -> Feature:
    """The feature that holds the values of an Arrow type."""
    if (usual := _USUAL.get(kind.id)) is not None:
        return usual
    if isinstance(kind, pa.BaseExtensionType):
        return _EXTENSIONS.get(kind.extension_name) or feature_of(kind.storage_type)
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return feature_of(kind.value_type)
    if pa.types.is_struct(kind):
        return _struct_feature(kind)
    if pa.types.is_union(kind):
        return _union_feature(kind)
    if pa.types.is_map(kind):
        return List({"key": feature_of(kind.key_type), "value": feature_of(kind.item_type)})
    if isinstance(kind, pa.LargeListType | pa.LargeListViewType):
        return LargeList(feature_of(kind.value_type))
    if buffers.is_list(kind) or pa.types.is_list_view(kind):
        return List(feature_of(kind.value_type), getattr(kind, "list_size", -1))
    if pa.types.is_string_view(kind):
        return Value("large_string")
    if pa.types.is_binary_view(kind):
        return Value("large_binary")
    if pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind):
        return Value("binary")
    try:
        return value_of(kind)
    except ValueError:
        raise UnsupportedError(
            f"pyarrow cannot give values of the type {kind}: cast them where they are written"
        ) from None


def admit(array: pa.Array) -> pa.Array:
    """An array from outside, in the storage type of its feature. Values are rarely copied."""
    kind, feature = array.type, feature_of(array.type)
    wanted = storage_type(feature)
    if kind == wanted:
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return admit(array.storage).cast(wanted)
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return pa.concat_arrays(list(admit_in_parts(array)))
    if pa.types.is_union(kind):
        return _admit_union(array, feature)
    if pa.types.is_struct(kind):
        fields = [admit(array.field(index)) for index in range(kind.num_fields)]
        return buffers.make_struct(len(array), wanted.names, fields, buffers.validity(array))
    if isinstance(feature, List | LargeList):
        return _admit_lists(array, wanted)
    return array.cast(wanted)


def admit_in_parts(array: pa.Array) -> Iterator[pa.Array]:
    """Like `admit`, for repeated values that may be too large for one array once spelled out."""
    if pa.types.is_run_end_encoded(array.type):
        rows = np.arange(array.offset, array.offset + len(array))
        runs = np.searchsorted(buffers.to_numpy(array.run_ends), rows, side="right")
        yield from _looked_up(admit(array.values), buffers.from_numpy(runs))
    elif pa.types.is_dictionary(array.type):
        yield from _looked_up(admit(array.dictionary), array.indices)
    else:
        yield admit(array)


def _looked_up(values: pa.Array, places: pa.Array) -> list[pa.Array]:
    return undictionary(pa.DictionaryArray.from_arrays(places, values))


def _struct_feature(kind: pa.DataType) -> dict[str, Feature]:
    fields = {field.name: feature_of(field.type) for field in kind}
    if len(fields) < kind.num_fields:
        [(name, _)] = Counter(field.name for field in kind).most_common(1)
        raise UnsupportedError(f"two fields are named {name!r}: rename one of them")
    return fields


def _admit_lists(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The items are admitted before any are gathered, which Arrow cannot do for every type."""
    valid, items = buffers.validity(array), array.values
    if buffers.is_list(array.type) or pa.types.is_map(array.type):
        edges = buffers.offsets(array)
        first, last = int(edges[0]), int(edges[-1])
        items = admit(items[first:last])
        if pa.types.is_map(array.type):  # its fields may have any names
            items = buffers.make_struct(len(items), ["key", "value"], items.flatten())
        if pa.types.is_fixed_size_list(wanted):
            return buffers.make_fixed_lists(len(array), wanted, items, valid)
        lengths = np.diff(edges)
    else:  # views, which may overlap and come in any order
        lengths = buffers.to_numpy(array.sizes).astype(np.int64) * (1 if valid is None else valid)
        shifts = buffers.to_numpy(array.offsets) - (np.cumsum(lengths) - lengths)
        places = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
        items = pa.concat_arrays(_looked_up(admit(items), buffers.from_numpy(places)))
    return buffers.make_lists(lengths, items, valid, large=pa.types.is_large_list(wanted))


def _union_feature(kind: pa.DataType) -> Feature:
    """The members' one feature, or `Json`, or failing that a struct with a field for each."""
    members = [feature_of(field.type) for field in kind]
    first, *others = [member for member in members if member != NULL] or [NULL]
    if all(same_feature(first, other) for other in others):
        return first
    return Json() if all(map(fits_json, members)) else _struct_feature(kind)


def _admit_union(array: pa.Array, feature: Feature) -> pa.Array:
    kind, rows = array.type, slice(array.offset, array.offset + len(array))
    if not len(array):
        return pa.nulls(0, storage_type(feature))
    # Read from the buffers, since `type_codes` and `offsets` ignore that an array is a slice.
    codes = np.frombuffer(array.buffers()[1], np.int8, rows.stop)[rows]
    places: buffers.Numbers = np.arange(len(array))
    if kind.mode == "dense":
        places = np.frombuffer(array.buffers()[2], np.int32, rows.stop)[rows]
    members = [  # each with a cell for every row, null where the row holds another member
        (admit(array.field(at)).take(buffers.from_numpy(places, codes == code)), field.type)
        for at, (code, field) in enumerate(zip(kind.type_codes, kind, strict=True))
    ]
    chosen = np.argmax([codes == code for code in kind.type_codes], axis=0)
    if all(same_feature(feature_of(own), feature) or own == pa.null() for _, own in members):
        stacked = pa.concat_arrays([cells.cast(storage_type(feature)) for cells, _ in members])
        return stacked.take(buffers.from_numpy(chosen * len(array) + np.arange(len(array))))
    if isinstance(feature, dict):
        return buffers.make_struct(len(array), list(feature), [cells for cells, _ in members])
    columns = [decode(cells, feature_of(own)) for cells, own in members]
    values = (columns[member][row] for row, member in enumerate(chosen.tolist()))
    return pa.array([None if value is None else json_text(value) for value in values], pa.string())
