"""The frames of pandas and polars as tables. Neither library is imported here."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.buffers import copied
from maponce._arrow.convert import MisfitError, Mode, encode_as, infer_column
from maponce._arrow.features import Feature
from maponce._arrow.infer import Encoded
from maponce._arrow.schema import Features, admit_table, detach_table
from maponce._arrow.traits import is_opaque
from maponce._arrow.unify import MixedTypesError


def admit_polars(frame: Any) -> pa.Table:
    return detach_table(admit_table(frame.to_arrow()), copied)


def admit_pandas(
    frame: Any, expected: Mapping[str, Feature], mode: Mode, preserve_index: bool | None
) -> pa.Table:
    """Return a frame's columns. Objects that are `expected` to be `Json` or media become so.

    Left to itself, Arrow would give each dict the keys of all, and refuse mixed kinds and images.
    """
    opaque = {name: feature for name, feature in expected.items() if is_opaque(feature)}
    try:
        return _admitted(frame, opaque.keys(), opaque, mode, preserve_index)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        keeps_index = preserve_index or (preserve_index is None and frame.index.name is not None)
        flat = frame.reset_index() if keeps_index else frame
        return _admitted(flat, set(flat.columns), opaque, mode, False)


def repeats_cells(array: pa.Array, given: pa.Array | pa.ChunkedArray) -> bool:
    """Whether each cell is one of those given, in whatever order and width of offsets."""
    ours, theirs = (set(map(bytes, codec.row_keys([a], len(a), b""))) for a in (array, given))
    return ours <= theirs


def _admitted(
    frame: Any,
    by_value: Collection[str],
    expected: Mapping[str, Feature],
    mode: Mode,
    preserve_index: bool | None,
) -> pa.Table:
    frame = frame.copy()  # Arrow would share the memory of a frame that can still change
    encoded = {}
    for at, (name, dtype) in enumerate(frame.dtypes.items()):
        if name in by_value and dtype.name == "object":
            encoded[at] = _encoded(name, frame.iloc[:, at], expected.get(name), mode)
            frame.isetitem(at, False)
        elif dtype.name.startswith("period["):  # Arrow would give a count of periods since 1970
            frame.isetitem(at, frame.iloc[:, at].astype("string"))
    table = admit_table(pa.Table.from_pandas(frame, preserve_index=preserve_index))
    if not encoded:
        return table
    features, columns = Features.from_arrow_schema(table.schema), table.columns
    names = list(features)
    for at, (array, feature, *_) in encoded.items():
        columns[at], features[names[at]] = array, feature
    return pa.Table.from_arrays(columns, schema=features.arrow_schema)


def _encoded(name: object, series: Any, expected: "Feature | None", mode: Mode) -> Encoded:
    values = series.where(series.notna(), None).tolist()
    if expected is not None:
        with suppress(MisfitError, MixedTypesError):
            return Encoded(encode_as(values, expected, mode), expected)
    try:
        return infer_column(values)
    except TypeError as error:
        raise TypeError(f"column {name!r}: {error}") from None
