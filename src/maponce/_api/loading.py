"""The functions that open datasets: from files, saved folders, the Hub and `datasets`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Protocol, overload

from maponce import _ops as ops
from maponce._api.compat import IterableDataset, IterableDatasetDict
from maponce._api.dataset import Dataset, DatasetDict
from maponce._api.info import DownloadMode, info_from
from maponce._config import cache_root
from maponce._extras import is_instance
from maponce.exceptions import DataFilesNotFoundError, DatasetGenerationError, DatasetNotFoundError

_OUR_ERRORS = {
    "DataFilesNotFoundError": DataFilesNotFoundError,
    "DatasetGenerationCastError": DatasetGenerationError,
    "DatasetGenerationError": DatasetGenerationError,
    "DatasetNotFoundError": DatasetNotFoundError,
    "EmptyDatasetError": DataFilesNotFoundError,
}


class _TheirDataset(Protocol):
    """Tells a type checker a `datasets.Dataset` from a dict of them, with no need to import it."""

    @property
    def num_rows(self) -> int: ...


@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: Mapping[str, str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: Literal[False] = False,
    **options: Any,
) -> DatasetDict: ...
@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: str = ...,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: Literal[False] = False,
    **options: Any,
) -> Dataset: ...
@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: list[str] | tuple[str, ...] = ...,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: Literal[False] = False,
    **options: Any,
) -> list[Dataset]: ...
@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: Literal[True],
    **options: Any,
) -> IterableDatasetDict: ...
@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: str = ...,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: Literal[True],
    **options: Any,
) -> IterableDataset: ...
@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: bool,
    **options: Any,
) -> DatasetDict | IterableDatasetDict: ...
@overload
def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: Any = None,
    split: str = ...,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    *,
    streaming: bool,
    **options: Any,
) -> Dataset | IterableDataset: ...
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
    """Load files or a folder, local or behind a URL, or a dataset on the Hub.

    Files are parsed once, and cached by their content. A remote file is downloaded again only
    when it has changed. Names on the Hub and streams are handed to `datasets`.

    >>> from pathlib import Path
    >>> _ = Path("pets.csv").write_text("name,legs\\ncat,4\\nhen,2\\n")
    >>> load_dataset("csv", data_files="pets.csv", split="train")[1]
    {'name': 'hen', 'legs': 2}

    Args:
        path: A format ("json", "csv", "text", "parquet", "arrow", "imagefolder" or "audiofolder"),
            a folder of data files, or a name on the Hub.
        name: The configuration, for a dataset that has several.
        data_dir: The folder to look for files in.
        data_files: A path or a pattern, a list of them, or a dict with those of each split.
        split: A name, a slice or sum such as "train[:5%]+test", or a list or dict of these.
        cache_dir: The cache's root. By default `MAPONCE_CACHE_DIR`.
        features: The columns' types. By default they are inferred from all the rows.
        download_mode: "force_redownload" to read the files again.
        keep_in_memory: Copy the rows into memory, instead of mapping the cache's files.
        revision: The branch, tag or commit of a dataset on the Hub.
        token: An access token for the Hub.
        streaming: Return a stream of `datasets`, which reads as it goes and caches nothing.
        storage_options: Settings for fsspec, such as an endpoint or keys.
        **options: Options of the format, such as `sep` for CSV or `field` for JSON.

    Returns:
        A `DatasetDict`; a `Dataset` if `split` is a string; a list of them if it is a list.

    Raises:
        FileNotFoundError: No file matches.
        DatasetGenerationError: A file cannot be read as rows. The message says where and why.
        ValueError: There is no such split.
        ImportError: The request needs `datasets`, which is not installed.
    """
    path = os.fspath(path)
    mode = DownloadMode(_value_of(download_mode) or "reuse_dataset_if_exists")
    options.pop("trust_remote_code", None)  # it concerns loading scripts, which are not run
    shared = {"name": name, "data_dir": data_dir, "data_files": data_files, "cache_dir": cache_dir}
    shared |= {"keep_in_memory": keep_in_memory, "num_proc": num_proc, **options}
    shared["storage_options"] = storage_options or getattr(download_config, "storage_options", None)
    if not streaming and ops.loading.is_ours(path, data_files, options):
        force = mode is not DownloadMode.REUSE_DATASET_IF_EXISTS
        splits = ops.loading.load_files(path, features=features, force=force, **shared)
        return DatasetDict._from_opened(splits) if split is None else _pick(splits, split)
    datasets = (
        ops.bridging.streaming_library(f"Streaming {path!r}")
        if streaming
        else ops.bridging.library(f"Loading {path!r}, which is no local folder,")
    )
    with _errors_as_ours():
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
            **shared,
        )
    return loaded if streaming else _from_hf(loaded, cache_root(cache_dir))


def load_from_disk(
    dataset_path: str | os.PathLike[str],
    keep_in_memory: bool | None = None,
    storage_options: Any = None,
) -> Dataset | DatasetDict:
    """Open the `Dataset` or `DatasetDict` that `save_to_disk` of either library wrote.

    >>> DatasetDict(train=Dataset.from_dict({"n": [1, 2]})).save_to_disk("saved")
    >>> load_from_disk("saved").num_rows
    {'train': 2}

    Args:
        dataset_path: The folder, or its URL.
        keep_in_memory: Copy the rows into memory, instead of mapping the files.
        storage_options: Settings for fsspec, such as an endpoint or keys.

    Raises:
        FileNotFoundError: `save_to_disk` did not write this folder.
        DatasetGenerationError: A file in it is damaged.
    """
    opened = ops.loading.open_saved(dataset_path, bool(keep_in_memory), storage_options)
    if isinstance(opened, dict):
        return DatasetDict._from_opened(opened)
    return Dataset._from_opened(opened)


@overload
def from_hf(dataset: Mapping[Any, Any]) -> DatasetDict: ...
@overload
def from_hf(dataset: list[Any]) -> list[Dataset]: ...
@overload
def from_hf(dataset: _TheirDataset) -> Dataset: ...
def from_hf(dataset: Any) -> Any:
    """Convert a `datasets.Dataset`, or a dict or list of them, without copying the data.

    The result is identified by its content, since their fingerprint can be random or stale.

    Raises:
        TypeError: It is something else, such as a stream.
    """
    return _from_hf(dataset, cache_root())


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


@contextmanager
def _errors_as_ours() -> Iterator[None]:
    """Let `except maponce.exceptions.DatasetNotFoundError` catch what `datasets` raises."""
    try:
        yield
    except Exception as error:
        ours = _OUR_ERRORS.get(type(error).__name__)
        if ours is None or isinstance(error, ours):
            raise
        raise ours(str(error)) from error


def _pick(splits: Mapping[str, "ops.loading.Opened"], split: Any) -> Any:
    if isinstance(split, Mapping):
        return DatasetDict((name, _pick(splits, spec)) for name, spec in split.items())
    if isinstance(split, list | tuple):
        return [_pick(splits, spec) for spec in split]
    return Dataset._from_opened(ops.loading.pick_split(splits, str(split)))


def _as_plain_split(split: Any) -> Any:
    if isinstance(split, list | tuple):
        return [_as_plain_split(spec) for spec in split]
    if isinstance(split, Mapping):
        return {name: _as_plain_split(spec) for name, spec in split.items()}
    return None if split is None else str.__str__(str(split))


def _value_of(choice: Any) -> Any:
    return getattr(choice, "value", choice)
