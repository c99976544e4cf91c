"""Choosing, naming and adding columns. The results are views: no stored data is copied."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from maponce._arrow.buffers import is_byte_string
from maponce._arrow.convert import encode_as, infer_column
from maponce._arrow.decode import decode
from maponce._arrow.features import as_feature, storage_type
from maponce._arrow.schema import Features
from maponce._arrow.traits import is_scalar, struct_fields
from maponce._digest import digest_of
from maponce._ops import json_columns
from maponce._ops.chain import extend
from maponce._view.distinct import first_occurrences
from maponce._view.json_values import warn_of_mixed_kinds
from maponce._view.subject import Subject
from maponce._view.table import ColumnView, Table


def names_of(given: str | Iterable[str] | None) -> list[str]:
    if isinstance(given, set | frozenset):
        return sorted(given)
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def remove(
    subject: Subject, given: str | Iterable[str], new_fingerprint: str | None = None
) -> Subject:
    names = names_of(given)
    subject.table.require(names, "remove_columns")
    removed = set(names)
    kept = {name: name for name in subject.table.columns if name not in removed}
    return _project(subject, kept, "remove_columns", new_fingerprint)


def select(subject: Subject, given: str | Iterable[str], new_fingerprint: str | None) -> Subject:
    names = names_of(given)
    subject.table.require(names, "select_columns")
    return _project(subject, {name: name for name in names}, "select_columns", new_fingerprint)


def rename(subject: Subject, mapping: Mapping[str, str], new_fingerprint: str | None) -> Subject:
    subject.table.require(mapping, "rename_columns")
    if not all(isinstance(name, str) and name for name in mapping.values()):
        raise ValueError(f"a column's new name must be a string that is not empty: {dict(mapping)}")
    sources = {mapping.get(name, name): name for name in subject.table.columns}
    if len(sources) != len(subject.table.columns):
        raise ValueError(
            f"renaming {dict(mapping)} would give two of {list(subject.table.columns)} one name"
        )
    table = subject.table.project(sources)
    return extend(
        subject,
        table,
        "rename_columns",
        arguments=sources,
        new_fingerprint=new_fingerprint,
        renamed=mapping,
    )


def add(
    subject: Subject, name: str, values: Any, feature: Any, new_fingerprint: str | None
) -> Subject:
    old = subject.table
    if name in old.columns:
        raise ValueError(f"there is already a column {name!r}: remove or rename it first")
    is_inferred = feature is None
    if is_inferred:
        array, feature, *_ = infer_column(values)
    else:
        array = encode_as(values, feature := as_feature(feature))
    if old.columns and len(array) != len(old):
        raise ValueError(
            f"the column {name!r} has {len(array)} values, and the dataset {len(old)} rows"
        )
    added = Table.from_arrow(
        pa.Table.from_arrays([array], schema=Features({name: feature}).arrow_schema)
    )
    if is_inferred:
        warn_of_mixed_kinds({"": added})
    table = old.overlay(added, [*old.columns, name])
    return extend(
        subject, table, "add_column", name, arguments=added.stamp, new_fingerprint=new_fingerprint
    )


def flatten(
    subjects: Sequence[Subject], max_depth: int, new_fingerprint: str | None
) -> list[Subject]:
    """Flatten each split. A key that a `Json` dict has in any of them is a column in all."""
    structured = json_columns.as_structs(subjects, max_depth - 1)
    return [_flattened(subject, max_depth, new_fingerprint) for subject in structured]


def unique(table: Table, name: str) -> list[Any]:
    """In order of first appearance."""
    table.require([name], "unique")
    column, feature = table.only([name]), table.features[name]
    kind = storage_type(feature)
    if is_scalar(feature) and (pa.types.is_integer(kind) or is_byte_string(kind)):
        # Arrow is faster than row keys here.
        parts = [batch[name].unique() for batch in column.batches()]
        return decode(pa.chunked_array(parts, kind).unique(), feature)
    return decode(column.columns[name].read(first_occurrences(column)), feature)


def _flattened(subject: Subject, max_depth: int, new_fingerprint: str | None) -> Subject:
    old = subject.table
    fields = [field for entry in old.columns.items() for field in _fields(*entry, max_depth - 1)]
    if repeated := [name for name, count in Counter(n for n, _ in fields).items() if count > 1]:
        raise ValueError(f"flattening would give two columns the name {repeated[0]!r}: rename one")
    table = Table(dict(fields), digest_of(old.stamp, "flatten", max_depth), old.masks)
    return extend(subject, table, "flatten", arguments=max_depth, new_fingerprint=new_fingerprint)


def _fields(name: str, view: ColumnView, depth: int) -> Iterator[tuple[str, ColumnView]]:
    if depth > 0 and (struct := struct_fields(view.feature)) is not None:
        for key, field in replace(view, feature=struct).fields().items():
            yield from _fields(f"{name}.{key}", field, depth - 1)
    else:
        yield name, view


def _project(
    subject: Subject, sources: dict[str, str], operation: str, new_fingerprint: str | None
) -> Subject:
    table = subject.table.project(sources)
    return extend(subject, table, operation, arguments=sources, new_fingerprint=new_fingerprint)
