"""The row that a mapped function receives, and the loop that calls it."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, TypeVar

DELETED: Any = object()  # stands among a row's edits for a column that it has lost
OWN_ROW, SPREAD = object(), object()  # stand among the results of `call_each`


class Row:
    """One row of a window, with the function's own assignments on top.

    `window[name]` decodes a column, and keeps it in the dict `window.cells`. A row that is assigned
    to puts its edits into the list `window.edits`, at its index. A subclass provides `_delete`.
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
            every = self._window.edits
            every += [None] * (self._index + 1 - len(every))
            self._edits = every[self._index] = {}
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


def call_each(
    function: Callable[..., Any],
    arguments: Sequence[Iterable[Any]],
    results: list[Any],
    columns: dict[str, list[Any]] | None,
    stop: Sized,
    takes_edits: bool = False,
) -> None:
    """Call a function as `map` would, and append each result before the next call.

    It ends early once `stop` is no longer empty: a look at the clock would cost as much as a light
    function. A dict is copied, since the function may fill the same one for the next row.

    Given an empty dict for `columns`, the usual results are not kept, as thousands of small objects
    would push the function out of the processor's cache. `OWN_ROW` stands for a row that was given
    back. `SPREAD` stands for each of the first results that are dicts with the same names in the
    same order: their values go to `columns`, where further cells may follow.

    `takes_edits` allows a row that is given back to count as if its edits had been returned and not
    made. The extension does so for a row that nothing else holds, which Python cannot tell.
    """
    for given in zip(*arguments, strict=False):
        result = function(*given)
        if columns is not None and _continues(results, columns, result):
            for name, value in result.items():
                columns.setdefault(name, []).append(value)
            result = SPREAD
        elif columns is not None and result is given[0] and isinstance(result, Row):
            result = OWN_ROW
        results.append(result.copy() if type(result) is dict else result)
        if stop:
            return


def _continues(results: list[Any], columns: dict[str, list[Any]], result: Any) -> bool:
    if type(result) is not dict or {*map(type, result)} != {str}:
        return False
    return not results or (results[-1] is SPREAD and list(result) == list(columns))
