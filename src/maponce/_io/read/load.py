"""`load_dataset` for what is on this machine."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from maponce._arrow.schema import Features
from maponce._engine.source import Source
from maponce._io.files import discover, formats, problems
from maponce._io.read.options import OPTIONS, FolderOptions
from maponce._io.read.tabular import load_splits
from maponce._store.layout import Cache
from maponce._store.origins import note_source

_URL = re.compile(r"(?!file:)[a-z][a-z0-9+]+://", re.IGNORECASE)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_CARD_HEADER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)
_CARD_SETTINGS = re.compile(r"^(configs|dataset_info):", re.MULTILINE)


class Loaded(NamedTuple):
    builder: str
    splits: dict[str, Source]


def is_local(path: str, data_files: Any) -> bool:
    """Whether `load_local` serves this call. If not, it is one for `datasets`."""
    if data_files is not None:
        for patterns in discover.patterns_of(data_files).values():
            if any(map(_URL.match, patterns)):
                return False
    if path in formats.EXTENSIONS:
        return True
    if os.path.isdir(os.path.expanduser(path)):
        return not _has_card_settings(Path(path).expanduser())
    if os.path.exists(path) or (formats.format_of(path) and Path(path).parent.is_dir()):
        return True
    return not (_URL.match(path) or _HUB_NAME.fullmatch(path))


def load_local(
    path: str,
    *,
    data_dir: str | os.PathLike[str] | None,
    data_files: Any,
    features: Features | None,
    root: Path,
    force: bool,
    options: dict[str, Any],
) -> Loaded:
    """Load files by the name of their format, or a folder by what it holds."""
    builder = path if path in formats.EXTENSIONS else None
    base = Path.cwd() if builder else _dataset_folder(path)
    base /= os.path.expanduser(data_dir or "")
    if data_files is not None:
        splits = discover.named_files(data_files, base, builder)
        if builder is None:
            builder = discover.likeliest_format(next(iter(splits.values())), base)
            splits = {split: _of_format(files, builder, base) for split, files in splits.items()}
    elif builder and data_dir is None:
        raise ValueError(f"load_dataset({path!r}) needs data_files= or data_dir=")
    else:
        builder, splits = _find_splits(base, builder)
    features = None if features is None else Features(features)
    if builder in formats.MEDIA_FOLDERS:
        from maponce._io.read.folders import load_folder

        chosen = FolderOptions.parse(builder, options, features)
        sources = load_folder(builder, splits, chosen, root, force)
    else:
        parsed = OPTIONS[builder].parse(builder, options, features)
        sources = load_splits(builder, splits, parsed, root, force)
    for split, source in sources.items():
        note_source(Cache(root), source.fingerprint, splits[split])
    return Loaded(builder, sources)


def _has_card_settings(folder: Path) -> bool:
    """Whether a dataset card chooses the files or their features."""
    try:
        card = (folder / "README.md").read_text("utf-8-sig", "replace")
    except OSError:
        return False
    header = _CARD_HEADER.match(card)
    return bool(header and _CARD_SETTINGS.search(header[1]))


def _dataset_folder(path: str) -> Path:
    folder = Path(path).expanduser().absolute()
    if folder.is_file():
        raise FileNotFoundError(
            f"{path} is a file and not a dataset folder: use "
            f"load_dataset({formats.format_of(path) or 'text'!r}, data_files={path!r})"
        )
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    saved = all((folder / name).exists() for name in ("state.json", "dataset_info.json"))
    if saved or (folder / "dataset_dict.json").exists():
        raise ValueError(f"{path} was written by save_to_disk: open it with load_from_disk")
    return folder


def _find_splits(folder: Path, builder: str | None) -> tuple[str, discover.SplitFiles]:
    files = discover.folder_files(folder)
    if builder is None or builder in formats.MEDIA_FOLDERS:
        builder = builder or _likeliest_format(files, folder)
        data = [file for file in files if formats.may_hold(file, builder)]
    else:
        data = formats.of_format(files, builder)
    if not data:
        raise FileNotFoundError(f"{folder} holds no {builder} files: name them with data_files=")
    splits = discover.split_by_name(data, folder)
    if unused := sorted(set(data).difference(*splits.values())):
        cause = f"{len(unused)} of its files are named after no split and are left out, such as"
        problems.warn(str(folder), None, f"{cause} {unused[0]}. Choose files with data_files=")
    if builder in formats.MEDIA_FOLDERS:
        others = sorted(set(files).difference(data))
        splits = {split: listed + _beside(listed, others) for split, listed in splits.items()}
    return builder, splits


def _likeliest_format(files: list[str], folder: Path) -> str:
    in_splits = discover.split_by_name(files, folder).values()
    known = [file for listed in in_splits for file in listed if formats.format_of(file)]
    return discover.likeliest_format(known or files, folder)


def _beside(media: list[str], others: list[str]) -> list[str]:
    """The files, such as metadata, that lie in a folder of these media files or above it."""
    folders = {
        folder for name in set(map(os.path.dirname, media)) for folder in Path(name, "_").parents
    }
    return [file for file in others if Path(file).parent in folders]


def _of_format(files: list[str], builder: str, base: Path) -> list[str]:
    if builder in formats.MEDIA_FOLDERS:
        return files
    if found := [file for file in files if formats.may_hold(file, builder)]:
        return found
    raise ValueError(f"the splits in {base} are of different formats: load them apart")
