"""Columns as numpy arrays or torch tensors.

Integers widen to int64 and floats narrow to float32, as models expect. Equal shapes are stacked.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.decode import decode, rows_of
from maponce._arrow.features import ArrayXD, Audio, Feature, Image, Json, Value, storage_type
from maponce._arrow.gather import combine
from maponce._arrow.infer import infer
from maponce._arrow.traits import item_feature
from maponce._extras import require

_INT64_MAX = np.iinfo(np.int64).max


class NumpyColumns:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = dict(options)

    def batch(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        """All the cells as one value."""
        if isinstance(feature, ArrayXD) and (block := _array_block(column, feature)) is not None:
            return self._tensor(block)
        if feature == Json() and (numbers := _json_numbers(column)) is not None:
            return self._tensor(numbers)
        if _is_numeric(feature) and (dense := _dense(combine(column))) is not None:
            return self._tensor(dense)
        return self._stack(
            [cell for array in column.chunks for cell in self._column_cells(array, feature)]
        )

    def cells(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        """Each cell as it stands in a row of its own."""
        return [cell for array in column.chunks for cell in self._row_cells(array, feature)]

    def _row_cells(self, array: pa.Array, feature: Feature) -> list[Any]:
        """As in `datasets`, a lone number keeps its width, and a lone boolean is an array."""
        if array.type in buffers.NUMPY_DTYPES:
            return _with_blanks(list(buffers.to_numpy(array)), array, np.float64("nan"))
        if array.type == pa.bool_():
            return [None if flag is None else np.asarray(flag) for flag in array.to_pylist()]
        return self._column_cells(array, feature)

    def _column_cells(self, array: pa.Array, feature: Feature) -> list[Any]:
        cells = self._cells(array, feature)
        if feature in (Value("string"), Value("large_string")):  # numpy would drop a final NUL
            return [text if text is None or text[-1:] == "\0" else np.str_(text) for text in cells]
        return cells

    def _field_cells(self, array: pa.Array, feature: Feature) -> list[Any]:
        """As in `datasets`, a number in a struct is an array of no dimensions, in full width."""
        if _is_numeric(feature) and item_feature(feature) is None:
            return [v if v is None else np.asarray(v, **self._options) for v in array.to_pylist()]
        return self._cells(array, feature)

    def _cells(self, array: pa.Array, feature: Feature) -> list[Any]:
        item = item_feature(feature)
        if isinstance(feature, ArrayXD) and _is_numeric(feature):
            return [c if c is None else self._tensor(c) for c in _filled_cells(array, feature)]
        if isinstance(feature, dict):
            pairs = zip(array.flatten(), feature.values(), strict=True)
            cells: list[Any] = rows_of(list(feature), [self._field_cells(*pair) for pair in pairs])
            cells = cells or [{} for _ in range(len(array))]
        elif item is not None:
            cells = self._list_cells(array, item)
        elif _is_numeric(feature):
            return self._number_cells(array)
        else:
            return [self._leaf(value, feature) for value in decode(array, feature)]
        return _with_blanks(cells, array, None)

    def _list_cells(self, array: pa.Array, item: Feature) -> list[Any]:
        lengths, items = buffers.items_of(array)
        spans = pairwise([0, *np.cumsum(lengths).tolist()])
        if not _is_numeric(item) or isinstance(item, ArrayXD):
            flat = self._cells(items, item)
            return [self._stack(flat[start:stop]) for start, stop in spans]
        if not items.null_count and item_feature(item) is None:
            numbers = buffers.to_numpy(items)
            return [self._tensor(numbers[start:stop]) for start, stop in spans]
        return [self.batch(pa.chunked_array([items[start:stop]]), item) for start, stop in spans]

    def _number_cells(self, array: pa.Array) -> list[Any]:
        blank = None if array.type == pa.bool_() else self._tensor(np.array([np.nan]))[0]
        return _with_blanks(list(self._tensor(buffers.to_numpy(array))), array, blank)

    def _leaf(self, value: Any, feature: Feature) -> Any:
        if value is None or not getattr(feature, "decode", True):
            return value
        if isinstance(feature, Json):
            return self._json(value)
        if isinstance(feature, Image):
            return self._image(np.array(value))
        if isinstance(feature, Audio):
            return {**value, "array": self._tensor(value["array"])}
        return self._scalar(value, storage_type(feature))

    def _json(self, value: Any) -> Any:
        """A value as it would be in a column of its own type."""
        if isinstance(value, dict):
            return {key: self._json(inner) for key, inner in value.items()}
        if isinstance(value, list) and set(map(type, value)) & {dict, list}:
            return self._stack(list(map(self._json, value)))
        array, feature, *_ = infer([value])
        if isinstance(feature, Json):  # an integer beyond 64 bits
            return value
        return self._cells(array, feature)[0]

    def _scalar(self, value: Any, kind: pa.DataType) -> Any:
        if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_date(kind):
            return pa.array([value], kind).to_numpy(zero_copy_only=False)[0]
        return value

    def _image(self, pixels: Numbers) -> Any:
        return np.asarray(pixels, **self._options)

    def _tensor(self, numbers: Numbers) -> Any:
        return np.array(numbers, **{"dtype": _model_dtype(numbers), **self._options})

    def _stack(self, cells: list[Any]) -> Any:
        are_arrays = all(isinstance(cell, np.ndarray | np.generic) for cell in cells)
        if are_arrays and len({(cell.shape, cell.dtype.kind) for cell in cells}) == 1:
            return np.stack(cells) if cells[0].ndim else np.array(cells)
        return np.fromiter(cells, object, len(cells))


class TorchColumns(NumpyColumns):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._torch = require("torch", "The torch format")

    def _row_cells(self, array: pa.Array, feature: Feature) -> list[Any]:
        return self._cells(array, feature)

    _column_cells = _field_cells = _row_cells

    def _scalar(self, value: Any, kind: pa.DataType) -> Any:
        return value

    def _image(self, pixels: Numbers) -> Any:
        channels_first = np.atleast_3d(pixels).transpose(2, 0, 1)
        return self._torch.tensor(channels_first, **self._options)

    def _tensor(self, numbers: Numbers) -> Any:
        if self._options:
            dtype = numbers.dtype if "dtype" in self._options else _model_dtype(numbers)
            return self._torch.tensor(np.array(numbers, dtype), **self._options)
        return self._torch.from_numpy(np.array(numbers, _model_dtype(numbers)))

    def _stack(self, cells: list[Any]) -> Any:
        are_tensors = all(isinstance(cell, self._torch.Tensor) for cell in cells)
        if are_tensors and len({(cell.shape, cell.dtype) for cell in cells}) == 1:
            return self._torch.stack(cells)
        return cells


def shaped_cells(array: pa.Array, feature: ArrayXD) -> list[Numbers | None]:
    """Each cell in its declared shape, which nested lists lose when they are empty."""
    lengths, items = buffers.items_of(array)
    rows = _dense(items) if _is_numeric(feature) else None
    if len(array) > 1 and (rows is None or rows.dtype != feature.dtype):
        # A gap in one cell must not turn the others into floats or objects.
        return [shaped_cells(array.slice(at, 1), feature)[0] for at in range(len(array))]
    if rows is None:
        return [None if cell is None else np.array(cell, object) for cell in array.to_pylist()]
    rows = rows.reshape(len(items), *feature.shape[1:])
    spans = pairwise([0, *np.cumsum(lengths).tolist()])
    return _with_blanks([rows[start:stop] for start, stop in spans], array, None)


def _filled_cells(array: pa.Array, feature: ArrayXD) -> list[Any]:
    """As in `datasets`, a missing cell of fixed shape is all NaN, so that a batch stacks."""
    cells = shaped_cells(array, feature)
    if not array.null_count or None in feature.shape:
        return cells
    return _with_blanks(cells, array, np.full([size or 0 for size in feature.shape], np.nan))


def _array_block(column: pa.ChunkedArray, feature: ArrayXD) -> Numbers | None:
    """The cells as one array, if they are numbers in one shape."""
    if not _is_numeric(feature):
        return None
    if not len(column):
        return np.empty([0, *(size or 0 for size in feature.shape)], feature.dtype)
    if (dense := _dense(array := combine(column))) is not None:
        return dense.reshape(*dense.shape[:2], *feature.shape[1:])
    cells = _filled_cells(array, feature)
    shapes = {None if cell is None or cell.dtype == object else cell.shape for cell in cells}
    return np.stack(cells) if len(shapes) == 1 and None not in shapes else None


def _json_numbers(column: pa.ChunkedArray) -> Numbers | None:
    """`Json` cells as one array, if these are all numbers, or lists of them in one shape."""
    values = decode(column, Json(), media=False)
    if not set(map(type, values)) <= {int, float, list, type(None)}:
        return None
    found = infer(values)
    return _dense(found.array) if _is_numeric(found.feature) else None


def _with_blanks(cells: list[Any], array: pa.Array, blank: Any) -> list[Any]:
    if (valid := buffers.validity(array)) is None:
        return cells
    return [cell if present else blank for cell, present in zip(cells, valid, strict=True)]


def _is_numeric(feature: Feature) -> bool:
    """Whether this is a number or a boolean, or lists of them."""
    while (item := item_feature(feature)) is not None:
        feature = item
    kind = storage_type(feature)
    return kind in buffers.NUMPY_DTYPES or kind == pa.bool_()


def _dense(array: pa.Array) -> Numbers | None:
    """Numbers in lists of equal length as one array, with NaN for a missing number."""
    shape = [len(array)]
    while buffers.is_list(array.type):
        if array.null_count:
            return None
        lengths, array = buffers.items_of(array)
        if len(lengths) and (lengths != lengths[0]).any():
            return None
        shape.append(int(lengths[0]) if len(lengths) else 0)
    numbers = buffers.to_numpy(array)
    if (valid := buffers.validity(array)) is not None:
        if numbers.dtype == np.bool_:
            return None
        numbers = np.where(valid, numbers, np.nan)
    return numbers.reshape(shape)


def _model_dtype(numbers: Numbers) -> Any:
    if numbers.dtype == np.uint64 and numbers.max(initial=0) > _INT64_MAX:
        return np.uint64
    return {"i": np.int64, "u": np.int64, "f": np.float32}.get(numbers.dtype.kind, numbers.dtype)
