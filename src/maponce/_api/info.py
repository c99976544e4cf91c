"""What is said about a dataset, apart from its rows."""

import copy
import dataclasses
import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from maponce._arrow.schema import Features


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

    def copy(self) -> Self:
        """Return a copy, whose fields can be set without changing this one."""
        return copy.copy(self)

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
    fields = source if isinstance(source, Mapping) else vars(source) if source is not None else {}
    names = {field.name for field in dataclasses.fields(DatasetInfo)} - {"features"}
    return DatasetInfo(**{name: fields[name] for name in names if fields.get(name) is not None})


def saved_fields(info: DatasetInfo) -> dict[str, Any]:
    return {name: value for name in _SAVED_FIELDS if (value := getattr(info, name)) is not None}
