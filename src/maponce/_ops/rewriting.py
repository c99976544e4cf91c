"""Operations that write columns anew: casts, labels, batching. What they write is cached."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import MisfitError, Mode, convert
from maponce._arrow.features import (
    Audio,
    ClassLabel,
    Feature,
    Image,
    Json,
    List,
    Value,
    storage_type,
)
from maponce._arrow.gather import combine
from maponce._arrow.schema import Features
from maponce._arrow.traits import item_feature, same_feature
from maponce._config import is_caching_enabled
from maponce._digest import HASH_EPOCH, digest_of
from maponce._engine.source import Production
from maponce._ops import column_edits
from maponce._ops.chain import extend
from maponce._store.step import Step, temporary_cache
from maponce._view.subject import Subject
from maponce._view.table import Table

_ROWS_PER_READ = 10_000


def cast(
    subject: Subject, features: Mapping[str, Any], new_fingerprint: str | None = None
) -> Subject:
    old, wanted = subject.table, Features(features).copy()
    if wanted.keys() != old.columns.keys():
        raise ValueError(
            f"the features name {list(wanted)}, but the columns are {list(old.columns)}"
        )
    result = extend(
        subject, old, "cast", arguments=wanted.to_dict(), new_fingerprint=new_fingerprint
    )
    changed = {n: f for n, f in wanted.items() if not same_feature(old.features[n], f)}
    relabelled = {n: f for n, f in changed.items() if _keeps_bytes(old.features[n], f)}
    for name, feature in relabelled.items():
        if not isinstance(feature, Image | Audio):  # only to check the values
            for batch in old.project({name: name}).batches():
                _cast_array(name, old.features[name], feature, combine(batch[name]))
    views = {name: replace(old.columns[name], feature=f) for name, f in relabelled.items()}
    table = old.overlay(Table(views, digest_of(wanted.to_dict())), wanted)
    rest = Features({name: f for name, f in changed.items() if name not in relabelled})
    functions = {n: partial(_cast_array, n, old.features[n], f) for n, f in rest.items()}
    return (
        _with_rewritten(replace(result, table=table), rest, functions)
        if rest
        else replace(result, table=table)
    )


def class_encode(subject: Subject, name: str, include_nulls: bool) -> Subject:
    subject.table.require([name], "class_encode_column")
    if not isinstance(subject.table.features[name], Value):
        raise ValueError(
            f"only a Value column can be encoded, and {name!r} is {subject.table.features[name]}"
        )
    present = [
        v for v in column_edits.unique(subject.table, name) if include_nulls or v is not None
    ]
    label = ClassLabel(names=sorted(set(map(str, present))))

    def encode(array: pa.Array) -> pa.Array:
        values = array.to_pylist()
        return pa.array(
            [None if v is None and not include_nulls else label.str2int(str(v)) for v in values],
            pa.int64(),
        )

    result = extend(subject, subject.table, "class_encode_column", name, arguments=include_nulls)
    return _with_rewritten(result, Features({name: label}), {name: encode}, include_nulls)


def align_labels(subject: Subject, label2id: Mapping[str, int], name: str) -> Subject:
    subject.table.require([name], "align_labels_with_mapping")
    feature = subject.table.features[name]
    old = item_feature(feature) or feature
    if not isinstance(old, ClassLabel):
        raise ValueError(f"{name!r} must be a ClassLabel or a list of them, but is {feature}")
    numbers = {label.lower(): number for label, number in label2id.items()}
    label = ClassLabel(names=sorted(label2id, key=label2id.__getitem__))

    def renumber(array: pa.Array) -> pa.Array:
        if buffers.is_list(array.type):
            lengths, items = buffers.items_of(array)
            return buffers.make_lists(lengths, renumber(items), buffers.validity(array))
        try:
            values = [
                v if v is None or v < 0 else numbers[old.names[v].lower()]
                for v in array.to_pylist()
            ]
        except KeyError as error:
            raise ValueError(f"label2id lacks the label {error}") from None
        return pa.array(values, pa.int64())

    result = extend(
        subject, subject.table, "align_labels_with_mapping", name, arguments=dict(label2id)
    )
    features = Features({name: label if old is feature else List(label)})
    return _with_rewritten(result, features, {name: renumber}, numbers)


def flatten_indices(subject: Subject, new_fingerprint: str | None = None) -> Subject:
    result = extend(subject, subject.table, "flatten_indices", new_fingerprint=new_fingerprint)
    return replace(
        result,
        table=_produced(result, subject.table, subject.table.features, subject.table.batches),
    )


def batch(
    subject: Subject, size: int | None, by: list[str], drop_last: bool, new_fingerprint: str | None
) -> Subject:
    old = subject.table
    old.require(by, "by_column")
    if not by and (size is None or size < 1):
        raise ValueError("batch() needs a batch_size above 0, or by_column")
    features = Features({name: List(feature) for name, feature in old.features.items()})

    def batches() -> Iterator[pa.Table]:
        edges = _group_edges(old, by) if by else np.append(np.arange(0, len(old), size), len(old))
        if drop_last and not by and len(old) % (size or 1):
            edges = edges[:-1]
        stride = max(1, _ROWS_PER_READ * len(edges) // (len(old) + 1))
        for first in range(0, len(edges) - 1, stride):
            some = edges[first : first + stride + 1]
            rows = old.read(range(int(some[0]), int(some[-1])))
            lists = [buffers.make_lists(np.diff(some), combine(column)) for column in rows.columns]
            yield pa.Table.from_arrays(lists, schema=features.arrow_schema)

    arguments = [size, by, drop_last]
    result = extend(subject, old, "batch", arguments=arguments, new_fingerprint=new_fingerprint)
    return replace(result, table=_produced(result, old, features, batches, arguments))


def _group_edges(table: Table, names: list[str]) -> buffers.Numbers:
    keys = zip(
        *(table.columns[name].read(range(len(table))).to_pylist() for name in names), strict=True
    )
    changes = [at for at, (before, key) in enumerate(pairwise(keys), 1) if key != before]
    return np.array([0, *changes, len(table)] if len(table) else [0])


def _keeps_bytes(old: Feature, new: Feature) -> bool:
    """Whether a cast only changes what the stored values mean."""
    if isinstance(old, Json) or isinstance(new, Json):
        return type(old) is type(new)
    if storage_type(old) != storage_type(new):
        return False
    if isinstance(old, dict) and isinstance(new, dict):
        return all(map(_keeps_bytes, old.values(), new.values()))
    old_item, new_item = item_feature(old), item_feature(new)
    return old_item is None or new_item is None or _keeps_bytes(old_item, new_item)


def _cast_array(name: str, old: Feature, new: Feature, array: pa.Array) -> pa.Array:
    try:
        return convert(array, old, new, Mode.CAST)
    except MisfitError as error:
        raise ValueError(f"cannot cast the column {name!r}: {error}") from None


def _with_rewritten(
    result: Subject,
    features: Features,
    functions: Mapping[str, Callable[[pa.Array], pa.Array]],
    arguments: object = None,
) -> Subject:
    """Replace some columns by a function of their arrays."""
    source = result.table.project({name: name for name in features})

    def batches() -> Iterator[pa.Table]:
        for rows in source.batches():
            arrays = [functions[name](combine(rows[name])) for name in features]
            yield pa.Table.from_arrays(arrays, schema=features.arrow_schema)

    made = _produced(result, source, features, batches, arguments)
    return replace(result, table=result.table.overlay(made, result.table.columns))


def _produced(
    result: Subject,
    source: Table,
    features: Features,
    batches: Callable[[], Iterable[pa.Table]],
    arguments: object = None,
) -> Table:
    """In memory if the source is, and else in the cache."""

    def produce() -> Iterator[pa.Table]:
        yield pa.Table.from_batches([], features.arrow_schema)
        yield from batches()

    if not source.files():
        return Table.from_arrow(pa.concat_tables(produce()))
    cache = result.cache if is_caching_enabled() else temporary_cache()
    step = Step(
        cache, digest_of(HASH_EPOCH, result.lineage[-1].operation, features.to_dict(), arguments)
    )
    return Production(
        step, digest_of(result.fingerprint, source.stamp), result.lineage, produce
    ).table()
