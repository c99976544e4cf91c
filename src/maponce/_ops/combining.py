"""Several datasets as one. The results are views: no data is copied."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.convert import MisfitError, Mode, convert
from maponce._arrow.features import NULL, Feature, Json, Value
from maponce._arrow.nesting import Path, cells_at, leaf_paths, with_leaves
from maponce._arrow.schema import Features
from maponce._arrow.traits import is_chat, same_feature
from maponce._arrow.unify import MixedTypesError, unify, unify_columns
from maponce._digest import digest_of
from maponce._ops import creating, rows
from maponce._ops.chain import extend
from maponce._view.formats import Format
from maponce._view.json_values import warn_of_mixed_kinds
from maponce._view.parts import InMemory
from maponce._view.selection import Selection
from maponce._view.subject import Subject
from maponce._view.table import ColumnView, Table

_Rule: TypeAlias = Callable[[Feature, Feature], Feature]

_INTEGER, _FLOAT = Value("int64"), Value("float64")
_DRAWS_PER_BLOCK = 1000
_STRATEGIES = ("first_exhausted", "all_exhausted", "all_exhausted_without_replacement")


def concatenate(subjects: Sequence[Subject], axis: int) -> Subject:
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 (rows) or 1 (columns), not {axis!r}")
    tables = [subject.table for subject in subjects]
    if axis == 1:
        return _combined(subjects, _side_by_side(tables), "concatenate_datasets", axis)
    # Files that would load together also concatenate, whatever kinds a column then mixes.
    were_loaded = all(subject.lineage[0].operation == "load" for subject in subjects)
    table = _stacked(tables, partial(unify_columns, mixes_kinds=were_loaded))
    warn_of_mixed_kinds({"": table}, [part.features for part in tables])
    return _combined(subjects, table, "concatenate_datasets", axis)


def stack(tables: Sequence[Table], *, mixes: bool = False) -> Table:
    """One below the other. With `mixes`, the types are those of all the values in one column."""
    return _stacked(tables, unify if mixes else unify_columns)


def repeat(subject: Subject, times: int) -> Subject:
    if times is None:
        raise ValueError("a Dataset cannot repeat for ever: give a number")
    table = Table.concat([subject.table] * times) if times > 0 else subject.table.take(range(0))
    return extend(subject, table, "repeat", arguments=times)


def add_item(subject: Subject, item: dict[str, Any], new_fingerprint: str | None) -> Subject:
    if not isinstance(item, Mapping):
        raise TypeError(f"add_item() takes a dict for the row, not a {type(item).__name__}")
    old, cells = subject.table, {name: [value] for name, value in item.items()}
    merge_keys = not any(map(is_chat, old.features.values()))
    row = creating.table_of_columns(cells, preferred=old.features, merge_keys=merge_keys)
    # A value for which its column cannot be widened is cast, as "2" is for a column of numbers.
    if casts := {n: old.features[n] for n in cells if not _go_together(old, row, n)}:
        cast = creating.table_of_columns({name: cells[name] for name in casts}, casts)
        row = row.overlay(cast, row.columns)
    table = _joined([old, row], _common_features([old, row], unify_columns))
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
    counts = Counter(name for table in tables for name in table.columns)
    if repeated := sorted(name for name, count in counts.items() if count > 1):
        raise ValueError(f"axis=1 would repeat the columns {repeated}: rename or remove them first")
    return reduce(lambda left, right: left.overlay(right, [*left.columns, *right.columns]), tables)


def _stacked(tables: Sequence[Table], rule: _Rule) -> Table:
    """Columns are matched by name, and their types widened by `rule` to hold them all."""
    return _joined(tables, _common_features([t for t in tables if len(t)] or tables, rule))


def _joined(tables: Sequence[Table], features: Features) -> Table:
    filled = [table for table in tables if len(table)]
    exact = _without_rounding(features, filled)
    return Table.concat([_conformed(table, exact) for table in filled or tables[:1]])


def _without_rounding(features: Features, tables: Sequence[Table]) -> Features:
    """Put `Json` where a float would round an integer, as loading the rows together does."""
    floats = {path for path, leaf in leaf_paths(features) if leaf == _FLOAT}
    rounded = {
        path
        for table in (tables if floats else ())
        for path, leaf in leaf_paths(table.features)
        if path in floats and leaf == _INTEGER and _would_round(table, path)
    }
    if not rounded:
        return features
    return Features(with_leaves(features, lambda path, leaf: Json() if path in rounded else leaf))


def _would_round(table: Table, path: Path) -> bool:
    name = str(path[0])
    try:
        for batch in table.only([name]).batches():
            for chunk in batch[name].chunks:
                convert(cells_at(chunk, path[1:])[0], _INTEGER, _FLOAT, Mode.FIT)
    except MisfitError:
        return True
    return False


def _common_features(tables: Sequence[Table], rule: _Rule) -> Features:
    common = Features()
    for table in tables:
        for name, feature in table.features.items():
            earlier = common.get(name, NULL)
            try:
                common[name] = rule(earlier, feature)
            except MixedTypesError:
                raise ValueError(
                    f"the column {name!r} is {earlier} in one dataset and {feature} in another: "
                    "cast one of them first"
                ) from None
    return common


def _go_together(table: Table, row: Table, name: str) -> bool:
    try:
        unify_columns(table.features.get(name, NULL), row.features[name])
    except MixedTypesError:
        return False
    return True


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
