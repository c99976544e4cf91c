"""Settings of this process."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class _Switches:
    caching: bool = True
    progress_bars: bool | None = None  # None leaves the choice to the environment


_switches = _Switches()


def enable_caching() -> None:
    """Keep the results of `map` and `filter`, and reuse them. This is the default."""
    _switches.caching = True


def disable_caching() -> None:
    """Run every `map` and `filter`, into a temporary folder that is removed at exit."""
    _switches.caching = False


def is_caching_enabled() -> bool:
    """Whether `map` and `filter` keep and reuse their results."""
    return _switches.caching


def enable_progress_bars() -> None:
    """Show progress bars and the line that explains a miss. This is the default."""
    _switches.progress_bars = True


def disable_progress_bars() -> None:
    """Hide progress bars and the line that explains a miss."""
    _switches.progress_bars = False


def are_progress_bars_disabled() -> bool:
    """Whether progress bars are hidden, by a call or by the environment."""
    if _switches.progress_bars is not None:
        return not _switches.progress_bars
    names = ("MAPONCE_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS")
    return any(os.environ.get(name, "").lower() in ("1", "true", "yes", "on") for name in names)


def parse_size(size: int | str) -> int:
    """Return the bytes in a size such as `500MB`, `1.5TiB` or a plain number."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([KMGTP])(I?))?B?", str(size).strip().upper())
    if not match:
        raise ValueError(f"{size!r} is not a size: write it like 500MB, 20GB or 1.5TiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " KMGTP".index(match[2] or " "))


def cache_root(chosen: str | os.PathLike[str] | None = None) -> Path:
    """Return the given folder, else `MAPONCE_CACHE_DIR`, else the platform's user cache folder."""
    if chosen := chosen or os.environ.get("MAPONCE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "maponce"
    variable = "LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache").absolute() / "maponce"
