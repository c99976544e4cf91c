"""A content-addressed, on-disk cache for dataset transforms."""

from maponce._version import __version__

__all__ = ["__version__"]
