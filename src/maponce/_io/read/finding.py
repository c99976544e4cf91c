"""From the arguments of `load_dataset` to a format, and to the files of each split."""

import os
import re
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from maponce._credentials import mask_urls
from maponce._io.files import discover, formats, problems
from maponce._io.files.discover import Finder
from maponce._io.files.split_names import SplitFiles, sort_into_splits
from maponce._remote.urls import is_url
from maponce.exceptions import DataFilesNotFoundError, DatasetNotFoundError

_CARD_HEADER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)
_CARD_SETTINGS = re.compile(r"^(configs|dataset_info):", re.MULTILINE)
_CHOOSE = "Choose the files of each split with data_files={'train': ..., 'test': ...}"


class Found(NamedTuple):
    builder: str
    splits: SplitFiles
    spelled: SplitFiles  # the folder or the patterns that gave each split


def find_splits(path: str, data_dir: Any, data_files: Any, finder: Finder) -> Found:
    """The arguments are those of `load_dataset`."""
    builder = path if path in formats.EXTENSIONS else None
    base = os.getcwd() if builder else _dataset_folder(path)
    base = discover.joined(base, os.fspath(data_dir or "").removeprefix("file://"))
    if data_files is not None:
        return _find_named(data_files, base, builder, finder)
    if builder and data_dir is None:
        raise ValueError(f"load_dataset({path!r}) needs data_files= or data_dir=")
    builder, splits = _find_in_folder(base, builder, finder)
    return Found(builder, splits, {split: [mask_urls(base)] for split in splits})


def _dataset_folder(path: str) -> str:
    if is_url(path):
        return path
    folder = Path(path.removeprefix("file://")).expanduser().absolute()
    if folder.is_file():
        raise FileNotFoundError(
            f"{path} is a file and not a dataset folder: use "
            f"load_dataset({formats.format_of(path) or 'text'!r}, data_files={path!r})"
        )
    if not folder.is_dir():
        raise DatasetNotFoundError(f"there is no folder {folder}")
    if all((folder / name).exists() for name in ("state.json", "dataset_info.json")):
        raise ValueError(f"{path} was written by save_to_disk: open it with load_from_disk")
    return str(folder)


def _find_named(data_files: Any, base: str, builder: str | None, finder: Finder) -> Found:
    patterns = discover.patterns_of(data_files)
    splits = {split: finder.named(listed, base, builder) for split, listed in patterns.items()}
    if builder is None:
        builder = discover.likeliest_format(next(iter(splits.values())), mask_urls(base))
        splits = {split: _of_format(files, builder, base) for split, files in splits.items()}
    spelled = {
        split: [mask_urls(discover.joined(base, pattern)) for pattern in listed]
        for split, listed in patterns.items()
    }
    if isinstance(data_files, Mapping):
        _warn_of_shared_files(splits, builder)
    elif len(splits["train"]) > len(spelled["train"]):
        _warn_of_merged_splits(splits["train"], builder)
    return Found(builder, splits, spelled)


def _find_in_folder(folder: str, builder: str | None, finder: Finder) -> tuple[str, SplitFiles]:
    shown, relative = mask_urls(folder), finder.below(folder)
    if logs := {file for file, path in relative.items() if path.startswith("_delta_log/")}:
        cause = "this is a Delta table, and all its files are loaded, also those of old versions"
        problems.warn(shown, None, f"{cause}. Name the current ones with data_files=")
        relative = {file: path for file, path in relative.items() if file not in logs}
    if builder in (None, "arrow") and (saved := _saved_splits(folder, relative, finder)):
        return "arrow", saved
    if builder is None and is_url(folder):
        cards = finder.remote.matches(discover.joined(folder, "README.md"))
        if any(has_card_settings(finder.remote.read(card)) for card in cards):
            raise ValueError(f"{shown} has a README.md that chooses its files. {_CHOOSE}")
    if builder is None or builder in formats.MEDIA_FOLDERS:
        builder = builder or _likeliest_format(relative, shown)
        data = [file for file in relative if formats.may_hold(file, builder)]
    else:
        data = formats.of_format(list(relative), builder)
    if not data:
        raise DataFilesNotFoundError(
            f"{shown} holds no {builder} files: name them with data_files="
        )
    are_media = builder in formats.MEDIA_FOLDERS
    splits, doubt = sort_into_splits({file: relative[file] for file in data}, are_media=are_media)
    if doubt:
        problems.warn(shown, None, f"{doubt}. {_CHOOSE}")
    if unused := sorted(set(data).difference(*splits.values())):
        cause = f"{len(unused)} of its files are named after no split and are left out, such as"
        problems.warn(shown, None, f"{cause} {unused[0]}. Choose files with data_files=")
    if are_media:
        others = sorted(set(relative).difference(data))
        splits = {split: listed + beside(listed, others) for split, listed in splits.items()}
    return builder, splits


def _saved_splits(folder: str, relative: Mapping[str, str], finder: Finder) -> SplitFiles:
    """The shards of each split, if `save_to_disk` wrote the folder."""
    if not any(path.count("/") < 2 and path.endswith("state.json") for path in relative.values()):
        return {}
    from maponce._io.saved.opening import shards_of_splits

    return shards_of_splits(folder, finder)


def _likeliest_format(relative: Mapping[str, str], folder: str) -> str:
    """Tables in a split outvote all else, such as the pictures of a report beside them."""
    known = {file: path for file, path in relative.items() if formats.format_of(file)}
    in_splits = all_files(sort_into_splits(known, are_media=False).splits)
    return discover.likeliest_format(in_splits or relative, folder)


def beside(media: list[str], others: list[str]) -> list[str]:
    """The files, such as metadata, that lie in a folder of these media files or above it."""
    folders = {
        folder for name in set(map(os.path.dirname, media)) for folder in Path(name, "_").parents
    }
    return [file for file in others if Path(file).parent in folders]


def _of_format(files: list[str], builder: str, base: str) -> list[str]:
    if builder in formats.MEDIA_FOLDERS:
        return files
    if found := [file for file in files if formats.may_hold(file, builder)]:
        return found
    raise ValueError(f"the splits in {mask_urls(base)} are of different formats: load them apart")


def _warn_of_shared_files(splits: SplitFiles, builder: str) -> None:
    """Splits with the very same files are meant so. A partial overlap is a pattern's accident."""
    are_media = builder in formats.MEDIA_FOLDERS
    sets = {
        split: {file for file in files if not are_media or formats.may_hold(file, builder)}
        for split, files in splits.items()
    }
    for (one, ours), (other, theirs) in combinations(sets.items(), 2):
        if ours != theirs and (shared := ours & theirs):
            cause = f"the file is in both {one!r} and {other!r}. Narrow the patterns in data_files="
            problems.warn(min(shared), None, cause)


def _warn_of_merged_splits(files: list[str], builder: str) -> None:
    start = len(formats.common_folder(files))
    relative = {file: file[start:].replace(os.sep, "/") for file in files}
    splits = sort_into_splits(relative, are_media=builder in formats.MEDIA_FOLDERS).splits
    if len(splits) > 1:
        cause = f"the patterns match files named for {list(splits)}, and all are loaded as train"
        problems.warn(list(splits.values())[-1][0], None, f"{cause}. {_CHOOSE}")


def all_files(splits: SplitFiles) -> list[str]:
    return [file for files in splits.values() for file in files]


def has_card_settings(card: bytes) -> bool:
    """Whether a dataset card chooses the files or their features."""
    header = _CARD_HEADER.match(card.decode("utf-8-sig", "replace"))
    return bool(header and _CARD_SETTINGS.search(header[1]))
