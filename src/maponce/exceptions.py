"""Errors and warnings. Each derives from the built-in class that a caller would already catch."""

__all__ = [
    "CacheError",
    "DataWarning",
    "DatasetGenerationError",
    "DependencyWarning",
    "FailureWarning",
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


class DatasetGenerationError(ValueError):
    """A data file or a generator could not be turned into rows."""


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
