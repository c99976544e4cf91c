"""Files that a function holds a path to. Native code can read them with no event to hear."""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from maponce._identity.reach import Reach

# Any string that names an existing file is a path. One that does not might be a secret, which
# must not be recorded, so it also needs a suffix like these, or to be used as a path.
_DATA_SUFFIXES = (
    *(".txt", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml"),
    *(".pkl", ".pickle", ".npy", ".npz", ".pt", ".pth", ".db", ".sqlite", ".gz", ".zip"),
    *(".parquet", ".arrow", ".safetensors", ".onnx", ".gguf", ".model", ".bin", ".h5"),
)
_EXISTENCE_TESTS = ("exists", "isfile", "is_file")
_MAX_PATH = 1024
_MAX_NAMES = 256
_MAX_FOLDERS = 16


class Held(NamedTuple):
    files: list[str]  # present or not
    folders: list[str]


def mode_of(path: str) -> int:
    """0 if there is nothing there."""
    try:
        return os.stat(path).st_mode
    except (OSError, ValueError):
        return 0


def held_paths(reach: Reach) -> Held:
    certain = reach.paths.union(*(hasher.paths for hasher in reach.hashers.values()))
    files, folders, absent = [], [], []
    for text in sorted(filter(_could_be_a_path, certain | reach.strings())):
        path = os.path.expanduser(text) if text.startswith("~/") else text
        mode = mode_of(path)
        if stat.S_ISREG(mode):
            files.append(path)
        elif stat.S_ISDIR(mode):
            folders.append(path)
        elif not mode and (text in certain or _looks_like_a_file(text)):
            absent.append(path)
    del absent[_MAX_NAMES:]
    # `__file__` leads to what lies beside the code. The code itself is hashed as it was loaded.
    code = {function.__globals__.get("__file__") for function in reach.functions()}
    starts = folders + [os.path.dirname(path) for path in files if path in code]
    names = absent + [path for path in files[:_MAX_NAMES] if not os.path.isabs(path)]
    tests_existence = not reach.mentions.isdisjoint(_EXISTENCE_TESTS)
    joined = [
        path
        for folder in starts[:_MAX_FOLDERS]
        for path in (os.path.join(folder, name.lstrip("/")) for name in names)
        if stat.S_ISREG(mode := mode_of(path)) or (tests_existence and not mode)
    ]
    return Held([path for path in (*files, *joined, *absent) if path not in code], folders)


def declared_paths(reach: Reach) -> Iterator[str]:
    """What `depends_on` names. A folder stands for everything in it."""
    for declaration in reach.declarations:
        for entry in declaration.depends_on:
            if not isinstance(entry, str | os.PathLike):
                continue
            path = os.path.expanduser(os.fsdecode(entry))
            if mode_of(path) or not isinstance(entry, str) or _looks_like_a_file(path):
                yield path
            for folder, inner, names in os.walk(path) if stat.S_ISDIR(mode_of(path)) else ():
                inner[:] = [name for name in inner if name not in ("__pycache__", ".git")]
                yield from (os.path.join(folder, name) for name in (*inner, *names))


def _could_be_a_path(text: str) -> bool:
    return bool(text.strip("./")) and len(text) < _MAX_PATH and text.isprintable()


def _looks_like_a_file(text: str) -> bool:
    is_bare_suffix = text.rfind(".") == 0
    return (
        text.endswith(_DATA_SUFFIXES)
        and not is_bare_suffix
        and "://" not in text
        and " " not in text
    )
