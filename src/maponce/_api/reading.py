"""A dataset's state, and the ways to read it."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

from maponce import _ops as ops
from maponce._api import display
from maponce._api.column import Column, TableData
from maponce._api.info import DatasetInfo, NamedSplit
from maponce._arrow.schema import Features
from maponce._view.formats import Format
from maponce._view.selection import check_row, is_row_number, resolve_positions
from maponce._view.subject import LineageStep, Subject
from maponce._view.table import Table


class Readable:
    _subject: Subject
    _info: DatasetInfo
    _split: NamedSplit | None

    @classmethod
    def _of(cls, subject: Subject, info: DatasetInfo | None = None, split: object = None) -> Self:
        made = cls.__new__(cls)
        made._set(subject, info, split)
        return made

    def _set(self, subject: Subject, info: DatasetInfo | None, split: object) -> None:
        self._subject, self._info = subject, copy.copy(info) or DatasetInfo()
        self._split = None if split is None else NamedSplit(split)

    def _derive(self, subject: Subject) -> Self:
        return self._of(subject, self._info, self._split)

    @property
    def _table(self) -> Table:
        return self._subject.table

    @property
    def _fingerprint(self) -> str:
        return self._subject.fingerprint

    def lineage(self) -> list[LineageStep]:
        """The fingerprint chain: the source, then each step."""
        return list(self._subject.lineage)

    @property
    def cache_files(self) -> list[dict[str, str]]:
        """The files that this dataset reads from, each as `{"filename": path}`."""
        return [{"filename": path} for path in self._table.paths()]

    @property
    def features(self) -> Features:
        """The type of each column. It is a copy: to change a type, use `cast`."""
        return self._table.features.copy()

    @property
    def column_names(self) -> list[str]:
        return list(self._table.columns)

    @property
    def num_rows(self) -> int:
        return len(self._table)

    @property
    def num_columns(self) -> int:
        return len(self._table.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_rows, self.num_columns

    @property
    def data(self) -> TableData:
        """The rows of this view in Arrow. Rows that are out of their stored order are copied."""
        return TableData(self._table.read())

    @property
    def info(self) -> DatasetInfo:
        self._info.features = self.features
        return self._info

    @property
    def split(self) -> NamedSplit | None:
        return self._split

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, key: Any) -> Any:
        """A row by number, a column by name, or a batch by slice, range or list of numbers."""
        table, format = self._subject.table, self._subject.format
        if is_row_number(key):
            row = check_row(int(key), len(table))
            return format.rows(table, range(row, row + 1))[0]
        if not isinstance(key, str):
            return format.batch(table, resolve_positions(key, len(table)))
        if not format.gives_frames:
            return Column(self, key)
        table.require([key], "dataset[...]")
        return replace(format, columns=None).column(table, key, range(len(table)))

    def _holder_of(self, name: str) -> tuple[Table, Format]:
        if not self._subject.format.transform:
            self._table.require([name], "dataset[...]")
        return self._table, self._subject.format

    def __getitems__(self, keys: Iterable[int]) -> list[Any]:
        """Several rows at once, as torch's DataLoader asks for them."""
        return self._subject.format.rows_of_batch(self._table, resolve_positions(keys, len(self)))

    def __iter__(self) -> Iterator[Any]:
        return self._subject.format.iterate(self._table)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        """The rows in batches."""
        if batch_size < 1:
            raise ValueError(f"batch_size must be above 0, not {batch_size}")
        stop = len(self) - (len(self) % batch_size if drop_last_batch else 0)
        return (self[start : start + batch_size] for start in range(0, stop, batch_size))

    def unique(self, column: str) -> list[Any]:
        """A column's distinct values, in order of first appearance."""
        return ops.column_edits.unique(self._table, column)

    @property
    def format(self) -> dict[str, Any]:
        format = self._subject.format
        return {
            "type": format.type,
            "format_kwargs": dict(format.options),
            "columns": self.column_names if format.columns is None else list(format.columns),
            "output_all_columns": format.output_all_columns,
        }

    def set_format(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> None:
        """Read as `"numpy"`, `"torch"`, `"pandas"`, `"polars"` or `"arrow"`; None for Python."""
        format = Format.choose(self._table, type, columns, output_all_columns, format_kwargs)
        self._subject = replace(self._subject, format=format)

    def reset_format(self) -> None:
        self.set_format()

    def set_transform(
        self,
        transform: Callable[[Any], Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> None:
        """Pass every batch through a function as it is read. One row is a batch of one."""
        if transform is None:
            self.set_format(None, columns, output_all_columns)
        else:
            self.set_format("custom", columns, output_all_columns, transform=transform)

    def with_format(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Self:
        """Like `set_format`, on a new dataset."""
        twin = self._derive(self._subject)
        twin.set_format(type, columns, output_all_columns, **format_kwargs)
        return twin

    def with_transform(
        self,
        transform: Callable[[Any], Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> Self:
        """Like `set_transform`, on a new dataset."""
        twin = self._derive(self._subject)
        twin.set_transform(transform, columns, output_all_columns)
        return twin

    @contextlib.contextmanager
    def formatted_as(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Iterator[None]:
        """Like `set_format`, for the length of a `with` block."""
        before = self._subject
        self.set_format(type, columns, output_all_columns, **format_kwargs)
        try:
            yield
        finally:
            self._subject = before

    def __repr__(self) -> str:
        return f"Dataset({{\n    features: {self.column_names},\n    num_rows: {len(self)}\n}})"

    def _repr_html_(self) -> str:
        return display.preview(self._table)
