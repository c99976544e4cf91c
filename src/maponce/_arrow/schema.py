"""The features of a whole table, and their way into and out of Arrow schemas.

Inside maponce every column has the plain storage type of its feature. Extension types exist only
at the borders: `admit` takes them off, and `portable_schema` names them for other readers.
"""

import json
from abc import ABCMeta
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.admission import admit_in_parts, feature_of
from maponce._arrow.convert import encode_as
from maponce._arrow.decode import decode
from maponce._arrow.features import (
    ArrayXD,
    Feature,
    Json,
    LargeList,
    List,
    as_feature,
    storage_type,
    to_json,
)
from maponce._arrow.nesting import Path, spell_path
from maponce._arrow.traits import is_opaque, struct_fields
from maponce.exceptions import UnsupportedError

_METADATA_KEY = b"huggingface"


class Features(dict[str, Feature], metaclass=ABCMeta):
    """The feature of each column, in column order."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        spelled = dict(*args, **kwargs)
        super().__init__({name: as_feature(feature) for name, feature in spelled.items()})

    @classmethod
    def from_dict(cls, dic: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        return cls(dic)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form that `datasets` also reads."""
        return to_json(Features(self))

    @classmethod
    def from_arrow_schema(cls, pa_schema: pa.Schema) -> Self:
        """The features that the schema's metadata names, where they match its types."""
        named = _named_features(pa_schema)
        found = {}
        for column in pa_schema:
            if column.name in found:
                raise ValueError(f"two columns are named {column.name!r}: rename one of them")
            try:
                plain = feature_of(column.type)
            except UnsupportedError as error:
                raise UnsupportedError(f"column {column.name!r}: {error}") from None
            found[column.name] = _reconcile(named.get(column.name, plain), plain)
        return cls(found)

    @property
    def arrow_schema(self) -> pa.Schema:
        """The storage types, with the features as metadata."""
        fields = [(name, storage_type(feature)) for name, feature in Features(self).items()]
        return pa.schema(
            fields, {_METADATA_KEY: json.dumps({"info": {"features": self.to_dict()}})}
        )

    @property
    def type(self) -> pa.DataType:
        """The storage type of a whole row."""
        return storage_type(Features(self))

    def copy(self) -> "Features":
        """A copy that shares nothing. Features are copied on their way in and out of a table."""
        return Features(self.to_dict())

    def encode_example(self, example: Mapping[str, Any]) -> dict[str, Any]:
        """A row as it would be stored: label names as numbers, images as cells."""
        batch = self.encode_batch({name: [example.get(name)] for name in self})
        return {name: values[0] for name, values in batch.items()}

    def encode_batch(self, batch: Mapping[str, Any]) -> dict[str, list[Any]]:
        """`encode_example` for a dict of columns."""
        return {name: self.encode_column(values, name) for name, values in batch.items()}

    def encode_column(self, column: Iterable[Any], column_name: str) -> list[Any]:
        """`encode_example` for the values of one column."""
        stored: list[Any] = encode_as(column, as_feature(self[column_name])).to_pylist()
        return stored

    def decode_example(
        self, example: Mapping[str, Any], token_per_repo_id: Any = None
    ) -> dict[str, Any]:
        """A stored row as it would be read: cells as images or sounds, `Json` text as values."""
        return {name: self.decode_column([value], name)[0] for name, value in example.items()}

    def decode_batch(
        self, batch: Mapping[str, Any], token_per_repo_id: Any = None
    ) -> dict[str, list[Any]]:
        """`decode_example` for a dict of columns."""
        return {name: self.decode_column(values, name) for name, values in batch.items()}

    def decode_column(
        self, column: Iterable[Any], column_name: str, token_per_repo_id: Any = None
    ) -> list[Any]:
        """`decode_example` for the values of one column."""
        feature = as_feature(self[column_name])
        if not is_opaque(feature):
            return list(column)
        return decode(pa.array(column, storage_type(feature)), feature)

    def flatten(self, max_depth: int = 16) -> "Features":
        """The features that `Dataset.flatten` gives. The keys of a `Json` column are not known."""
        return Features(
            field for entry in Features(self).items() for field in _fields(*entry, max_depth - 1)
        )

    def reorder_fields_as(self, other: Mapping[str, Any]) -> "Features":
        """These features, with the columns and the fields of each struct in the order of `other`.

        Raises:
            ValueError: The two differ in their names, or in how they nest.
        """
        return Features(_reordered(Features(self), Features(other), ()))


