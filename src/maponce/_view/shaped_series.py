"""`Array2D` and its kin in a pandas frame. Importing this module loads pandas."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import (
    ExtensionArray,
    ExtensionDtype,
    ExtensionScalarOpsMixin,
    no_default,
    take,
)
from pandas.api.indexers import check_array_indexer

from maponce._arrow.buffers import Numbers
from maponce._arrow.infer import infer


class ShapedDtype(ExtensionDtype):  # type: ignore[misc]
    name = "array"
    type = np.ndarray
    na_value = None

    @classmethod
    def construct_array_type(cls) -> Any:
        return ShapedCells

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return "object"  # a Parquet file records this, and its readers must know the name


class ShapedCells(ExtensionScalarOpsMixin, ExtensionArray):  # type: ignore[misc]
    """A column of arrays, which `to_numpy` stacks into one if their shapes agree."""

    dtype = ShapedDtype()

    def __init__(self, cells: Iterable[Any]) -> None:
        self._cells = np.fromiter(cells, object)

    def to_numpy(self, dtype: Any = None, copy: bool = False, na_value: Any = no_default) -> Any:
        shapes = {getattr(cell, "shape", None) for cell in self._cells}
        if len(shapes) == 1 and None not in shapes and dtype not in (object, np.dtype(object)):
            return np.array(self._cells.tolist(), dtype)
        return super().to_numpy(dtype, copy, na_value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Numbers:
        is_numeric = dtype is not None and np.dtype(dtype).kind in "biuf"
        return np.array(self._cells.tolist() if is_numeric else self._cells, dtype)

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        array = infer(self._cells.tolist()).array
        return array if type is None else array.cast(type)

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return lambda cell: str(np.asarray(cell).tolist())  # on one line

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **_: Any) -> Any:
        result = getattr(pd.Series(self._cells), name)(skipna=skipna)
        return type(self)([result]) if keepdims else result

    # The rest is what pandas asks of every extension array.

    @classmethod
    def _from_sequence(cls, scalars: Iterable[Any], *, dtype: Any = None, copy: Any = None) -> Self:
        return cls(scalars)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(cell for part in to_concat for cell in part._cells)

    @property
    def nbytes(self) -> int:
        return sum(getattr(cell, "nbytes", 0) for cell in self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self._cells[key]
        return type(self)(self._cells[check_array_indexer(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._cells[check_array_indexer(self, key)] = getattr(value, "_cells", value)

    def __eq__(self, other: Any) -> Any:
        others = other._cells if isinstance(other, ShapedCells) else [other] * len(self)
        return np.fromiter(map(np.array_equal, self._cells, others), bool)

    def isna(self) -> Numbers:
        return np.fromiter((cell is None for cell in self._cells), bool)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        taken = take(self._cells, indices, allow_fill=allow_fill, fill_value=fill_value)
        return type(self)(cell if isinstance(cell, np.ndarray) else None for cell in taken)

    def copy(self) -> Self:
        return type(self)(self._cells)


ShapedCells._add_arithmetic_ops()
