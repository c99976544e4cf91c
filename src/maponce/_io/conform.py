"""Tables brought to the columns of other files, or to those that the user asked for."""

import json
from collections import Counter
from collections.abc import Callable, Sequence

import pyarrow as pa

from maponce._arrow.convert import Mode, convert, encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import NULL, ClassLabel, Feature, Json, Value, storage_type
from maponce._arrow.schema import Features
from maponce._arrow.traits import is_scalar, leaves, same_feature
from maponce._arrow.unify import TEXT_TYPES, MixedTypesError, unify
from maponce._io.files import problems
from maponce.exceptions import DatasetGenerationError

TEXT = Value("string")
BOOL = Value("bool")
NUMBERS = (Value("int64"), Value("uint64"), Value("float64"))


def make_table(columns: Sequence[pa.Array], features: Features) -> pa.Table:
    return pa.Table.from_arrays(list(columns), schema=features.arrow_schema)


def distinct_names(schema: pa.Schema, file: str) -> list[str]:
    if repeats := [name for name, count in Counter(schema.names).items() if count > 1]:
        cause = (
            f"several columns are named {repeats[0]!r}: write the file again with distinct names"
        )
        raise problems.refusal(file, None, cause)
    return list(schema.names)


def empty_table(features: Features) -> pa.Table:
    return make_table([pa.nulls(0, storage_type(inner)) for inner in features.values()], features)


def same_columns(left: Features, right: Features) -> bool:
    return list(left) == list(right) and all(map(same_feature, left.values(), right.values()))


def merge(builder: str, file: str, known: Features, found: Features) -> Features:
    """Add the columns `found` in a file to those `known` so far, widening types as needed."""
    rule = {"csv": _unify_cells, "json": unify}.get(builder, _unify_stored)
    merged = {}
    for name in known | found:
        try:
            merged[name] = rule(known.get(name, NULL), found.get(name, NULL))
        except MixedTypesError:
            raise DatasetGenerationError(
                f"{file}: the column {name!r} is {found[name]} here, but {known[name]} in an "
                "earlier file. Pass features= to choose, or load the files apart"
            ) from None
    return Features(merged)


def conform(table: pa.Table, target: Features, mode: Mode, place: Callable[[int], str]) -> pa.Table:
    """The table in the target's columns. `place` says where in its file a row is."""
    source = Features.from_arrow_schema(table.schema)
    if same_columns(source, target):
        return table
    if extra := [name for name in source if name not in target]:
        raise DatasetGenerationError(
            f"{place(0)}: features= lacks the columns {extra}. Add them, and use remove_columns "
            "if they are not wanted"
        )
    columns = []
    for name, feature in target.items():
        array = table[name].combine_chunks() if name in source else pa.nulls(len(table))
        columns.append(convert_column(name, array, source.get(name, NULL), feature, mode, place))
    return make_table(columns, target)


def convert_column(
    name: str,
    array: pa.Array,
    source: Feature,
    target: Feature,
    mode: Mode,
    place: Callable[[int], str],
) -> pa.Array:
    """`convert`, with an error that points at the first value that does not fit."""
    try:
        return _convert(array, source, target, mode)
    except (ValueError, TypeError) as error:
        cause = error
    start, stop = 0, len(array)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _convert(array[start:middle], source, target, mode)
            start = middle
        except (ValueError, TypeError) as error:
            stop, cause = middle, error
    raise DatasetGenerationError(
        f"{place(start)}: the column {name!r} has {array[start].as_py()!r:.80}, which does not "
        f"fit its type ({cause}). Correct the value, or pass another type in features="
    )


def _convert(array: pa.Array, source: Feature, target: Feature, mode: Mode) -> pa.Array:
    if mode is Mode.CAST and not same_feature(source, target):
        if storage_type(target) in TEXT_TYPES and target != Json() and not is_scalar(source):
            return encode_as(list(map(_as_text, decode(array, source, media=False))), target)
        if Json() in leaves(source) and not isinstance(target, Json):
            return encode_as(decode(array, source, media=False), target)
    return convert(array, source, target, mode)


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _unify_cells(left: Feature, right: Feature) -> Feature:
    """The common type of two CSV columns: the wider number, or else text, which any cell is."""
    if left == right or NULL in (left, right):
        return right if left == NULL else left
    return max(left, right, key=NUMBERS.index) if left in NUMBERS and right in NUMBERS else TEXT


def _unify_stored(left: Feature, right: Feature) -> Feature:
    ours, theirs = (
        [leaf for leaf in leaves(side) if isinstance(leaf, ClassLabel)] for side in (left, right)
    )
    if ours and theirs and sorted(map(repr, ours)) != sorted(map(repr, theirs)):
        raise MixedTypesError("the same number stands for different labels")
    for label, other in ((left, right), (right, left)):
        if isinstance(label, ClassLabel) and pa.types.is_integer(storage_type(other)):
            return label
    return unify(left, right, merge_keys=True)
