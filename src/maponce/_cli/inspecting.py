"""`ls`, `show` and `why`."""

import json
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from maponce._arrow.decode import decode, rows_of
from maponce._cli import units
from maponce._cli.report import CommandError, Report, Summary, all_runs
from maponce._messages import size_text
from maponce._results.result import Result
from maponce._store import failures, layout
from maponce._store.contents import data_files
from maponce._store.failures import Failure
from maponce._store.gc import disk_use
from maponce._store.layout import Cache
from maponce._store.run import Run
from maponce._store.step import Step
from maponce._view.subject import LineageStep, lineage_of

_SHORT_FINGERPRINT = 12
_CELL_CHARACTERS = 100
_MOST_FAILURES = 5

_Path = tuple[str, ...]


def list_runs(cache: Cache, arguments: Namespace) -> Report:
    summaries = sorted(map(Summary.of, all_runs(cache)), key=lambda summary: summary.last_used)
    total = disk_use(cache)
    data = {"root": str(cache.root), "bytes": total, "runs": [s.as_json() for s in summaries]}
    table = [("STEP", "FINGERPRINT", "ROWS", "SIZE", "LAST USE", ""), *_tree(summaries)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table if summaries]
    return Report(data, [*lines, f"{len(summaries)} runs, {size_text(total)} in {cache.root}"])


def show(cache: Cache, arguments: Namespace) -> Report:
    summary = Summary.of(_find(cache, arguments.run))
    run, manifest = summary.run, summary.run.read_manifest()
    data = {**summary.as_json(), "lineage": [link._asdict() for link in summary.lineage]}
    lines = [
        f"{summary.step}: {_state(summary) or 'finished'}, {size_text(summary.size)} in {run.path}",
        "lineage:",
    ]
    lines += [f"  {_link_text(link)}" for link in summary.lineage]
    if manifest is None:
        finished = dict(islice(_finished_rows(run), arguments.rows))
        data |= {"first_rows": _jsonable(list(finished.values()))}
        lines += [*_row_lines(finished.items()), *_failure_lines(failures.of_run(run))]
        return Report(data, lines, ok=not run.is_finished)
    if (result := Result.open(run, manifest, run.try_pin())) is None:
        raise CommandError(f"a file in {run.path} is damaged: run `maponce verify --repair`")
    table = result.table()
    span = range(min(arguments.rows, len(table)))
    cells = [decode(view.read(span), view.feature, media=False) for view in table.columns.values()]
    rows = rows_of(list(table.columns), cells)
    data |= {"columns": manifest.columns, "features": manifest.features.to_dict()}
    data["first_rows"] = _jsonable(rows)
    lines.append(f"schema ({manifest.rows} rows):")
    lines += [
        f"  {name}: {manifest.features.get(name, 'from the input')}" for name in manifest.columns
    ]
    return Report(data, [*lines, *_row_lines(enumerate(rows)), *_failure_lines(result.failures)])


def why(cache: Cache, arguments: Namespace) -> Report:
    run = _find(cache, arguments.run)
    link = (lineage_of(run.record) or [LineageStep("", "unknown")])[-1]
    step = Step(cache, run.step_key).read_record()
    first = "the cache held no earlier run of this call"
    if run.record.get("forced"):
        first = "load_from_cache_file was False"
    reasons, hints = run.record.get("reasons") or [first], run.record.get("hints", [])
    parts = sorted(step.get("tree", {}))
    told = {"site": step.get("site"), "reasons": reasons, "hints": hints, "hashed": parts}
    data = link._asdict() | told
    site = " at {}:{}".format(*step["site"]) if step.get("site") else ""
    elsewhere = " on another machine, and downloaded" if run.record.get("downloaded") else ""
    lines = [
        f"{_link_text(link)}{site} was computed{elsewhere}",
        *(f"  because {reason}" for reason in reasons),
    ]
    lines += [f"  {hint}" for hint in hints]
    return Report(
        data, lines + (["its fingerprint holds:", *(f"  {p}" for p in parts)] if parts else [])
    )


