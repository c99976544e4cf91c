"""Whether decoded cells have been changed in place, found without encoding them again."""

import ctypes
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any

from maponce._arrow.features import Feature
from maponce._arrow.traits import item_feature


class Snapshot:
    """Which objects stand in the lists and dicts of a column that has no `Json` or media in it.

    All else in such a column is immutable, so the same objects mean the same values.
    """

    def __init__(self, cells: list[Any], feature: Feature) -> None:
        self._lists: list[list[Any]] = []
        self._dicts: list[dict[str, Any]] = []
        self._find_containers(cells, feature)
        self._sizes, self._members = self._look()  # held, so that no address is used again

    def still_holds(self) -> bool:
        sizes, members = self._look()
        return sizes == self._sizes and same_objects(members, self._members)

    def _find_containers(self, cells: list[Any], feature: Feature) -> None:
        present = [cell for cell in cells if cell is not None]
        if isinstance(feature, dict):
            self._dicts += present
            for key, inner in feature.items():
                if _is_container(inner):
                    self._find_containers([cell[key] for cell in present], inner)
        elif (item := item_feature(feature)) is not None:
            self._lists += present
            if _is_container(item):
                self._find_containers(reduce(iadd, present, []), item)

    def _look(self) -> tuple[list[int], tuple[Any, ...]]:
        members: list[Any] = reduce(iadd, self._lists, [])
        members += chain.from_iterable(chain(self._dicts, map(dict.values, self._dicts)))
        return [*map(len, self._lists), *map(len, self._dicts)], tuple(members)


def same_objects(these: Sequence[Any], those: Sequence[Any]) -> bool:
    """`==` would take 1 for 1.0, and `is` on each pair costs ten times as much."""
    return _addresses(tuple(these)) == _addresses(tuple(those))


def _is_container(feature: Feature) -> bool:
    return isinstance(feature, dict) or item_feature(feature) is not None


def _addresses(members: tuple[Any, ...]) -> bytes:
    """The `id` of each member: in CPython, a tuple is a header followed by just these."""
    return ctypes.string_at(id(members) + tuple.__basicsize__, len(members) * tuple.__itemsize__)
