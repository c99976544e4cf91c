"""What is said about a dataset, apart from its rows."""

import copy
import dataclasses
import enum
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from maponce._arrow.schema import Features

T = TypeVar("T", bound="DatasetInfo | SplitInfo")

_FILE = "dataset_info.json"


class NamedSplit(str):
    """The name of a split. It is a string, so it can key a `DatasetDict`."""

    __slots__ = ()

    def __add__(self, other: str) -> str:
        return f"{self}+{other}" if isinstance(other, NamedSplit) else str(self) + other


class Split:
    """The usual names of splits."""

    TRAIN: ClassVar = NamedSplit("train")
    VALIDATION: ClassVar = NamedSplit("validation")
    TEST: ClassVar = NamedSplit("test")
    ALL: ClassVar = NamedSplit("all")

    def __new__(cls, name: str) -> NamedSplit:  # type: ignore[misc]
        return NamedSplit(name)


class DownloadMode(enum.Enum):
    """Whether `load_dataset` may use its cache. All but the first read local files again."""

    REUSE_DATASET_IF_EXISTS = "reuse_dataset_if_exists"
    REUSE_CACHE_IF_EXISTS = "reuse_cache_if_exists"
    FORCE_REDOWNLOAD = "force_redownload"


class VerificationMode(enum.Enum):
    """How `datasets` checks a download."""

    ALL_CHECKS = "all_checks"
    BASIC_CHECKS = "basic_checks"
    NO_CHECKS = "no_checks"


@dataclass
class SplitInfo:
    """The size of a split, as it was loaded."""

    name: str = ""
    num_bytes: int = 0
    num_examples: int = 0
    dataset_name: str | None = None


class SplitDict(dict[str, SplitInfo]):
    """The size of each split, as it was loaded."""

    @property
    def total_num_examples(self) -> int:
        """The rows in all splits."""
        return sum(split.num_examples for split in self.values())


@dataclass
class DatasetInfo:
    """A dataset's description and origin."""

    description: str = ""
    citation: str = ""
    homepage: str = ""
    license: str = ""
    features: Features | None = None
    builder_name: str | None = None
    dataset_name: str | None = None
    config_name: str | None = None
    version: Any = None
    splits: Any = None
    download_checksums: Any = None
    download_size: int | None = None
    dataset_size: int | None = None
    size_in_bytes: int | None = None
    supervised_keys: Any = None
    post_processed: Any = None
    post_processing_size: int | None = None

    def __post_init__(self) -> None:
        if self.features is not None and type(self.features) is not Features:
            self.features = Features(self.features)
        if type(self.splits) is dict:
            self.splits = SplitDict(
                (str(name), _with_known_fields(SplitInfo, split))
                for name, split in self.splits.items()
            )

    def copy(self) -> Self:
        """Return a copy that shares nothing with this one."""
        return copy.deepcopy(self)

    def update(self, other_dataset_info: "DatasetInfo", ignore_none: bool = True) -> None:
        """Take over the fields of another info: by default, only those that are not None."""
        for name, value in vars(other_dataset_info).items():
            if value is not None or not ignore_none:
                setattr(self, name, copy.deepcopy(value))

    @classmethod
    def from_dict(cls, dataset_info_dict: Mapping[str, Any]) -> Self:
        """Make an info from its JSON form. Unknown keys are ignored."""
        return _with_known_fields(cls, dataset_info_dict)

    @classmethod
    def from_directory(cls, dataset_info_dir: str | os.PathLike[str]) -> Self:
        """Read the `dataset_info.json` in a local folder.

        Raises:
            FileNotFoundError: There is none.
        """
        return cls.from_dict(json.loads(Path(dataset_info_dir, _FILE).read_text("utf-8")))

    def write_to_directory(
        self, dataset_info_dir: str | os.PathLike[str], pretty_print: bool = False
    ) -> None:
        """Write `dataset_info.json` into a local folder, and the licence, if any, as `LICENSE`."""
        fields = {name: value for name, value in vars(self).items() if value is not None}
        if self.features is not None:
            fields["features"] = Features(self.features).to_dict()
        text = json.dumps(fields, indent=4 if pretty_print else None, default=vars)
        Path(dataset_info_dir, _FILE).write_text(text, "utf-8")
        if self.license:
            Path(dataset_info_dir, "LICENSE").write_text(self.license, "utf-8")

    @classmethod
    def from_merge(cls, dataset_infos: Iterable["DatasetInfo | None"]) -> Self:
        """Describe several datasets as one.

        Each description, citation, homepage and licence is kept, once. Any other field is kept
        only if all agree on it.
        """
        infos = [info for info in dataset_infos if info is not None]
        merged = {}
        for field in dataclasses.fields(cls):
            values = [getattr(info, field.name) for info in infos]
            if values and all(value == values[0] for value in values):
                merged[field.name] = values[0]
            elif field.default == "":
                paragraphs = (part for text in values for part in (text or "").split("\n\n"))
                merged[field.name] = "\n\n".join(dict.fromkeys(filter(None, paragraphs)))
        return cls(**merged)


_SAVED_FIELDS = (
    "description",
    "citation",
    "homepage",
    "license",
    "builder_name",
    "dataset_name",
    "config_name",
)


def info_from(source: Mapping[str, Any] | object | None) -> DatasetInfo:
    """Make an info from a saved dict, or from a `DatasetInfo` of either library.

    Its features are left out: a dataset takes those from its table.
    """
    return _with_known_fields(DatasetInfo, source or {}, "features")


def _with_known_fields(kind: type[T], source: Mapping[str, Any] | object, *but: str) -> T:
    given = source if isinstance(source, Mapping) else vars(source)
    names = {field.name for field in dataclasses.fields(kind)}.difference(but)
    return kind(**{name: given[name] for name in names if given.get(name) is not None})


def saved_fields(info: DatasetInfo) -> dict[str, Any]:
    return {name: value for name in _SAVED_FIELDS if (value := getattr(info, name)) is not None}
