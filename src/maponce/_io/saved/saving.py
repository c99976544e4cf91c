"""The folders of `save_to_disk`, in the layout that `datasets` also reads and writes."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from maponce._arrow.schema import Features, portable_schema
from maponce._config import parse_size
from maponce._digest import digest_of
from maponce._engine.source import Source, open_files
from maponce._io.conform import empty_table
from maponce._io.files import problems
from maponce._io.files.atomic import durable, local_path
from maponce._io.read.arrow import is_closed, write_stream
from maponce._io.saved import staging
from maponce._io.saved.embed import embedded_batches
from maponce._view.selection import even_share
from maponce._view.table import Table
from maponce.exceptions import UnsupportedError

_STATE = "state.json"
_INFO = "dataset_info.json"
_SPLITS = "dataset_dict.json"
_SHARD = re.compile(r"data-\d{5,}-of-\d{5,}\.arrow")
_DEFAULT_SHARD_SIZE = "500MB"
_FORMAT_KEYS = {
    "type": "_format_type",
    "columns": "_format_columns",
    "output_all_columns": "_output_all_columns",
    "format_kwargs": "_format_kwargs",
}


@dataclass(frozen=True)
class Saved:
    """One split as `save_to_disk` stores it: its rows, and the settings that go with them."""

    table: Table
    fingerprint: str
    split: str | None
    info: dict[str, Any]
    format: dict[str, Any]


def save(
    path: str | os.PathLike[str],
    saved: Saved | Mapping[str, Saved],
    *,
    max_shard_size: int | str | None = None,
    num_shards: int | Mapping[str, int] | None = None,
) -> None:
    """Replace the dataset in a folder, all at once. Other files in the folder stay."""
    if max_shard_size is not None and num_shards is not None:
        raise ValueError("pass max_shard_size or num_shards, not both")
    shard_bytes = parse_size(_DEFAULT_SHARD_SIZE if max_shard_size is None else max_shard_size)
    if not shard_bytes:
        raise ValueError(f"max_shard_size must be at least a byte, not {max_shard_size!r}")
    folder = local_path(path)
    parts = {"": saved} if isinstance(saved, Saved) else {str(k): v for k, v in saved.items()}
    if not isinstance(saved, Saved) and (bad := [n for n in parts if not _is_plain_name(n)]):
        raise ValueError(f"the split name {bad[0]!r} cannot be the name of a folder")
    counts = num_shards if isinstance(num_shards, Mapping) else dict.fromkeys(parts, num_shards)
    if counts.keys() - parts.keys() or any(n is not None and n < 1 for n in counts.values()):
        raise ValueError(f"num_shards must be at least 1, for splits that exist: {num_shards}")
    states = {name: _state(part) for name, part in parts.items()}
    _refuse_own_files(folder, parts)
    with staging.replacing(folder, _listing) as draft:
        for name, part in parts.items():
            (place := draft / name).mkdir(exist_ok=True)
            shards = _write_shards(part.table, place, counts.get(name), shard_bytes)
            _write_json(place / _STATE, {"_data_files": shards, **states[name]})
            _write_json(place / _INFO, {**part.info, "features": part.table.features.to_dict()})
        if not isinstance(saved, Saved):
            _write_json(draft / _SPLITS, {"splits": list(parts)})


def load(path: str | os.PathLike[str], root: Path) -> Saved | dict[str, Saved]:
    """Map the files of a saved folder into memory, where they are."""
    with staging.reading(local_path(path)) as folder:
        if (folder / _STATE).is_file() and (folder / _INFO).is_file():
            return _load_one(folder, root)
        if (folder / _SPLITS).is_file():
            names = _read_json(folder / _SPLITS, "splits")["splits"]
            places = {name: staging.readable(_inside(folder, name)) for name in names}
            return {name: _load_one(place, root) for name, place in places.items()}
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    raise FileNotFoundError(
        f"{folder} was not written by save_to_disk: it has neither {_SPLITS}, nor {_STATE} with "
        f"{_INFO}. For a folder of data files, use load_dataset"
    )


def _load_one(folder: Path, root: Path) -> Saved:
    state, info = _read_json(folder / _STATE, "_data_files"), _read_json(folder / _INFO)
    files = [_checked_shard(folder, entry) for entry in state["_data_files"]]
    features, spelled = None, info.pop("features", None)
    with suppress(UnsupportedError):  # a video, say: its bytes and path are still readable
        features = Features(spelled) if spelled else None
    if files:
        source = open_files(root, files, features)
    else:
        table = Table.from_arrow(empty_table(features or Features()))
        source = Source(table, digest_of("saved", table.stamp))
    chosen = {name: state.get(key) for name, key in _FORMAT_KEYS.items()}
    chosen["output_all_columns"] = bool(chosen["output_all_columns"])
    chosen["format_kwargs"] = chosen["format_kwargs"] or {}
    return Saved(source.table, source.fingerprint, state.get("_split"), info, chosen)


def _checked_shard(folder: Path, entry: Mapping[str, Any]) -> Path:
    file = _inside(folder, entry["filename"])
    size = file.stat().st_size
    if size != entry.get("num_bytes", size) or not is_closed(file):
        cause = "the file is cut short or was changed after saving: copy or save the dataset again"
        raise problems.refusal(str(file), None, cause)
    return file


def _state(saved: Saved) -> dict[str, Any]:
    state = {key: saved.format.get(name) for name, key in _FORMAT_KEYS.items()}
    state["_output_all_columns"] = bool(state["_output_all_columns"])
    state["_format_kwargs"] = state["_format_kwargs"] or {}
    try:
        json.dumps(state)
    except TypeError:
        raise TypeError(
            f"the format cannot be saved, as JSON cannot hold {state['_format_kwargs']}: save "
            "with_format(None), and set it again after loading"
        ) from None
    split = None if saved.split is None else str(saved.split)
    return {"_fingerprint": saved.fingerprint, **state, "_split": split}


def _write_shards(
    table: Table, folder: Path, count: int | None, shard_bytes: int
) -> list[dict[str, Any]]:
    shards: Iterable[Iterable[pa.Table]]
    if count is None and len(table):
        numbered = groupby(_numbered_slices(table, shard_bytes), itemgetter(0))
        shards = (map(itemgetter(1), slices) for _, slices in numbered)
    else:
        spans = (even_share(len(table), index, count or 1) for index in range(count or 1))
        shards = (embedded_batches(table.take(span)) for span in spans)
    schema, drafts = portable_schema(table.features), []
    for index, batches in enumerate(shards):
        drafts.append(folder / str(index))
        with durable(drafts[-1]) as stream:
            write_stream(stream, schema, batches)
    files = [
        draft.rename(folder / f"data-{index:05}-of-{len(drafts):05}.arrow")
        for index, draft in enumerate(drafts)
    ]
    return [{"filename": file.name, "num_bytes": file.stat().st_size} for file in files]


def _numbered_slices(table: Table, shard_bytes: int) -> Iterator[tuple[int, pa.Table]]:
    """The rows in order, each slice with the number of the shard that has room for it."""
    shard, room = 0, shard_bytes
    for batch in embedded_batches(table):
        while rows := len(batch):
            while rows and (size := batch.slice(0, rows).nbytes) > room:
                rows = rows * max(0, room) // size if room > 0 else 0
            if not rows and room < shard_bytes:
                shard, room = shard + 1, shard_bytes
                continue
            head, batch = batch.slice(0, rows or 1), batch.slice(rows or 1)
            room -= head.nbytes
            yield shard, head


def _listing(folder: Path) -> list[Path]:
    """The files of the dataset in a folder. An index file comes before the files it lists."""
    files = _split_listing(folder)
    if (folder / _SPLITS).is_file():
        files.insert(0, folder / _SPLITS)
        with suppress(ValueError, TypeError):
            for name in _read_json(folder / _SPLITS, "splits")["splits"]:
                files += _split_listing(_inside(folder, name))
    return files


def _split_listing(folder: Path) -> list[Path]:
    shards = sorted(file for file in folder.glob("data-*.arrow") if _SHARD.fullmatch(file.name))
    try:
        entries = _read_json(folder / _STATE, "_data_files")["_data_files"]
        named = [_inside(folder, entry["filename"]) for entry in entries]
    except (OSError, ValueError, TypeError, KeyError):
        return []  # whatever is here under such names is not a saved dataset
    return [folder / _STATE, folder / _INFO, *dict.fromkeys(named + shards)]


def _refuse_own_files(folder: Path, parts: Mapping[str, Saved]) -> None:
    current = staging.readable(folder)
    replaced = {file.resolve() for file in _listing(folder) + _listing(current)}
    replaced |= {file.resolve() for name in parts for file in _listing(folder / name)}
    if any(
        Path(path).resolve() in replaced for part in parts.values() for path in part.table.paths()
    ):
        raise PermissionError(
            f"the dataset reads its rows from {folder}, so it cannot be saved there: choose "
            "another folder"
        )


def _is_plain_name(name: str) -> bool:
    return bool(name) and not name.startswith(".") and os.path.basename(name) == name


def _inside(folder: Path, name: str) -> Path:
    if not _is_plain_name(name):
        raise problems.refusal(str(folder), None, f"it lists {name!r}, which is not inside it")
    return folder / name


def _read_json(file: Path, *required: str) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict) or not all(key in content for key in required):
        raise problems.refusal(str(file), None, "the file is damaged: save the dataset again")
    return content


def _write_json(file: Path, content: Mapping[str, Any]) -> None:
    with durable(file) as stream:
        stream.write(json.dumps(content, indent=2, default=str).encode())
