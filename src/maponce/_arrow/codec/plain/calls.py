"""The row that a mapped function receives, and the loop that calls it."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, TypeVar

DELETED: Any = object()  # stands among a row's edits for a column that it has lost


class Row:
    """One row of a window, with the function's own assignments on top.

    `window[name]` decodes a column, and keeps it in the dict `window.cells`. A row that is assigned
    to puts its edits into `window.edits`, under its index. A subclass provides `_delete`.
    """

    __slots__ = ("_cells", "_edits", "_index", "_window")

    _window: Any
    _cells: dict[str, Any]
    _index: int
    _edits: dict[str, Any] | None
    _delete: Callable[..., None]

    def __getitem__(self, name: str) -> Any:
        if self._edits is not None and name in self._edits:
            if (value := self._edits[name]) is DELETED:
                raise KeyError(name)
            return value
        column = self._cells[name] if name in self._cells else self._window[name]
        return column[self._index]

    def __setitem__(self, name: str, value: Any) -> None:
        if self._edits is None:
            self._edits = self._window.edits[self._index] = {}
        self._edits[name] = value

    def __delitem__(self, name: str) -> None:
        self._delete(name)


_Row = TypeVar("_Row", bound=Row)


def make_rows(kind: type[_Row], window: Any, count: int) -> Iterator[_Row]:
    """Yield the first `count` rows of a window."""
    for index in range(count):
        row = kind()
        row._window, row._cells, row._index, row._edits = window, window.cells, index, None
        yield row


def edits_of_own_rows(
    values: list[Any], kind: type[Row], window: Any
) -> list[dict[str, Any]] | None:
    """Return the edits of each, if these are the window's own rows in order, and no copies."""
    for index, row in enumerate(values):
        if type(row) is not kind or row._window is not window:
            return None
        if row._index != index or row._edits is not window.edits.get(index):
            return None
    return [row._edits or {} for row in values]


def call_each(
    function: Callable[..., Any],
    arguments: Sequence[Iterable[Any]],
    results: list[Any],
    stop: Sized,
) -> None:
    """Call a function as `map` would, and append each result before the next call.

    It ends early once `stop` is no longer empty: a look at the clock would cost as much as a light
    function. A dict is copied, since the function may fill the same one for the next row.
    """
    for given in zip(*arguments, strict=False):
        result = function(*given)
        results.append(result.copy() if type(result) is dict else result)
        if stop:
            return
