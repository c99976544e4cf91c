"""The versions of `datasets` whose insides the switch knows."""

import re
from typing import Any

from maponce.exceptions import UnsupportedError

_OLDEST, _FIRST_UNKNOWN = (3, 6), (6, 0)


def version_of(datasets: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", datasets.__version__)[:2]))


def check_version(datasets: Any) -> None:
    if not _OLDEST <= version_of(datasets) < _FIRST_UNKNOWN:
        raise UnsupportedError(
            f"datasets {datasets.__version__} is not supported: install 3.6, 4.x or 5.x"
        )
