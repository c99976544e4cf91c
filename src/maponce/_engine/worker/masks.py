"""What a filter's function returned, as a column of booleans."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers, codec
from maponce._arrow.features import Value
from maponce._arrow.portion import Portion
from maponce._engine.spec import Rows
from maponce._engine.worker.outputs import Output
from maponce._messages import rows_text
from maponce._results.result import MASK

_BOOL = Value("bool")


def of_rows(results: Sequence[Any], rows: Rows) -> Output:
    array = codec.encode(list(results)) if results and type(results[0]) is bool else None
    if array is None or array.null_count:
        array = buffers.from_numpy(np.frombuffer(bytes(map(_truth, results, rows)), bool))
    return Output(rows, len(array), {MASK: Portion(array, _BOOL, _BOOL)})


def of_batch(result: Any, rows: Rows, batched: bool) -> Output:
    """Make the mask of one call. Without `batched`, that call was on a frame of one row."""
    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(result, method):
            result = getattr(result, method)()
    if isinstance(result, Iterator):
        result = list(result)
    if not batched and not isinstance(result, list):
        result = [result]
    if not isinstance(result, list | tuple):
        raise TypeError(
            f"the function returned a {type(result).__name__} for {rows_text(rows)}: "
            "with batched=True it must return one boolean for each row"
        )
    if len(result) != len(rows):
        raise ValueError(f"the function returned {len(result)} booleans for {rows_text(rows)}")
    return of_rows(result, rows)


def _truth(result: Any, row: int) -> bool:
    try:
        return bool(result.as_py() if isinstance(result, pa.Scalar) else result)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(
            f"the function returned a {type(result).__name__} for row {row}, "
            f"which is neither true nor false: {error}"
        ) from None
