"""The methods of `Dataset` that choose, order and retype rows and columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from maponce import _ops as ops
from maponce._api.dataset_dict import DatasetDict
from maponce._api.reading import Readable

# These tell `datasets` where to put intermediate files. They have no effect on rows, or here.
_STORAGE_OPTIONS = frozenset({
    "batch_size", "cache_file_name", "disable_nullable", "indices_cache_file_name",
    "keep_in_memory", "load_from_cache_file", "num_proc", "test_indices_cache_file_name",
    "train_indices_cache_file_name", "writer_batch_size",
})  # fmt: skip


class Reshapable(Readable):
    def select(
        self, indices: Iterable[int], *, new_fingerprint: str | None = None, **storage: Any
    ) -> Self:
        """The given rows, in the given order."""
        _accept(storage)
        return self._derive(ops.rows.select(self._subject, indices, new_fingerprint))

    def take(self, n: int) -> Self:
        """The first `n` rows."""
        return self._derive(ops.rows.take(self._subject, n))

    def skip(self, n: int) -> Self:
        """All but the first `n` rows."""
        return self._derive(ops.rows.skip(self._subject, n))

    def repeat(self, num_times: int) -> Self:
        """All the rows, this many times over."""
        return self._derive(ops.combining.repeat(self._subject, num_times))

    def shuffle(
        self,
        seed: int | None = None,
        generator: Any = None,
        *,
        new_fingerprint: str | None = None,
        **storage: Any,
    ) -> Self:
        """The rows in random order: for a given seed, the order that `datasets` gives."""
        _accept(storage)
        return self._derive(ops.rows.shuffle(self._subject, seed, generator, new_fingerprint))

    def sort(
        self,
        column_names: str | Sequence[str],
        reverse: bool | Sequence[bool] = False,
        null_placement: str = "at_end",
        *,
        new_fingerprint: str | None = None,
        **storage: Any,
    ) -> Self:
        """The rows in order of the given columns. Equal rows keep their order."""
        _accept(storage)
        names = ops.column_edits.names_of(column_names)
        return self._derive(
            ops.rows.sort(self._subject, names, reverse, null_placement, new_fingerprint)
        )

    def shard(self, num_shards: int, index: int, contiguous: bool = True, **storage: Any) -> Self:
        """One of `num_shards` nearly equal parts."""
        _accept(storage)
        return self._derive(ops.rows.shard(self._subject, num_shards, index, contiguous))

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
    ) -> DatasetDict:
        """Split the rows by share or by count: for a given seed, as `datasets` does."""
        _accept(storage)
        train, test = ops.splitting.split_rows(
            self._table, test_size, train_size, shuffle, stratify_by_column, seed, generator
        )
        parts = {"train": (train, train_new_fingerprint), "test": (test, test_new_fingerprint)}
        splits: Any = (
            (
                name,
                self._derive(
                    ops.rows.view(self._subject, chosen, "train_test_split", name, fingerprint)
                ),
            )
            for name, (chosen, fingerprint) in parts.items()
        )
        return DatasetDict(splits)

    def add_item(self, item: dict[str, Any], new_fingerprint: str | None = None) -> Self:
        """The rows, and one more."""
        return self._derive(ops.combining.add_item(self._subject, item, new_fingerprint))

    def batch(
        self,
        batch_size: int | None = None,
        by_column: str | Sequence[str] | None = None,
        drop_last_batch: bool = False,
        num_proc: int | None = None,
        new_fingerprint: str | None = None,
    ) -> Self:
        """One row of lists for each batch, or for each stretch of equal `by_column` values."""
        by = ops.column_edits.names_of(by_column)
        return self._derive(
            ops.rewriting.batch(self._subject, batch_size, by, drop_last_batch, new_fingerprint)
        )

    def flatten_indices(
        self,
        *,
        features: Mapping[str, Any] | None = None,
        new_fingerprint: str | None = None,
        **storage: Any,
    ) -> Self:
        """The same rows, stored anew in the order of this view."""
        _accept(storage)
        subject = self._subject if features is None else ops.rewriting.cast(self._subject, features)
        return self._derive(ops.rewriting.flatten_indices(subject, new_fingerprint))

    def select_columns(
        self, column_names: str | Iterable[str], new_fingerprint: str | None = None
    ) -> Self:
        """The given columns, in the given order."""
        return self._derive(ops.column_edits.select(self._subject, column_names, new_fingerprint))

    def remove_columns(
        self, column_names: str | Iterable[str], new_fingerprint: str | None = None
    ) -> Self:
        """All but the given columns."""
        return self._derive(ops.column_edits.remove(self._subject, column_names, new_fingerprint))

    def rename_column(
        self, original_column_name: str, new_column_name: str, new_fingerprint: str | None = None
    ) -> Self:
        """One column under a new name."""
        return self.rename_columns({original_column_name: new_column_name}, new_fingerprint)

    def rename_columns(
        self, column_mapping: Mapping[str, str], new_fingerprint: str | None = None
    ) -> Self:
        """Columns under new names, given as `{old: new}`."""
        return self._derive(ops.column_edits.rename(self._subject, column_mapping, new_fingerprint))

    def add_column(
        self, name: str, column: Any, new_fingerprint: str | None = None, feature: Any = None
    ) -> Self:
        """The columns, and one more from a list or an array."""
        return self._derive(
            ops.column_edits.add(self._subject, name, column, feature, new_fingerprint)
        )

    def flatten(self, new_fingerprint: str | None = None, max_depth: int = 16) -> Self:
        """Each field of a struct as a column named `struct.field`."""
        return self._derive(ops.column_edits.flatten(self._subject, max_depth, new_fingerprint))

    def cast(self, features: Mapping[str, Any], **storage: Any) -> Self:
        """The columns in the given types and order."""
        _accept(storage)
        return self._derive(ops.rewriting.cast(self._subject, features))

    def cast_column(self, column: str, feature: Any, new_fingerprint: str | None = None) -> Self:
        """One column in another type."""
        self._table.require([column], "cast_column")
        return self._derive(
            ops.rewriting.cast(self._subject, self.features | {column: feature}, new_fingerprint)
        )

    def class_encode_column(self, column: str, include_nulls: bool = False) -> Self:
        """A column as a `ClassLabel`, whose names are its sorted distinct values."""
        return self._derive(ops.rewriting.class_encode(self._subject, column, include_nulls))

    def align_labels_with_mapping(self, label2id: Mapping[str, int], label_column: str) -> Self:
        """A label column renumbered to match a model's `label2id`, without regard to case."""
        return self._derive(ops.rewriting.align_labels(self._subject, label2id, label_column))


def _accept(storage: Mapping[str, Any]) -> None:
    if unknown := storage.keys() - _STORAGE_OPTIONS:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
