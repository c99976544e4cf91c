"""What the `Json` cells of tables really hold: their kinds, and the type they would have alone.

A path here starts with the column's name. The tables are splits, which must get the same answer.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.convert import MisfitError, Mode, encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import NULL, Feature, Json, Value
from maponce._arrow.infer import infer
from maponce._arrow.nesting import Path, cells_at, leaf_paths, spell_path, with_leaves
from maponce._arrow.traits import holds_media, leaves
from maponce._arrow.unify import MixedTypesError, unify
from maponce._messages import warn
from maponce._view.table import Table
from maponce.exceptions import DataWarning

Splits: TypeAlias = Mapping[Any, Table]  # by name or by number

_FIRST_ROWS = 256
_SCAN_BYTES = 2 << 20  # parsed, they take about ten times as much
_ROWS_NAMED = 5
_MAX_DEPTH = 40  # Arrow files stop at 64 levels
_FLOAT = Value("float64")
# The first character of a JSON text tells its kind.
_STARTS = {"text": '"', "numbers": "-0123456789NI", "booleans": "tf", "lists": "[", "dicts": "{"}


def json_paths(features: Mapping[str, Feature]) -> list[Path]:
    """Return the paths of the leaves that read as JSON values."""
    return [
        path
        for name, feature in features.items()
        if type(feature) is not Value
        for path, leaf in leaf_paths(feature, (name,))
        if leaf == Json()
    ]


def first_rows(tables: Iterable[Table]) -> list[Table]:
    """Return a sample that is quick to scan, however large the tables are."""
    return [table.take(range(min(len(table), _FIRST_ROWS))) for table in tables]


def kinds_at(tables: Iterable[Table], path: Path) -> set[str]:
    """Return the kinds of the cells that are not null. Nothing is parsed."""
    cells = (texts for table in tables for texts, _ in _scan(table, path))
    return {kind for texts in cells for kind, _ in _by_kind(texts)}


def own_feature(tables: Sequence[Table], path: Path, struct_levels: int = 0) -> Feature:
    """Return the type that a new column of these values would get. That may well be `Json`.

    Down to `struct_levels`, dicts with differing keys become a struct with all the keys.
    """
    found: Feature = NULL
    try:
        for values in _values(tables, path):
            found = _merged(found, _feature_of(values, struct_levels), struct_levels)
            if found == Json():
                return found
    except (MixedTypesError, RecursionError):
        return Json()
    if any(len(inner) > _MAX_DEPTH for inner, _ in leaf_paths(found)):
        return Json()
    if _FLOAT in leaves(found) and not all(map(_fits(found), _values(tables, path))):
        # A float would round some large integer.
        return with_leaves(found, lambda _, leaf: Json() if leaf == _FLOAT else leaf)
    return found


def warn_of_mixed_kinds(splits: Splits, earlier: Iterable[Mapping[str, Feature]] = ()) -> None:
    """Name the rows that have made a column `Json`, unless it was so in `earlier` features."""
    old = {path for features in earlier for path in json_paths(features)}
    holders: dict[Path, dict[object, Table]] = {}
    for split, table in splits.items():
        for path in json_paths(table.features):
            holders.setdefault(path, {})[split] = table
    for path, tables in holders.items():
        if path in old or _is_json_anyway(first_rows(tables.values()), path):
            continue
        if mixture := describe_mixture(tables, path):
            warn(
                f"{mixture}. So it is a Json column, which reads back as written. To get a plain "
                "type, clean those rows with map or filter, or cast it. To mix kinds on purpose, "
                "give Json() in features=",
                DataWarning,
            )


def describe_mixture(splits: Splits, path: Path) -> str | None:
    """Say which rows differ in kind from most, if any do."""
    counts: Counter[str] = Counter()
    places: dict[str, list[tuple[object, int]]] = {}
    for split, table in splits.items():
        for texts, rows in _scan(table, path):
            for kind, chosen in _by_kind(texts):
                found = np.unique(rows[chosen])
                counts[kind] += len(found)
                named = places.setdefault(kind, [])
                named += [(split, row) for row in found[: _ROWS_NAMED - len(named)].tolist()]
    is_chat = path[-2:] == (None, "content") and counts.keys() == {"text", "lists"}
    if len(counts) < 2 or is_chat:
        return None
    (usual, _), *strays = counts.most_common()
    others = [
        f"{kind} in {_spell_rows(places[kind], count, len(splits) > 1)}" for kind, count in strays
    ]
    return f"the column {spell_path(path)!r} holds {usual}, but also {'; and '.join(others)}"


def _spell_rows(places: list[tuple[object, int]], count: int, name_splits: bool) -> str:
    rows = ", ".join(f"{row} of split {at!r}" if name_splits else str(row) for at, row in places)
    more = f" and {count - len(places):,} more" if count > len(places) else ""
    return f"row{'s' * (count > 1)} {rows}{more}"


def _is_json_anyway(sample: Sequence[Table], path: Path) -> bool:
    """Whether something else calls for `Json`, such as differing keys. It spares a full scan."""
    if len(kinds_at(sample, path)) > 1:
        return False
    found = own_feature(sample, path)
    return found == Json() or holds_media(found)


def _scan(table: Table, path: Path) -> Iterator[tuple[pa.Array, Numbers]]:
    """The cells at a path, a few at a time, with the row that each is in."""
    name = str(path[0])
    for span in table.only([name]).spans(_SCAN_BYTES):
        start = span.start
        for chunk in table.columns[name].read(span).chunks:
            texts, rows = cells_at(chunk, path[1:])
            yield texts, rows + start
            start += len(chunk)


def _values(tables: Iterable[Table], path: Path) -> Iterator[list[Any]]:
    return (decode(texts, Json()) for table in tables for texts, _ in _scan(table, path))


def _by_kind(texts: pa.Array) -> Iterator[tuple[str, Numbers]]:
    """Each kind that occurs, with a mask of its cells."""
    if texts.null_count == len(texts):
        return
    edges, valid = buffers.offsets(texts), buffers.validity(texts)
    firsts = np.frombuffer(texts.buffers()[2], np.uint8).take(edges[:-1], mode="clip")
    if valid is not None:
        firsts[~valid] = ord("n")
    for at in np.flatnonzero(firsts <= ord(" ")).tolist():  # other writers may indent
        firsts[at] = (texts[at].as_py().encode().lstrip() or b"null")[0]
    for kind, starts in _STARTS.items():
        if (chosen := np.isin(firsts, list(starts.encode()))).any():
            yield kind, chosen


def _feature_of(values: list[Any], struct_levels: int) -> Feature:
    dicts = [value for value in values if value is not None]
    if not (struct_levels and set(map(type, dicts)) == {dict}):
        return infer(values).feature
    fields: dict[str, list[Any]] = {}
    for cell in dicts:
        for key, value in cell.items():
            fields.setdefault(key, []).append(value)
    return {key: _feature_of(inner, struct_levels - 1) for key, inner in fields.items()}


def _merged(left: Feature, right: Feature, struct_levels: int) -> Feature:
    if not (struct_levels and isinstance(left, dict) and isinstance(right, dict)):
        return unify(left, right)
    merge = partial(_merged, struct_levels=struct_levels - 1)
    return {key: merge(left.get(key, NULL), right.get(key, NULL)) for key in left | right}


def _fits(feature: Feature) -> Callable[[list[Any]], bool]:
    def check(values: list[Any]) -> bool:
        try:
            encode_as(values, feature, Mode.FIT)
        except MisfitError:
            return False
        return True

    return check
