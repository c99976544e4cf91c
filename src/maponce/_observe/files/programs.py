"""The user's code that a started program runs: its scripts, and those that they name in turn."""

import functools
import glob
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, pairwise, product
from typing import Any, NamedTuple, Self

from maponce._digest import FileStat, file_digest, stat_of
from maponce._observe.files.bounds import Bounds
from maponce._observe.files.spelling import ENDING, paths_within
from maponce._platform import pattern

SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".awk", ".sed", ".pl", ".rb", ".js", ".lua", ".R")
_IMPORT = pattern(r"(?m)(?:^|[;:])[ \t]*(?:from \.*([\w.]*) )?import ([\w., ]*)")
_SHELL_WORD = pattern(r""""([^"]*)"|'([^']*)'|([|;&]+|[^\s|;&"']+)""")
_RUNS_THE_NEXT = pattern(r"[|;&]+|\w+=.*|-.*|[\d.]+[smh]?|env|exec|nice|nohup|time|timeout|xargs")
_MOST_SCRIPTS = 1000
_MOST_BYTES = 1 << 20


class Command(NamedTuple):
    words: list[str]  # those of a shell's line stand one by one
    homes: tuple[str, ...]  # the folders in which its scripts and modules may be

    @classmethod
    def of(cls, given: Any, folder: Any = None, variables: Mapping[Any, Any] | None = None) -> Self:
        """From the arguments of `Popen` or `os.system`."""
        words = list(
            map(os.fsdecode, given if isinstance(given, list | tuple) else ["sh", "-c", given])
        )
        if words[1:2] == ["-c"] and words[0].endswith("sh"):
            words = list(map("".join, _SHELL_WORD.findall(" ".join(words[2:]))))
        start = os.fsdecode(folder or "")
        entered = (word for before, word in pairwise(words) if before == "cd")
        searched = os.fsdecode((variables or os.environ).get("PYTHONPATH", "")).split(os.pathsep)
        homes = (os.path.join(start, inner) for inner in ("", *entered, *searched))
        return cls(words, tuple(dict.fromkeys(homes)))

    def programs(self) -> Iterator[str]:
        """The words that are looked up in PATH."""
        is_next = True
        for word in self.words:
            if not _RUNS_THE_NEXT.fullmatch(word):
                yield from [word] if is_next and os.sep not in word else []
                is_next = False
            elif word[0] in "|;&":
                is_next = True


def program_digest(name: str) -> str | None:
    """Stands for the program that PATH leads to, unless it came with the system or with Python."""
    path = shutil.which(name)
    if path is None or path.startswith(os.path.join(sys.prefix, "")):
        return None
    if not Bounds(()).include(os.path.realpath(path)):
        return None
    with suppress(OSError):
        return file_digest(path)
    return None


class Scripts:
    """Follows the commands of one run. Their text is searched, and never run."""

    def __init__(self) -> None:
        self._named_by = functools.lru_cache(_MOST_SCRIPTS)(self._named_by_script)
        self._sources_of = functools.lru_cache(_MOST_SCRIPTS)(_sources_of)

    def behind(self, command: Command) -> list[str]:
        """The files that it names, its scripts, and what those import or name, at any depth."""
        pending = _files_among(command.words, command.homes)
        for flag, word in pairwise(command.words):
            if flag in ("-m", "-c"):
                pending += self._imported(f"import {word}" if flag == "-m" else word, command.homes)
        found: dict[str, None] = {}
        while pending and len(found) < _MOST_SCRIPTS:
            if (path := pending.pop()) not in found:
                found[path] = None
                pending += self._named_by(path, stat_of(path), command.homes)
        return list(found)

    def _named_by_script(self, path: str, _: FileStat | None, homes: tuple[str, ...]) -> list[str]:
        text, homes = _text_of_script(path), (os.path.dirname(path), *homes)
        names = filter(ENDING.fullmatch, paths_within(text))
        # A shell script may spell its own folder as `$(dirname "$0")/`.
        named = _files_among((name.lstrip("/") for name in names), homes)
        return named + self._imported(text, homes)

    def _imported(self, code: str, homes: tuple[str, ...]) -> list[str]:
        parts = (part for found in _IMPORT.findall(code) for part in ",".join(found).split(","))
        tops = {part.replace(".", " ").split()[0] for part in parts if part.strip(". ")}
        modules = (os.path.join(*pair) for pair in product(homes, sorted(tops)))
        return [path for module in modules for path in self._sources_of(os.path.normpath(module))]


def _files_among(names: Iterable[str], homes: tuple[str, ...]) -> list[str]:
    paths = (os.path.join(home, name) for name in dict.fromkeys(names) for home in homes)
    return list(map(os.path.normpath, filter(os.path.isfile, paths)))


def _sources_of(module: str) -> list[str]:
    inside = glob.iglob(os.path.join(glob.escape(module), "**", "*.py"), recursive=True)
    return list(filter(os.path.isfile, [f"{module}.py", *islice(inside, _MOST_SCRIPTS)]))


def _text_of_script(path: str) -> str:
    """Empty for any other file."""
    is_named_so = path.endswith(SCRIPT_SUFFIXES)
    if is_named_so or not os.path.splitext(path)[1]:
        with suppress(OSError), open(path, errors="replace") as file:
            if (start := file.read(2)) == "#!" or is_named_so:
                return start + file.read(_MOST_BYTES)
    return ""
