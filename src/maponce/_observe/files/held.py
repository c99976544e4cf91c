"""Files that a function holds a path to. Native code can read them with no event to hear."""

import glob
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from typing import NamedTuple

from maponce._identity.code.footprint import Footprint
from maponce._observe.files.spelling import ENDING, endings_of, paths_within, spelled_files

# Any string that names an existing file is a path. One that does not might be a secret, which
# must not be recorded, so it also needs a suffix like these, or to be used as a path.
_DATA_SUFFIXES = (
    *(".txt", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml"),
    *(".pkl", ".pickle", ".npy", ".npz", ".pt", ".pth", ".db", ".sqlite", ".gz", ".zip"),
    *(".parquet", ".arrow", ".safetensors", ".onnx", ".gguf", ".model", ".bin", ".h5"),
)
_CONFIGURATIONS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".env", ".sql")
_TEXTS = (*_CONFIGURATIONS, ".jsonl", ".txt", ".csv", ".tsv", ".md", ".py", ".log")
_WRITER = re.compile(r"(im)?write\w*|save\w*|export\w*|dump\w*|sink_\w+|to_(parquet|hdf|feather)")
_PROCESS_STARTERS = ("multiprocessing", "concurrent.futures", "subprocess", "os.system", "ctypes")
_MAX_PATH = 1024
_MAX_NAMES = 256
_MAX_FOLDERS = 16
_MAX_LISTED = 2000


class Held(NamedTuple):
    """The paths among the strings that a function holds."""

    files: list[str]  # present or not; a pattern stands for the list of its matches
    joined: list[str]  # those of them that are a held name in a held folder
    folders: list[str]
    used_folders: list[str]  # those that the function's own code uses, and not just an object
    endings: tuple[str, ...]  # of paths that it makes, such as ".onnx"
    reaches_native_code: bool  # or other processes
    may_write: bool


def mode_of(path: str) -> int:
    """Return the `st_mode` of a path, or 0 if there is nothing there."""
    try:
        return os.stat(path).st_mode
    except (OSError, ValueError):
        return 0


def held_paths(footprint: Footprint, texts: set[str], may_be_input: Callable[[str], bool]) -> Held:
    """Sort out the strings of a function. `texts` are those that its own code uses."""
    certain = set().union(*(hasher.paths for hasher in footprint.hashers.values()))
    files, folders, used, absent, patterns = [], [], [], [], []
    for text in sorted(filter(_could_be_a_path, certain | texts | footprint.strings())):
        path = os.path.expanduser(text) if text.startswith("~/") else text
        mode = mode_of(path)
        if stat.S_ISREG(mode):
            files.append(path)
        elif stat.S_ISDIR(mode) and may_be_input(path):
            folders.append(path)
            used += [path] if text in texts else []
        elif "*" in text:
            patterns += [path] if _looks_like_a_file(text) else []
        elif not mode and (text in certain or _looks_like_a_file(text)):
            absent.append(path)
    del absent[_MAX_NAMES:], used[_MAX_FOLDERS:]
    # `__file__` leads to what lies beside the code. The code itself is hashed as it was loaded.
    code = {function.__globals__.get("__file__") for function in footprint.functions()}
    beside = [os.path.dirname(path) for path in files if path in code]
    words = sorted(filter(_could_be_a_path, texts))[:_MAX_NAMES]
    used += filter(os.path.isdir, _joined([*used, *beside], words))
    used += filter(os.path.isdir, _joined(used, words))
    listed, homes = _listed(footprint)
    used += homes
    shared = (tempfile.gettempdir(), os.path.expanduser("~"))
    used = [path for path in dict.fromkeys(used) if os.path.abspath(path) not in shared]
    used = list(filter(may_be_input, used))[:_MAX_FOLDERS]
    folders = list(dict.fromkeys([*used, *folders]))
    names = [*words, *absent, *(path for path in files[:_MAX_NAMES] if not os.path.isabs(path))]
    joined = list(filter(os.path.isfile, _joined([*folders[:_MAX_FOLDERS], *beside], names)))
    is_native = _reaches_native_code(footprint)
    joined += filter(os.path.isfile, spelled_files(words, [*used, *beside]) if is_native else ())
    matched = _expanded(footprint, patterns[:_MAX_NAMES] if is_native else [], used)
    every = chain(files, joined, _companions(files + joined), absent, matched, listed)
    return Held(
        [path for path in every if path not in code and may_be_input(path)],
        joined,
        folders,
        used,
        endings_of(words, joined),
        is_native,
        footprint.reaches("subprocess") or any(map(_WRITER.fullmatch, footprint.mentions)),
    )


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


