"""`datasets.distributed`."""

from typing import Any

from maponce._api.compat import IterableDataset
from maponce._extras import require


def split_dataset_by_node(dataset: Any, rank: int, world_size: int, strategy: str = "auto") -> Any:
    """Return one node's share: a stretch of a dataset's rows, or a part of a stream.

    Args:
        dataset: A dataset or a stream.
        rank: The node's number, from 0.
        world_size: The number of nodes.
        strategy: How `datasets` divides a stream.

    Raises:
        ValueError: There is no such rank, or a strategy is given for what is not a stream.
    """
    if isinstance(dataset, IterableDataset):
        split = require("datasets.distributed", "Streaming").split_dataset_by_node
        options = {} if strategy == "auto" else {"strategy": strategy}  # older versions have none
        return split(dataset, rank, world_size, **options)
    if strategy != "auto":
        raise ValueError(f"strategy={strategy!r} is for streams: leave it out")
    return dataset.shard(world_size, rank, contiguous=True)
