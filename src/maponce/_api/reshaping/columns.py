"""The methods of `Dataset` that choose, name and retype columns."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from maponce import _ops as ops
from maponce._api.reading import Readable
from maponce._api.unsupported import accept_storage_arguments


class ColumnMethods(Readable):
    def select_columns(
        self, column_names: str | Iterable[str], new_fingerprint: str | None = None
    ) -> Self:
        """Return the given columns, in the given order. No data is copied.

        >>> Dataset.from_dict({"a": [1], "b": [2], "c": [3]}).select_columns(["c", "a"])[0]
        {'c': 3, 'a': 1}

        Raises:
            ValueError: There is no such column.
        """
        return self._derive(ops.column_edits.select(self._subject, column_names, new_fingerprint))

    def remove_columns(
        self, column_names: str | Iterable[str], new_fingerprint: str | None = None
    ) -> Self:
        """Return all but the given columns. No data is copied.

        >>> Dataset.from_dict({"a": [1], "b": [2]}).remove_columns("a")[0]
        {'b': 2}

        Raises:
            ValueError: There is no such column.
        """
        return self._derive(ops.column_edits.remove(self._subject, column_names, new_fingerprint))

    def rename_column(
        self, original_column_name: str, new_column_name: str, new_fingerprint: str | None = None
    ) -> Self:
        """Return the dataset with one column under a new name.

        >>> Dataset.from_dict({"label": [1]}).rename_column("label", "labels")[0]
        {'labels': 1}

        Raises:
            ValueError: There is no such column, or the new name is empty or taken.
        """
        return self.rename_columns({original_column_name: new_column_name}, new_fingerprint)

    def rename_columns(
        self, column_mapping: Mapping[str, str], new_fingerprint: str | None = None
    ) -> Self:
        """Return the dataset with columns under new names, given as `{old: new}`.

        Raises:
            ValueError: There is no such column, or a new name is empty or taken.
        """
        return self._derive(ops.column_edits.rename(self._subject, column_mapping, new_fingerprint))

    def add_column(
        self, name: str, column: Any, new_fingerprint: str | None = None, feature: Any = None
    ) -> Self:
        """Return the dataset with one more column.

        >>> Dataset.from_dict({"text": ["a", "b"]}).add_column("id", [0, 1])[1]
        {'text': 'b', 'id': 1}

        Args:
            name: The new column's name.
            column: A list or an array, with a value for each row.
            feature: Its type. By default it is inferred from the values.

        Raises:
            ValueError: The name is taken, or the number of values is not the number of rows.
        """
        return self._derive(
            ops.column_edits.add(self._subject, name, column, feature, new_fingerprint)
        )

    def flatten(self, new_fingerprint: str | None = None, max_depth: int = 16) -> Self:
        """Turn each field of a struct into a column `struct.field`, down to `max_depth` levels.

        A `Json` column of dicts gives a column for each key, with None where a row lacks it.

        Raises:
            ValueError: Two columns would get one name.
        """
        return self._derive(*ops.column_edits.flatten([self._subject], max_depth, new_fingerprint))

    def cast(self, features: Mapping[str, Any], **storage: Any) -> Self:
        """Return the columns in the types and the order of `features`.

        A label keeps its name: if the new `ClassLabel` gives that another number, it is renumbered.

        Raises:
            ValueError: `features` names other columns, or a value does not fit its new type.
        """
        accept_storage_arguments(storage)
        return self._derive(ops.rewriting.cast(self._subject, features))

    def cast_column(self, column: str, feature: Any, new_fingerprint: str | None = None) -> Self:
        """Return the dataset with one column in another type.

        >>> Dataset.from_dict({"n": [1, 2]}).cast_column("n", Value("float32"))["n"]
        Column([1.0, 2.0])

        Raises:
            ValueError: There is no such column, or a value does not fit the new type.
        """
        self._table.require([column], "cast_column")
        return self._derive(
            ops.rewriting.cast(self._subject, self.features | {column: feature}, new_fingerprint)
        )

    def class_encode_column(self, column: str, include_nulls: bool = False) -> Self:
        """Turn a column into a `ClassLabel`, whose names are its sorted distinct values.

        >>> ds = Dataset.from_dict({"pet": ["dog", "cat"]}).class_encode_column("pet")
        >>> ds["pet"], ds.features["pet"].names
        (Column([1, 0]), ['cat', 'dog'])

        Args:
            column: A column of plain values, such as text or integers.
            include_nulls: Make a class of the missing values too.

        Raises:
            ValueError: There is no such column, or its type is not a `Value`.
        """
        return self._derive(*ops.labels.class_encode([self._subject], column, include_nulls))

    def align_labels_with_mapping(self, label2id: Mapping[str, int], label_column: str) -> Self:
        """Renumber a label column to match a model's `label2id`. Case is ignored in the names.

        Raises:
            ValueError: The column holds no `ClassLabel`, or `label2id` lacks one of its labels.
        """
        return self._derive(ops.labels.align(self._subject, label2id, label_column))