def files_named_in(path: str) -> list[str]:
    """The files that a small configuration names. Text is left out, since Python would read it."""
    words: list[str] = []
    if path.endswith(_CONFIGURATIONS):
        with suppress(OSError), open(path, errors="replace") as file:
            words = paths_within(text) if len(text := file.read(1 << 16)) < 1 << 16 else []
    names = [
        word
        for word in dict.fromkeys(words)
        if ENDING.fullmatch(word) and not word.endswith(_TEXTS)
    ][:_MAX_NAMES]
    beside = (os.path.join(os.path.dirname(path), name) for name in names)
    return list(filter(os.path.isfile, dict.fromkeys([*names, *beside])))


def _listed(footprint: Footprint) -> tuple[list[str], list[str]]:
    """The files in long lists, or if they are too many to be inputs of every row, their folders."""
    texts = sorted(text for hasher in footprint.hashers.values() for text in hasher.strings.listed)
    files = list(islice(filter(os.path.isfile, texts), _MAX_LISTED + 1))
    if len(files) <= _MAX_LISTED:
        return files, []
    endings = tuple({os.path.splitext(path)[1] for path in files})
    parents = {os.path.dirname(text) or "." for text in texts if text.endswith(endings)}
    folders = sorted(filter(os.path.isdir, parents))
    if len(folders) > _MAX_FOLDERS // 2:
        groups = groupby(sorted(folders, key=os.path.isabs), os.path.isabs)
        folders = [os.path.commonpath(list(group)) or "." for _, group in groups]
    return [], folders


def _reaches_native_code(footprint: Footprint) -> bool:
    tops = {name.partition(".")[0] for name in (*footprint.installed_modules, *footprint.packages)}
    has_libraries = bool(tops - sys.stdlib_module_names - {"maponce"} or footprint.binaries)
    return has_libraries or footprint.reaches(*_PROCESS_STARTERS)


def _joined(folders: list[str], names: list[str]) -> list[str]:
    return [os.path.join(folder, name.strip("/")) for folder in folders for name in names]


def _companions(paths: list[str]) -> Iterator[str]:
    """The further parts of a model: `model.onnx.data`, or `model-00002-of-00003.gguf`."""
    for path in paths:
        if path.endswith((".onnx", ".gguf")):
            yield from glob.iglob(re.sub(r"-0*1-of-", "-*-of-", glob.escape(path)) + "*")


def _expanded(footprint: Footprint, patterns: list[str], folders: list[str]) -> Iterator[str]:
    """Each pattern that a native reader may be given, and its matches. Python's globs are heard."""
    for text in patterns if footprint.mentions.isdisjoint(("glob", "iglob", "rglob")) else ():
        inside = (os.path.join(folder, text.lstrip("/")) for folder in folders)
        for pattern in inside if text.startswith("/*") else (text, *inside):
            yield pattern
            yield from glob.iglob(pattern, recursive=True)


def _could_be_a_path(text: str) -> bool:
    return bool(text.strip("./")) and len(text) < _MAX_PATH and text.isprintable()


def _looks_like_a_file(text: str) -> bool:
    is_bare_suffix = text.rfind(".") == 0
    is_a_word = "://" not in text and " " not in text
    return text.endswith(_DATA_SUFFIXES) and is_a_word and not is_bare_suffix
