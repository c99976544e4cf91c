"""pyarrow, pandas and polars. A table is its labels, types and values, not its blocks or chunks."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow.hashing import array_digest
from maponce._identity.values.adapters import content_of
from maponce._identity.values.registry import Content, Fields, Rule, nothing


def _arrow_column(column: Any) -> object:
    categories = None
    if pa.types.is_dictionary(column.type):  # its codes can be read as well as its values
        chunks = getattr(column, "chunks", [column])
        categories = [chunk.dictionary for chunk in chunks]
    return column.type, categories, Content(lambda: array_digest(column))


def _pandas_values(labelled: Any) -> object:
    """Describe the values of a Series or an Index, without their labels."""
    dtype = labelled.dtype
    if isinstance(dtype, np.dtype):
        return labelled.to_numpy()
    array = labelled.array
    if dtype.name == "category":
        return array.codes, array.categories, array.ordered
    if hasattr(array, "__arrow_array__"):
        return repr(dtype), Content(lambda: array_digest(array.__arrow_array__()))
    return repr(dtype), array.asi8 if hasattr(array, "asi8") else list(array)


def _pandas_index(index: Any) -> object:
    if type(index).__name__ == "RangeIndex":
        return index.name, index.start, index.stop, index.step
    if type(index).__name__ == "MultiIndex":
        return list(index.names), list(index.levels), list(index.codes)
    return index.name, getattr(index, "freqstr", None), _pandas_values(index)


def _pandas_extras(table: Any) -> dict[str, Any]:
    """Collect the index, and the attributes that a subclass or the user has attached."""
    attached = {
        key: item for key, item in vars(table).items() if key in table._metadata or key[0] != "_"
    }
    return {"index": table.index, "attrs": table.attrs, **attached}


def _pandas_frame(frame: Any) -> Fields:
    values = [_pandas_values(column) for _, column in frame.items()]
    return Fields({"columns": frame.columns, "values": values, **_pandas_extras(frame)})


def _pandas_series(series: Any) -> Fields:
    return Fields({"name": series.name, "values": _pandas_values(series), **_pandas_extras(series)})


def _polars_series(series: Any) -> object:
    polars = sys.modules["polars"]
    if series.dtype == polars.Object:
        return series.name, series.to_list()
    categories = series.dtype.categories.to_list() if series.dtype == polars.Enum else None
    content = Content(lambda: array_digest(series.clone().to_arrow()))
    return series.name, repr(series.dtype), categories, content


def _polars_expression(expression: Any) -> object:
    plan = expression.meta.serialize(format="json")
    if "AnonymousFunction" in plan or "Python" in plan:
        raise TypeError("it calls a Python function that polars does not give access to")
    return content_of(plan.encode)


def _polars_query(query: Any) -> object:
    plan = query.explain(optimized=False).lower()
    if "scan" in plan or "python" in plan or "opaque" in plan:
        raise TypeError("the query reads files or calls Python when it runs; collect() it first")
    return content_of(query.serialize)


_ARROW_COLUMN = Rule(_arrow_column, nothing)
_ARROW_TABLE = Rule(lambda table: (table.schema, table.columns), nothing)

RULES: dict[type | str, Rule] = {
    pa.Array: _ARROW_COLUMN,
    pa.ChunkedArray: _ARROW_COLUMN,
    pa.Table: _ARROW_TABLE,
    pa.RecordBatch: _ARROW_TABLE,
    "pandas.DataFrame": Rule(_pandas_frame),
    "pandas.Series": Rule(_pandas_series),
    "pandas.Index": Rule(_pandas_index),
    "polars.DataFrame": Rule(lambda frame: frame.get_columns()),
    "polars.Series": Rule(_polars_series),
    "polars.Expr": Rule(_polars_expression, nothing),
    "polars.LazyFrame": Rule(_polars_query, nothing),
}
