"""Helpers, at the paths where `datasets` has them."""

from maponce._config import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
from maponce.utils import logging
from maponce.utils.logging import disable_progress_bar, enable_progress_bar, is_progress_bar_enabled

__all__ = [
    "are_progress_bars_disabled",
    "disable_progress_bar",
    "disable_progress_bars",
    "enable_progress_bar",
    "enable_progress_bars",
    "is_progress_bar_enabled",
    "logging",
]
