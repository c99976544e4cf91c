"""Feature types: what a column means, beyond the Arrow type that stores it.

A struct is a plain `dict` of features. The JSON form is the one that `datasets` writes.
"""

import dataclasses
import io
import operator
import os
import re
from abc import ABCMeta
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, cast

import pyarrow as pa

from maponce._arrow.json_text import json_text, json_values, parsed_if_nested
from maponce._arrow.media import Cell, decode_cell, encode_cell, read_linked
from maponce._arrow.media.images import decode_image, encode_image
from maponce._arrow.media.sounds import decode_sound, sound_cell
from maponce.exceptions import UnsupportedError

Feature: TypeAlias = "FeatureType | dict[str, Feature]"

_DTYPE_SPELLINGS = {
    "halffloat": "float16",
    "float": "float32",
    "double": "float64",
    "utf8": "string",
    "large_utf8": "large_string",
    "date32[day]": "date32",
    "date64[ms]": "date64",
}
_MEDIA_STORAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclass(eq=False)
class FeatureType(metaclass=ABCMeta):  # noqa: B024  (so that those of `datasets` can be registered)
    """The base of every feature but the struct."""

    id: str | None = field(default=None, kw_only=True, compare=False, repr=False)
    _type: str = field(default="", init=False, compare=False, repr=False)  # as in the JSON form

    def __init_subclass__(cls) -> None:
        cls._type = cls.__name__

    @property
    def pa_type(self) -> pa.DataType:
        """The Arrow type that stores this feature."""
        raise NotImplementedError

    def __call__(self) -> pa.DataType:
        return self.pa_type

    def __eq__(self, other: object) -> bool:
        """A feature equals the same one from `datasets`. Its `id` does not count."""
        if type(other) is not type(self) and (_is_theirs(other) or type(other) is list):
            with suppress(UnsupportedError, TypeError):
                other = as_feature(other)
        if type(other) is not type(self):
            return NotImplemented
        return vars(self) | {"id": None} == vars(other) | {"id": None}


class _Encoded(FeatureType):
    """A feature whose stored values differ from those that users give."""

    def encode_example(self, value: Any) -> Any:
        raise NotImplementedError

    def cast_storage(self, storage: pa.Array) -> pa.Array:
        """Apply `encode_example` to each value of an array."""
        cells = [None if v is None else self.encode_example(v) for v in storage.to_pylist()]
        return pa.array(cells, self.pa_type)


@dataclass(repr=False, eq=False)
class Value(FeatureType):
    """A scalar, named like its Arrow type: `"int32"`, `"string"`, `"timestamp[us, tz=UTC]"`."""

    dtype: str

    def __post_init__(self) -> None:
        self.dtype = _DTYPE_SPELLINGS.get(self.dtype, self.dtype)
        _parse_dtype(self.dtype)

    @property
    def pa_type(self) -> pa.DataType:
        return _parse_dtype(self.dtype)

    def encode_example(self, value: Any) -> Any:
        """A value as Python's `bool`, `int`, `float` or `str`, if the type is one of those."""
        family = self.dtype.removeprefix("large_").removeprefix("u").rstrip("0123456789")
        plain = {"bool": bool, "int": int, "float": float, "string": str}.get(family)
        return value if plain is None or value is None else plain(value)

    def __repr__(self) -> str:
        return f"Value({self.dtype!r})"


