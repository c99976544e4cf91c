"""Which split a file belongs to, by its name and those of its folders. It has one at the most."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from maponce._platform import pattern

SplitFiles: TypeAlias = dict[str, list[str]]
_Names: TypeAlias = Mapping[str, list[str]]  # for each file, its folders and then its own name

_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_ANY_WORD = "|".join(f"(?P<{split}>{words})" for split, words in _WORDS.items())
_WHOLE_NAME = pattern(rf"(?:split=)?(?:{_ANY_WORD})", re.IGNORECASE)
_IN_NAME = pattern(rf"(?<![^-._ 0-9])(?:{_ANY_WORD})(?:set|data)?(?![^-._ 0-9])", re.IGNORECASE)
_FILLER = pattern(r"[-._ 0-9]|images?|imgs?|photos|audio|wavs?|clips|data|set", re.IGNORECASE)
_SHARD = pattern(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.[^/]*")


class Sorted(NamedTuple):
    splits: SplitFiles
    doubt: str = ""  # a name that might have been meant otherwise, and what was made of it


def sort_into_splits(relative: Mapping[str, str], *, are_media: bool) -> Sorted:
    """Sort files by their paths below the dataset's folder. If none names a split, all is train.

    The folders of media files may also be classes, and their own names are arbitrary.
    """
    shards = {file: _SHARD.fullmatch(path) for file, path in relative.items()}
    if found := {file: match[1] for file, match in shards.items() if match}:
        return Sorted(_grouped(found))
    names = {file: path.split("/") for file, path in relative.items()}
    found = _by_name(names, are_media)
    if not found:
        unheeded = _first_unheeded(names.values()) if are_media else None
        doubt = f"{unheeded!r} has a split's name in it, but is loaded as part of train"
        return Sorted({"train": list(names)}, doubt if unheeded else "")
    for file, split in found.items():
        own = names[file][-1]
        if not are_media and len(_splits_in(own)) > 1 and not any(map(split_of, names[file][:-1])):
            return Sorted(_grouped(found), f"{own!r} names several splits, and is taken as {split}")
    return Sorted(_grouped(found))


def split_of(folder: str) -> str | None:
    """The split that a folder's name stands for. `train_test` stands for none."""
    if "=" in folder and not _WHOLE_NAME.fullmatch(folder):  # a column's value, as in `topic=test`
        return None
    splits = _splits_in(folder)
    return splits[0] if len(splits) == 1 else None


def _by_name(names: _Names, are_media: bool) -> dict[str, str]:
    outer = {parts[0] if len(parts) > 1 else "" for parts in names.values()}
    if len(outer) == 1 and (wrapper := outer.pop()) and not _WHOLE_NAME.fullmatch(wrapper):
        # A folder like `training_data` around all the files must not hide the splits inside it.
        inner = _by_name({file: parts[1:] for file, parts in names.items()}, are_media)
        if len(set(inner.values())) > 1:
            return inner
    if not (found := _by_folder(names, are_media)):
        return _by_file(names, are_media)
    if not are_media:  # `test.csv` beside `train/` is a split, and `train_sample.csv` is not
        taken, rest = (
            set(found.values()),
            {f: parts for f, parts in names.items() if f not in found},
        )
        found |= {f: split for f, split in _by_file(rest, False).items() if split not in taken}
    return found


def _by_folder(names: _Names, are_media: bool) -> dict[str, str]:
    """The outermost folder that names a split decides."""
    found: dict[str, str] = {}
    for depth in range(max(map(len, names.values()), default=0) - 1):
        level = {f: p[depth] for f, p in names.items() if depth < len(p) - 1 and f not in found}
        splits = {folder: split_of(folder) for folder in set(level.values())}
        nested = {folder for file, folder in level.items() if len(names[file]) > depth + 2}
        if not are_media or _are_splits(splits, nested):
            found |= {file: split for file, folder in level.items() if (split := splits[folder])}
    return {file: found[file] for file in names if file in found}


def _are_splits(splits: Mapping[str, str | None], nested: Collection[str]) -> bool:
    """Whether these folders of media are splits. Classes may be `test tube`, or `train` itself."""
    named = {folder: split for folder, split in splits.items() if split}
    rests = {folder: _FILLER.sub("", _IN_NAME.sub("", folder)) for folder in named}
    plain = [folder for folder in named if not rests[folder] or _WHOLE_NAME.fullmatch(folder)]
    if any(named[folder] != "train" or folder in nested for folder in plain):
        return True
    pairs = {(rests[folder], split) for folder, split in named.items()}
    if len(pairs) > len(dict(pairs)):  # as `seg_train` and `seg_test`
        return True
    others = len(splits) - len(named)
    return len(named) >= others if plain else len(named) > others and named.keys() <= set(nested)


def _by_file(names: _Names, are_media: bool) -> dict[str, str]:
    """Of several splits in one name the last in `_WORDS` counts, so that none leaks into train."""
    found = {}
    for file, parts in names.items():
        if splits := _splits_in(parts[-1].rpartition(".")[0] or parts[-1]):
            found[file] = splits[-1]
        elif are_media:
            return {}
    return found


def _first_unheeded(names: Iterable[list[str]]) -> str | None:
    distinct = dict.fromkeys(name for parts in names for name in parts)
    return next((name for name in distinct if set(_splits_in(name)) - {"train"}), None)


def _splits_in(name: str) -> list[str]:
    matches = [whole] if (whole := _WHOLE_NAME.fullmatch(name)) else _IN_NAME.finditer(name)
    named: Collection[str | None] = {match.lastgroup for match in matches}
    return [split for split in _WORDS if split in named]


def _grouped(found: Mapping[str, str]) -> SplitFiles:
    splits: SplitFiles = {split: [] for split in _WORDS}
    for file, split in found.items():
        splits.setdefault(split, []).append(file)
    return {split: files for split, files in splits.items() if files}
