"""What each `Dataset` method does, as functions from one `Subject` to the next."""

from maponce._ops import (
    bridging,
    chain,
    column_edits,
    combining,
    creating,
    generating,
    json_columns,
    labels,
    loading,
    mapping,
    rewriting,
    rows,
    splitting,
    upkeep,
)

__all__ = [
    "bridging",
    "chain",
    "column_edits",
    "combining",
    "creating",
    "generating",
    "json_columns",
    "labels",
    "loading",
    "mapping",
    "rewriting",
    "rows",
    "splitting",
    "upkeep",
]