@dataclass(init=False, eq=False)
class ClassLabel(_Encoded):
    """An integer that stands for one of `names`, or -1 for no label."""

    names: list[str]
    dtype: ClassVar[str] = "int64"

    def __init__(
        self,
        num_classes: int | None = None,
        names: Iterable[object] | None = None,
        names_file: str | os.PathLike[str] | None = None,
        id: str | None = None,
    ) -> None:
        if names is None and names_file is not None:
            lines = Path(names_file).read_text("utf-8-sig").split("\n")
            names = filter(None, map(str.strip, lines))
        if names is None and isinstance(num_classes, int):
            names = range(num_classes)
        if names is None or isinstance(names, str):
            raise ValueError("ClassLabel needs names=[...], names_file= or num_classes=")
        listed = [str(name) for name in names]
        if len(set(listed)) != len(listed):
            raise ValueError("ClassLabel names must be unique")
        if num_classes not in (None, len(listed)):
            raise ValueError(f"ClassLabel has {len(listed)} names but num_classes={num_classes}")
        self.names = listed
        self.id = id

    @property
    def pa_type(self) -> pa.DataType:
        return pa.int64()

    @property
    def num_classes(self) -> int:
        return len(self.names)

    @property
    def _str2int(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def _int2str(self) -> list[str]:
        return self.names

    def encode_example(self, value: str | int) -> Any:
        """A name or a number as a number."""
        if isinstance(value, str):
            return self.str2int(value)
        if not -1 <= (number := operator.index(value)) < self.num_classes:
            raise ValueError(f"{number} is not a label: there are {self.num_classes} classes")
        return number

    def str2int(self, values: str | Iterable[str]) -> Any:
        """The number of a name, or a list of numbers for several."""
        if not isinstance(values, str):
            known = self._str2int
            return [
                known[name] if name in known else self.str2int(name) for name in map(str, values)
            ]
        for name in (values, values.strip()):
            with suppress(ValueError):
                return self.names.index(name)
        if re.fullmatch(r"-1|\d+", values) and int(values) < self.num_classes:
            return int(values)
        raise ValueError(f"{values!r} is not one of the label names {self.names[:20]}")

    def int2str(self, values: int | Iterable[int]) -> Any:
        """The name of a number, or a list of names for several."""
        if isinstance(values, Iterable) and getattr(values, "ndim", None) != 0:
            return [self.int2str(value) for value in values]
        number = operator.index(values)  # type: ignore[arg-type]
        if not 0 <= number < self.num_classes:
            raise ValueError(f"{number} is not a label: there are {self.num_classes} classes")
        return self.names[number]


class _SequenceMeta(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Sequence:
            return super().__call__(*args, **kwargs)
        made = List(*args, **kwargs)
        if isinstance(made.feature, dict):
            return {name: List(inner, made.length) for name, inner in made.feature.items()}
        return made


class Sequence(metaclass=_SequenceMeta):
    """The older spelling of `List`. Given a dict of features, it makes a dict of lists."""


@dataclass(repr=False, eq=False)
class List(FeatureType, Sequence):
    """A list of one feature, of any length unless `length` is given."""

    feature: Feature
    length: int = -1

    def __post_init__(self) -> None:
        self.feature = as_feature(self.feature)

    @property
    def pa_type(self) -> pa.DataType:
        return pa.list_(storage_type(self.feature), self.length)

    def __repr__(self) -> str:
        length = f", length={self.length}" if self.length != -1 else ""
        return f"List({self.feature!r}{length})"


@dataclass(repr=False, eq=False)
class LargeList(FeatureType):
    """A list with 64-bit offsets."""

    feature: Feature

    def __post_init__(self) -> None:
        self.feature = as_feature(self.feature)

    @property
    def pa_type(self) -> pa.DataType:
        return pa.large_list(storage_type(self.feature))

    def __repr__(self) -> str:
        return f"LargeList({self.feature!r})"


@dataclass(eq=False)
class Json(_Encoded):
    """Any JSON value, stored as text and read back as it was written."""

    decode: bool = True

    @property
    def pa_type(self) -> pa.DataType:
        return pa.string()

    def __call__(self) -> pa.DataType:
        return pa.json_()

    def encode_example(self, value: Any) -> str:
        """A value as JSON. Text that already spells an object or an array stays as it is."""
        return json_text(parsed_if_nested(value), attachments=True)

    def decode_example(self, value: str, token_per_repo_id: Any = None) -> Any:
        """The value that stored text stands for."""
        return json_values([value])[0]


@dataclass(eq=False)
class ArrayXD(FeatureType):
    """The base of the fixed-shape arrays. The first dimension may be None."""

    shape: tuple[int | None, ...]
    dtype: str
    ndim: ClassVar[int]

    def __post_init__(self) -> None:
        self.shape = tuple(self.shape)
        if len(self.shape) != self.ndim or None in self.shape[1:]:
            raise ValueError(
                f"{type(self).__name__} needs {self.ndim} sizes, of which only the first may be "
                f"None; got shape={self.shape}"
            )

    @property
    def pa_type(self) -> pa.DataType:
        return storage_type(as_lists(self))


class Array2D(ArrayXD):
    """A matrix of fixed shape."""

    ndim = 2


class Array3D(ArrayXD):
    """A three-dimensional array of fixed shape."""

    ndim = 3


class Array4D(ArrayXD):
    """A four-dimensional array of fixed shape."""

    ndim = 4


class Array5D(ArrayXD):
    """A five-dimensional array of fixed shape."""

    ndim = 5


class _Media(_Encoded):
    decode: bool

    @property
    def pa_type(self) -> pa.DataType:
        return _MEDIA_STORAGE

    def encode_example(self: Any, value: Any) -> dict[str, Any]:
        """A path, bytes or decoded value as a stored cell, `{"bytes", "path"}`."""
        return encode_cell(value, self)

    def embed_storage(self, storage: pa.Array, token_per_repo_id: Any = None) -> pa.Array:
        """An array of cells, with the content of each file that they link to."""
        cells = storage.to_pylist()
        for cell in cells:
            if cell and cell["bytes"] is None and cell["path"]:
                cell.update(bytes=read_linked(cell["path"]), path=os.path.basename(cell["path"]))
        return pa.array(cells, self.pa_type)

    def flatten(self) -> Feature:
        """The struct that cells read as if they are not decoded, and else this feature."""
        return self if self.decode else {"bytes": Value("binary"), "path": Value("string")}

    def decode_example(self: Any, value: Mapping[str, Any], token_per_repo_id: Any = None) -> Any:
        """What a stored cell reads as."""
        return decode_cell({"bytes": None, "path": None, **value}, self)


@dataclass(eq=False)
class Image(_Media):
    """An image file, by path or by content. It reads as a Pillow image."""

    mode: str | None = None
    decode: bool = True
    dtype: ClassVar[str] = "PIL.Image.Image"

    def _read(self, source: io.BytesIO, cell: Cell) -> Any:
        image = decode_image(source, self.mode)
        image.filename = cell["path"] if cell["bytes"] is None else ""
        return image

    def _write(self, value: Any) -> Cell | None:
        content = encode_image(value)
        return None if content is None else {"bytes": content, "path": None}


@dataclass(eq=False)
class Audio(_Media):
    """A sound file, by path or by content. It reads as `{"array", "sampling_rate", "path"}`."""

    sampling_rate: int | None = None
    decode: bool = True
    num_channels: int | None = None
    dtype: ClassVar[str] = "dict"

    def _read(self, source: io.BytesIO, cell: Cell) -> Any:
        sound = decode_sound(source, cell["path"], self.sampling_rate, self.num_channels)
        return {"path": cell["path"], **sound}

    def _write(self, value: Any) -> Cell | None:
        is_sound = isinstance(value, Mapping) and "sampling_rate" in value
        return sound_cell(value) if is_sound else None


_KINDS: list[type] = [Value, ClassLabel, Sequence, List, LargeList, Json, Image, Audio]
_KINDS += [Array2D, Array3D, Array4D, Array5D]
BY_NAME: dict[str, Any] = {kind.__name__: kind for kind in _KINDS}


def as_feature(spelled: Any) -> Feature:
    """A feature from any spelling: ours, `[inner]`, a dict, JSON, or an object of `datasets`."""
    if FeatureType in type(spelled).__mro__:  # unlike `isinstance`, not true of theirs
        return cast(FeatureType, spelled)
    if isinstance(spelled, list | tuple) and len(spelled) == 1:
        return List(spelled[0])
    if isinstance(spelled, Mapping):
        if isinstance(spelled.get("_type"), str):
            return _construct(spelled["_type"], spelled)
        return {name: as_feature(inner) for name, inner in spelled.items()}
    if _is_theirs(spelled):
        return _construct(type(spelled).__name__, vars(spelled))
    raise TypeError(f"{spelled!r} is not a feature: use Value('int64'), List(...) or the like")


def _is_theirs(value: object) -> bool:
    return type(value).__module__.startswith("datasets.features.")


def _construct(name: str, options: Mapping[str, Any]) -> Feature:
    if name == "Translation":
        return {language: Value("string") for language in sorted(options["languages"])}
    if name == "TranslationVariableLanguages":
        return {"language": List(Value("string")), "translation": List(Value("string"))}
    if name not in BY_NAME:
        raise UnsupportedError(f"maponce has no {name} feature: use `datasets` for this column")
    fields = dataclasses.fields(List if name == "Sequence" else BY_NAME[name])
    known = {entry.name for entry in fields if entry.init}
    made: Feature = BY_NAME[name](**{key: options[key] for key in options if key in known})
    return made


def to_json(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, dict):
        return {name: to_json(inner) for name, inner in feature.items()}
    options = {
        entry.name: getattr(feature, entry.name)
        for entry in dataclasses.fields(feature)
        if entry.compare and getattr(feature, entry.name) != entry.default
    }
    if "feature" in options:
        options["feature"] = to_json(options["feature"])
    return {**options, "_type": feature._type}


def storage_type(feature: Feature) -> pa.DataType:
    if isinstance(feature, dict):
        return pa.struct([(name, storage_type(inner)) for name, inner in feature.items()])
    return feature.pa_type


def as_lists(feature: ArrayXD) -> Feature:
    nested: Feature = Value(feature.dtype)
    for _ in feature.shape:
        nested = List(nested)
    return nested


@cache
def value_of(kind: pa.DataType) -> Value:
    return Value(str(kind))


@cache
def _parse_dtype(dtype: str) -> pa.DataType:
    if match := re.fullmatch(r"timestamp\[(\w+), ?tz=(.+)\]", dtype):
        return pa.timestamp(*match.groups())
    if match := re.fullmatch(r"(decimal\d+)\((\d+), ?(-?\d+)\)", dtype):
        return getattr(pa, match[1])(int(match[2]), int(match[3]))
    try:
        return pa.type_for_alias(dtype)
    except ValueError:
        raise ValueError(
            f"{dtype!r} is not a dtype: use an Arrow name such as 'int64', 'float32' or 'string'"
        ) from None


NULL = Value("null")
