"""The methods of `Dataset` that choose and order rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from maponce import _ops as ops
from maponce._api.reading import Readable
from maponce._api.unsupported import accept_storage_arguments


class RowMethods(Readable):
    def select(
        self, indices: Iterable[int], *, new_fingerprint: str | None = None, **storage: Any
    ) -> Self:
        """Return the rows with the given numbers, in the given order. No data is copied.

        >>> Dataset.from_dict({"n": [10, 20, 30]}).select([2, 0])["n"]
        Column([30, 10])

        Args:
            indices: A range, list or array. Numbers may repeat; negative ones count from the end.

        Raises:
            IndexError: A number is out of range.
            TypeError: The values are not integers. For a mask of booleans, use `filter`.
        """
        accept_storage_arguments(storage)
        return self._derive(ops.rows.select(self._subject, indices, new_fingerprint))

    def take(self, n: int) -> Self:
        """Return the first `n` rows, or all if there are fewer."""
        return self._derive(ops.rows.take(self._subject, n))

    def skip(self, n: int) -> Self:
        """Return all but the first `n` rows."""
        return self._derive(ops.rows.skip(self._subject, n))

    def repeat(self, num_times: int) -> Self:
        """Return all the rows, `num_times` over. No data is copied."""
        return self._derive(ops.combining.repeat(self._subject, num_times))

    def shuffle(
        self,
        seed: int | None = None,
        generator: Any = None,
        *,
        new_fingerprint: str | None = None,
        **storage: Any,
    ) -> Self:
        """Return the rows in random order: for a given seed, the order that `datasets` gives.

        >>> Dataset.from_dict({"n": [1, 2, 3]}).shuffle(seed=0)["n"]
        Column([3, 1, 2])

        Args:
            seed: Fixes the order. By default it is drawn from numpy's global generator.
            generator: A `numpy.random.Generator`, in place of `seed`.

        Raises:
            ValueError: Both `seed` and `generator` are given.
        """
        accept_storage_arguments(storage)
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
        """Return the rows in order of the given columns. Equal rows keep their order.

        >>> Dataset.from_dict({"n": [2, None, 3]}).sort("n", reverse=True)["n"]
        Column([3, 2, None])

        Args:
            column_names: A column, or several, of which the first counts most.
            reverse: Whether to descend: once for all the columns, or for each.
            null_placement: Where missing values go: "at_end" or "at_start".

        Raises:
            ValueError: There is no such column, or `reverse` has another length.
            TypeError: The values have no order, as when a `Json` column mixes text and numbers.
        """
        accept_storage_arguments(storage)
        names = ops.column_edits.names_of(column_names)
        return self._derive(
            ops.rows.sort(self._subject, names, reverse, null_placement, new_fingerprint)
        )

    def drop_duplicates(
        self, columns: str | Iterable[str] | None = None, *, new_fingerprint: str | None = None
    ) -> Self:
        """Return the rows that equal no earlier row, in their order. No data is copied.

        >>> Dataset.from_dict({"text": ["a", "b", "a"]}).drop_duplicates()["text"]
        Column(['a', 'b'])

        Values are compared, whatever their type: None equals None, NaN equals NaN, and images and
        sounds are equal if their files have the same content.

        Args:
            columns: The columns to compare. By default all of them.

        Raises:
            ValueError: There is no such column.
        """
        names = None if columns is None else ops.column_edits.names_of(columns)
        return self._derive(ops.rows.drop_duplicates(self._subject, names, new_fingerprint))

    def shard(self, num_shards: int, index: int, contiguous: bool = True, **storage: Any) -> Self:
        """Return one of `num_shards` nearly equal parts.

        Args:
            num_shards: The number of parts.
            index: Which part, from 0.
            contiguous: False to take every `num_shards`-th row, instead of one stretch.

        Raises:
            ValueError: There is no part `index`.
        """
        accept_storage_arguments(storage)
        return self._derive(ops.rows.shard(self._subject, num_shards, index, contiguous))

    def add_item(self, item: dict[str, Any], new_fingerprint: str | None = None) -> Self:
        """Return the rows, followed by `item`.

        A column is widened for a value, as from int to float. Failing that, the value is cast.

        Raises:
            ValueError: A value does not fit its column's type.
        """
        return self._derive(ops.combining.add_item(self._subject, item, new_fingerprint))

    def batch(
        self,
        batch_size: int | None = None,
        by_column: str | Sequence[str] | None = None,
        drop_last_batch: bool = False,
        num_proc: int | None = None,
        new_fingerprint: str | None = None,
    ) -> Self:
        """Group consecutive rows. Each group becomes one row of lists.

        Args:
            batch_size: The rows in a group.
            by_column: Make a group of each stretch of rows that agree in these columns.
            drop_last_batch: Leave out a last group that is short.

        Raises:
            ValueError: Neither `batch_size` nor `by_column` is given.
        """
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
        """Store the rows anew in their present order, which makes a shuffled view quick to read.

        Args:
            features: Also cast the columns to these types.
        """
        accept_storage_arguments(storage)
        subject = self._subject if features is None else ops.rewriting.cast(self._subject, features)
        return self._derive(ops.rewriting.flatten_indices(subject, new_fingerprint))
