"""The methods of `Dataset` that write it out or hand it to another library."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, overload

from maponce import _ops as ops
from maponce._api.info import saved_fields
from maponce._api.reading import Readable
from maponce._arrow.decode import decode, rows_of
from maponce._view import formats
from maponce._view.table import Table

if TYPE_CHECKING:
    from maponce._io.saved.layout import Saved


class Exportable(Readable):
    """These methods ignore the dataset's format, and import their writers only when called."""

    @overload
    def to_dict(
        self, batch_size: int | None = None, batched: Literal[False] = False
    ) -> dict[str, list[Any]]: ...
    @overload
    def to_dict(
        self, batch_size: int | None = None, batched: bool = ...
    ) -> Iterator[dict[str, list[Any]]]: ...
    def to_dict(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """Return the columns as lists, or with `batched` an iterator of such dicts.

        Images and sounds are not decoded: they stay bytes and paths.
        """
        if batched:
            return (_as_dict(part) for part in self._parts(batch_size))
        return _as_dict(self._table)

    def to_list(self) -> list[dict[str, Any]]:
        """Return the rows as dicts. Images and sounds stay bytes and paths."""
        return rows_of(self.column_names, list(_as_dict(self._table).values()))

    def to_pandas(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """Return a pandas frame, or with `batched` an iterator of frames of `batch_size` rows."""
        parts = self._parts(batch_size) if batched else [self._table]
        frames = (formats.to_pandas(part.read(), part.features, media=False) for part in parts)
        return frames if batched else next(frames)

    def to_polars(
        self,
        batch_size: int | None = None,
        batched: bool = False,
        schema_overrides: Any = None,
        rechunk: bool = True,
    ) -> Any:
        """Return a polars frame, or with `batched` an iterator of frames of `batch_size` rows."""
        parts = self._parts(batch_size) if batched else [self._table]
        frames = (
            formats.to_polars(p.read(), schema_overrides=schema_overrides, rechunk=rechunk)
            for p in parts
        )
        return frames if batched else next(frames)

    def to_csv(
        self,
        path_or_buf: Any,
        batch_size: int | None = None,
        num_proc: int | None = None,
        storage_options: Any = None,
        *,
        escape_formulas: bool = False,
        **options: Any,
    ) -> int:
        """Write the exact values as CSV, atomically, and return the number of bytes written.

        Args:
            path_or_buf: A path, a URL, or an open file.
            storage_options: Settings for fsspec, such as an endpoint or keys.
            escape_formulas: Keep a spreadsheet from running cells that look like formulas.
            **options: Those of pandas' `to_csv`, such as `sep`, `header` and `columns`.
        """
        from maponce._io.write.export import target_of, write_csv

        return write_csv(
            self._table,
            target_of(path_or_buf, storage_options),
            escape_formulas=escape_formulas,
            **options,
        )

    def to_json(
        self,
        path_or_buf: Any,
        batch_size: int | None = None,
        num_proc: int | None = None,
        storage_options: Any = None,
        **options: Any,
    ) -> int:
        """Write JSON lines, atomically, and return the number of bytes written.

        >>> size = Dataset.from_dict({"n": [1, 2]}).to_json("rows.jsonl")
        >>> from pathlib import Path
        >>> Path("rows.jsonl").read_text().split()
        ['{"n":1}', '{"n":2}']

        Args:
            path_or_buf: A path, a URL, or an open file.
            storage_options: Settings for fsspec, such as an endpoint or keys.
            **options: Those of pandas' `to_json`, such as `lines=False` for one array.
        """
        from maponce._io.write.export import target_of, write_json

        return write_json(self._table, target_of(path_or_buf, storage_options), **options)

    def to_parquet(
        self,
        path_or_buf: Any,
        batch_size: int | None = None,
        storage_options: Any = None,
        **options: Any,
    ) -> int:
        """Write Parquet, atomically, and return the number of bytes written.

        Args:
            path_or_buf: A path, a URL, or an open binary file.
            batch_size: The rows in a row group.
            storage_options: Settings for fsspec, such as an endpoint or keys.
            **options: Those of pyarrow's `ParquetWriter`, such as `compression`.
        """
        from maponce._io.write.export import target_of, write_parquet

        return write_parquet(
            self._table, target_of(path_or_buf, storage_options), batch_size=batch_size, **options
        )

    def save_to_disk(
        self,
        dataset_path: str | os.PathLike[str],
        max_shard_size: int | str | None = None,
        num_shards: int | None = None,
        num_proc: int | None = None,
        storage_options: Any = None,
    ) -> None:
        """Write a folder that `load_from_disk` of either library opens, atomically.

        >>> Dataset.from_dict({"n": [1, 2]}).save_to_disk("saved")
        >>> Dataset.load_from_disk("saved")["n"]
        Column([1, 2])

        Args:
            dataset_path: The folder or its URL. A dataset that was saved there before is replaced.
            max_shard_size: The size of each file, in bytes or like "500MB".
            num_shards: The number of files, in place of `max_shard_size`.
            storage_options: Settings for fsspec, such as an endpoint or keys.

        Raises:
            PermissionError: The dataset reads its rows from that folder.
            TypeError: The format cannot be saved, as with a transform.
        """
        from maponce._io.saved.saving import save

        save(
            dataset_path,
            self._as_saved(),
            max_shard_size=max_shard_size,
            num_shards=num_shards,
            storage_options=storage_options,
        )

    def to_hf(self) -> Any:
        """Return this dataset as a `datasets.Dataset`, over the same data wherever possible.

        Raises:
            ImportError: `datasets` is not installed.
        """
        return ops.bridging.to_hf(self._subject, saved_fields(self._info), self._split)

    def to_iterable_dataset(self, num_shards: int | None = 1) -> Any:
        """Return a `datasets.IterableDataset` of these rows, in `num_shards` shards."""
        ops.bridging.streaming_library()
        return self.to_hf().to_iterable_dataset(num_shards)

    def push_to_hub(self, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """Upload by way of `datasets`, with its arguments."""
        return self.to_hf().push_to_hub(repo_id, *args, **kwargs)

    def _as_saved(self) -> "Saved":
        from maponce._io.saved.layout import Saved

        columns = self._subject.format.columns
        format = {**self.format, "columns": None if columns is None else list(columns)}
        return Saved(
            self._table, self._subject.fingerprint, self._split, saved_fields(self._info), format
        )

    def _parts(self, batch_size: int | None) -> Iterator[Table]:
        rows, size = range(len(self)), batch_size or 1000
        return (self._table.take(rows[start : start + size]) for start in rows[::size])


def _as_dict(table: Table) -> dict[str, list[Any]]:
    rows = range(len(table))
    return {
        name: decode(view.read(rows), view.feature, media=False)
        for name, view in table.columns.items()
    }
