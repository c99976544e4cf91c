"""Making and renumbering `ClassLabel` columns. What they write is cached."""

from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa

from maponce._arrow.convert import renumber
from maponce._arrow.decode import decode
from maponce._arrow.features import ClassLabel, Feature, Json, List, Value
from maponce._arrow.gather import combine
from maponce._arrow.hashing import ColumnHasher
from maponce._arrow.nesting import Path, cells_at, spell_path, with_cells
from maponce._arrow.schema import Features
from maponce._arrow.traits import item_feature
from maponce._messages import warn
from maponce._ops.chain import extend
from maponce._ops.rewriting import moved_labels, with_rewritten
from maponce._view.subject import Subject
from maponce._view.table import Table
from maponce.exceptions import DataWarning


def class_encode(subjects: Sequence[Subject], name: str, include_nulls: bool) -> list[Subject]:
    """Encode a column in each split, with one list of names for all of them."""
    names = {text for s in subjects for text in _spellings(s.table, name, include_nulls)}
    label = ClassLabel(names=sorted(names))
    numbers = label._str2int

    def encode(feature: Feature, array: pa.Array) -> pa.Array:
        values = decode(array, feature)
        found = [None if v is None and not include_nulls else numbers[str(v)] for v in values]
        return pa.array(found, pa.int64())

    results = []
    for subject in subjects:
        # Alone, a dataset decides the names itself.
        arguments = include_nulls if len(subjects) == 1 else [include_nulls, label.names]
        result = extend(subject, subject.table, "class_encode_column", name, arguments=arguments)
        function = partial(encode, subject.table.features[name])
        features = Features({name: label})
        results.append(with_rewritten(result, features, {name: function}, include_nulls))
    return results


def align(subject: Subject, label2id: Mapping[str, int], name: str) -> Subject:
    subject.table.require([name], "align_labels_with_mapping")
    feature = subject.table.features[name]
    old = item_feature(feature) or feature
    if not isinstance(old, ClassLabel):
        raise ValueError(f"{name!r} must be a ClassLabel or a list of them, but is {feature}")
    given = {str(label): int(number) for label, number in label2id.items()}
    any_case = {label.lower(): number for label, number in given.items()}
    numbers = [given.get(label, any_case.get(label.lower())) for label in old.names]
    label = ClassLabel(names=_names_by_number(given))
    new: ClassLabel | List = label if old is feature else List(label)

    def change(array: pa.Array) -> pa.Array:
        aligned = with_cells(
            array, feature, lambda cells, _: renumber(cells, old, numbers, "label2id")
        )
        return aligned.cast(new.pa_type)

    result = extend(subject, subject.table, "align_labels_with_mapping", name, arguments=given)
    return with_rewritten(result, Features({name: new}), {name: change}, given)


def warn_if_mislabelled(source: Table, mapped: Table) -> None:
    """Warn if a map's `features=` gave the names other numbers, and its function did not."""
    for path in moved_labels(source.features, mapped.features):
        if _numbers_digest(source, path) == _numbers_digest(mapped, path):
            warn(
                f"features= gives the labels in {spell_path(path)!r} other numbers, but the rows "
                "keep theirs, so they now stand for other names. cast() renumbers them",
                DataWarning,
            )


def _numbers_digest(table: Table, path: Path) -> str:
    name, hasher = str(path[0]), ColumnHasher()
    for batch in table.only([name]).batches():
        hasher.update(cells_at(combine(batch[name]), path[1:])[0])
    return hasher.hexdigest()


def _spellings(table: Table, name: str, include_nulls: bool) -> set[str]:
    table.require([name], "class_encode_column")
    feature = table.features[name]
    if not isinstance(feature, Value | Json):
        raise ValueError(f"only a Value column can be encoded, and {name!r} is {feature}")
    batches = table.only([name]).batches()
    values = (value for batch in batches for value in decode(batch[name].unique(), feature))
    return {str(value) for value in values if include_nulls or value is not None}


def _names_by_number(label2id: Mapping[str, int]) -> list[str]:
    """Labels that share a number get one name, `a/b`. An unused one is named `LABEL_7`."""
    labels: dict[int, list[str]] = {}
    for label, number in label2id.items():
        labels.setdefault(number, []).append(label)
    count = max(labels, default=-1) + 1
    return ["/".join(labels.get(number, [f"LABEL_{number}"])) for number in range(count)]
