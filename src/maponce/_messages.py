"""How maponce speaks: its logger, its warnings, and text that is safe for a terminal."""

import logging
import os
import sys
import warnings
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

logger = logging.getLogger("maponce")

OWN_FOLDER = os.path.dirname(__file__) + os.sep
# Starts the note on each error that a mapped function raises, and on no other.
FUNCTION_ERROR_NOTE = "while running "


def user_frame() -> tuple[FrameType, int]:
    """The nearest frame outside maponce and `datasets`, and how far it is above the caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and _is_passing_through(frame):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def _is_passing_through(frame: FrameType) -> bool:
    is_theirs = frame.f_globals.get("__name__") in (
        "datasets.arrow_dataset",
        "datasets.dataset_dict",
    )
    return is_theirs or frame.f_code.co_filename.startswith(OWN_FOLDER)


def warn(message: str, category: type[Warning]) -> None:
    """Warn about the user's line, not ours."""
    warnings.warn(printable(message, keep="\n"), category, stacklevel=user_frame()[1] + 1)


def printable(text: str, keep: str = "") -> str:
    """Text with its control characters spelled out."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def rows_text(rows: "range | NDArray[Any]") -> str:
    return f"row {rows[0]}" if len(rows) == 1 else f"rows {rows[0]} to {rows[-1]}"


def size_text(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 5)
    return f"{size / 1000**power:.1f} {' KMGTP'[power]}B" if power else f"{size} B"
