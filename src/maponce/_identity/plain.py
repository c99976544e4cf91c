"""The bulk path: containers of plain data are hashed with no Python call per item."""

import marshal
from collections.abc import Collection
from itertools import chain
from typing import Any

from maponce._digest import Hash

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_CONTAINERS = frozenset({list, tuple, dict})
# Format 2 is the last that records neither sharing nor interning, which equal values differ in.
_FORMAT = 2
_SLICE = 1 << 15
_DEPTH = 4
# Shared and cyclic containers multiply when flattened. Past this factor they are walked instead.
_GROWTH = 64
# A longer list of strings is a vocabulary or a column, not the names of a few input files.
_FEW = 1024


def encode(scalar: Any) -> bytes:
    return marshal.dumps(scalar, _FORMAT)


def plain_digest(items: Collection[Any], strings: set[str] | None = None) -> bytes | None:
    """Hash items in order, or give None if any is more than scalars in lists, tuples and dicts."""
    sequence = items if type(items) in (list, tuple) else list(items)
    assert isinstance(sequence, list | tuple)
    state = Hash()
    for start in range(0, len(sequence), _SLICE):
        part = sequence[start : start + _SLICE]
        if not is_plain(part, strings if len(sequence) <= _FEW else None):
            return None
        state.update(encode(part))
    return state.digest()


def is_plain(level: Collection[Any], strings: set[str] | None = None) -> bool:
    """The check is needed because marshal would take any buffer for `bytes`."""
    budget = _GROWTH * (len(level) + _GROWTH)
    for _ in range(_DEPTH):
        kinds = set(map(type, level))
        if strings is not None and str in kinds and len(level) <= _FEW:
            strings.update(item for item in level if type(item) is str)
        if kinds <= SCALARS:
            return True
        if not kinds - SCALARS <= _CONTAINERS:
            return False
        if not kinds <= _CONTAINERS:
            level = [item for item in level if type(item) in _CONTAINERS]
        budget -= sum(map(len, level))
        if budget < 0:
            return False
        values = [item.values() for item in level if type(item) is dict] if dict in kinds else []
        level = list(chain.from_iterable(chain(level, values)))
    return False


def sorted_if_plain(members: Collection[Any]) -> list[Any] | None:
    """The members of a set in an order that no hash seed affects."""
    kinds = set(map(type, members))
    if len(kinds) == 1 and kinds <= {str, int, bytes}:
        return sorted(members)
    return sorted(members, key=encode) if is_plain(members) else None
