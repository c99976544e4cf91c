"""From patterns and folders to the files of each split."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from maponce._io.files import formats

SplitFiles: TypeAlias = dict[str, list[str]]

_SPLIT_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_IN_FOLDER_NAME = r"(^|[-._ 0-9/])({})([-._ 0-9][^/]*)?/"
_IN_FILE_NAME = r"(^|[-._ 0-9/])({})[-._ 0-9][^/]*$"


def patterns_of(data_files: Any) -> SplitFiles:
    """Every spelling of `data_files` as the patterns of each split."""
    if not isinstance(data_files, Mapping):
        data_files = {"train": data_files}
    patterns = {}
    for split, given in data_files.items():
        listed = [given] if isinstance(given, str | os.PathLike) else given
        if not isinstance(listed, Iterable):
            raise TypeError(f"data_files must hold paths or patterns, not {given!r}")
        if isinstance(listed, set | frozenset):
            listed = sorted(listed)
        patterns[str(split)] = [os.fspath(item).removeprefix("file://") for item in listed]
    if not patterns or not all(listed and all(listed) for listed in patterns.values()):
        raise ValueError(f"data_files names no file: {data_files!r}")
    return patterns


def named_files(data_files: Any, base: Path, builder: str | None) -> SplitFiles:
    return {
        split: [file for pattern in patterns for file in _matches(pattern, base, builder)]
        for split, patterns in patterns_of(data_files).items()
    }


def folder_files(folder: Path) -> list[str]:
    """Every file below a folder, sorted. Links to folders are followed, but not in circles."""

    def walk(path: str, above: frozenset[str]) -> Iterable[str]:
        if (real := os.path.realpath(path)) in above:
            return
        with os.scandir(path) as listing:
            entries = list(listing)
        for entry in entries:
            if not entry.is_dir():
                yield from () if formats.is_clutter(entry.name) else [entry.path]
            elif not formats.is_clutter(f"{entry.name}/"):
                yield from walk(entry.path, above | {real})

    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    return sorted(walk(str(folder), frozenset()))


def split_by_name(files: list[str], folder: Path) -> SplitFiles:
    """Sort files into splits by shard, folder or file names. With no such names, all is train."""
    start = len(os.path.join(folder, ""))
    names = {file: file[start:].replace(os.sep, "/") for file in files}
    shards: SplitFiles = {split: [] for split in _SPLIT_WORDS}
    for file, name in names.items():
        if match := _SHARD.fullmatch(name):
            shards.setdefault(match[1], []).append(file)
    if any(shards.values()):
        return {split: found for split, found in shards.items() if found}
    for template in (_IN_FOLDER_NAME, _IN_FILE_NAME):
        splits = {}
        for split, words in _SPLIT_WORDS.items():
            pattern = re.compile(template.format(words))
            if found := [file for file, name in names.items() if pattern.search(name)]:
                splits[split] = found
        if splits:
            return splits
    return {"train": files}


def likeliest_format(files: Iterable[str], where: Path) -> str:
    """The format of most files. Metadata files count only if there is nothing else."""
    votes: Counter[tuple[bool, str]] = Counter()
    for file in files:
        for name in _zipped_names(file) if formats.extension(file) == "zip" else [file]:
            if found := formats.format_of(name):
                votes[os.path.basename(name) not in formats.METADATA_FILES, found] += 1
    if not votes:
        raise FileNotFoundError(
            f"{where} holds no data file of a known format. Name the format and the files: "
            "load_dataset('json', data_files=...)"
        )
    order = list(formats.EXTENSIONS)
    return max(votes, key=lambda key: (key[0], votes[key], -order.index(key[1])))[1]


def names_a_split(folder: str) -> bool:
    return bool(re.search(_IN_FOLDER_NAME.format("|".join(_SPLIT_WORDS.values())), f"{folder}/"))


def _zipped_names(file: str) -> list[str]:
    import zipfile

    if not zipfile.is_zipfile(file):
        return []
    with zipfile.ZipFile(file) as archive:
        return [name for name in archive.namelist() if not formats.is_clutter(name)]


def _matches(pattern: str, base: Path, builder: str | None) -> list[str]:
    pattern = os.path.expanduser(pattern)
    literal = base / pattern
    if literal.is_file():  # even if it has brackets in its name
        return [str(literal)]
    if literal.is_dir():
        found = folder_files(literal)
        if builder and builder not in formats.MEDIA_FOLDERS:
            found = formats.of_format(found, builder)
    else:
        found = _glob(pattern, base)
    if not found:
        raise FileNotFoundError(f"no file matches {str(literal)!r}")
    return found


def _glob(pattern: str, base: Path) -> list[str]:
    # The folders that exist as written are no pattern, whatever characters they have.
    parts = list(Path(re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", pattern)).parts)
    while len(parts) > 1 and (base / parts[0]).is_dir():
        base /= parts.pop(0)
    names = glob.glob(os.path.join(*parts), root_dir=base, recursive=True)
    if not formats.is_clutter("/".join(parts)):
        names = [name for name in names if not formats.is_clutter(name)]
    paths = {os.path.join(base, name) for name in names}
    return sorted(path for path in paths if not os.path.isdir(path))
