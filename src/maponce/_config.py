"""Settings of this process."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field
from pathlib import Path

from maponce._frozen import frozen, mutable


@mutable
class _Switches:
    caching: bool = True
    progress_bars: bool | None = None  # None leaves the choice to the environment


_switches = _Switches()
# Those of `datasets`, while maponce runs a call for it. Either library can turn a thing off.
_their_switches: ContextVar[_Switches] = ContextVar("their_switches", default=_switches)


@contextmanager
def switched(*, caching: bool, progress_bars: bool) -> Iterator[None]:
    """Turn caching or the progress bars off for a block, in this thread alone."""
    token = _their_switches.set(_Switches(caching, progress_bars))
    try:
        yield
    finally:
        _their_switches.reset(token)


def enable_caching() -> None:
    """Keep the results of `map` and `filter`, and reuse them. This is the default."""
    _switches.caching = True


def disable_caching() -> None:
    """Run every `map` and `filter`, into a temporary folder that is removed at exit."""
    _switches.caching = False


def is_caching_enabled() -> bool:
    """Whether `map` and `filter` keep and reuse their results."""
    return _switches.caching and _their_switches.get().caching


def enable_progress_bars() -> None:
    """Show progress bars and the line that explains a miss. This is the default."""
    _switches.progress_bars = True


def disable_progress_bars() -> None:
    """Hide progress bars and the line that explains a miss."""
    _switches.progress_bars = False


def are_progress_bars_disabled() -> bool:
    """Whether progress bars are hidden, by a call or by the environment."""
    if _their_switches.get().progress_bars is False:
        return True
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
        return _local_folder(os.fspath(chosen))
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "maponce"
    variable = "LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache").absolute() / "maponce"


def _local_folder(chosen: str) -> Path:
    # `Path("s3://team")` has lost one of its slashes.
    match = re.match(r"([a-z][a-z0-9+]+):/", chosen, re.IGNORECASE)
    if match and match[1] != "file":
        raise ValueError(
            f"the cache folder (MAPONCE_CACHE_DIR or cache_dir) must be local, but is a "
            f"{match[1]}:// URL. To share results through a bucket, set MAPONCE_REMOTE to it"
        )
    return Path(re.sub(r"^file:(//)?", "", chosen) if match else chosen).expanduser().absolute()


def max_cache_bytes() -> int | None:
    """Return the limit that `MAPONCE_MAX_SIZE` sets, if any."""
    if not (text := os.environ.get("MAPONCE_MAX_SIZE")):
        return None
    try:
        return parse_size(text)
    except ValueError as error:
        raise ValueError(f"MAPONCE_MAX_SIZE: {error}") from None


@frozen
class RemoteSettings:
    """Where a team shares its results, and what this process may do there."""

    url: str = field(repr=False)  # it may hold a password
    uploads: bool = False
    key: bytes | None = field(default=None, repr=False)


def remote_settings() -> RemoteSettings | None:
    """Return what the `MAPONCE_REMOTE` variables say, or None if there is no remote."""
    if not (url := os.environ.get("MAPONCE_REMOTE", "").strip()):
        return None
    mode = os.environ.get("MAPONCE_REMOTE_MODE") or "read"
    if mode not in ("read", "read-write"):
        raise ValueError(f"MAPONCE_REMOTE_MODE must be 'read' or 'read-write', not {mode!r}")
    key = os.fsencode(os.environ.get("MAPONCE_REMOTE_KEY", ""))
    return RemoteSettings(url, mode == "read-write", key or None)
