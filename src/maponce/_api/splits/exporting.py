"""The methods of `DatasetDict` that write it out or hand it to `datasets`."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

from maponce import _ops as ops
from maponce._api.exporting import Exportable
from maponce._api.splits.reading import ReadableSplits

D = TypeVar("D", bound=Exportable)


class ExportableSplits(ReadableSplits[D]):
    def save_to_disk(
        self,
        dataset_dict_path: str | os.PathLike[str],
        max_shard_size: int | str | None = None,
        num_shards: Mapping[str, int] | None = None,
        num_proc: int | None = None,
        storage_options: Any = None,
    ) -> None:
        """Write a folder that `load_from_disk` of either library opens, atomically.

        The arguments and errors are those of `Dataset.save_to_disk`, except that `num_shards` is
        a dict with a number for each split.
        """
        from maponce._io.saved.saving import save

        splits = self._each(lambda split: split._as_saved())
        save(
            dataset_dict_path,
            splits,
            max_shard_size=max_shard_size,
            num_shards=num_shards,
            storage_options=storage_options,
        )

    def to_hf(self) -> Any:
        """Return these splits as a `datasets.DatasetDict`. See `Dataset.to_hf`."""
        return ops.bridging.library("to_hf").DatasetDict(self._each(lambda split: split.to_hf()))

    def push_to_hub(self, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """Upload by way of `datasets`, with its arguments."""
        return self.to_hf().push_to_hub(repo_id, *args, **kwargs)
