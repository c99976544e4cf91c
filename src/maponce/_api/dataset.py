"""`Dataset` and `DatasetDict`, put together from the groups of their methods.

Each makes objects of the other, so the two are defined together, with just the methods that do so.
"""

import os
from collections.abc import Mapping
from typing import Any, Self

from maponce import _ops as ops
from maponce._api.compat import PosesAsDataset, PosesAsDatasetDict
from maponce._api.creating import Creatable
from maponce._api.exporting import Exportable
from maponce._api.info import saved_fields
from maponce._api.mapping import Mappable
from maponce._api.reshaping import Reshapable
from maponce._api.splits.exporting import ExportableSplits
from maponce._api.splits.mapping import MappableSplits
from maponce._api.splits.reshaping import ReshapableSplits
from maponce._api.unsupported import accept_storage_arguments
from maponce._identity.values.registry import Fields


class Dataset(Creatable, Mappable, Reshapable, Exportable, PosesAsDataset):
    """An immutable table of rows, memory-mapped from files or held in memory.

    Its rows never change: each method returns a new dataset, which shares the data that it keeps.
    Only the format, which decides how rows are read, can be set in place.

    >>> ds = Dataset.from_dict({"text": ["a b", "c"]})
    >>> ds.map(lambda row: {"words": len(row["text"].split())})[0]
    {'text': 'a b', 'words': 2}

    Make one with `load_dataset`, `load_from_disk` or a `from_*` method. Where a method takes
    `new_fingerprint`, that name replaces the fingerprint that its result would have had. Where it
    takes `**storage`, it accepts and ignores the arguments by which `datasets` places its working
    files, such as `keep_in_memory` and `writer_batch_size`.
    """

    def train_test_split(
        self,
        test_size: float | None = None,
        train_size: float | None = None,
        shuffle: bool = True,
        stratify_by_column: str | None = None,
        seed: int | None = None,
        generator: Any = None,
        *,
        train_new_fingerprint: str | None = None,
        test_new_fingerprint: str | None = None,
        **storage: Any,
    ) -> "DatasetDict":
        """Split the rows into "train" and "test": for a given seed, as `datasets` does.

        >>> Dataset.from_dict({"n": range(10)}).train_test_split(test_size=0.2, seed=0).num_rows
        {'train': 8, 'test': 2}

        Args:
            test_size: A share between 0 and 1, or a number of rows. By default the rows that
                `train_size` leaves, or a quarter if neither is given.
            train_size: Likewise. By default the rows that `test_size` leaves.
            shuffle: False to put the first rows in "train" and the next in "test".
            stratify_by_column: A `ClassLabel` column whose proportions both splits keep.
            seed: Fixes the order. By default it is drawn from numpy's global generator.
            generator: A `numpy.random.Generator`, in place of `seed`.

        Raises:
            ValueError: The sizes do not fit the dataset, or the column cannot be stratified by.
        """
        accept_storage_arguments(storage)
        train, test = ops.splitting.split_rows(
            self._table, test_size, train_size, shuffle, stratify_by_column, seed, generator
        )
        parts = {"train": (train, train_new_fingerprint), "test": (test, test_new_fingerprint)}
        return DatasetDict(
            (name, self._derive(ops.rows.view(self._subject, rows, "train_test_split", name, new)))
            for name, (rows, new) in parts.items()
        )

    def _identity(self) -> object:
        """Return what is hashed when a mapped function has captured this dataset."""
        fields = saved_fields(self._info)
        described = {"split": self._split, "info": fields, **fields}
        return Fields({"rows": ops.chain.identity_of(self._subject)}, if_named=described)


class DatasetDict(
    PosesAsDatasetDict,
    MappableSplits[Dataset],
    ReshapableSplits[Dataset],
    ExportableSplits[Dataset],
):
    """The splits of a dataset: a `dict` from their names to `Dataset`s.

    Most methods of `Dataset` exist here too, and apply to each split.

    >>> splits = DatasetDict(train=Dataset.from_dict({"n": [1, 2]}))
    >>> splits.rename_column("n", "id").column_names
    {'train': ['id']}
    """

    @classmethod
    def load_from_disk(
        cls,
        dataset_dict_path: str | os.PathLike[str],
        keep_in_memory: bool | None = None,
        storage_options: Any = None,
    ) -> Self:
        """Open a folder that `DatasetDict.save_to_disk` of either library wrote.

        Args:
            dataset_dict_path: The folder, or its URL.
            keep_in_memory: Copy the rows into memory, instead of mapping the files.
            storage_options: Settings for fsspec, such as an endpoint or keys.

        Raises:
            FileNotFoundError: The folder holds no saved `DatasetDict`.
        """
        opened = ops.loading.open_saved(dataset_dict_path, bool(keep_in_memory), storage_options)
        if not isinstance(opened, dict):
            raise FileNotFoundError(
                f"{dataset_dict_path} holds one Dataset: use maponce.load_from_disk"
            )
        return cls._from_opened(opened)

    @classmethod
    def from_csv(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """Load CSV files, given as `{split: paths}`, with the options of `load_dataset`."""
        return cls._from_opened(ops.loading.load_files("csv", data_files=path_or_paths, **options))

    @classmethod
    def from_json(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """Load JSON files, given as `{split: paths}`, with the options of `load_dataset`."""
        return cls._from_opened(ops.loading.load_files("json", data_files=path_or_paths, **options))

    @classmethod
    def from_parquet(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """Load Parquet files, given as `{split: paths}`, with the options of `load_dataset`."""
        return cls._from_opened(
            ops.loading.load_files("parquet", data_files=path_or_paths, **options)
        )

    @classmethod
    def from_text(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """Load text files, given as `{split: paths}`, with the options of `load_dataset`."""
        return cls._from_opened(ops.loading.load_files("text", data_files=path_or_paths, **options))

    @classmethod
    def _from_opened(cls, splits: Mapping[str, "ops.loading.Opened"]) -> Self:
        return cls((name, Dataset._from_opened(opened)) for name, opened in splits.items())
