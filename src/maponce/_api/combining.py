"""The functions that make one dataset of several."""

from collections.abc import Sequence
from typing import Any, overload

from maponce import _ops as ops
from maponce._api.compat import IterableDataset
from maponce._api.dataset import Dataset
from maponce._api.info import DatasetInfo, info_from, saved_fields
from maponce._api.loading import from_hf
from maponce._extras import is_instance


@overload
def concatenate_datasets(  # type: ignore[overload-overlap]
    dsets: Sequence[Dataset],
    info: DatasetInfo | None = None,
    split: str | None = None,
    axis: int = 0,
) -> Dataset: ...
@overload
def concatenate_datasets(
    dsets: Sequence[Dataset | IterableDataset],
    info: DatasetInfo | None = None,
    split: str | None = None,
    axis: int = 0,
) -> IterableDataset: ...
def concatenate_datasets(
    dsets: Sequence[Any], info: DatasetInfo | None = None, split: str | None = None, axis: int = 0
) -> Any:
    """Join datasets one below the other, or side by side. No data is copied.

    >>> a, b = Dataset.from_dict({"n": [1]}), Dataset.from_dict({"n": [2, 3]})
    >>> concatenate_datasets([a, b])["n"]
    Column([1, 2, 3])

    Args:
        dsets: Datasets of either library. If any is a stream, so is the result.
        info: The result's description. By default it joins those of the parts, with their licences.
        split: The name of the split that the result is.
        axis: 0 to join rows, matching columns by name; 1 to join columns.

    Raises:
        ValueError: A column's types cannot be reconciled; or, with `axis=1`, the lengths differ or
            a column's name repeats.
    """
    if streams := _as_streams(dsets):
        return ops.bridging.streaming_library().concatenate_datasets(
            streams, _their_info(info), split, axis
        )
    parts = _as_parts(dsets)
    subject = ops.combining.concatenate([part._subject for part in parts], axis)
    return Dataset._of(subject, _described(parts, info), split)


@overload
def interleave_datasets(  # type: ignore[overload-overlap]
    datasets: Sequence[Dataset],
    probabilities: Sequence[float] | None = None,
    seed: int | None = None,
    info: DatasetInfo | None = None,
    split: str | None = None,
    stopping_strategy: str = "first_exhausted",
) -> Dataset: ...
@overload
def interleave_datasets(
    datasets: Sequence[Dataset | IterableDataset],
    probabilities: Sequence[float] | None = None,
    seed: int | None = None,
    info: DatasetInfo | None = None,
    split: str | None = None,
    stopping_strategy: str = "first_exhausted",
) -> IterableDataset: ...
def interleave_datasets(
    datasets: Sequence[Any],
    probabilities: Sequence[float] | None = None,
    seed: int | None = None,
    info: DatasetInfo | None = None,
    split: str | None = None,
    stopping_strategy: str = "first_exhausted",
) -> Any:
    """Take rows from each dataset in turn, or at random: for a given seed, as `datasets` does.

    >>> a, b = Dataset.from_dict({"n": [1, 2]}), Dataset.from_dict({"n": [10, 20, 30]})
    >>> interleave_datasets([a, b])["n"]
    Column([1, 10, 2, 20])

    Args:
        datasets: Datasets of either library. If any is a stream, so is the result.
        probabilities: The chance of each dataset at each draw. By default they take turns.
        seed: Fixes the draws.
        info: The result's description. By default it joins those of the parts, with their licences.
        split: The name of the split that the result is.
        stopping_strategy: "first_exhausted" stops when one dataset runs out. "all_exhausted"
            repeats those that do until all have. "all_exhausted_without_replacement" takes
            every row once.

    Raises:
        ValueError: A column's types cannot be reconciled, or the draws could never end.
    """
    if streams := _as_streams(datasets):
        return ops.bridging.streaming_library().interleave_datasets(
            streams, probabilities, seed, _their_info(info), split, stopping_strategy
        )
    parts = _as_parts(datasets)
    subject = ops.combining.interleave(
        [part._subject for part in parts], probabilities, seed, stopping_strategy
    )
    return Dataset._of(subject, _described(parts, info), split)


def _described(parts: Sequence[Dataset], info: DatasetInfo | None) -> DatasetInfo:
    return info_from(info or DatasetInfo.from_merge(part._info for part in parts))


def _their_info(info: DatasetInfo | None) -> Any:
    return info and ops.bridging.library().DatasetInfo(**saved_fields(info))


def _as_streams(given: Sequence[Any]) -> list[Any]:
    """Return all the parts as streams if any is one; otherwise an empty list."""
    if not any(isinstance(part, IterableDataset) for part in given):
        return []
    return [part.to_iterable_dataset() if isinstance(part, Dataset) else part for part in given]


def _as_parts(given: Sequence[Any]) -> list[Dataset]:
    if not len(given):
        raise ValueError("there are no datasets to combine")
    for number, part in enumerate(given):
        if not (isinstance(part, Dataset) or is_instance(part, "datasets", "Dataset")):
            fix = f": pick one of its splits {list(part)}" if isinstance(part, dict) else ""
            raise ValueError(f"item {number} is a {type(part).__name__}, not a Dataset{fix}")
    return [from_hf(part) for part in given]
