"""The bridge to `datasets`: both ways, and without a copy wherever the layout allows.

In this package, "their" means that of `datasets`.
"""

from maponce._ops.bridging.borrowing import from_hf, origins_of, row_numbers
from maponce._ops.bridging.lending import their_indices, their_table, to_hf
from maponce._ops.bridging.streams import streaming_library
from maponce._ops.bridging.vocabulary import library, our_features, their_features

__all__ = [
    "from_hf",
    "library",
    "origins_of",
    "our_features",
    "row_numbers",
    "streaming_library",
    "their_features",
    "their_indices",
    "their_table",
    "to_hf",
]
