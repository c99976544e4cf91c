"""The one way from a URL to a file system."""

import re
from collections.abc import Mapping
from typing import Any

from maponce import _credentials

_URL = re.compile(r"(?!file:)[a-z][a-z0-9+]+://", re.IGNORECASE)
# The names that s3fs, gcsfs and adlfs give to credentials, and which say nothing elsewhere.
_SECRET_OPTIONS = ("key", "secret", "token", "credential", "connection_string")


def is_url(path: object) -> bool:
    """Whether this is the address of something that is not a local file."""
    return isinstance(path, str) and _URL.match(path) is not None


def open_url(url: str, storage_options: Mapping[str, Any] | None = None) -> tuple[Any, str]:
    """Return a new fsspec file system for a URL, and the URL's path in it.

    It finds its credentials by itself, and remembers no listing from before. Pass the text of its
    errors through `_credentials.scrub`.
    """
    _remember_credentials(storage_options or {})
    try:
        import fsspec

        system, path = fsspec.url_to_fs(url, skip_instance_cache=True, **(storage_options or {}))
    except ImportError as error:
        raise ImportError(
            f'{_credentials.mask_urls(url)} needs the extra `remote`: pip install ".[remote]" in '
            f"maponce's folder, and gcsfs for GCS or adlfs for Azure ({error})"
        ) from error
    return system, path


def _remember_credentials(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if isinstance(value, Mapping):
            _remember_credentials(value)
        elif isinstance(value, str) and (
            name in _SECRET_OPTIONS or _credentials.is_credential(name)
        ):
            _credentials.remember(value)
