"""Tables from Python data."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.convert import MisfitError, Mode, convert, encode_as
from maponce._arrow.frames import admit_pandas, admit_polars
from maponce._arrow.portion import Portion
from maponce._arrow.schema import Features, admit_table
from maponce._view.table import Table


def wants_merged_keys(on_mixed_types: str | None) -> bool:
    if on_mixed_types not in (None, "use_json"):
        raise ValueError(f"on_mixed_types={on_mixed_types!r}: choose 'use_json' or None")
    return on_mixed_types is None


def arrow_of_columns(
    columns: Mapping[str, Any],
    features: Mapping[str, Any] | None = None,
    *,
    preferred: Features | None = None,
    merge_keys: bool = True,
) -> pa.Table:
    """`features` are binding. `preferred` ones hold only where the values fit."""
    if not isinstance(columns, Mapping):
        raise TypeError(
            f"expected a dict of columns, not a {type(columns).__name__}; for rows, use from_list"
        )
    declared = None if features is None else Features(features)
    portions = portions_of(columns, declared, preferred=preferred, merge_keys=merge_keys)
    return arrow_of_portions(portions, declared)


def portions_of(
    columns: Mapping[str, Any],
    declared: Features | None,
    *,
    preferred: Features | None = None,
    merge_keys: bool,
) -> dict[str, Portion]:
    if declared is not None and (extra := [name for name in columns if name not in declared]):
        raise ValueError(f"features= lacks the column {extra[0]!r}")
    return {
        name: _encode(name, values, declared, preferred, merge_keys)
        for name, values in columns.items()
    }


def arrow_of_portions(
    portions: Mapping[str, Portion], declared: Features | None = None
) -> pa.Table:
    lengths = {name: len(portion.array) for name, portion in portions.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns differ in length: {lengths}")
    found = declared or Features({name: portion.stored for name, portion in portions.items()})
    schema, count = found.arrow_schema, next(iter(lengths.values()), 0)
    arrays = [
        portions[f.name].array if f.name in portions else pa.nulls(count, f.type) for f in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def table_of_columns(
    columns: Mapping[str, Any], features: Mapping[str, Any] | None = None, **options: Any
) -> Table:
    return Table.from_arrow(arrow_of_columns(columns, features, **options))


def columns_of_rows(rows: Iterable[Any], first_row: int = 0) -> dict[str, list[Any]]:
    """A key that only some rows have is None in the others."""
    rows = list(rows)
    if (columns := codec.columns_of(rows)) is not None:
        return columns
    for number, row in enumerate(rows, first_row):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {number} is a {type(row).__name__}: each row must be a dict")
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def table_of_arrow(table: pa.Table, features: Mapping[str, Any] | None = None) -> Table:
    if features is None:
        return Table.from_arrow(table)
    table, wanted = admit_table(table), Features(features)
    if set(wanted) != set(table.column_names):
        raise ValueError(
            f"the features name {list(wanted)}, but the columns are {table.column_names}"
        )
    found, schema = Features.from_arrow_schema(table.schema), wanted.arrow_schema
    columns = []
    for name, feature in wanted.items():
        chunks = [convert(chunk, found[name], feature, Mode.CAST) for chunk in table[name].chunks]
        columns.append(pa.chunked_array(chunks, schema.field(name).type))
    return Table.from_arrow(pa.Table.from_arrays(columns, schema=schema))


def table_of_polars(frame: Any, features: Mapping[str, Any] | None) -> Table:
    return table_of_arrow(admit_polars(frame), features)


def table_of_pandas(
    frame: Any, features: Mapping[str, Any] | None, preserve_index: bool | None
) -> Table:
    if features is not None and preserve_index is None:
        preserve_index = any(name in features and name not in frame for name in frame.index.names)
    table = admit_pandas(frame, Features(features or {}), Mode.CAST, preserve_index)
    return table_of_arrow(table, features)


def _encode(
    name: str, values: Any, declared: Features | None, preferred: Features | None, merge_keys: bool
) -> Portion:
    if not isinstance(name, str):
        raise TypeError(f"the column name {name!r} is not a string")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(
            f"the column {name!r} is a {type(values).__name__}: it must be a list or an array"
        )
    try:
        if declared is not None:
            return Portion(encode_as(values, declared[name]), declared[name], declared[name], True)
        return Portion.encode(name, values, (preferred or Features()).get(name), merge_keys)
    except (TypeError, MisfitError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"column {name!r}: {error}"
        ) from None
