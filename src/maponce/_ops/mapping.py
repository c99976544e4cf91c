"""`map`, `filter` and `explain`: their arguments checked and frozen, and `cache_file_name`."""

import json
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._engine.executors import choose_executor
from maponce._engine.explain import Explanation
from maponce._engine.source import open_files
from maponce._engine.spec import Options, Spec, Subject, check_fingerprint
from maponce._engine.transform import Outcome, Request, Transform, derived, result_key
from maponce._ops import columns, rewriting
from maponce._ops.creating import wants_merged_keys
from maponce._store.shard import map_file
from maponce._view.storage import read_ipc

_FILE_NOTE = "maponce"


class Call(NamedTuple):
    request: Request
    file: str | None


def prepare(
    operation: Literal["map", "filter"],
    subject: Subject,
    *,
    split: str | None = None,
    with_indices: bool = False,
    with_rank: bool = False,
    input_columns: str | Iterable[str] | None = None,
    batched: bool = False,
    batch_size: int | None = 1000,
    drop_last_batch: bool = False,
    remove_columns: str | Iterable[str] | None = None,
    keep_in_memory: bool = False,
    load_from_cache_file: bool | None = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    writer_batch_size: int | None = 1000,
    features: Mapping[str, Any] | None = None,
    disable_nullable: bool = False,
    num_proc: int | None = None,
    suffix_template: str = "",
    new_fingerprint: str | None = None,
    desc: str | None = None,
    try_original_type: bool | None = True,
    on_mixed_types: str | None = "use_json",
    reuse_from: str | None = None,
    executor: Any = None,
) -> Call:
    """`disable_nullable` and `suffix_template` shape only the files of `datasets`, not rows."""
    if keep_in_memory and cache_file_name is not None:
        raise ValueError("pass keep_in_memory or cache_file_name, not both")
    if cache_file_name is not None and os.path.isdir(cache_file_name):
        raise IsADirectoryError(
            f"cache_file_name={os.fspath(cache_file_name)!r} is a folder: name a file"
        )
    size = max(0, _integer("batch_size", batch_size)) if batched else 0
    spec = Spec(
        operation,
        batched=bool(batched),
        batch_size=size or None,
        drop_last_batch=bool(batched and drop_last_batch),
        with_indices=bool(with_indices),
        with_rank=bool(with_rank),
        split=split,
        input_columns=tuple(columns.names_of(input_columns)) or None,
        remove_columns=tuple(columns.names_of(remove_columns)),
        features=None if features is None else Features(features),
        try_original_type=bool(try_original_type),
        merge_keys=wants_merged_keys(on_mixed_types),
    )
    spec.check(subject.table)
    options = Options(
        num_proc=check_num_proc(num_proc),
        executor=choose_executor(executor),
        desc=desc,
        force=load_from_cache_file is not None and not load_from_cache_file,
        keep_in_memory=bool(keep_in_memory),
        new_fingerprint=None if new_fingerprint is None else check_fingerprint(new_fingerprint),
        reuse_from=None if reuse_from is None else check_fingerprint(reuse_from, "reuse_from"),
        writer_batch_size=max(0, _integer("writer_batch_size", writer_batch_size)) or 1000,
    )
    return Call(
        Request(subject, spec, options), os.fspath(cache_file_name) if cache_file_name else None
    )


def check_num_proc(num_proc: int | None) -> int | None:
    if _integer("num_proc", num_proc) < 0:
        raise ValueError(
            f"num_proc={num_proc} is below 0: give the number of workers, or None for none"
        )
    return int(num_proc) if num_proc else None


def run(
    function: Callable[..., Any] | None, kwargs: Mapping[str, Any] | None, calls: Sequence[Call]
) -> list[Subject]:
    if function is None:
        outcomes = [Outcome(_without_function(call.request)) for call in calls]
        return [_saved(outcome, call.file) for outcome, call in zip(outcomes, calls, strict=True)]
    transform = Transform(function, kwargs)
    from_files = [_from_own_file(transform, call) for call in calls]
    outcomes = transform.apply(
        [call.request for call, found in zip(calls, from_files, strict=True) if found is None]
    )
    return [
        found or _saved(outcomes.pop(0), call.file)
        for call, found in zip(calls, from_files, strict=True)
    ]


def explain(
    function: Callable[..., Any], kwargs: Mapping[str, Any] | None, call: Call
) -> Explanation:
    return Transform(function, kwargs).explain(call.request)


def _without_function(request: Request) -> Subject:
    subject, spec, options = request
    result = columns.remove(subject, spec.remove_columns, options.new_fingerprint)
    return (
        result
        if spec.features is None
        else rewriting.cast(result, spec.features, options.new_fingerprint)
    )


def _from_own_file(transform: Transform, call: Call) -> Subject | None:
    """The file named by `cache_file_name`, if this very call wrote it."""
    if call.file is None or call.request.options.force:
        return None
    plan = transform.plan(call.request)
    if _note_in(call.file).get("key") != result_key(plan):
        return None
    return derived(plan, open_files(plan.subject.cache.root, [call.file]).table)


def _saved(outcome: Outcome, file: str | None) -> Subject:
    if file is None:
        return outcome.subject
    from maponce._io.export import write_arrow  # the writers are slow to import

    table = outcome.subject.table
    note = {"key": outcome.key, "stamp": table.stamp, "rows": len(table)}
    if _note_in(file) != note:
        write_arrow(table, file, {_FILE_NOTE: json.dumps(note)})
    return replace(outcome.subject, table=open_files(outcome.subject.cache.root, [file]).table)


def _note_in(file: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        stored = read_ipc(map_file(file))
        note: dict[str, Any] = json.loads(stored.schema.metadata[_FILE_NOTE.encode()])
        if note["rows"] == len(stored):
            return note
    return {}


def _integer(argument: str, value: Any) -> int:
    try:
        return 0 if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be an integer or None, not {value!r}") from None
