"""The functions at the top of the package: loading and combining."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from maponce import _ops as ops
from maponce._api.compat import IterableDataset
from maponce._api.dataset import Dataset
from maponce._api.dataset_dict import DatasetDict
from maponce._api.info import DatasetInfo, DownloadMode, info_from
from maponce._api.unsupported import local_only
from maponce._config import cache_root
from maponce._extras import is_instance


def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: Any = None,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    download_config: Any = None,
    download_mode: DownloadMode | str | None = None,
    verification_mode: Any = None,
    keep_in_memory: bool | None = None,
    save_infos: bool = False,
    revision: str | None = None,
    token: bool | str | None = None,
    streaming: bool = False,
    num_proc: int | None = None,
    storage_options: Any = None,
    **options: Any,
) -> Any:
    """Load local files, a local folder or a Hub dataset.

    `path` is a format (`"json"`, `"csv"`, `"text"`, `"parquet"`, `"arrow"`, `"imagefolder"`,
    `"audiofolder"`) with `data_files` or `data_dir`; or a folder; or a name on the Hub. Hub names,
    URLs and `streaming=True` are handed to `datasets`. The result is a `DatasetDict`, or with
    `split` a `Dataset`.
    """
    path, mode = (
        os.fspath(path),
        DownloadMode(_value_of(download_mode) or "reuse_dataset_if_exists"),
    )
    options.pop("trust_remote_code", None)  # loading scripts no longer exist
    shared = {"name": name, "data_dir": data_dir, "data_files": data_files, "cache_dir": cache_dir}
    shared |= {"keep_in_memory": keep_in_memory, "num_proc": num_proc, **options}
    if not streaming and ops.loading.is_local(path, data_files):
        force = mode is not DownloadMode.REUSE_DATASET_IF_EXISTS
        splits = ops.loading.load_files(path, features=features, force=force, **shared)
        return DatasetDict._from_opened(splits) if split is None else _pick(splits, split)
    datasets = ops.bridging.library(
        f"Streaming {path!r}" if streaming else f"Loading {path!r}, which is no local folder,"
    )
    loaded = datasets.load_dataset(
        path,
        split=_as_plain_split(split),
        features=None if features is None else ops.bridging.their_features(features),
        download_config=download_config,
        download_mode=mode.value,
        verification_mode=_value_of(verification_mode),
        save_infos=save_infos,
        revision=revision,
        token=token,
        streaming=streaming,
        storage_options=storage_options,
        **shared,
    )
    return loaded if streaming else _from_hf(loaded, cache_root(cache_dir))


def load_from_disk(
    dataset_path: str | os.PathLike[str],
    keep_in_memory: bool | None = None,
    storage_options: Any = None,
) -> Any:
    """Open the `Dataset` or `DatasetDict` that `save_to_disk` of either library wrote."""
    opened = ops.loading.open_saved(local_only(dataset_path), bool(keep_in_memory))
    return (
        DatasetDict._from_opened(opened)
        if isinstance(opened, dict)
        else Dataset._from_opened(opened)
    )


def from_hf(dataset: Any) -> Any:
    """A `datasets.Dataset` or `DatasetDict` as ours, with no copy. Its content is its identity."""
    return _from_hf(dataset, cache_root())


def concatenate_datasets(
    dsets: Sequence[Any], info: DatasetInfo | None = None, split: str | None = None, axis: int = 0
) -> Any:
    """Join datasets by rows, or with `axis=1` by columns. No data is copied."""
    if streams := _as_streams(dsets):
        return ops.bridging.library().concatenate_datasets(streams, split=split, axis=axis)
    parts = _as_parts(dsets)
    subject = ops.combining.concatenate([part._subject for part in parts], axis)
    return Dataset._of(subject, info_from(info or parts[0]._info), split)


def interleave_datasets(
    datasets: Sequence[Any],
    probabilities: Sequence[float] | None = None,
    seed: int | None = None,
    info: DatasetInfo | None = None,
    split: str | None = None,
    stopping_strategy: str = "first_exhausted",
) -> Any:
    """Take rows from each dataset in turn, or at random: for a given seed, as `datasets` does."""
    if streams := _as_streams(datasets):
        return ops.bridging.library().interleave_datasets(
            streams, probabilities, seed, split=split, stopping_strategy=stopping_strategy
        )
    parts = _as_parts(datasets)
    subject = ops.combining.interleave(
        [part._subject for part in parts], probabilities, seed, stopping_strategy
    )
    return Dataset._of(subject, info_from(info or parts[0]._info), split)


def _from_hf(given: Any, root: Path) -> Any:
    if isinstance(given, Dataset):
        return given
    if is_instance(given, "datasets", "Dataset"):
        return Dataset._of(ops.bridging.from_hf(given, root), info_from(given.info), given.split)
    if isinstance(given, dict):
        return DatasetDict((str(name), _from_hf(split, root)) for name, split in given.items())
    if isinstance(given, list):
        return [_from_hf(split, root) for split in given]
    raise TypeError(
        f"expected a Dataset or DatasetDict, not a {type(given).__name__}; "
        "a stream can go through Dataset.from_generator"
    )


def _pick(splits: Mapping[str, "ops.loading.Opened"], split: Any) -> Any:
    if isinstance(split, Mapping):
        return DatasetDict((name, _pick(splits, spec)) for name, spec in split.items())
    if isinstance(split, list | tuple):
        return [_pick(splits, spec) for spec in split]
    return Dataset._from_opened(ops.loading.pick_split(splits, str(split)))


def _as_plain_split(split: Any) -> Any:
    if isinstance(split, list | tuple):
        return [_as_plain_split(spec) for spec in split]
    return str.__str__(split) if isinstance(split, str) else split


def _as_streams(given: Sequence[Any]) -> list[Any]:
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


def _value_of(choice: Any) -> Any:
    return getattr(choice, "value", choice)
