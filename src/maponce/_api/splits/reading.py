"""A dict of splits, and the ways to read it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from textwrap import indent
from typing import Any, Self, TypeVar

from maponce._api import display
from maponce._api.column import TableData
from maponce._api.reading import Readable
from maponce._messages import printable

D = TypeVar("D", bound=Readable)
T = TypeVar("T")


class ReadableSplits(dict[str, D]):
    def __missing__(self, key: object) -> D:
        raise KeyError(f"there is no split {key!r}: choose one of {list(self)} first")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        """As for a `Dataset`, there is nothing to close."""

    @property
    def cache_files(self) -> dict[str, list[dict[str, str]]]:
        """The files that each split reads from."""
        return self._each(lambda split: split.cache_files)

    @property
    def column_names(self) -> dict[str, list[str]]:
        """The names of each split's columns."""
        return self._each(lambda split: split.column_names)

    @property
    def data(self) -> dict[str, TableData]:
        """Each split's rows in Arrow."""
        return self._each(lambda split: split.data)

    @property
    def num_columns(self) -> dict[str, int]:
        """The number of columns in each split."""
        return self._each(lambda split: split.num_columns)

    @property
    def num_rows(self) -> dict[str, int]:
        """The number of rows in each split."""
        return self._each(lambda split: split.num_rows)

    @property
    def shape(self) -> dict[str, tuple[int, int]]:
        """The numbers of rows and of columns in each split."""
        return self._each(lambda split: split.shape)

    def unique(self, column: str) -> dict[str, list[Any]]:
        """Apply `Dataset.unique` to each split."""
        return self._each(lambda split: split.unique(column))

    def set_format(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> None:
        """Apply `Dataset.set_format` to each split."""
        self._each(
            lambda split: split.set_format(type, columns, output_all_columns, **format_kwargs)
        )

    def set_transform(
        self,
        transform: Callable[[Any], Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> None:
        """Apply `Dataset.set_transform` to each split."""
        self._each(lambda split: split.set_transform(transform, columns, output_all_columns))

    def reset_format(self) -> None:
        """Apply `Dataset.reset_format` to each split."""
        self.set_format()

    def with_format(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Self:
        """Apply `Dataset.with_format` to each split."""
        return self._derive(
            lambda split: split.with_format(type, columns, output_all_columns, **format_kwargs)
        )

    def with_transform(
        self,
        transform: Callable[[Any], Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> Self:
        """Apply `Dataset.with_transform` to each split."""
        return self._derive(
            lambda split: split.with_transform(transform, columns, output_all_columns)
        )

    @contextlib.contextmanager
    def formatted_as(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Iterator[None]:
        """Apply `Dataset.formatted_as` to each split."""
        with contextlib.ExitStack() as stack:
            for split in self._splits().values():
                stack.enter_context(
                    split.formatted_as(type, columns, output_all_columns, **format_kwargs)
                )
            yield

    def __repr__(self) -> str:
        splits = "\n".join(f"{printable(str(name))}: {split!r}" for name, split in self.items())
        return f"DatasetDict({{\n{indent(splits, '    ')}\n}})"

    def _repr_html_(self) -> str:
        return "".join(
            display.preview(split._table, name) for name, split in self._splits().items()
        )

    def _splits(self) -> dict[str, D]:
        for name, split in self.items():
            if not isinstance(split, Readable):
                raise TypeError(
                    f"the split {name!r} is a {type(split).__module__}.{type(split).__name__}, "
                    "not a maponce Dataset. One from `datasets` converts with maponce.from_hf()"
                )
        return {str(name): split for name, split in self.items()}

    def _each(self, action: Callable[[D], T]) -> dict[str, T]:
        return {name: action(split) for name, split in self._splits().items()}

    def _derive(self, action: Callable[[D], D]) -> Self:
        return self._of(self._each(action))

    @classmethod
    def _of(cls, splits: Mapping[str, D]) -> Self:
        made = cls.__new__(cls)  # a subclass's constructor may take other arguments
        made.update(splits)
        return made


def for_split(value: Any, name: str) -> Any:
    """One split's value of an argument that is given once for all, or as a dict by split."""
    return value.get(name) if isinstance(value, Mapping) else value
