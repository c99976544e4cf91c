"""Passing for `datasets` inside other libraries. All code with that purpose is here.

Trainer and TRL test `isinstance(x, datasets.Dataset)`, and quietly take another path if it fails.
That class accepts no virtual subclasses, but `isinstance` also asks an object for its `__class__`.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from maponce import _ops as ops
from maponce._api.info import DatasetInfo, saved_fields
from maponce._api.reading import Readable
from maponce._api.unsupported import missing_method
from maponce._arrow.schema import Features
from maponce._platform import cached_property
from maponce._store.annexes import Annex

_INFO_FIELDS = (
    "builder_name", "citation", "config_name", "dataset_size", "description", "download_checksums",
    "download_size", "homepage", "license", "size_in_bytes", "supervised_keys", "version",
)  # fmt: skip
# Private attributes that `datasets` reads from the datasets that it is given.
_THEIR_INTERNALS = (
    "_data",
    "_indices",
    "_indexes",
    "_output_all_columns",
    "_select_with_indices_mapping",
)


def their_class(name: str, own: type) -> type:
    """Return the class of this name in `datasets` if that library is imported, or else `own`."""
    found = getattr(sys.modules.get("datasets"), name, None)
    return found if isinstance(found, type) else own


def _caller_is_datasets() -> bool:
    """Whether the property is read by code in `datasets`, which needs objects of its own classes.

    TRL, for one, passes our datasets to their `concatenate_datasets`.
    """
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("datasets.")


class _ExplainsAbsence(type):
    def __getattr__(cls, name: str) -> Any:
        missing_method("Dataset", name)


class PosesAsDataset(Readable, metaclass=_ExplainsAbsence):
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return their_class("Dataset", type(self))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # The default would ask `__class__`.
        state = {name: value for name, value in vars(self).items() if name != "_as_theirs"}
        return object.__new__, (type(self),), state

    def __getattr__(self: Any, name: str) -> Any:
        if name in _INFO_FIELDS:
            return getattr(self._info, name)
        if name in ("_format_type", "_format_columns", "_format_kwargs"):
            format = self._subject.format
            columns = format.columns and list(format.columns)
            parts = {"type": format.type, "columns": columns, "kwargs": dict(format.options)}
            return parts[name.removeprefix("_format_")]
        if name in _THEIR_INTERNALS:
            return getattr(self._as_theirs, name)
        missing_method("Dataset", name)

    @property
    def features(self) -> Features:
        """The type of each column. It is a copy: to change a type, use `cast`."""
        return self._as_theirs.features if _caller_is_datasets() else super().features

    @property
    def info(self) -> DatasetInfo:
        """The description, the origin and the features."""
        return self._as_theirs.info if _caller_is_datasets() else super().info

    @cached_property
    def _as_theirs(self) -> Any:
        return ops.bridging.to_hf(self._subject, saved_fields(self._info), self._split)

    def _get_cache_file_path(self: Any, fingerprint: str) -> str:
        """Where TRL keeps a map's result. It gives the path back as `cache_file_name`."""
        return Annex.lend_path(self._subject.cache, fingerprint, self._subject.origins)


class PosesAsDatasetDict:
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return their_class("DatasetDict", type(self))

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        return type(self), (dict(self),)


class _StandsFor(type):
    """The metaclass of a name that forwards to the class of the same name in `datasets`.

    Streams are that library's objects, but annotations must be able to name them without it.
    """

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), their_class(cls.__name__, cls))

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return getattr(ops.bridging.streaming_library(), cls.__name__)(*args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(getattr(ops.bridging.streaming_library(), cls.__name__), name)


class IterableDataset(metaclass=_StandsFor):
    """Stands for `datasets.IterableDataset`, which `streaming=True` returns."""

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[dict[str, Any]]: ...
        def __getattr__(self, name: str) -> Any: ...


class IterableDatasetDict(metaclass=_StandsFor):
    """Stands for `datasets.IterableDatasetDict`, which `streaming=True` returns."""

    if TYPE_CHECKING:

        def __getitem__(self, split: str) -> IterableDataset: ...
        def __getattr__(self, name: str) -> Any: ...
