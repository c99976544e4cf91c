"""What a mapped function receives: a row or a batch that decodes a column when it is first read.

These are not dicts, since `{**row}` and `json.dumps` bypass the hooks of a dict subclass, and
every read has to be seen: what was read decides what may be reused.
"""

import copy
from collections.abc import Container, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, Self

import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.decode import decode
from maponce._arrow.features import Feature
from maponce._arrow.media import snapshot
from maponce._arrow.traits import holds_media
from maponce._engine.spec import Rows
from maponce._view.table import Table

DELETED = codec.DELETED
_DECODED_MEDIA_BYTES = 1 << 20  # a small photo, or 16 s of speech


class MediaCells:
    """A column of images or sounds, of which only the cells that are read get decoded."""

    def __init__(self, column: pa.ChunkedArray, feature: Feature) -> None:
        self._column, self._feature = column, feature
        self._decoded: dict[int, tuple[Any, object]] = {}

    @property
    def weight(self) -> int:
        return len(self._decoded) * _DECODED_MEDIA_BYTES

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: int) -> Any:
        if index not in self._decoded:
            (value,) = decode(self._column.slice(index, 1), self._feature)
            self._decoded[index] = value, snapshot(value)
        return self._decoded[index][0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def stored(self, index: int) -> Any:
        """Return the cell undecoded, as bytes and a path."""
        return decode(self._column.slice(index, 1), self._feature, media=False)[0]

    def current(self, index: int) -> Any:
        """Return the decoded cell if it was changed in place, and otherwise the stored one."""
        value, before = self._decoded.get(index, (None, None))
        return value if before is not None and snapshot(value) != before else self.stored(index)

    def is_decoded_from(self, index: int, value: Any) -> bool:
        return index in self._decoded and self._decoded[index][0] is value


class Window:
    """The rows that are decoded together, and a record of what the function did with them.

    The table is private, so that no column can be read unrecorded: `array` adds the column to
    `arrays`, and any question about which columns exist sets `saw_whole_row`.
    A `watched` column is compared with its input afterwards, to notice changes in place.
    """

    def __init__(self, table: Table, rows: Rows, watched: Container[str] = ()) -> None:
        self._columns, self.rows, self.watched = table.columns, rows, watched
        self.cells: dict[str, Any] = {}  # the columns that have been decoded
        self._arrays: dict[str, pa.ChunkedArray] = {}
        self.arrays = MappingProxyType(self._arrays)  # the columns that have been read
        self.saw_whole_row = False
        self.edits: list[dict[str, Any] | None] = []  # up to the last row that has any
        self.has_deletions = False
        self.is_undecodable = False  # some cell is, and not always that of the row being called
        self.lists: dict[str, list[Any]] = {}  # copies of `cells` that a batch may change

    def array(self, name: str) -> pa.ChunkedArray:
        if name not in self.arrays:
            self._arrays[name] = self._columns[name].read(self.rows)
        return self.arrays[name]

    def has(self, name: str) -> bool:
        """Whether the column exists. If it does, it counts as read: the answer depends on it."""
        return name in self._columns and self.array(name) is not None

    def names(self) -> list[str]:
        self.saw_whole_row = True
        return list(self._columns)

    def edits_of(self, index: int) -> dict[str, Any] | None:
        """What the function has assigned to a row, or deleted from it. A batch is row 0."""
        return self.edits[index] if index < len(self.edits) else None

    def media_bytes(self) -> int:
        """About how much the images and sounds that have been decoded take."""
        return sum(cells.weight for cells in self.cells.values() if isinstance(cells, MediaCells))

    def __getitem__(self, name: str) -> Any:
        if name in self.cells:
            return self.cells[name]
        if not self.has(name):
            self.saw_whole_row = True
            raise KeyError(name)
        feature = self._columns[name].feature
        make = MediaCells if holds_media(feature) else decode
        try:
            self.cells[name] = make(self.array(name), feature)
        except Exception:
            self.is_undecodable = True
            raise
        return self.cells[name]


class Lazy(codec.Row, MutableMapping[str, Any]):
    """A window's columns, with the function's own changes on top."""

    __slots__ = ()

    _window: Window

    def _delete(self, name: str) -> None:
        if (self._edits or {}).get(name) is DELETED:
            raise KeyError(name)
        if not self._window.has(name) and name not in (self._edits or ()):
            self._window.saw_whole_row = True
            raise KeyError(name)
        self._window.has_deletions = True
        self[name] = DELETED

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def copy(self) -> Self:
        twin = type(self)()
        twin._window, twin._cells, twin._index = self._window, self._cells, self._index
        twin._edits = dict(self._edits or {})
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.copy()
        twin.update(copy.deepcopy(dict(self), memo))
        return twin

    def __or__(self, other: Mapping[str, Any]) -> Self:
        merged = self.copy()
        merged.update(other)
        return merged

    def __ror__(self, other: Mapping[str, Any]) -> Self:
        merged = self.copy()
        merged.update({name: value for name, value in other.items() if name not in self})
        return merged

    def __ior__(self, other: Mapping[str, Any]) -> Self:
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _names(self) -> list[str]:
        edits = self._edits or {}
        names = dict.fromkeys([*self._window.names(), *edits])
        return [name for name in names if edits.get(name) is not DELETED]


class LazyRow(Lazy):
    __slots__ = ()


class LazyBatch(Lazy):
    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        if self._edits is not None and name in self._edits:
            return super().__getitem__(name)
        lists = self._window.lists
        if name not in lists:
            lists[name] = list(self._window[name])
        return lists[name]


def views_of(window: Window, kind: type[Lazy], count: int) -> Iterator[Lazy]:
    return codec.make_rows(kind, window, count)


def edits_if_view(value: object, window: Window, index: int) -> Mapping[str, Any] | None:
    """The changes that a value holds, if it is this row or batch of the window, or a copy of it."""
    if value is codec.OWN_ROW:
        return window.edits_of(index) or {}
    if type(value) is LazyRow or type(value) is LazyBatch:
        return value._edits or {} if value._window is window and value._index == index else None
    return None
