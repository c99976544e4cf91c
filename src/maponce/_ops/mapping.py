"""`map`, `filter` and `explain`: their arguments checked and frozen."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._engine.explain import Explanation
from maponce._engine.scheduling.executors import choose_executor
from maponce._engine.spec import Options, Spec
from maponce._engine.transform import Outcome, Request, Transform
from maponce._ops import chain, column_edits, json_columns, labels, named_files, policy, rewriting
from maponce._ops.creating import wants_merged_keys
from maponce._view.json_values import warn_of_mixed_kinds
from maponce._view.subject import Subject, check_fingerprint
from maponce._view.table import Table

_FAILURES = pa.schema(
    {"row": pa.int64(), "error": pa.string(), "message": pa.string(), "traceback": pa.string()}
)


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
    writer_batch_size: int | None = None,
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
    independent_rows: bool = False,
    on_error: Literal["raise", "skip", "null"] = "raise",
    retries: int = 0,
    timeout: float | None = None,
    max_concurrency: int | None = None,
    max_errors: float | None = None,
    retry_failed: bool = True,
    recheck: int | None = None,
) -> Call:
    """`disable_nullable` and `suffix_template` shape only the files of `datasets`, not rows."""
    if operation not in ("map", "filter"):
        raise ValueError(f"operation={operation!r}: choose 'map' or 'filter'")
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
        input_columns=tuple(column_edits.names_of(input_columns)) or None,
        remove_columns=tuple(column_edits.names_of(remove_columns)),
        features=None if features is None else Features(features).copy(),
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
        writer_batch_size=max(0, _integer("writer_batch_size", writer_batch_size)) or None,
        independent_rows=bool(independent_rows),
        recheck=policy.rows_to_recheck(recheck),
        policy=policy.checked(
            on_error, retries, timeout, max_concurrency, max_errors, retry_failed
        ),
    )
    file = os.fspath(cache_file_name) if cache_file_name else None
    ready = partial(named_files.find, file) if file and not options.force else None
    return Call(Request(subject, spec, options, ready), file)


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
    else:
        outcomes = Transform(function, kwargs).apply([call.request for call in calls])
        outcomes = _with_types_checked(outcomes, [call.request for call in calls])
    return [
        outcome.subject if call.file is None else named_files.keep(outcome, call.file)
        for outcome, call in zip(outcomes, calls, strict=True)
    ]


def explain(
    function: Callable[..., Any], kwargs: Mapping[str, Any] | None, call: Call
) -> Explanation:
    return Transform(function, kwargs).explain(call.request)


def finished_rows(
    function: Callable[..., Any], kwargs: Mapping[str, Any] | None, call: Call
) -> Subject:
    return Transform(function, kwargs).partial(call.request)


def failures(subject: Subject) -> Subject:
    listed = sorted((row, *told) for rows, *told in subject.failures for row in rows)
    columns = [
        pa.array([entry[at] for entry in listed], field.type) for at, field in enumerate(_FAILURES)
    ]
    table = Table.from_arrow(pa.Table.from_arrays(columns, schema=_FAILURES))
    return chain.begin(table, "failures", root=subject.cache.root)


def _with_types_checked(outcomes: list[Outcome], requests: list[Request]) -> list[Outcome]:
    """Warn of types that are likely mistakes, and retype columns that need `Json` no more."""
    inputs, results = [r.subject for r in requests], [o.subject for o in outcomes]
    if not requests or requests[0].spec.features is not None:
        for source, result in zip(inputs, results, strict=True):
            labels.warn_if_mislabelled(source.table, result.table)
        return outcomes
    tables = dict(enumerate(result.table for result in results))
    warn_of_mixed_kinds(tables, [subject.table.features for subject in inputs])
    written = {name for outcome in outcomes for name in outcome.written}
    is_filter = requests[0].spec.operation == "filter"
    results = json_columns.settle(inputs, results, written, filtered=is_filter)
    return [replace(old, subject=new) for old, new in zip(outcomes, results, strict=True)]


def _without_function(request: Request) -> Subject:
    subject, spec, options, _ = request
    result = column_edits.remove(subject, spec.remove_columns, options.new_fingerprint)
    if spec.features is None:
        return result
    return rewriting.cast(result, spec.features, options.new_fingerprint)


def _integer(argument: str, value: Any) -> int:
    try:
        return 0 if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be an integer or None, not {value!r}") from None
