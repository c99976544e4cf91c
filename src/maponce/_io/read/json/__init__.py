"""JSON files as tables."""

from maponce._io.read.json.reader import read

__all__ = ["read"]
