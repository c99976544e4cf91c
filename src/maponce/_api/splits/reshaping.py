"""The methods of `DatasetDict` that rearrange the rows and columns of each split."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

from maponce import _ops as ops
from maponce._api.reshaping import Reshapable
from maponce._api.splits.reading import ReadableSplits, for_split
from maponce._view.subject import Subject

D = TypeVar("D", bound=Reshapable)


class ReshapableSplits(ReadableSplits[D]):
    def shuffle(
        self,
        seeds: int | Mapping[str, int | None] | None = None,
        seed: int | None = None,
        generators: Mapping[str, Any] | None = None,
        *,
        indices_cache_file_names: Any = None,
        **storage: Any,
    ) -> Self:
        """Apply `Dataset.shuffle` to each split.

        Args:
            seeds: A seed for each split, by name, or one for all.
            seed: One seed for all splits.
            generators: A `numpy.random.Generator` for each split, by name, in place of seeds.

        Raises:
            ValueError: Both `seed` and `seeds` are given.
        """
        if seeds is not None and seed is not None:
            raise ValueError("pass seed= or seeds=, not both")
        chosen = seed if seeds is None else seeds
        return self._of(
            {
                name: split.shuffle(for_split(chosen, name), for_split(generators, name), **storage)
                for name, split in self._splits().items()
            }
        )

    def sort(
        self,
        column_names: str | Sequence[str],
        reverse: bool | Sequence[bool] = False,
        null_placement: str = "at_end",
        *,
        new_fingerprint: str | None = None,
        **storage: Any,
    ) -> Self:
        """Apply `Dataset.sort` to each split."""
        storage = _without_file_names(storage)
        order = column_names, reverse, null_placement
        return self._derive(
            lambda split: split.sort(*order, new_fingerprint=new_fingerprint, **storage)
        )

    def drop_duplicates(
        self, columns: str | Iterable[str] | None = None, *, new_fingerprint: str | None = None
    ) -> Self:
        """Apply `Dataset.drop_duplicates` to each split. One is not compared with another."""
        names = None if columns is None else ops.column_edits.names_of(columns)
        return self._derive(
            lambda split: split.drop_duplicates(names, new_fingerprint=new_fingerprint)
        )

    def flatten_indices(
        self,
        *,
        features: Mapping[str, Any] | None = None,
        new_fingerprint: str | None = None,
        **storage: Any,
    ) -> Self:
        """Apply `Dataset.flatten_indices` to each split."""
        storage = _without_file_names(storage)
        options = {"features": features, "new_fingerprint": new_fingerprint, **storage}
        return self._derive(lambda split: split.flatten_indices(**options))

    def select_columns(
        self, column_names: str | Iterable[str], new_fingerprint: str | None = None
    ) -> Self:
        """Apply `Dataset.select_columns` to each split."""
        return self._derive(lambda split: split.select_columns(column_names, new_fingerprint))

    def remove_columns(
        self, column_names: str | Iterable[str], new_fingerprint: str | None = None
    ) -> Self:
        """Apply `Dataset.remove_columns` to each split."""
        return self._derive(lambda split: split.remove_columns(column_names, new_fingerprint))

    def rename_column(
        self, original_column_name: str, new_column_name: str, new_fingerprint: str | None = None
    ) -> Self:
        """Apply `Dataset.rename_column` to each split."""
        return self.rename_columns({original_column_name: new_column_name}, new_fingerprint)

    def rename_columns(
        self, column_mapping: Mapping[str, str], new_fingerprint: str | None = None
    ) -> Self:
        """Apply `Dataset.rename_columns` to each split."""
        return self._derive(lambda split: split.rename_columns(column_mapping, new_fingerprint))

    def flatten(self, max_depth: int = 16) -> Self:
        """Apply `Dataset.flatten` to each split. All get the keys of a `Json` column."""
        return self._together(lambda splits: ops.column_edits.flatten(splits, max_depth, None))

    def cast(self, features: Mapping[str, Any], **storage: Any) -> Self:
        """Apply `Dataset.cast` to each split."""
        return self._derive(lambda split: split.cast(features, **_without_file_names(storage)))

    def cast_column(self, column: str, feature: Any, new_fingerprint: str | None = None) -> Self:
        """Apply `Dataset.cast_column` to each split."""
        return self._derive(lambda split: split.cast_column(column, feature, new_fingerprint))

    def class_encode_column(self, column: str, include_nulls: bool = False) -> Self:
        """Apply `Dataset.class_encode_column` to each split. All get the same label names."""
        return self._together(lambda splits: ops.labels.class_encode(splits, column, include_nulls))

    def align_labels_with_mapping(self, label2id: Mapping[str, int], label_column: str) -> Self:
        """Apply `Dataset.align_labels_with_mapping` to each split."""
        return self._derive(lambda split: split.align_labels_with_mapping(label2id, label_column))

    def _together(self, operation: Callable[[list[Subject]], list[Subject]]) -> Self:
        """Apply an operation that sees all the splits, so that they get the same types."""
        splits = self._splits()
        results = operation([split._subject for split in splits.values()])
        pairs = zip(splits.items(), results, strict=True)
        return self._of({name: split._derive(result) for (name, split), result in pairs})


def _without_file_names(storage: Mapping[str, Any]) -> dict[str, Any]:
    """`datasets` takes a file name for each split here. These methods write no named files."""
    ignored = ("cache_file_names", "indices_cache_file_names")
    return {name: value for name, value in storage.items() if name not in ignored}
