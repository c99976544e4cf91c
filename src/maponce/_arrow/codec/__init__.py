"""The inner loops over cells, behind one interface."""

from maponce._arrow.codec.plain_keys import row_keys

__all__ = ["row_keys"]
