"""Operations that write columns anew: casts and batching. What they write is cached."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import MisfitError, Mode, convert, moves_labels
from maponce._arrow.features import (
    NULL,
    Audio,
    Feature,
    Image,
    Json,
    List,
    storage_type,
)
from maponce._arrow.gather import combine
from maponce._arrow.nesting import Path, leaf_paths, spell_path
from maponce._arrow.schema import Features
from maponce._arrow.traits import item_feature, same_feature
from maponce._config import is_caching_enabled
from maponce._digest import HASH_EPOCH, digest_of
from maponce._engine.source import Production
from maponce._messages import warn
from maponce._ops.chain import extend
from maponce._store.step import Step, temporary_cache
from maponce._view.distinct import run_starts
from maponce._view.subject import Subject
from maponce._view.table import Table
from maponce.exceptions import DataWarning

# Raise this when an operation gives other values for the same input and arguments.
_REVISION = 2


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
    for path in moved_labels(old.features, Features(changed)):
        warn(
            f"the labels in {spell_path(path)!r} have other numbers in the new type, so they are "
            "renumbered to keep their names. To keep the numbers instead, cast to int64 first",
            DataWarning,
        )
    relabelled = {n: f for n, f in changed.items() if _keeps_bytes(old.features[n], f)}
    for name, feature in relabelled.items():
        if not isinstance(feature, Image | Audio):  # only to check the values
            for batch in old.only([name]).batches():
                _cast_array(name, old.features[name], feature, combine(batch[name]))
    views = {name: replace(old.columns[name], feature=f) for name, f in relabelled.items()}
    table = old.overlay(Table(views, digest_of(wanted.to_dict())), wanted)
    rest = Features({name: f for name, f in changed.items() if name not in relabelled})
    functions = {n: partial(_cast_array, n, old.features[n], f) for n, f in rest.items()}
    return (
        with_rewritten(replace(result, table=table), rest, functions)
        if rest
        else replace(result, table=table)
    )


def moved_labels(old: Features, new: Features) -> list[Path]:
    """Return the paths of the labels whose names have other numbers in the new features."""
    before = dict(leaf_paths(old))
    return [path for path, leaf in leaf_paths(new) if moves_labels(before.get(path, NULL), leaf)]


def flatten_indices(subject: Subject, new_fingerprint: str | None = None) -> Subject:
    result = extend(subject, subject.table, "flatten_indices", new_fingerprint=new_fingerprint)
    return replace(
        result,
        table=_rewritten(result, subject.table, subject.table.features, subject.table.batches),
    )


def batch(
    subject: Subject, size: int | None, by: list[str], drop_last: bool, new_fingerprint: str | None
) -> Subject:
    old = subject.table
    old.require(by, "by_column")
    if not by and (size is None or size < 1):
        raise ValueError("batch() needs a batch_size above 0, or by_column")
    features = Features({name: List(feature) for name, feature in old.features.items()})
    schema = features.arrow_schema

    def batches() -> Iterator[pa.Table]:
        keys = old.only(by)
        edges = np.append(run_starts(keys) if by else np.arange(0, len(old), size), len(old))
        if drop_last and not by and len(old) % (size or 1):
            edges = edges[:-1]
        # Each span gives the groups that end in it, so none is cut.
        ends = np.searchsorted(edges, [span.stop for span in old.spans()], side="right") - 1
        for first, last in pairwise(np.unique([0, *ends])):
            some = edges[first : last + 1]
            rows = old.read(range(int(some[0]), int(some[-1])))
            lists = [buffers.make_lists(np.diff(some), combine(column)) for column in rows.columns]
            yield pa.Table.from_arrays(lists, schema=schema)

    arguments = [size, by, drop_last]
    result = extend(subject, old, "batch", arguments=arguments, new_fingerprint=new_fingerprint)
    return replace(result, table=_rewritten(result, old, features, batches, arguments))


def _keeps_bytes(old: Feature, new: Feature) -> bool:
    """Whether a cast only changes what the stored values mean."""
    if isinstance(old, Json) or isinstance(new, Json):
        return type(old) is type(new)
    if storage_type(old) != storage_type(new) or moves_labels(old, new):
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


def with_rewritten(
    result: Subject,
    features: Features,
    functions: Mapping[str, Callable[[pa.Array], pa.Array]],
    arguments: object = None,
) -> Subject:
    """Replace some columns by a function of their arrays."""
    source = result.table.only(features)
    schema = features.arrow_schema

    def batches() -> Iterator[pa.Table]:
        for rows in source.batches():
            arrays = [functions[name](combine(rows[name])) for name in features]
            yield pa.Table.from_arrays(arrays, schema=schema)

    made = _rewritten(result, source, features, batches, arguments)
    return replace(result, table=result.table.overlay(made, result.table.columns))


def _rewritten(
    result: Subject,
    source: Table,
    features: Features,
    batches: Callable[[], Iterable[pa.Table]],
    arguments: object = None,
) -> Table:
    def produce() -> Iterator[pa.Table]:
        yield pa.Table.from_batches([], features.arrow_schema)
        yield from batches()

    return produced(result, source, produce, [features.to_dict(), arguments])


def produced(
    result: Subject,
    source: Table,
    produce: Callable[[], Iterable[pa.Table]],
    arguments: object = None,
) -> Table:
    """Return the tables as one: in memory if the source is, and else from the cache."""
    if not source.files():
        return Table.from_arrow(pa.concat_tables(produce()))
    cache = result.cache if is_caching_enabled() else temporary_cache()
    step = Step(cache, digest_of(HASH_EPOCH, _REVISION, result.lineage[-1].operation, arguments))
    input_key = digest_of(result.fingerprint, source.stamp)
    return Production(step, input_key, result.lineage, produce).table()
