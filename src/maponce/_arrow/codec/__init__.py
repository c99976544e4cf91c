"""The inner loops over cells, behind one interface with two implementations.

`compiled` calls the C extension. `plain` is its twin in Python, which documents each function and
gives the same bytes, types and keys. It stands in where the extension was not built, or if
MAPONCE_CODEC=plain.
"""

import importlib
import os
import warnings
from typing import TYPE_CHECKING

from maponce._arrow.codec.sources import source_digest, source_files


def _why_plain() -> str | None:
    if (wanted := os.environ.get("MAPONCE_CODEC") or "compiled") == "plain":
        return "MAPONCE_CODEC asks for it"
    if wanted != "compiled":
        raise ValueError(f"MAPONCE_CODEC={wanted!r}: choose 'compiled' or 'plain'")
    try:
        extension = importlib.import_module("maponce._arrow.codec._extension")
    except ModuleNotFoundError:
        return "no C compiler built the extension"
    except ImportError as error:
        problem = f"the extension cannot be loaded ({error})"
    else:
        # Only a checkout has the C files, and there they can change under an editable install.
        if not source_files() or source_digest() == extension.SOURCE_DIGEST:
            return None
        problem = "the extension was built from other C source"
    warnings.warn(
        f"maponce is using its slower Python codec, since {problem}: install maponce again",
        RuntimeWarning,
        stacklevel=1,
    )
    return problem


WHY_PLAIN = _why_plain()

if TYPE_CHECKING or WHY_PLAIN:
    from maponce._arrow.codec import plain as _twin
else:
    from maponce._arrow.codec import compiled as _twin

DELETED, OWN_ROW, SPREAD = _twin.DELETED, _twin.OWN_ROW, _twin.SPREAD
Gatherer = _twin.Gatherer
Row = _twin.Row
call_each = _twin.call_each
columns_of = _twin.columns_of
decode = _twin.decode
decodes_to = _twin.decodes_to
encode = _twin.encode
make_rows = _twin.make_rows
row_keys = _twin.row_keys
rows_of = _twin.rows_of
same_objects = _twin.same_objects
take_copies = _twin.take_copies


def description() -> str:
    """Say which implementation is in use, for `maponce --version`."""
    return f"plain Python codec: {WHY_PLAIN}" if WHY_PLAIN else "compiled codec"
