"""The user's code that a started program runs: its scripts, and those that they name in turn."""

import glob
import os
import shutil
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import islice

from maponce._digest import Hash
from maponce._observe.files.bounds import Bounds
from maponce._observe.files.spelling import paths_within
from maponce._platform import pattern

_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".awk", ".sed", ".pl", ".rb", ".js", ".lua", ".R")
_IMPORTED = pattern(r"(?:\bimport|\bfrom|\s-m)\s+\.*(\w+(?:, *\w+)*)")
_MOST_SCRIPTS = 1000
_MOST_BYTES = 1 << 20


def program_digest(name: str) -> str | None:
    """Stands for the program that PATH leads to, unless it came with the system or with Python."""
    path = shutil.which(name)
    if path is None or path.startswith(os.path.join(sys.prefix, "")):
        return None
    if not Bounds(()).include(os.path.realpath(path)):
        return None
    with suppress(OSError), open(path, "rb") as file:
        return f"{os.path.getsize(path)} {Hash(file.read(_MOST_BYTES)).hexdigest()}"
    return None


def scripts_behind(words: list[str], known: Container[str]) -> list[str]:
    """The scripts that a command's own scripts name or import, at any depth, but for known ones."""
    found: dict[str, None] = {}
    pending = [(" ".join(words), "")]
    while pending and len(found) < _MOST_SCRIPTS:
        for path in map(os.path.normpath, _named_in(*pending.pop())):
            if path not in found and path not in known and os.path.isfile(path):
                found[path] = None
                with suppress(OSError), open(path, errors="replace") as file:
                    pending.append((file.read(_MOST_BYTES), os.path.dirname(path)))
    return sorted(found.keys() - map(os.path.normpath, words))


def _named_in(text: str, folder: str) -> Iterator[str]:
    """Paths that may be scripts, from the working folder or from that of the text's own file."""
    paths = [word for word in paths_within(text) if word.endswith(_SCRIPT_SUFFIXES)]
    modules = {name.strip() for names in _IMPORTED.findall(text) for name in names.split(",")}
    for home in {"", folder}:
        yield from (os.path.join(home, path) for path in paths)
        for module in (os.path.join(home, name) for name in sorted(modules)):
            yield f"{module}.py"
            inside = glob.iglob(os.path.join(glob.escape(module), "**", "*.py"), recursive=True)
            yield from islice(inside, _MOST_SCRIPTS)
