"""`load_dataset` for files and folders, on this machine or behind URLs."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from maponce._arrow.schema import Features
from maponce._engine.source import Source
from maponce._io.files import discover, formats
from maponce._io.files.discover import Finder
from maponce._io.read.finding import all_files, find_splits, has_card_settings
from maponce._io.read.options import OPTIONS, FolderOptions
from maponce._io.read.partitions import partitions_of
from maponce._io.read.tabular import load_splits
from maponce._remote.urls import is_url
from maponce._store.layout import Cache
from maponce._store.origins import note_source
from maponce.exceptions import UnsupportedError

# The Hub needs its own tokens, and `datasets` its own file systems for `zip://a::https://b`.
_THEIR_URL = re.compile(r"hf://|https?://(huggingface|hf)\.co/|[a-z0-9+]+://.*::", re.IGNORECASE)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


class Loaded(NamedTuple):
    builder: str
    splits: dict[str, Source]


def is_ours(path: str, data_files: Any, options: Mapping[str, Any]) -> bool:
    """Whether `load` serves this call. If not, it is one for `datasets`."""
    listed = () if data_files is None else discover.patterns_of(data_files).values()
    urls = [pattern for patterns in ([path], *listed) for pattern in patterns if is_url(pattern)]
    if any(map(_THEIR_URL.match, urls)):
        return False
    if path in formats.EXTENSIONS:
        return not urls or _takes(path, options)
    if os.path.isdir(folder := os.path.expanduser(path)):
        card = Path(folder, "README.md")
        return not (card.is_file() and has_card_settings(card.read_bytes()))
    if os.path.exists(path) or (formats.format_of(path) and Path(path).parent.is_dir()):
        return True
    return not _HUB_NAME.fullmatch(path)


def load(
    path: str,
    *,
    data_dir: str | os.PathLike[str] | None,
    data_files: Any,
    features: Features | None,
    root: Path,
    force: bool,
    options: dict[str, Any],
    storage_options: Mapping[str, Any] | None = None,
) -> Loaded:
    """Load files by the name of their format, or a folder by what it holds."""
    finder = Finder(Cache(root), storage_options, force)
    builder, splits, spelled = find_splits(path, data_dir, data_files, finder)
    features = None if features is None else Features(features)
    are_media = builder in formats.MEDIA_FOLDERS
    parsed = (FolderOptions if are_media else OPTIONS[builder]).parse(builder, options, features)
    local = finder.on_this_machine(all_files(splits), together=are_media)
    files = {split: [local[file] for file in listed] for split, listed in splits.items()}
    if isinstance(parsed, FolderOptions):
        from maponce._io.read.folders import load_folder

        sources = load_folder(builder, files, parsed, root, force, may_split=data_files is None)
    else:
        partitions = partitions_of(splits, spelled) if builder != "text" else {}
        by_path = {local[file]: values for file, values in partitions.items()}
        sources = load_splits(builder, files, by_path, parsed, root, force)
    for split, source in sources.items():
        note_source(Cache(root), source.fingerprint, files.get(split) or all_files(files))
    return Loaded(builder, sources)


def _takes(builder: str, options: Mapping[str, Any]) -> bool:
    try:
        OPTIONS.get(builder, FolderOptions).parse(builder, options, None)
    except UnsupportedError:
        return False
    return True