def _find(cache: Cache, wanted: str | None) -> Run:
    """The latest run with this fingerprint or name; with neither, the latest map or filter."""
    links = {run: lineage[-1] for run in all_runs(cache) if (lineage := lineage_of(run.record))}
    if wanted is None:
        found = [run for run, link in links.items() if link.operation in ("map", "filter")]
    else:
        found = [run for run, link in links.items() if wanted in (link.fingerprint, link.name)]
    if wanted and not found:
        found = [run for run, link in links.items() if link.fingerprint.startswith(wanted)]
        if len(fingerprints := {links[run].fingerprint for run in found}) > 1:
            raise CommandError(
                f"{wanted!r} begins {len(fingerprints)} fingerprints: give more of it"
            )
    if not found:
        what = "map or filter" if wanted is None else f"run named {wanted!r}"
        raise CommandError(f"{cache.root} holds no {what}: `maponce ls` lists what is there")
    return max(
        found,
        key=lambda run: (not run.is_retired, (run.path / layout.RUN_RECORD).stat().st_mtime_ns),
    )


def _finished_rows(run: Run) -> Iterator[tuple[int, dict[str, Any]]]:
    """What an unfinished run has committed, each row under the number of its input row."""
    files = sorted(data_files(run), key=lambda file: file.start)
    for filed in (filed for file in files for filed in file.pieces):
        if filed.rows is not None and filed.is_intact:
            for at, number in enumerate(filed.rows[: filed.batch.num_rows]):
                cells = {
                    name: decode(filed.batch[name].slice(at, 1), feature, media=False)[0]
                    for name, feature in filed.file.features.items()
                }
                yield int(number), cells


def _row_lines(rows: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[str]:
    for number, row in rows:
        yield f"row {number}:"
        yield from (f"  {name}: {_cell(value)}" for name, value in row.items())


def _failure_lines(failed: Sequence[Failure]) -> Iterator[str]:
    for failure in failed[:_MOST_FAILURES]:
        yield f"row {failure.rows[0]} failed: {failure.error}: {failure.message[:_CELL_CHARACTERS]}"
    if len(failed) > _MOST_FAILURES:
        yield f"and {len(failed) - _MOST_FAILURES} more calls failed"


def _tree(summaries: list[Summary]) -> Iterator[tuple[str, ...]]:
    """Each run below its parents. Those that store nothing, such as views, are only named."""
    children: defaultdict[_Path, dict[_Path, LineageStep]] = defaultdict(dict)
    runs: defaultdict[_Path, list[Summary]] = defaultdict(list)
    for summary in summaries:
        path: _Path = ()
        for link in summary.lineage:
            parent, path = path, (*path, link.fingerprint)
            children[parent].setdefault(path, link)
        runs[path].append(summary)
    stack = [*reversed(children[()].items())]
    while stack:
        path, link = stack.pop()
        label = ("  " * (len(path) - 1) + str(link), link.fingerprint[:_SHORT_FINGERPRINT])
        for summary in runs[path]:
            age = units.age_text(time.time() - summary.last_used)
            yield *label, f"{summary.rows:,}", size_text(summary.size), age, _state(summary)
        if not runs[path]:
            yield *label, "", "", "", ""
        stack += reversed(children[path].items())


def _state(summary: Summary) -> str:
    total = summary.run.record.get("input_rows")
    if summary.status in ("running", "unfinished") and total:
        return f"{summary.status} ({summary.rows:,} of {total:,} rows)"
    if summary.status != "finished":
        return summary.status
    counts = [f"{summary.reused:,} reused, {summary.computed:,} run"] if summary.reused else []
    return ", ".join(counts + ([f"{summary.failed:,} failed"] if summary.failed else []))


def _link_text(link: LineageStep) -> str:
    reuse = f", with rows of {link.reused_from}" if link.reused_from else ""
    return f"{link} {link.fingerprint}{reuse}"


def _cell(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + "..."


def _jsonable(value: Any) -> Any:
    """With bytes, dates and NaN as text, since strict JSON has none of them."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)
