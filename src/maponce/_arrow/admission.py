"""Arrow arrays from outside, brought into the few storage types that features have."""

import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import Feature, Json, LargeList, List, Value, storage_type, value_of
from maponce._arrow.gather import undictionary
from maponce.exceptions import UnsupportedError


def feature_of(kind: pa.DataType) -> Feature:
    """The feature that holds the values of an Arrow type."""
    if isinstance(kind, pa.BaseExtensionType):
        return Json() if kind.extension_name == "arrow.json" else feature_of(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return feature_of(kind.value_type)
    if pa.types.is_struct(kind):
        return {field.name: feature_of(field.type) for field in kind}
    if pa.types.is_map(kind):
        return List({"key": feature_of(kind.key_type), "value": feature_of(kind.item_type)})
    if pa.types.is_large_list(kind):
        return LargeList(feature_of(kind.value_type))
    if buffers.is_list(kind):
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
        raise UnsupportedError(f"no feature holds the Arrow type {kind}: cast it first") from None


def admit(array: pa.Array) -> pa.Array:
    """An array from outside, in the storage type of its feature. Values are rarely copied."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return admit(array.storage)
    if pa.types.is_dictionary(kind):
        return admit(pa.concat_arrays(undictionary(array)))
    wanted = storage_type(feature_of(kind))
    if kind == wanted:
        return array
    valid = buffers.validity(array)
    if pa.types.is_struct(kind):
        fields = [admit(field) for field in array.flatten()]
        return buffers.make_struct(len(array), wanted.names, fields, valid)
    if pa.types.is_map(kind):
        entry = pa.field("item", kind.field(0).type, nullable=False)
        array = array.view(pa.list_(entry))
    if buffers.is_list(kind):
        lengths, items = buffers.items_of(array)
        items = admit(items).view(wanted.value_type)
        array = buffers.make_lists(lengths, items, valid, large=pa.types.is_large_list(kind))
    return array if array.type == wanted else array.cast(wanted)
