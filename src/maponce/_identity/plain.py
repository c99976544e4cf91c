"""The bulk path: containers of plain data are hashed with no Python call per item."""

import marshal
import os
from collections.abc import Collection
from itertools import chain, islice
from typing import Any

from maponce._digest import Hash

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_CONTAINERS = frozenset({list, tuple, dict})
_PLAIN = SCALARS | _CONTAINERS
_TEXT = frozenset({str})
# Format 2 is the last that records neither sharing nor interning, which equal values differ in.
_FORMAT = 2
# Each slice is gone over several times, so it should stay in the processor's cache.
_SLICE = 2048
_DEPTH = 4
# Shared and cyclic containers multiply when flattened. Past this factor they are walked instead.
_GROWTH = 64
# A longer list of strings is a vocabulary or a column, unless it starts with the name of a file.
_FEW = 1024


def encode(scalar: Any) -> bytes:
    return marshal.dumps(scalar, _FORMAT)


def plain_digest(items: Collection[Any], strings: set[str]) -> bytes | None:
    """Hash items in order, or give None if any is more than scalars in lists, tuples and dicts.

    `strings` receives the strings among them, if they may name input files.
    """
    state, remaining = Hash(), iter(items)
    found = strings if _may_name_files(items) else None
    while part := list(islice(remaining, _SLICE)):
        kinds = set(map(type, part))
        if not _is_plain(part, kinds, found):
            return None
        state.update(_encode_texts(part) if kinds == _TEXT else encode(part))
    return state.digest()


def sorted_if_plain(members: Collection[Any]) -> list[Any] | None:
    """The members of a set in an order that no hash seed affects."""
    kinds = set(map(type, members))
    if len(kinds) == 1 and kinds <= {str, int, bytes}:
        return sorted(members)
    return sorted(members, key=encode) if _is_plain(members, kinds, None) else None


def is_flat(container: Any) -> bool:
    """Whether it is a built-in container from which only immutable things can be read."""
    if type(container) not in (dict, list, set):
        return False
    items = container.values() if type(container) is dict else ()
    return SCALARS.issuperset(map(type, chain(container, items)))


def _may_name_files(items: Collection[Any]) -> bool:
    if len(items) <= _FEW:
        return True
    first = next(iter(items))
    return type(first) is str and ("." in first or os.sep in first) and os.path.isfile(first)


def _encode_texts(texts: list[str]) -> bytes:
    """Five times quicker than marshal, which encodes each string on its own."""
    joined = "\0".join(texts)
    return encode(joined if joined.count("\0") == len(texts) - 1 else texts)


def _is_plain(level: Collection[Any], kinds: set[type], strings: set[str] | None) -> bool:
    """The check is needed because marshal would take any buffer for `bytes`."""
    budget = _GROWTH * (len(level) + _GROWTH)
    for _ in range(_DEPTH):
        if not kinds <= _PLAIN:
            return False
        if strings is not None and str in kinds and _may_name_files(level):
            strings.update(item for item in level if type(item) is str)
        if kinds <= SCALARS:
            return True
        if not kinds <= _CONTAINERS:
            level = [item for item in level if type(item) in _CONTAINERS]
        budget -= sum(map(len, level))
        if budget < 0:
            return False
        values = [item.values() for item in level if type(item) is dict] if dict in kinds else []
        level = list(chain.from_iterable(chain(level, values)))
        kinds = set(map(type, level))
    return False
