"""The functions of `pyarrow.compute`, which is imported only when one is used.

That import takes as long as reading ten megabytes, and plain numbers and prose do without it.
"""

import importlib
from typing import Any

import pyarrow as pa


def __getattr__(name: str) -> Any:
    return getattr(importlib.import_module("pyarrow.compute"), name)


def cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """As `Array.cast`, which would import it."""
    reader = pa.Table.from_arrays([cells], ["cells"]).to_reader()
    return reader.cast(pa.schema([("cells", kind)])).read_next_batch().column(0)
