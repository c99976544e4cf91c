"""`Dataset`, and the ways to make one."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa

from maponce import _ops as ops
from maponce._api.compat import PosesAsDataset
from maponce._api.exporting import Exportable
from maponce._api.info import DatasetInfo, info_from
from maponce._api.mapping import Mappable
from maponce._api.reshaping import Reshapable
from maponce._api.unsupported import local_only
from maponce._arrow.schema import Features, detach_table
from maponce._config import cache_root
from maponce._view.storage import read_ipc
from maponce._view.subject import check_fingerprint
from maponce._view.table import Table


class Dataset(Mappable, Reshapable, Exportable, PosesAsDataset):
    """An immutable table of rows, memory-mapped from the cache or held in memory."""

    def __init__(
        self,
        arrow_table: pa.Table,
        info: DatasetInfo | None = None,
        split: str | None = None,
        *,
        fingerprint: str | None = None,
    ) -> None:
        arrow_table = getattr(arrow_table, "table", arrow_table)
        if not isinstance(arrow_table, pa.Table):
            raise TypeError(
                f"Dataset() takes a pyarrow Table, not a {type(arrow_table).__name__}: "
                "use from_dict, from_list or from_pandas"
            )
        table = ops.creating.table_of_arrow(detach_table(arrow_table), _declared(info))
        name = None if fingerprint is None else check_fingerprint(fingerprint, "fingerprint")
        self._set(ops.chain.begin(table, "from_arrow", fingerprint=name), info_from(info), split)

    @classmethod
    def from_dict(
        cls,
        mapping: Mapping[str, Any],
        features: Mapping[str, Any] | None = None,
        info: DatasetInfo | None = None,
        split: str | None = None,
        on_mixed_types: str | None = None,
    ) -> Self:
        """From a list or an array for each column."""
        merge_keys = ops.creating.wants_merged_keys(on_mixed_types)
        table = ops.creating.table_of_columns(
            mapping, _declared(info, features), merge_keys=merge_keys
        )
        return cls._from_table(table, "from_dict", info, split)

    @classmethod
    def from_list(
        cls,
        mapping: Iterable[Mapping[str, Any]],
        features: Mapping[str, Any] | None = None,
        info: DatasetInfo | None = None,
        split: str | None = None,
        on_mixed_types: str | None = None,
    ) -> Self:
        """From a dict for each row. A key that only some rows have is None in the others."""
        return cls.from_dict(
            ops.creating.columns_of_rows(mapping), features, info, split, on_mixed_types
        )

    @classmethod
    def from_pandas(
        cls,
        df: Any,
        features: Mapping[str, Any] | None = None,
        info: DatasetInfo | None = None,
        split: str | None = None,
        preserve_index: bool | None = None,
    ) -> Self:
        """From a pandas frame. Its index becomes a column, unless it is a plain range."""
        table = ops.creating.table_of_pandas(df, _declared(info, features), preserve_index)
        return cls._from_table(table, "from_pandas", info, split)

    @classmethod
    def from_polars(
        cls,
        df: Any,
        features: Mapping[str, Any] | None = None,
        info: DatasetInfo | None = None,
        split: str | None = None,
    ) -> Self:
        """From a polars frame."""
        table = ops.creating.table_of_polars(df, _declared(info, features))
        return cls._from_table(table, "from_polars", info, split)

    @classmethod
    def from_buffer(
        cls, buffer: pa.Buffer, info: DatasetInfo | None = None, split: str | None = None
    ) -> Self:
        """From Arrow IPC bytes."""
        return cls(read_ipc(pa.py_buffer(buffer)), info, split)

    @classmethod
    def from_file(
        cls,
        filename: str | os.PathLike[str],
        info: DatasetInfo | None = None,
        split: str | None = None,
        *,
        in_memory: bool = False,
    ) -> Self:
        """From an Arrow file, which is mapped where it is."""
        table = ops.loading.open_file(filename, _declared(info))
        return cls._from_table(table.in_memory() if in_memory else table, "from_file", info, split)

    @classmethod
    def from_generator(
        cls,
        generator: Callable[..., Iterable[Mapping[str, Any]]],
        features: Mapping[str, Any] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        keep_in_memory: bool = False,
        gen_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        split: str | None = "train",
        fingerprint: str | None = None,
        *,
        writer_batch_size: int | None = None,
    ) -> Self:
        """From a function that yields rows, cached by its fingerprint.

        With `num_proc`, the lists in `gen_kwargs` are shared out among the workers.
        """
        subject = ops.generating.from_generator(
            generator,
            gen_kwargs or {},
            features,
            cache_root(cache_dir),
            ops.mapping.check_num_proc(num_proc),
            fingerprint,
        )
        if keep_in_memory:
            subject = replace(subject, table=subject.table.in_memory())
        return cls._of(subject, DatasetInfo(builder_name="generator"), split)

    @classmethod
    def from_csv(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """From CSV files, with the options of `load_dataset`."""
        return cls._from_files("csv", path_or_paths, split, options)

    @classmethod
    def from_json(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """From JSON files, with the options of `load_dataset`."""
        return cls._from_files("json", path_or_paths, split, options)

    @classmethod
    def from_parquet(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """From Parquet files, with the options of `load_dataset`."""
        return cls._from_files("parquet", path_or_paths, split, options)

    @classmethod
    def from_text(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """From text files, with the options of `load_dataset`."""
        return cls._from_files("text", path_or_paths, split, options)

    @classmethod
    def load_from_disk(
        cls,
        dataset_path: str | os.PathLike[str],
        keep_in_memory: bool | None = None,
        storage_options: Any = None,
    ) -> Self:
        """Open a folder that `Dataset.save_to_disk` of either library wrote."""
        opened = ops.loading.open_saved(local_only(dataset_path), bool(keep_in_memory))
        if isinstance(opened, dict):
            raise FileNotFoundError(
                f"{dataset_path} holds a DatasetDict: use maponce.load_from_disk"
            )
        return cls._from_opened(opened)

    def _identity(self) -> object:
        """What counts when a mapped function has captured this dataset."""
        return ops.chain.identity_of(self._subject)

    @classmethod
    def _from_opened(cls, opened: "ops.loading.Opened") -> Self:
        return cls._of(opened.subject, info_from(opened.info), opened.split)

    @classmethod
    def _from_table(
        cls, table: Table, operation: str, info: DatasetInfo | None, split: str | None
    ) -> Self:
        return cls._of(ops.chain.begin(table, operation), info_from(info), split)

    @classmethod
    def _from_files(
        cls, builder: str, paths: Any, split: str | None, options: dict[str, Any]
    ) -> Self:
        name = str(split or "train")
        files = paths if isinstance(paths, Mapping) else {name: paths}
        return cls._from_opened(
            ops.loading.pick_split(
                ops.loading.load_files(builder, data_files=files, **options), name
            )
        )


def _declared(
    info: DatasetInfo | None, features: Mapping[str, Any] | None = None
) -> Features | None:
    given = info.features if features is None and info is not None else features
    return None if given is None else Features(given)
