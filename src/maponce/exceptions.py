"""Errors and warnings. Each derives from the built-in class that a caller would already catch."""

import sys
from functools import cache
from typing import Any, ClassVar, Self

__all__ = [
    "CacheError",
    "DataFilesNotFoundError",
    "DataWarning",
    "DatasetBuildError",
    "DatasetGenerationCastError",
    "DatasetGenerationError",
    "DatasetNotFoundError",
    "DatasetsError",
    "DependencyWarning",
    "FailureWarning",
    "FileNotFoundDatasetsError",
    "FingerprintWarning",
    "MaponceWarning",
    "RandomnessWarning",
    "RemoteWarning",
    "ShippingError",
    "StaleResultError",
    "StatefulWarning",
    "UnhashableError",
    "UnsupportedError",
    "WorkerError",
]


class CacheError(OSError):
    """The cache could not be written, or a file that a dataset reads from is gone."""


class DatasetsError(Exception):
    """The base of the errors that `datasets` also has.

    Once that library is imported, each is an instance of its namesake there too. So a clause that
    names either class catches it.
    """

    _namesakes: ClassVar[tuple[str, ...]] = ("DatasetsError",)

    def __new__(cls, *args: Any) -> Self:
        theirs = sys.modules.get("datasets.load") and sys.modules.get("datasets.exceptions")
        if theirs and cls.__module__ == __name__:
            homes = vars(theirs) | vars(sys.modules["datasets.data_files"])
            cls = _joined(cls, *(homes[name] for name in cls._namesakes))  # type: ignore[arg-type]
        return super().__new__(cls, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return vars(type(self)).get("_own_class", type(self)), self.args, vars(self)


@cache
def _joined(own: type, *theirs: type) -> Any:
    if "_own_class" in vars(own):
        return own
    return type(own.__name__, (own, *theirs), {"_own_class": own, "__module__": __name__})


class FileNotFoundDatasetsError(DatasetsError, FileNotFoundError):
    """The base of the next two."""

    _namesakes: ClassVar[tuple[str, ...]] = ("FileNotFoundDatasetsError",)


class DatasetNotFoundError(FileNotFoundDatasetsError):
    """There is no such folder, or no such dataset on the Hub."""

    _namesakes = ("DatasetNotFoundError",)


class DataFilesNotFoundError(FileNotFoundDatasetsError):
    """A folder holds no data files of the kind that was asked for."""

    _namesakes = ("DataFilesNotFoundError", "EmptyDatasetError")


class DatasetBuildError(DatasetsError):
    """The base of `DatasetGenerationError`."""

    _namesakes = ("DatasetBuildError",)


class DatasetGenerationError(DatasetBuildError, ValueError):
    """A data file or a generator could not be turned into rows."""

    _namesakes = ("DatasetGenerationCastError",)


# maponce does not tell rows that misfit the features from other faults of a file.
DatasetGenerationCastError = DatasetGenerationError


class UnhashableError(TypeError):
    """An object has no stable identity. The message gives its path and the fix."""


class ShippingError(TypeError):
    """An object cannot be sent to a worker. The message gives its path and the fix."""


class WorkerError(RuntimeError):
    """Workers keep dying on the same rows, or cannot run the function that was hashed."""


class StaleResultError(RuntimeError):
    """`recheck` computed rows of a cached result again, and got other values."""


class UnsupportedError(NotImplementedError, AttributeError):
    """A part of `datasets` that maponce leaves out. The message says what to use instead."""


class MaponceWarning(UserWarning):
    """The base of every warning that maponce gives."""


class FingerprintWarning(MaponceWarning):
    """A result is not cached, because the function or its inputs have no stable identity."""


class StatefulWarning(MaponceWarning):
    """A function changes an object that it also reads, so its rows depend on their order."""


class RandomnessWarning(MaponceWarning):
    """A function draws from a global random generator, whose seed is in no fingerprint."""


class DependencyWarning(MaponceWarning):
    """A cached result was computed with other versions of indirect dependencies."""


class DataWarning(MaponceWarning):
    """A file or a column has two plausible readings. The message says how to choose the other."""


class FailureWarning(MaponceWarning):
    """Some calls of a function failed, and `on_error` skipped their rows or filled in None."""


class RemoteWarning(MaponceWarning):
    """The remote cache is slow, down or damaged, so the work went on without it."""
