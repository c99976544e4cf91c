"""A dataset's state, and the ways to read it."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self, SupportsIndex, overload

from maponce import _ops as ops
from maponce._api import display
from maponce._api.column import Column, TableData
from maponce._api.info import DatasetInfo, NamedSplit
from maponce._arrow.schema import Features
from maponce._digest import digest_of
from maponce._view.formats import Format
from maponce._view.selection import check_row, is_row_number, resolve_positions
from maponce._view.subject import LineageStep, Subject
from maponce._view.table import Table


class Readable:
    """The base of every group of `Dataset` methods, and the only one that holds state.

    The state is the subject (the rows, their lineage and their format), the info and the split.
    """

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
        """Trainers build cache keys from it, so a transform that changes the rows counts."""
        format = self._subject.format
        if format.transform is None:
            return self._subject.fingerprint
        return digest_of(self._subject.fingerprint, ops.chain.transform_digest(format))

    @_fingerprint.setter
    def _fingerprint(self, name: str) -> None:
        self._subject = ops.chain.named(self._subject, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        """There is nothing to close: files are unmapped when the last dataset on them goes."""

    def lineage(self) -> list[LineageStep]:
        """Return the steps that made this dataset, from its source on, with their fingerprints."""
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
        """The names of the columns, in order."""
        return list(self._table.columns)

    @property
    def num_rows(self) -> int:
        """The number of rows."""
        return len(self._table)

    @property
    def num_columns(self) -> int:
        """The number of columns."""
        return len(self._table.columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.num_rows, self.num_columns

    @property
    def data(self) -> TableData:
        """The rows of this view in Arrow. Rows that are out of their stored order are copied."""
        return TableData(self._table.read())

    @property
    def info(self) -> DatasetInfo:
        """The description, the origin and the features."""
        self._info.features = self.features
        return self._info

    @property
    def split(self) -> NamedSplit | None:
        """The name of the split that these rows are, if they are one."""
        return self._split

    def __len__(self) -> int:
        return len(self._table)

    @overload
    def __getitem__(self, key: str) -> Column: ...
    @overload
    def __getitem__(
        self, key: SupportsIndex | slice | Iterable[SupportsIndex]
    ) -> dict[str, Any]: ...
    def __getitem__(self, key: Any) -> Any:
        """Read a row by number, a column by name, or a batch by slice, range or list of numbers.

        >>> ds = Dataset.from_dict({"n": [1, 2, 3]})
        >>> ds[0], ds[1:], ds["n"]
        ({'n': 1}, {'n': [2, 3]}, Column([1, 2, 3]))

        Under the pandas, polars and arrow formats, each is that library's frame or column.

        Raises:
            IndexError: There is no such row.
            ValueError: There is no such column.
        """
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

    def _table_with(self, name: str) -> tuple[Table, Format]:
        """Return the table and the format by which a `Column` reads the column of this name."""
        if not self._subject.format.transform:
            self._table.require([name], "dataset[...]")
        return self._table, self._subject.format

    def __getitems__(self, keys: Iterable[int]) -> list[Any]:
        """Read several rows at once, as torch's DataLoader asks for them."""
        return self._subject.format.rows_of_batch(self._table, resolve_positions(keys, len(self)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._subject.format.iterate(self._table)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[dict[str, Any]]:
        """Iterate over batches of `batch_size` rows. `drop_last_batch` leaves out a short one.

        >>> list(Dataset.from_dict({"n": [1, 2, 3]}).iter(batch_size=2))
        [{'n': [1, 2]}, {'n': [3]}]

        Raises:
            ValueError: `batch_size` is below 1.
        """
        if batch_size < 1:
            raise ValueError(f"batch_size must be above 0, not {batch_size}")
        stop = len(self) - (len(self) % batch_size if drop_last_batch else 0)
        return (self[start : start + batch_size] for start in range(0, stop, batch_size))

    def unique(self, column: str) -> list[Any]:
        """Return a column's distinct values, in order of first appearance."""
        return ops.column_edits.unique(self._table, column)

    @property
    def format(self) -> dict[str, Any]:
        """The arguments of the `set_format` call that is in effect."""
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
        """Choose how this dataset's rows are read. The stored data does not change.

        Args:
            type: "numpy", "torch", "pandas", "polars" or "arrow"; None for Python's own types.
            columns: The columns to format. By default all.
            output_all_columns: Also give the other columns, in Python's own types.
            **format_kwargs: Options for the arrays, such as `dtype` or `device`.

        Raises:
            ValueError: The type or a column is unknown.
            ImportError: The format's library is not installed.
        """
        format = Format.choose(self._table, type, columns, output_all_columns, format_kwargs)
        self._subject = replace(self._subject, format=format)

    def reset_format(self) -> None:
        """Read all columns in Python's own types again."""
        self.set_format()

    def set_transform(
        self,
        transform: Callable[[Any], Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> None:
        """Pass every batch through a function as it is read. Nothing is cached.

        Args:
            transform: Takes a dict of lists and returns one. A row is passed as a batch of one.
            columns: The columns to pass. By default all.
            output_all_columns: Also give the other columns, as they are.
        """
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
        """Return a dataset that reads in another format. The arguments are `set_format`'s.

        >>> Dataset.from_dict({"ids": [[1, 2]]}).with_format("numpy")[0]
        {'ids': array([1, 2])}
        """
        formatted = self._derive(self._subject)
        formatted.set_format(type, columns, output_all_columns, **format_kwargs)
        return formatted

    def with_transform(
        self,
        transform: Callable[[Any], Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> Self:
        """Return a dataset that reads through a function. The arguments are `set_transform`'s.

        >>> ds = Dataset.from_dict({"text": ["a", "b"]})
        >>> ds.with_transform(lambda batch: {"text": [t.upper() for t in batch["text"]]})[1]
        {'text': 'B'}
        """
        formatted = self._derive(self._subject)
        formatted.set_transform(transform, columns, output_all_columns)
        return formatted

    @contextlib.contextmanager
    def formatted_as(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Iterator[None]:
        """Set a format for the length of a `with` block. The arguments are `set_format`'s."""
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
