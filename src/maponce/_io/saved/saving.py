"""`save_to_disk`, to a folder or a URL."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from maponce._arrow.schema import portable_schema
from maponce._config import cache_root, parse_size
from maponce._digest import Hash, random_digest
from maponce._io.files.atomic import Counted, durable, local_path
from maponce._io.files.discover import joined
from maponce._io.read.arrow import write_stream
from maponce._io.saved import staging
from maponce._io.saved.embed import embedded_batches, embedded_spans
from maponce._io.saved.layout import (
    FORMAT_KEYS,
    INFO,
    SHARD,
    SPLITS,
    STATE,
    Saved,
    is_plain_name,
    local_index,
    within,
)
from maponce._io.saved.opening import remote_index
from maponce._remote.urls import is_url
from maponce._store.layout import Cache
from maponce._view.selection import even_share

_DEFAULT_SHARD_SIZE = "500MB"
_Create: TypeAlias = Callable[[str], AbstractContextManager[BinaryIO]]


class _Part(NamedTuple):
    saved: Saved
    state: dict[str, Any]
    shards: list[range]


def save(
    path: str | os.PathLike[str],
    saved: Saved | Mapping[str, Saved],
    *,
    max_shard_size: int | str | None = None,
    num_shards: int | Mapping[str, int] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Replace the dataset in a folder, all at once. Other files in the folder stay."""
    if max_shard_size is not None and num_shards is not None:
        raise ValueError("pass max_shard_size or num_shards, not both")
    shard_bytes = parse_size(_DEFAULT_SHARD_SIZE if max_shard_size is None else max_shard_size)
    if not shard_bytes:
        raise ValueError(f"max_shard_size must be at least a byte, not {max_shard_size!r}")
    splits = {"": saved} if isinstance(saved, Saved) else {str(k): v for k, v in saved.items()}
    if not isinstance(saved, Saved) and (bad := [n for n in splits if not is_plain_name(n)]):
        raise ValueError(f"the split name {bad[0]!r} cannot be the name of a folder")
    counts = num_shards if isinstance(num_shards, Mapping) else dict.fromkeys(splits, num_shards)
    if counts.keys() - splits.keys() or any(n is not None and n < 1 for n in counts.values()):
        raise ValueError(f"num_shards must be at least 1, for splits that exist: {num_shards}")
    parts = {
        name: _Part(split, _state(split), _shards(split, counts.get(name), shard_bytes))
        for name, split in splits.items()
    }
    if isinstance(path, str) and is_url(path):
        _upload(path, parts, storage_options)
    else:
        _save_here(local_path(path), parts)


def _save_here(folder: Path, parts: Mapping[str, _Part]) -> None:
    _refuse_own_files(folder, parts)
    with staging.replacing(folder, _listing, Cache(cache_root())) as draft:
        for name in parts:
            (draft / name).mkdir(exist_ok=True)
        for name, content in _write_shards(parts, lambda name: durable(draft / name)).items():
            with durable(draft / name) as stream:
                stream.write(content)


def _upload(url: str, parts: Mapping[str, _Part], options: Mapping[str, Any] | None) -> None:
    """A store has no renames. The old copy stays whole until the new shards lie beside it."""
    from maponce._io.files.remote import Remote

    remote, sent = Remote(options), []
    old = remote_index(url, remote).files()

    def create(name: str) -> AbstractContextManager[BinaryIO]:
        sent.append(name)
        return remote.uploading(joined(url, name))

    try:
        indexes = _write_shards(parts, create, frozenset(old), with_digests=True)
    except BaseException:
        with suppress(OSError):
            remote.remove([joined(url, name) for name in sent])
        raise
    # Without its top index, a folder that is half replaced cannot be taken for a dataset.
    tops = [name for name in old if name == SPLITS or (name == STATE and name not in indexes)]
    remote.remove([joined(url, name) for name in tops])
    for name, content in indexes.items():
        with create(name) as stream:
            stream.write(content)
    done = {*sent, *tops}
    remote.remove([joined(url, name) for name in old if name not in done])


def _write_shards(
    parts: Mapping[str, _Part],
    create: _Create,
    taken: frozenset[str] = frozenset(),
    with_digests: bool = False,
) -> dict[str, bytes]:
    """Write the rows. Return the index files, in the order in which they are to be written."""
    indexes: dict[str, Any] = {}
    for split, (saved, state, shards) in parts.items():
        stems = [f"data-{number:05}-of-{len(shards):05}" for number in range(len(shards))]
        if any(within(split, f"{stem}.arrow") in taken for stem in stems):
            mark = random_digest()[:8]
            stems = [f"{stem}-{mark}" for stem in stems]
        schema, entries = portable_schema(saved.table.features), []
        for stem, rows in zip(stems, shards, strict=True):
            with create(within(split, f"{stem}.arrow")) as stream:
                sink = Counted(stream, Hash() if with_digests else None)
                write_stream(sink, schema, embedded_batches(saved.table.take(rows)))
            entries.append({"filename": f"{stem}.arrow", "num_bytes": sink.size})
            if sink.digest:  # no lock keeps two uploads from mixing their shards
                entries[-1]["xxh3_128"] = sink.digest.hexdigest()
        indexes[within(split, INFO)] = {**saved.info, "features": saved.table.features.to_dict()}
        indexes[within(split, STATE)] = {"_data_files": entries, **state}
    if "" not in parts:
        indexes[SPLITS] = {"splits": list(parts)}
    return {name: json.dumps(it, indent=2, default=str).encode() for name, it in indexes.items()}


def _shards(saved: Saved, count: int | None, shard_bytes: int) -> list[range]:
    if count is None:
        return list(embedded_spans(saved.table, shard_bytes)) or [range(0)]
    return [even_share(len(saved.table), index, count) for index in range(count)]


def _state(saved: Saved) -> dict[str, Any]:
    state = {key: saved.format.get(name) for name, key in FORMAT_KEYS.items()}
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


def _listing(folder: Path) -> list[Path]:
    """The files of the dataset in a folder, and the shards that `datasets` left of older ones."""
    files = [folder / name for name in local_index(folder).files()]
    places = [file.parent for file in files if file.name == STATE]
    shards = [file for place in places for file in place.iterdir() if SHARD.fullmatch(file.name)]
    return list(dict.fromkeys(files + sorted(shards)))


def _refuse_own_files(folder: Path, parts: Mapping[str, _Part]) -> None:
    places = {staging.readable(folder), folder, *(folder / name for name in parts)}
    replaced = {file.resolve() for place in places for file in _listing(place)}
    paths = (path for part in parts.values() for path in part.saved.table.paths())
    if any(Path(path).resolve() in replaced for path in paths):
        raise PermissionError(
            f"the dataset reads its rows from {folder}, so it cannot be saved there: choose "
            "another folder"
        )
