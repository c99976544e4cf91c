"""Files that a function holds a path to. Native code can read them with no event to hear."""

import enum
import glob
import os
import re
import stat
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from maponce._identity.code.footprint import Footprint

# Any string that names an existing file is a path. One that does not might be a secret, which
# must not be recorded, so it also needs a suffix like these, or to be used as a path.
_DATA_SUFFIXES = (
    *(".txt", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml"),
    *(".pkl", ".pickle", ".npy", ".npz", ".pt", ".pth", ".db", ".sqlite", ".gz", ".zip"),
    *(".parquet", ".arrow", ".safetensors", ".onnx", ".gguf", ".model", ".bin", ".h5"),
)
_TABLE_SUFFIXES = (".parquet", ".arrow", ".csv", ".tsv", ".jsonl")
_FILE_NAME = re.compile(r".+\.[A-Za-z0-9]{1,7}")
_EXISTENCE_TESTS = ("exists", "isfile", "is_file")
_NATIVE_READER = re.compile(
    r"(read|scan)_(parquet|csv|ndjson|ipc|feather|delta|table)|ParquetDataset|ParquetFile"
)
_PROCESS_STARTERS = ("Pool", "ProcessPoolExecutor", "Process", "Parallel", "DataLoader")
_MAX_PATH = 1024
_MAX_NAMES = 256
_MAX_FOLDERS = 16


class Use(enum.IntEnum):
    """What code may do in a folder that it holds, with no event to hear."""

    NONE = 0
    TESTS = 1  # whether a name is there
    READS = 2  # tables, in native code
    DELEGATES = 3  # anything, in other processes


class Held(NamedTuple):
    """The paths among the strings that a function holds."""

    files: list[str]  # present or not; a pattern stands for the list of its matches
    folders: list[str]
    used_unheard: list[str]  # the folders in which `unheard_use` may happen


def mode_of(path: str) -> int:
    """Return the `st_mode` of a path, or 0 if there is nothing there."""
    try:
        return os.stat(path).st_mode
    except (OSError, ValueError):
        return 0


def unheard_use(footprint: Footprint) -> Use:
    are_threads = footprint.reaches("multiprocessing.dummy")
    if not are_threads and not footprint.mentions.isdisjoint(_PROCESS_STARTERS):
        return Use.DELEGATES
    if any(map(_NATIVE_READER.fullmatch, footprint.mentions)) or footprint.reaches(
        "pyarrow.dataset"
    ):
        return Use.READS
    return Use.TESTS if tests_existence(footprint) else Use.NONE


def tests_existence(footprint: Footprint) -> bool:
    return not footprint.mentions.isdisjoint(_EXISTENCE_TESTS)


def is_missing_from_a_folder(text: str) -> bool:
    """Whether text is evidently the path of an absent file. Other text must not be recorded."""
    folder, _, name = text.rpartition(os.sep)
    is_plausible = _could_be_a_path(folder) and _FILE_NAME.fullmatch(name) is not None
    return is_plausible and not mode_of(text) and os.path.isdir(folder)


def held_paths(footprint: Footprint, max_files: int) -> Held:
    certain = footprint.paths.union(*(hasher.paths for hasher in footprint.hashers.values()))
    files, folders, absent, patterns = [], [], [], []
    for text in sorted(filter(_could_be_a_path, certain | footprint.strings())):
        path = os.path.expanduser(text) if text.startswith("~/") else text
        mode = mode_of(path)
        if stat.S_ISREG(mode):
            files.append(path)
        elif stat.S_ISDIR(mode):
            folders.append(path)
        elif "*" in text:
            patterns += [path] if _looks_like_a_file(text) else []
        elif not mode and (text in certain or _looks_like_a_file(text)):
            absent.append(path)
    del absent[_MAX_NAMES:]
    # `__file__` leads to what lies beside the code. The code itself is hashed as it was loaded.
    code = {function.__globals__.get("__file__") for function in footprint.functions()}
    starts = folders + [os.path.dirname(path) for path in files if path in code]
    names = absent + [path for path in files[:_MAX_NAMES] if not os.path.isabs(path)]
    joined = [
        path
        for folder in starts[:_MAX_FOLDERS]
        for path in (os.path.join(folder, name.lstrip("/")) for name in names)
        if stat.S_ISREG(mode := mode_of(path)) or (not mode and tests_existence(footprint))
    ]
    matched = _expanded(footprint, patterns[:_MAX_NAMES], folders[:_MAX_FOLDERS])
    listed = sorted(path for hasher in footprint.hashers.values() for path in hasher.strings.listed)
    every = chain(files, joined, absent, matched, filter(os.path.isfile, listed))
    held = list(islice((path for path in every if path not in code), max_files))
    return Held(held, folders, _used_unheard(footprint, folders, joined))


def declared_paths(footprint: Footprint) -> Iterator[str]:
    """Yield the paths that `depends_on` names, and everything in the folders among them."""
    for declaration in footprint.declarations:
        for entry in declaration.depends_on:
            if not isinstance(entry, str | os.PathLike):
                continue
            path = os.path.expanduser(os.fsdecode(entry))
            if mode_of(path) or not isinstance(entry, str) or _looks_like_a_file(path):
                yield path
            for folder, inner, names in os.walk(path) if stat.S_ISDIR(mode_of(path)) else ():
                inner[:] = [name for name in inner if name not in ("__pycache__", ".git")]
                yield from (os.path.join(folder, name) for name in (*inner, *names))


def _used_unheard(footprint: Footprint, folders: list[str], joined: list[str]) -> list[str]:
    if (use := unheard_use(footprint)) is Use.NONE:
        return []
    names = sorted(filter(_could_be_a_path, footprint.constants))[:_MAX_NAMES]
    inner = (
        os.path.join(folder, name.strip("/")) for folder in folders[:_MAX_FOLDERS] for name in names
    )
    # A reader that is given one table by name needs no more, and exports often land beside it.
    tables = [path for path in joined if path.endswith(_TABLE_SUFFIXES) and mode_of(path)]
    explained = {os.path.normpath(os.path.dirname(path)) for path in tables if use is Use.READS}
    every = [*folders, *filter(os.path.isdir, inner)]
    return [folder for folder in every if os.path.normpath(folder) not in explained]


def _expanded(footprint: Footprint, patterns: list[str], folders: list[str]) -> Iterator[str]:
    """Each pattern that a native reader may be given, and its matches. Python's globs are heard."""
    if not footprint.mentions.isdisjoint(("glob", "iglob", "rglob")):
        patterns = [text for text in patterns if not text.startswith(("*", "/*"))]
    for text in patterns if unheard_use(footprint) >= Use.READS else ():
        inside = (os.path.join(folder, text.lstrip("/")) for folder in folders)
        for pattern in inside if text.startswith("/*") else (text, *inside):
            yield pattern
            yield from glob.iglob(pattern, recursive=True)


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
