"""`Json` columns that take the type of their values: once they are cleaned, and to be flattened."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial

import pyarrow as pa

from maponce._arrow.convert import Mode, convert
from maponce._arrow.features import NULL, Feature, Json
from maponce._arrow.gather import combine
from maponce._arrow.nesting import Path, leaf_paths, with_leaves
from maponce._arrow.schema import Features
from maponce._arrow.traits import is_opaque
from maponce._messages import warn
from maponce._ops.chain import extend
from maponce._ops.rewriting import produced
from maponce._view import json_values
from maponce._view.subject import Subject
from maponce._view.table import Table
from maponce.exceptions import DataWarning

# Beyond this, the keys are data, as in a count of words, and a column for each would fill the disk.
_MOST_FIELDS = 10_000


def settle(
    inputs: Sequence[Subject], results: Sequence[Subject], set_columns: Set[str], *, filtered: bool
) -> list[Subject]:
    """Give a plain type to each `Json` column that a map or a filter has left with one.

    Dicts are often `Json` by choice. They become a struct only if the map wrote them, or if the
    filter took out values of another kind. A type that still needs `Json` somewhere is not worth
    a change, which later steps see as a new input.
    """
    before, after = [s.table for s in inputs], [s.table for s in results]
    paths = _shared_paths([*after, *before])
    written = {path for path in paths if not filtered and path[0] in set_columns}

    def plain(tables: Sequence[Table], path: Path, may_be_struct: bool) -> Feature:
        if not may_be_struct and "dicts" in json_values.kinds_at(tables, path):
            return Json()
        found = json_values.own_feature(tables, path)
        has_struct = any(any(way) for way, _ in leaf_paths(found))
        return Json() if is_opaque(found) or (has_struct and not may_be_struct) else found

    def decide(path: Path) -> Feature:
        was_mixed = filtered and len(json_values.kinds_at(before, path)) > 1
        found = plain(after, path, was_mixed or path in written)
        return Json() if all(leaf == NULL for _, leaf in leaf_paths(found)) else found

    sample = json_values.first_rows(after) if paths else []
    likely = [path for path in paths if plain(sample, path, filtered or path in written) != Json()]
    return _retyped(results, likely, decide, ["settle", [table.stamp for table in before]])


def as_structs(subjects: Sequence[Subject], levels: int) -> list[Subject]:
    """Turn `Json` dicts into structs with all their keys, as deep as `flatten` will go."""
    tables = [subject.table for subject in subjects]
    paths = []
    for path in _shared_paths(tables):
        if None in path or len(path) > levels:
            continue
        if (kinds := json_values.kinds_at(tables, path)) == {"dicts"}:
            paths.append(path)
        elif "dicts" in kinds:
            mixture = json_values.describe_mixture(dict(enumerate(tables)), path)
            warn(f"{mixture}, so it is not flattened. Clean those rows first", DataWarning)

    def decide(path: Path) -> Feature:
        found = json_values.own_feature(tables, path, levels + 1 - len(path))
        if sum(1 for _ in leaf_paths(found)) > _MOST_FIELDS:
            raise ValueError(
                f"flattening {path[0]!r} would make over {_MOST_FIELDS:,} columns: remove it "
                "first, or take the keys that you need with map"
            )
        return _without_empty_structs(found)

    return _retyped(subjects, paths, decide, ["structs", levels])


def _without_empty_structs(feature: Feature) -> Feature:
    """A struct with no fields would vanish when it is flattened."""
    if not isinstance(feature, dict):
        return feature
    return {key: _without_empty_structs(inner) for key, inner in feature.items()} or Json()


def _shared_paths(tables: Sequence[Table]) -> list[Path]:
    counts = Counter(path for table in tables for path in json_values.json_paths(table.features))
    return [path for path, count in counts.items() if count == len(tables)]


def _retyped(
    subjects: Sequence[Subject],
    paths: Sequence[Path],
    decide: Callable[[Path], Feature],
    arguments: object,
) -> list[Subject]:
    """Store the columns anew, with the feature that `decide` gives in place of each path's leaf.

    Deciding scans the values. It is part of what is cached, so a second run does neither.
    """
    if not paths:
        return list(subjects)
    verdicts = cache(lambda: {path: decide(path) for path in paths})
    key = [arguments, paths, [subject.table.stamp for subject in subjects]]
    names = {str(path[0]): str(path[0]) for path in paths}
    results = []
    for subject in subjects:
        source = subject.table.project(names)
        step = extend(subject, source, "retype_json", ", ".join(names), arguments=key)
        made = produced(step, source, partial(_converted, source, verdicts))
        table = subject.table.overlay(made, subject.table.columns)
        results.append(replace(subject, table=table) if made.columns else subject)
    return results


def _converted(source: Table, decide: Callable[[], Mapping[Path, Feature]]) -> Iterator[pa.Table]:
    old, verdicts = source.features, decide()
    new = {name: with_leaves(old[name], verdicts.get, (name,)) for name in old}
    changed = Features({name: feature for name, feature in new.items() if feature != old[name]})
    yield changed.arrow_schema.empty_table()
    for rows in source.only(changed).batches():
        arrays = [convert(combine(rows[n]), old[n], f, Mode.WIDEN) for n, f in changed.items()]
        yield pa.Table.from_arrays(arrays, schema=changed.arrow_schema)
