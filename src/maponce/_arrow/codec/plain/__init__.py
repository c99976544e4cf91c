"""The codec in plain Python: the obvious code, against which the extension is tested."""

from maponce._arrow.codec.plain.calls import DELETED, OWN_ROW, SPREAD, Row, call_each, make_rows
from maponce._arrow.codec.plain.cells import decode, decodes_to, encode
from maponce._arrow.codec.plain.gather import Gatherer
from maponce._arrow.codec.plain.keys import row_keys
from maponce._arrow.codec.plain.values import columns_of, rows_of, same_objects, take_copies

__all__ = [
    "DELETED", "OWN_ROW", "SPREAD", "Gatherer", "Row", "call_each", "columns_of", "decode",
    "decodes_to", "encode", "make_rows", "row_keys", "rows_of", "same_objects", "take_copies",
]  # fmt: skip
