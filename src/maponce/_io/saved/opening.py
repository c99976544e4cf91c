"""Saved folders opened: mapped where they are, or from a copy if they lie behind a URL."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maponce._arrow.schema import Features
from maponce._credentials import mask_urls
from maponce._digest import digest_of
from maponce._engine.source import Source, open_files
from maponce._io.conform import empty_table
from maponce._io.files import problems
from maponce._io.files.atomic import local_path
from maponce._io.files.discover import Finder, joined
from maponce._io.files.split_names import SplitFiles
from maponce._io.read.arrow import is_closed
from maponce._io.saved import staging
from maponce._io.saved.layout import (
    FORMAT_KEYS,
    INFO,
    SPLITS,
    STATE,
    Index,
    Saved,
    local_index,
    within,
)
from maponce._remote.urls import is_url
from maponce._store.digests import content_digest
from maponce._store.layout import Cache
from maponce._view.table import Table
from maponce.exceptions import UnsupportedError

if TYPE_CHECKING:
    from maponce._io.files.remote import Remote


def load(
    path: str | os.PathLike[str], root: Path, storage_options: Mapping[str, Any] | None = None
) -> Saved | dict[str, Saved]:
    finder = Finder(Cache(root), storage_options)
    if isinstance(path, str) and is_url(path):
        return _load_all(path, finder, root)
    with staging.reading(local_path(path)) as folder:
        if not folder.is_dir():
            raise FileNotFoundError(f"there is no folder {folder}")
        return _load_all(str(folder), finder, root)


def _load_all(folder: str, finder: Finder, root: Path) -> Saved | dict[str, Saved]:
    index = _index(folder, finder)
    if index.content_of(STATE) is not None and index.content_of(INFO) is not None:
        return _load_one(folder, finder, root)
    if (splits := index.splits()) is not None:
        return {name: _load_one(_whole(joined(folder, name)), finder, root) for name in splits}
    raise FileNotFoundError(
        f"{index.place} was not written by save_to_disk: it has neither {SPLITS}, nor {STATE} with "
        f"{INFO}. For a folder of data files, use load_dataset"
    )


def shards_of_splits(folder: str, finder: Finder) -> SplitFiles:
    """The Arrow files of each split, in order. Nothing if `save_to_disk` did not write them."""
    folder = _whole(folder)
    index, found = _index(folder, finder), {}
    for split in index.splits() or [""]:
        if not (content := index.content_of(within(split, STATE))) or b"_data_files" not in content:
            return {}
        if shards := _shards(joined(folder, split), index.state(split) or {}, finder):
            found[split or "train"] = shards
    return found


def remote_index(url: str, remote: "Remote") -> Index:
    def content_of(name: str) -> bytes | None:
        file = remote.file_at(joined(url, name))
        return None if file is None else remote.read(file)

    return Index(mask_urls(url).rstrip("/"), content_of)


def _whole(folder: str) -> str:
    return folder if is_url(folder) else str(staging.readable(Path(folder)))


def _index(folder: str, finder: Finder) -> Index:
    return remote_index(folder, finder.remote) if is_url(folder) else local_index(Path(folder))


def _shards(folder: str, state: Mapping[str, Any], finder: Finder) -> list[str]:
    return [finder.file_at(joined(folder, entry["filename"])) for entry in state["_data_files"]]


def _load_one(folder: str, finder: Finder, root: Path) -> Saved:
    index = _index(folder, finder)
    state, info = index.state(), index.read(INFO)
    if state is None or info is None:
        raise FileNotFoundError(f"{index.place} lacks {STATE} or {INFO}: save the dataset again")
    shards = _shards(folder, state, finder)
    local = finder.on_this_machine(shards, keep=True)
    for shard, entry in zip(shards, state["_data_files"], strict=True):
        if not _is_as_saved(Path(local[shard]), entry, root):
            cause = "the file is cut short or was changed after saving"
            raise problems.refusal(shard, None, f"{cause}: copy or save the dataset again")
    features, spelled = None, info.pop("features", None)
    with suppress(UnsupportedError):  # a video, say: its bytes and path are still readable
        features = Features(spelled) if spelled else None
    if shards:
        source = open_files(root, [local[shard] for shard in shards], features)
    else:
        table = Table.from_arrow(empty_table(features or Features()))
        source = Source(table, digest_of("saved", table.stamp))
    chosen = {name: state.get(key) for name, key in FORMAT_KEYS.items()}
    chosen["output_all_columns"] = bool(chosen["output_all_columns"])
    chosen["format_kwargs"] = chosen["format_kwargs"] or {}
    return Saved(source.table, source.fingerprint, state.get("_split"), info, chosen)


def _is_as_saved(file: Path, entry: Mapping[str, Any], root: Path) -> bool:
    size = file.stat().st_size
    if size != entry.get("num_bytes", size) or not is_closed(file):
        return False
    return "xxh3_128" not in entry or entry["xxh3_128"] == content_digest(Cache(root), file)
