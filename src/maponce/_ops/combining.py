"""Several datasets as one. The results are views: no data is copied."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.features import NULL, Feature, Value
from maponce._arrow.schema import Features
from maponce._arrow.traits import item_feature, same_feature
from maponce._arrow.unify import MixedTypesError, unify
from maponce._digest import digest_of
from maponce._ops import creating, rows
from maponce._ops.chain import extend
from maponce._view.formats import Format
from maponce._view.parts import InMemory
from maponce._view.selection import Selection
from maponce._view.subject import Subject
from maponce._view.table import ColumnView, Table

_DRAWS_PER_BLOCK = 1000
_STRATEGIES = ("first_exhausted", "all_exhausted", "all_exhausted_without_replacement")


def concatenate(subjects: Sequence[Subject], axis: int) -> Subject:
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 (rows) or 1 (columns), not {axis!r}")
    tables = [subject.table for subject in subjects]
    table = stack(tables) if axis == 0 else _side_by_side(tables)
    return _combined(subjects, table, "concatenate_datasets", axis)


def stack(tables: Sequence[Table], *, mixes: bool = False) -> Table:
    """One below the other, with columns matched by name and types widened to hold them all."""
    features = _common_features([table for table in tables if len(table)] or tables, mixes)
    return Table.concat(
        [_conformed(table, features) for table in tables if len(table)]
        or [_conformed(tables[0], features)]
    )


def repeat(subject: Subject, times: int) -> Subject:
    if times is None:
        raise ValueError("a Dataset cannot repeat for ever: give a number")
    table = Table.concat([subject.table] * times) if times > 0 else subject.table.take(range(0))
    return extend(subject, table, "repeat", arguments=times)


def add_item(subject: Subject, item: dict[str, Any], new_fingerprint: str | None) -> Subject:
    old = subject.table
    row = creating.table_of_columns(
        {name: [value] for name, value in item.items()}, preferred=old.features
    )
    table = stack([_conformed(old, _common_features([old, row], False)), row])
    return extend(subject, table, "add_item", arguments=row.stamp, new_fingerprint=new_fingerprint)


def interleave(
    subjects: Sequence[Subject],
    probabilities: Sequence[float] | None,
    seed: int | None,
    strategy: str,
) -> Subject:
    if strategy not in _STRATEGIES:
        raise ValueError(f"stopping_strategy={strategy!r}: choose one of {_STRATEGIES}")
    lengths = np.array([len(subject.table) for subject in subjects])
    skips_empty = strategy == _STRATEGIES[2] or (
        strategy == _STRATEGIES[0] and probabilities is None
    )
    if not lengths.all() and not skips_empty:
        raise ValueError(f"dataset {int(lengths.argmin())} is empty, so it cannot be drawn from")
    if probabilities is None:
        rounds = lengths.min() if strategy == "first_exhausted" else lengths.max()
        sources = np.tile(np.arange(len(subjects)), rounds)
    else:
        sources = _drawn_sources(lengths, probabilities, seed, strategy)
    turns = np.empty_like(sources)
    for source in range(len(subjects)):
        turns[sources == source] = np.arange(np.count_nonzero(sources == source))
    if strategy == "all_exhausted_without_replacement":
        sources, turns = (numbers[turns < lengths[sources]] for numbers in (sources, turns))
    starts = np.array([0, *accumulate(lengths)])
    joined = concatenate(subjects, 0)
    return rows.view(joined, starts[sources] + turns % lengths[sources], "interleave_datasets")


def _drawn_sources(
    lengths: Numbers, probabilities: Sequence[float], seed: int | None, strategy: str
) -> Numbers:
    """Draws up to the one that exhausts the first source, or the last."""
    if len(probabilities) != len(lengths):
        raise ValueError(
            f"there are {len(probabilities)} probabilities for {len(lengths)} datasets"
        )
    is_over = np.any if strategy == "first_exhausted" else np.all
    if is_over is np.all and min(probabilities) <= 0:
        raise ValueError("a dataset with probability 0 would never be exhausted: leave it out")
    rng, drawn = np.random.default_rng(seed), np.zeros_like(lengths)
    blocks: list[Numbers] = []
    while True:
        block = rng.choice(len(lengths), size=_DRAWS_PER_BLOCK, p=probabilities)
        counts = drawn + np.cumsum(block[:, None] == np.arange(len(lengths)), axis=0)
        if len(ends := np.flatnonzero(is_over(counts >= lengths, axis=1))):
            return np.concatenate([*blocks, block[: ends[0] + 1]])
        drawn = counts[-1]
        blocks.append(block)


def _combined(
    subjects: Sequence[Subject], table: Table, operation: str, arguments: object
) -> Subject:
    first = subjects[0]
    result = extend(
        first, table, operation, arguments=[arguments, [s.fingerprint for s in subjects]]
    )
    shares_format = all(subject.format == first.format for subject in subjects)
    joined = set().union(*(subject.origins for subject in subjects)) - first.origins
    return replace(
        result,
        lineage=(*result.lineage[:-1], result.lineage[-1]._replace(joined=tuple(sorted(joined)))),
        format=result.format if shares_format else Format(),
        from_memory=all(s.from_memory for s in subjects),
    )


def _side_by_side(tables: Sequence[Table]) -> Table:
    if len({len(table) for table in tables}) > 1:
        raise ValueError(
            f"axis=1 needs equal numbers of rows, not {[len(table) for table in tables]}"
        )
    names = [name for table in tables for name in table.columns]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"axis=1 would repeat the columns {repeated}: rename or remove them first")
    return reduce(lambda left, right: left.overlay(right, [*left.columns, *right.columns]), tables)


def _common_features(tables: Sequence[Table], mixes: bool) -> Features:
    common = Features()
    for table in tables:
        for name, feature in table.features.items():
            earlier = common.get(name, NULL)
            try:
                common[name] = unify(earlier, feature, merge_keys=not mixes)
            except MixedTypesError:
                common[name] = NULL
            if not mixes and not (
                _keeps_meaning(earlier, common[name]) and _keeps_meaning(feature, common[name])
            ):
                raise ValueError(
                    f"the column {name!r} is {earlier} in one dataset and {feature} in another: "
                    "cast one of them first"
                )
    return common


def _keeps_meaning(old: Feature, new: Feature) -> bool:
    """Nulls may be filled and numbers widened, but labels and media settings must not be lost."""
    if old in (new, NULL):
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_keeps_meaning(inner, new[key]) for key, inner in old.items())
    old_item, new_item = item_feature(old), item_feature(new)
    if old_item is not None and new_item is not None:
        return _keeps_meaning(old_item, new_item)
    return isinstance(old, Value) and isinstance(new, Value) and new != NULL


def _conformed(table: Table, features: Features) -> Table:
    if same_feature(table.features, features):
        return table
    absent = ColumnView.whole(
        NULL, InMemory(pa.chunked_array([pa.nulls(len(table))])), Selection.of(range(len(table)))
    )
    views = {
        name: table.columns.get(name, absent).widened(feature) for name, feature in features.items()
    }
    return Table(views, digest_of(table.stamp, "conform", features.to_dict()), table.masks)