def _fields(name: str, feature: Feature, depth: int) -> Iterator[tuple[str, Feature]]:
    if depth > 0 and (fields := struct_fields(feature)) is not None:
        for key, inner in fields.items():
            yield from _fields(f"{name}.{key}", inner, depth - 1)
    else:
        yield name, feature


def _reordered(feature: Feature, model: Feature, path: Path) -> Feature:
    if not isinstance(feature, dict | List | LargeList):
        return feature
    if isinstance(feature, dict):
        if isinstance(model, dict) and feature.keys() == model.keys():
            return {key: _reordered(feature[key], model[key], (*path, key)) for key in model}
    elif isinstance(model, List | LargeList):
        return replace(feature, feature=_reordered(feature.feature, model.feature, (*path, None)))
    place = f" at {spell_path(path)!r}" if path else ""
    raise ValueError(f"the features differ{place}: {feature} cannot be ordered as {model}")


def admit_table(table: pa.Table) -> pa.Table:
    """A table from outside, with the schema that its features give."""
    schema = Features.from_arrow_schema(table.schema).arrow_schema
    columns = [
        pa.chunked_array([p for chunk in column.chunks for p in admit_in_parts(chunk)], field.type)
        for column, field in zip(table.columns, schema, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def detach_table(
    table: pa.Table, detach: Callable[[pa.Array], pa.Array] = buffers.detached
) -> pa.Table:
    """A table that stays as it is when the user changes the arrays that it was made from."""
    columns = [pa.chunked_array(map(detach, c.chunks), c.type) for c in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema) if columns else table


def portable_schema(features: Features) -> pa.Schema:
    """The storage schema, marked so that a file's readers see the types of `datasets`."""
    fields = [_marked_field(name, feature) for name, feature in features.items()]
    return pa.schema(fields, features.arrow_schema.metadata)


def _marked_field(name: str, feature: Feature) -> pa.Field:
    if isinstance(feature, dict):
        return pa.field(name, pa.struct([_marked_field(*entry) for entry in feature.items()]))
    if isinstance(feature, List):
        return pa.field(name, pa.list_(_marked_field("item", feature.feature), feature.length))
    if isinstance(feature, LargeList):
        return pa.field(name, pa.large_list(_marked_field("item", feature.feature)))
    if isinstance(feature, Json):
        extension, options = "arrow.json", ""
    elif isinstance(feature, ArrayXD):
        extension = f"datasets.features.features.{type(feature).__name__}ExtensionType"
        options = json.dumps([feature.shape, feature.dtype])
    else:
        return pa.field(name, feature.pa_type)
    marks = {"ARROW:extension:name": extension, "ARROW:extension:metadata": options}
    return pa.field(name, feature.pa_type, metadata=marks)


def _named_features(schema: pa.Schema) -> dict[str, Feature]:
    try:
        spelled = dict(json.loads(schema.metadata[_METADATA_KEY])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
    named = {}
    for name, feature in spelled.items():
        try:
            named[name] = as_feature(feature)
        except (UnsupportedError, TypeError, ValueError):
            continue  # a video, say: its bytes and path are still readable
    return named


def _reconcile(named: Feature, plain: Feature) -> Feature:
    """The named feature, at each place where the data really has its storage type."""
    if isinstance(named, dict) and isinstance(plain, dict):
        return {key: _reconcile(named.get(key, inner), inner) for key, inner in plain.items()}
    if isinstance(named, List | LargeList) and isinstance(plain, List | LargeList):
        item = _reconcile(named.feature, plain.feature)
        return List(item, plain.length) if isinstance(plain, List) else LargeList(item)
    return named if storage_type(named) == storage_type(plain) else plain
