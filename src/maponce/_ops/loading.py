"""Files and saved folders as datasets. The readers are imported on use."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from maponce._arrow.schema import Features
from maponce._config import cache_root
from maponce._engine.source import open_files
from maponce._ops import combining, rows
from maponce._ops.chain import begin
from maponce._ops.mapping import check_num_proc
from maponce._view.formats import Format
from maponce._view.json_values import warn_of_mixed_kinds
from maponce._view.subject import Subject
from maponce._view.table import Table

if TYPE_CHECKING:
    from maponce._io.saved.layout import Saved


class Opened(NamedTuple):
    subject: Subject
    info: Mapping[str, Any]
    split: str | None


def is_ours(path: str, data_files: Any, options: Mapping[str, Any]) -> bool:
    from maponce._io.read import load

    return load.is_ours(path, data_files, options)


def load_files(
    path: str,
    *,
    name: str | None = None,
    data_dir: Any = None,
    data_files: Any = None,
    cache_dir: str | os.PathLike[str] | None = None,
    features: Mapping[str, Any] | None = None,
    force: bool = False,
    keep_in_memory: bool | None = None,
    num_proc: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Opened]:
    from maponce._io.read.load import load

    if num_proc is not None:  # checked and no more, as the readers use threads instead
        check_num_proc(num_proc)
    root, declared = cache_root(cache_dir), None if features is None else Features(features)
    builder, splits = load(
        path,
        data_dir=data_dir,
        data_files=data_files,
        features=declared,
        root=root,
        force=force,
        options=options,
        storage_options=storage_options,
    )
    info: dict[str, Any] = {
        "builder_name": builder,
        "dataset_name": os.path.basename(path),
        "config_name": name or "default",
        "splits": {
            split: {"name": split, "num_bytes": _bytes_in(table), "num_examples": len(table)}
            for split, (table, _, _) in splits.items()
        },
    }
    if declared is None:
        warn_of_mixed_kinds({split: source.table for split, source in splits.items()})
    opened = {}
    for split, (table, fingerprint, _) in splits.items():
        subject = begin(table, "load", f"{builder}, {split}", fingerprint=fingerprint, root=root)
        held = table.in_memory() if keep_in_memory else table
        opened[split] = Opened(replace(subject, table=held, from_memory=False), info, split)
    return opened


def _bytes_in(table: Table) -> int:
    return sum(ref.stat.size for files in table.files() for ref in files.refs)


def pick_split(splits: Mapping[str, Opened], spec: str) -> Opened:
    """A split by name, or slices and sums of them: `"train[:5%]+validation"`."""
    if spec in splits:
        return splits[spec]
    from maponce._io.read.splits import resolve_split

    chosen = resolve_split(
        spec, {name: len(opened.subject.table) for name, opened in splits.items()}
    )
    parts = [rows.view(splits[name].subject, span, "split", spec) for name, span in chosen]
    subject = parts[0] if len(parts) == 1 else combining.concatenate(parts, 0)
    return Opened(subject, splits[chosen[0][0]].info, spec)


def open_file(path: str | os.PathLike[str], features: Features | None) -> Table:
    return open_files(cache_root(), [os.fspath(path)], features).table


def open_saved(
    path: str | os.PathLike[str], in_memory: bool, storage_options: Mapping[str, Any] | None
) -> Opened | dict[str, Opened]:
    from maponce._io.saved.opening import load

    saved = load(path, cache_root(), storage_options)
    if isinstance(saved, dict):
        return {name: _opened(split, name, in_memory) for name, split in saved.items()}
    return _opened(saved, "", in_memory)


def _opened(saved: "Saved", name: str, in_memory: bool) -> Opened:
    table, given = saved.table, saved.format
    shows_all, options = bool(given.get("output_all_columns")), given.get("format_kwargs") or {}
    format = Format.choose(table, given.get("type"), given.get("columns"), shows_all, options)
    subject = begin(table, "load_from_disk", name, fingerprint=saved.fingerprint)
    held = table.in_memory() if in_memory else table
    return Opened(replace(subject, table=held, format=format), saved.info, saved.split)
