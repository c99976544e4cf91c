"""The ways to make a `Dataset`."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa

from maponce import _ops as ops
from maponce._api.info import DatasetInfo, info_from
from maponce._api.reading import Readable
from maponce._arrow.schema import Features, detach_table
from maponce._config import cache_root
from maponce._view.json_values import warn_of_mixed_kinds
from maponce._view.storage import read_ipc
from maponce._view.subject import check_fingerprint
from maponce._view.table import Table


class Creatable(Readable):
    def __init__(
        self,
        arrow_table: pa.Table,
        info: DatasetInfo | None = None,
        split: str | None = None,
        *,
        fingerprint: str | None = None,
    ) -> None:
        """Wrap a pyarrow Table.

        Args:
            arrow_table: The rows.
            info: A description. Its `features`, if it has any, give the columns' types.
            split: The name of the split that these rows are.
            fingerprint: A name for the dataset. By default its content is hashed.

        Raises:
            TypeError: `arrow_table` is not a pyarrow Table.
        """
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
        """Make a dataset from a list or an array for each column.

        >>> Dataset.from_dict({"text": ["a", "b"], "label": [0, 1]}).features
        {'text': Value('string'), 'label': Value('int64')}

        Args:
            mapping: The values of each column, by its name.
            features: The columns' types. By default they are inferred from all the values.
            info: A description of the dataset.
            split: The name of the split that these rows are.
            on_mixed_types: "use_json" to store dicts with differing keys as `Json`, not a struct.

        Raises:
            TypeError: A column is not a list or an array, or holds values that Arrow cannot store.
            ValueError: The columns differ in length, or do not fit `features`.
        """
        merge_keys = ops.creating.wants_merged_keys(on_mixed_types)
        table = ops.creating.table_of_columns(
            mapping, _declared(info, features), merge_keys=merge_keys
        )
        if merge_keys and _declared(info, features) is None:
            warn_of_mixed_kinds({"": table})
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
        """Make a dataset from a dict for each row. A key that a row lacks is None there.

        >>> Dataset.from_list([{"a": 1}, {"a": 2, "b": "x"}])[0]
        {'a': 1, 'b': None}

        The other arguments and the errors are those of `from_dict`.
        """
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
        """Make a dataset from a pandas frame.

        >>> import pandas
        >>> Dataset.from_pandas(pandas.DataFrame({"n": [1, 2]}))[:]
        {'n': [1, 2]}

        Args:
            df: The frame.
            features: The columns' types. By default they follow the frame's.
            preserve_index: Whether the index becomes a column. By default it does, unless it is a
                plain range.

        Raises:
            ValueError: `features` names other columns than the frame has.
        """
        table = ops.creating.table_of_pandas(df, _declared(info, features), preserve_index)
        if _declared(info, features) is None:
            warn_of_mixed_kinds({"": table})
        return cls._from_table(table, "from_pandas", info, split)

    @classmethod
    def from_polars(
        cls,
        df: Any,
        features: Mapping[str, Any] | None = None,
        info: DatasetInfo | None = None,
        split: str | None = None,
    ) -> Self:
        """Make a dataset from a polars frame. The other arguments are those of `from_dict`."""
        table = ops.creating.table_of_polars(df, _declared(info, features))
        return cls._from_table(table, "from_polars", info, split)

    @classmethod
    def from_buffer(
        cls, buffer: pa.Buffer, info: DatasetInfo | None = None, split: str | None = None
    ) -> Self:
        """Make a dataset from bytes in Arrow's IPC format."""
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
        """Open an Arrow file. It is mapped where it is, unless `in_memory` asks for a copy."""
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
        """Make a dataset from a function that yields rows. The rows are cached, as a map's are.

        >>> def squares(count):
        ...     for n in range(count):
        ...         yield {"square": n * n}
        >>> Dataset.from_generator(squares, gen_kwargs={"count": 3})["square"]
        Column([0, 1, 4])

        Args:
            generator: The function itself, not the iterator that it returns.
            features: The columns' types. By default they are inferred from all the values.
            cache_dir: The cache's root. By default `MAPONCE_CACHE_DIR`.
            keep_in_memory: Copy the rows into memory, instead of mapping the cache's files.
            gen_kwargs: Keyword arguments for the function.
            num_proc: The number of worker processes. Lists in `gen_kwargs` are shared among them.
            split: The name of the split that these rows are.
            fingerprint: A name that stands in for the hash of the function and `gen_kwargs`.
        """
        subject = ops.generating.from_generator(
            generator,
            gen_kwargs or {},
            features,
            cache_root(cache_dir),
            ops.mapping.check_num_proc(num_proc),
            fingerprint,
        )
        if features is None:
            warn_of_mixed_kinds({"": subject.table})
        if keep_in_memory:
            subject = replace(subject, table=subject.table.in_memory())
        return cls._of(subject, DatasetInfo(builder_name="generator"), split)

    @classmethod
    def from_csv(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """Load CSV files as one dataset, with the options of `load_dataset`."""
        return cls._from_files("csv", path_or_paths, split, options)

    @classmethod
    def from_json(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """Load JSON files as one dataset, with the options of `load_dataset`."""
        return cls._from_files("json", path_or_paths, split, options)

    @classmethod
    def from_parquet(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """Load Parquet files as one dataset, with the options of `load_dataset`."""
        return cls._from_files("parquet", path_or_paths, split, options)

    @classmethod
    def from_text(cls, path_or_paths: Any, split: str | None = None, **options: Any) -> Self:
        """Load text files as one dataset, with the options of `load_dataset`."""
        return cls._from_files("text", path_or_paths, split, options)

    @classmethod
    def load_from_disk(
        cls,
        dataset_path: str | os.PathLike[str],
        keep_in_memory: bool | None = None,
        storage_options: Any = None,
    ) -> Self:
        """Open a folder that `Dataset.save_to_disk` of either library wrote.

        Args:
            dataset_path: The folder, or its URL.
            keep_in_memory: Copy the rows into memory, instead of mapping the files.
            storage_options: Settings for fsspec, such as an endpoint or keys.

        Raises:
            FileNotFoundError: The folder holds no saved `Dataset`.
        """
        opened = ops.loading.open_saved(dataset_path, bool(keep_in_memory), storage_options)
        if isinstance(opened, dict):
            raise FileNotFoundError(
                f"{dataset_path} holds a DatasetDict: use maponce.load_from_disk"
            )
        return cls._from_opened(opened)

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
        splits = ops.loading.load_files(builder, data_files=files, **options)
        return cls._from_opened(ops.loading.pick_split(splits, name))


def _declared(
    info: DatasetInfo | None, features: Mapping[str, Any] | None = None
) -> Features | None:
    given = info.features if features is None and info is not None else features
    return None if given is None else Features(given)
