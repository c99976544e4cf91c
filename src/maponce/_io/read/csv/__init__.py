"""CSV files as tables."""

from maponce._io.read.csv.reader import read

__all__ = ["read"]
