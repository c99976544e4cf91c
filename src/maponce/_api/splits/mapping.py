"""The methods of `DatasetDict` that run a user's function."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, Self, TypeVar

from maponce import _ops as ops
from maponce._api.mapping import Mappable
from maponce._api.splits.reading import ReadableSplits, for_split

D = TypeVar("D", bound=Mappable)

_POLICY = ("on_error", "retries", "timeout", "max_concurrency", "max_errors", "retry_failed")


class MappableSplits(ReadableSplits[D]):
    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        with_split: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        drop_last_batch: bool = False,
        remove_columns: str | Iterable[str] | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_names: Mapping[str, str | os.PathLike[str] | None] | None = None,
        writer_batch_size: int | None = None,
        features: Mapping[str, Any] | None = None,
        disable_nullable: bool = False,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        desc: str | None = None,
        try_original_type: bool | None = True,
        on_mixed_types: str | None = "use_json",
        *,
        new_fingerprint: str | Mapping[str, str] | None = None,
        reuse_from: str | Mapping[str, str] | None = None,
        executor: Any = None,
        **options: Any,
    ) -> Self:
        """Apply `Dataset.map` to each split, hashing the function once.

        >>> splits = DatasetDict(train=Dataset.from_dict({"n": [1, 2]}))
        >>> splits.map(lambda row, split: {"part": split}, with_split=True)["train"][0]
        {'n': 1, 'part': 'train'}

        The arguments and errors are those of `Dataset.map`, but for these.

        Args:
            with_split: Also pass the split's name, after the index and the rank.
            cache_file_names: A `cache_file_name` for each split, by name.
            new_fingerprint: One for all splits, or a dict with one for each.
            reuse_from: One for all splits, or a dict with one for each.
            **options: Any other argument of `Dataset.map`. Those on failures, from `on_error` to
                `retry_failed`, may also be dicts by split.
        """
        return self._apply("map", locals())

    def filter(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_names: Mapping[str, str | os.PathLike[str] | None] | None = None,
        writer_batch_size: int | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        desc: str | None = None,
        *,
        new_fingerprint: str | Mapping[str, str] | None = None,
        reuse_from: str | Mapping[str, str] | None = None,
        executor: Any = None,
        **options: Any,
    ) -> Self:
        """Apply `Dataset.filter` to each split. The arguments are as in `DatasetDict.map`."""
        return self._apply("filter", locals())

    def failures(self) -> Self:
        """Apply `Dataset.failures` to each split."""
        return self._of(self._each(lambda split: split.failures()))

    def cleanup_cache_files(self) -> dict[str, int]:
        """Apply `Dataset.cleanup_cache_files` to each split, and return the counts."""
        return self._each(lambda split: split.cleanup_cache_files())

    def _apply(self, operation: Literal["map", "filter"], arguments: Mapping[str, Any]) -> Self:
        options = {k: v for k, v in arguments.items() if k not in ("self", "options")}
        options |= arguments["options"]
        if "cache_file_name" in options:
            raise TypeError("splits cannot share one file: pass cache_file_names={split: path}")
        function, kwargs = options.pop("function"), options.pop("fn_kwargs")
        splits, with_split = self._splits(), options.pop("with_split", False)
        by_split = {
            "cache_file_name": options.pop("cache_file_names"),
            "new_fingerprint": options.pop("new_fingerprint"),
            "reuse_from": options.pop("reuse_from"),
        }
        policy = {name: options.pop(name) for name in _POLICY if name in options}
        calls = [
            ops.mapping.prepare(
                operation,
                split._subject,
                split=name if with_split else None,
                **{option: for_split(value, name) for option, value in by_split.items()},
                **_policy_for(name, policy, splits),
                **options,
            )
            for name, split in splits.items()
        ]
        results = zip(splits.items(), ops.mapping.run(function, kwargs, calls), strict=True)
        return self._of({name: split._derive(result) for (name, split), result in results})


def _policy_for(split: str, policy: Mapping[str, Any], splits: Collection[str]) -> dict[str, Any]:
    """A split that a dict leaves out gets the default."""
    chosen = {}
    for option, value in policy.items():
        by_split = value if isinstance(value, Mapping) else {split: value}
        if unknown := [name for name in by_split if name not in splits]:
            raise ValueError(f"{option}: no split {unknown[0]!r} among {list(splits)}")
        if split in by_split:
            chosen[option] = by_split[split]
    return chosen
