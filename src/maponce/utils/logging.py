"""The verbosity of the `maponce` logger, and the switch for progress bars."""

import logging
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

from maponce._config import are_progress_bars_disabled as _are_disabled
from maponce._config import disable_progress_bars as disable_progress_bar
from maponce._config import enable_progress_bars as enable_progress_bar
from maponce._messages import logger as _logger

__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "INFO",
    "NOTSET",
    "WARNING",
    "disable_progress_bar",
    "disable_propagation",
    "enable_progress_bar",
    "enable_propagation",
    "get_logger",
    "get_verbosity",
    "is_progress_bar_enabled",
    "set_verbosity",
    "set_verbosity_debug",
    "set_verbosity_error",
    "set_verbosity_info",
    "set_verbosity_warning",
]


def get_logger(name: str | None = None) -> logging.Logger:
    """The logger of this name, or maponce's own."""
    return _logger if name is None else logging.getLogger(name)


def get_verbosity() -> int:
    """The level of maponce's logger."""
    return _logger.getEffectiveLevel()


def set_verbosity(verbosity: int) -> None:
    """Set the level of maponce's logger."""
    _logger.setLevel(verbosity)


def set_verbosity_debug() -> None:
    """Log everything."""
    set_verbosity(DEBUG)


def set_verbosity_info() -> None:
    """Log hits and misses, as well as warnings and errors."""
    set_verbosity(INFO)


def set_verbosity_warning() -> None:
    """Log only warnings and errors."""
    set_verbosity(WARNING)


def set_verbosity_error() -> None:
    """Log only errors."""
    set_verbosity(ERROR)


def enable_propagation() -> None:
    """Pass maponce's records on to the root logger. This is the default."""
    _logger.propagate = True


def disable_propagation() -> None:
    """Keep maponce's records from the root logger."""
    _logger.propagate = False


def is_progress_bar_enabled() -> bool:
    """Whether progress bars are shown."""
    return not _are_disabled()
