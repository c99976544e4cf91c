"""Hash containers of plain data, such as a vocabulary, with no Python call per item."""

import marshal
import os
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import field
from itertools import chain, islice
from numbers import Number
from typing import Any

from maponce._digest import Hash
from maponce._frozen import mutable
from maponce._identity.inspect.objects import ABSENT

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_CONTAINERS = frozenset({list, tuple, dict})
_PLAIN = SCALARS | _CONTAINERS
_TEXT = frozenset({str})
# Later formats of marshal record sharing and interning, in which equal values can differ.
_FORMAT = 2
# Each slice is gone over several times, so it should stay in the processor's cache.
_SLICE = 2048
_DEPTH = 4
# Shared and cyclic containers multiply when flattened. Past this factor they are walked instead.
_GROWTH = 64
_FEW = 1024
_ENDS = 8


@mutable
class Strings:
    """The strings that were met while hashing, kept because they may name input files."""

    few: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)  # in long lists, so they are looked at last

    def bucket_for(self, items: Collection[Any]) -> set[str] | None:
        """Return the set that should collect the strings among these items, if any should.

        A long list is taken for a vocabulary or a column, unless one of its ends names a file.
        """
        if len(items) <= _FEW:
            return self.few
        ends = [*islice(items, _ENDS), *(items[-_ENDS:] if type(items) is list else ())]
        return self.listed if any(map(_names_a_file, ends)) else None


def _names_a_file(item: object) -> bool:
    """Whether it is a path, or a record with one, as in the index of weights left on disk."""
    texts = islice(item.values(), _ENDS) if type(item) is dict else [item]
    paths = (text for text in texts if type(text) is str and ("." in text or os.sep in text))
    return any(map(os.path.isfile, paths))


def encode(scalar: Any) -> bytes:
    return marshal.dumps(scalar, _FORMAT)


def plain_digest(items: Collection[Any], strings: Strings) -> bytes | None:
    """Hash items in order. Return None unless all are scalars, or plain containers of scalars."""
    state, remaining = Hash(), iter(items)
    bucket = strings.bucket_for(items)
    found = None if bucket is None else strings
    while part := list(islice(remaining, _SLICE)):
        kinds = set(map(type, part))
        if not _is_plain(part, kinds, found):
            return None
        if bucket is strings.listed and kinds == _TEXT:
            strings.listed.update(part)
        state.update(_encode_texts(part) if kinds == _TEXT else encode(part))
    return state.digest()


def sorted_if_plain(members: Collection[Any]) -> list[Any] | None:
    """Put a set in an order that no hash seed affects. Return None if it is not plain data."""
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


def holds_numbers(value: Any, depth: int = _DEPTH) -> bool:
    """Whether it is a number, or built-in containers of numbers, or not yet assigned."""
    kind = type(value)
    if depth and (kind in (dict, Counter, defaultdict) or (kind is list and value)):
        items = value if kind is list else value.values()
        return all(holds_numbers(item, depth - 1) for item in items)
    return value is ABSENT or issubclass(kind, Number)


def _encode_texts(texts: list[str]) -> bytes:
    """Encode strings as one, which is five times quicker than marshalling each on its own."""
    joined = "\0".join(texts)
    return encode(joined if joined.count("\0") == len(texts) - 1 else texts)


def _is_plain(level: Collection[Any], kinds: set[type], strings: Strings | None) -> bool:
    """Check level by level that these are plain data, and collect their strings on the way.

    marshal cannot be left to decide, since it would take any buffer for `bytes`.
    """
    budget = _GROWTH * (len(level) + _GROWTH)
    for _ in range(_DEPTH):
        if not kinds <= _PLAIN:
            return False
        if strings and str in kinds and (bucket := strings.bucket_for(level)) is not None:
            bucket.update(item for item in level if type(item) is str)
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
