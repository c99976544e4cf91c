"""The paths that a function can put together from its strings."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from maponce._platform import pattern

ENDING = re.compile(r"[\w./-]*\.[A-Za-z0-9]*[A-Za-z][A-Za-z0-9]*")
PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[sd]|\*+")
_WORD = pattern(r"""[^\s'"`(),;=<>|\[\]]+""")
_MOST_ENTRIES = 10_000


def paths_within(text: str) -> list[str]:
    """The words of a query, a command or a configuration that may be paths, or parts of one."""
    return [word for word in _WORD.findall(text) if "." in word.rstrip(".") or os.sep in word]


def endings_of(words: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """The pieces that end a path, as in `f"{folder}/{name}.onnx"`, but for those of known paths."""
    pieces = filter(ENDING.fullmatch, (PLACEHOLDER.split(word)[-1] for word in words))
    endings = (piece if piece[0] in "._-/" else os.sep + piece for piece in pieces)
    return tuple(
        ending
        for ending in endings
        if ending[0] != os.sep or not any(path.endswith(ending) for path in known)
    )


def spelled_files(words: Collection[str], folders: Iterable[str]) -> Iterator[str]:
    """The files whose names are made of these words alone, as `f"words_{LANG}.trie"` is."""
    parts = (part for word in words for part in PLACEHOLDER.split(word))
    pieces = {piece for part in parts for piece in part.split(os.sep) if piece}
    endings = tuple(piece for piece in pieces if ENDING.fullmatch(piece))
    starts = {"", *folders, *map(os.path.dirname, words)} if endings else ()
    for folder in sorted(starts):
        with suppress(OSError), os.scandir(folder or ".") as entries:
            for entry in islice(entries, _MOST_ENTRIES):
                if entry.name.endswith(endings) and _is_made_of(entry.name, pieces):
                    yield os.path.join(folder, entry.name)


def _is_made_of(name: str, pieces: Collection[str]) -> bool:
    ends = [0]
    for end in range(1, len(name) + 1):
        if any(name[start:end] in pieces for start in ends):
            ends.append(end)
    return ends[-1] == len(name)
