"""`DatasetDict`: a dict of splits, to each of which most `Dataset` methods apply."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from textwrap import indent
from typing import TYPE_CHECKING, Any, Literal, Self

from maponce import _ops as ops
from maponce._api import display
from maponce._api.compat import PosesAsDatasetDict
from maponce._api.reading import Readable
from maponce._api.unsupported import local_only

if TYPE_CHECKING:
    from maponce._api.dataset import Dataset


def _for_each_split(name: str) -> Callable[..., "DatasetDict"]:
    def method(self: "DatasetDict", *args: Any, **kwargs: Any) -> "DatasetDict":
        for option in ("cache_file_names", "indices_cache_file_names"):
            kwargs.pop(option, None)  # views need no files
        return DatasetDict(self._each(lambda split: getattr(split, name)(*args, **kwargs)))

    method.__name__, method.__qualname__ = name, f"DatasetDict.{name}"
    method.__doc__ = f"`Dataset.{name}` on each split."
    return method


def _of_each_split(name: str) -> Any:
    return property(
        lambda self: self._each(lambda split: getattr(split, name)),
        doc=f"`Dataset.{name}` of each split.",
    )


class DatasetDict(PosesAsDatasetDict, dict[str, "Dataset"]):
    """The splits of a dataset, by name."""

    cache_files = _of_each_split("cache_files")
    column_names = _of_each_split("column_names")
    data = _of_each_split("data")
    num_columns = _of_each_split("num_columns")
    num_rows = _of_each_split("num_rows")
    shape = _of_each_split("shape")

    align_labels_with_mapping = _for_each_split("align_labels_with_mapping")
    cast = _for_each_split("cast")
    cast_column = _for_each_split("cast_column")
    class_encode_column = _for_each_split("class_encode_column")
    flatten_indices = _for_each_split("flatten_indices")
    remove_columns = _for_each_split("remove_columns")
    rename_column = _for_each_split("rename_column")
    rename_columns = _for_each_split("rename_columns")
    select_columns = _for_each_split("select_columns")
    sort = _for_each_split("sort")
    with_format = _for_each_split("with_format")
    with_transform = _for_each_split("with_transform")

    def __missing__(self, key: object) -> "Dataset":
        raise KeyError(f"there is no split {key!r}: choose one of {list(self)} first")

    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        with_split: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        **options: Any,
    ) -> "DatasetDict":
        """`Dataset.map` on each split, with the function hashed once.

        `with_split` also passes the split's name. `cache_file_names` gives a file for each split.
        `new_fingerprint` and `reuse_from` take one value for all splits, or a dict with one each.
        """
        options |= {"with_indices": with_indices, "with_rank": with_rank}
        options |= {"input_columns": input_columns, "batched": batched, "batch_size": batch_size}
        return self._apply("map", function, with_split, options)

    def filter(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        **options: Any,
    ) -> "DatasetDict":
        """`Dataset.filter` on each split, with the function hashed once."""
        options |= {"with_indices": with_indices, "with_rank": with_rank}
        options |= {"input_columns": input_columns, "batched": batched, "batch_size": batch_size}
        return self._apply("filter", function, False, options)

    def flatten(self, max_depth: int = 16) -> "DatasetDict":
        """`Dataset.flatten` on each split."""
        return DatasetDict(self._each(lambda split: split.flatten(max_depth=max_depth)))

    def shuffle(
        self,
        seeds: int | Mapping[str, int | None] | None = None,
        seed: int | None = None,
        generators: Mapping[str, Any] | None = None,
        *,
        indices_cache_file_names: Any = None,
        **storage: Any,
    ) -> "DatasetDict":
        """`Dataset.shuffle` on each split, with one seed for all or a dict with one each."""
        if seeds is not None and seed is not None:
            raise ValueError("pass seed= or seeds=, not both")
        chosen = seed if seeds is None else seeds
        return DatasetDict(
            (name, split.shuffle(_for_split(chosen, name), _for_split(generators, name), **storage))
            for name, split in self._splits().items()
        )

    def unique(self, column: str) -> dict[str, list[Any]]:
        """`Dataset.unique` of each split."""
        return self._each(lambda split: split.unique(column))

    def cleanup_cache_files(self) -> dict[str, int]:
        """`Dataset.cleanup_cache_files` for each split."""
        return self._each(lambda split: split.cleanup_cache_files())

    def set_format(self, *args: Any, **kwargs: Any) -> None:
        """`Dataset.set_format` on each split."""
        self._each(lambda split: split.set_format(*args, **kwargs))

    def set_transform(self, *args: Any, **kwargs: Any) -> None:
        """`Dataset.set_transform` on each split."""
        self._each(lambda split: split.set_transform(*args, **kwargs))

    def reset_format(self) -> None:
        """`Dataset.reset_format` on each split."""
        self.set_format()

    @contextlib.contextmanager
    def formatted_as(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        """`Dataset.formatted_as` on each split."""
        with contextlib.ExitStack() as stack:
            self._each(lambda split: stack.enter_context(split.formatted_as(*args, **kwargs)))
            yield

    def save_to_disk(
        self,
        dataset_dict_path: str | os.PathLike[str],
        max_shard_size: int | str | None = None,
        num_shards: Mapping[str, int] | None = None,
        num_proc: int | None = None,
        storage_options: Any = None,
    ) -> None:
        """Write a folder that `load_from_disk` of either library opens, atomically."""
        from maponce._io.saved.saving import save

        splits = self._each(lambda split: split._as_saved())
        save(
            local_only(dataset_dict_path),
            splits,
            max_shard_size=max_shard_size,
            num_shards=num_shards,
        )

    def to_hf(self) -> Any:
        """These splits as a `datasets.DatasetDict`."""
        return ops.bridging.library("to_hf").DatasetDict(self._each(lambda split: split.to_hf()))

    def push_to_hub(self, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """Upload by way of `datasets`, with its arguments."""
        return self.to_hf().push_to_hub(repo_id, *args, **kwargs)

    @classmethod
    def load_from_disk(
        cls,
        dataset_dict_path: str | os.PathLike[str],
        keep_in_memory: bool | None = None,
        storage_options: Any = None,
    ) -> Self:
        """Open a folder that `DatasetDict.save_to_disk` of either library wrote."""
        opened = ops.loading.open_saved(local_only(dataset_dict_path), bool(keep_in_memory))
        if not isinstance(opened, dict):
            raise FileNotFoundError(
                f"{dataset_dict_path} holds one Dataset: use maponce.load_from_disk"
            )
        return cls._from_opened(opened)

    @classmethod
    def from_csv(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """From CSV files for each split, with the options of `load_dataset`."""
        return cls._from_opened(ops.loading.load_files("csv", data_files=path_or_paths, **options))

    @classmethod
    def from_json(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """From JSON files for each split, with the options of `load_dataset`."""
        return cls._from_opened(ops.loading.load_files("json", data_files=path_or_paths, **options))

    @classmethod
    def from_parquet(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """From Parquet files for each split, with the options of `load_dataset`."""
        return cls._from_opened(
            ops.loading.load_files("parquet", data_files=path_or_paths, **options)
        )

    @classmethod
    def from_text(cls, path_or_paths: Mapping[str, Any], **options: Any) -> Self:
        """From text files for each split, with the options of `load_dataset`."""
        return cls._from_opened(ops.loading.load_files("text", data_files=path_or_paths, **options))

    def __repr__(self) -> str:
        splits = "\n".join(f"{name}: {split!r}" for name, split in self.items())
        return f"DatasetDict({{\n{indent(splits, '    ')}\n}})"

    def _repr_html_(self) -> str:
        return "".join(
            display.preview(split._table, name) for name, split in self._splits().items()
        )

    @classmethod
    def _from_opened(cls, splits: Mapping[str, "ops.loading.Opened"]) -> Self:
        from maponce._api.dataset import Dataset  # which needs this class for train_test_split

        return cls((name, Dataset._from_opened(opened)) for name, opened in splits.items())

    def _splits(self) -> dict[str, "Dataset"]:
        for name, split in self.items():
            if not isinstance(split, Readable):
                raise TypeError(
                    f"the split {name!r} is a {type(split).__module__}.{type(split).__name__}, "
                    "not a maponce Dataset. One from `datasets` converts with maponce.from_hf()"
                )
        return {str(name): split for name, split in self.items()}

    def _each(self, action: Callable[["Dataset"], Any]) -> dict[str, Any]:
        return {name: action(split) for name, split in self._splits().items()}

    def _apply(
        self,
        operation: Literal["map", "filter"],
        function: Callable[..., Any] | None,
        with_split: bool,
        options: dict[str, Any],
    ) -> "DatasetDict":
        splits, kwargs = self._splits(), options.pop("fn_kwargs", None)
        if "cache_file_name" in options:
            raise TypeError("splits cannot share one file: pass cache_file_names={split: path}")
        by_split = {
            "cache_file_name": options.pop("cache_file_names", None),
            "new_fingerprint": options.pop("new_fingerprint", None),
            "reuse_from": options.pop("reuse_from", None),
        }
        calls = [
            ops.mapping.prepare(
                operation,
                split._subject,
                split=name if with_split else None,
                **{option: _for_split(value, name) for option, value in by_split.items()},
                **options,
            )
            for name, split in splits.items()
        ]
        results = zip(splits.items(), ops.mapping.run(function, kwargs, calls), strict=True)
        return DatasetDict((name, split._derive(result)) for (name, split), result in results)


def _for_split(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else value
