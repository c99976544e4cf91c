"""The commands that change the cache: `gc` and `verify`."""

from argparse import Namespace

from maponce._cli import units
from maponce._cli.report import Report, Summary, all_runs
from maponce._store import gc
from maponce._store.layout import Cache
from maponce._store.verify import find_damage, repair


def collect(cache: Cache, arguments: Namespace) -> Report:
    before = {run: Summary.of(run) for run in all_runs(cache)}
    sweep = gc.collect(
        cache,
        max_bytes=arguments.max_size,
        older_than_s=arguments.older_than,
        dry_run=arguments.dry_run,
    )
    removed, in_use = (
        [before[r] for r in runs if r in before] for runs in (sweep.removed, sweep.in_use)
    )
    data = {
        "dry_run": arguments.dry_run,
        "removed": [summary.as_json() for summary in removed],
        "in_use": [summary.as_json() for summary in in_use],
        "failed": [{"path": str(run.path), "error": str(error)} for run, error in sweep.failed],
        "freed_bytes": sweep.freed_bytes,
        "kept_bytes": sweep.kept_bytes,
    }
    verb = "would remove" if arguments.dry_run else "removed"
    lines = [f"{verb} {s.step} {s.step.fingerprint} ({units.size_text(s.size)})" for s in removed]
    lines += [f"in use, so kept: {s.step} {s.step.fingerprint}" for s in in_use]
    lines += [f"could not remove {run.path}: {error}" for run, error in sweep.failed]
    lines.append(
        f"{verb} {len(removed)} runs, {units.size_text(sweep.freed_bytes)}; "
        f"{units.size_text(sweep.kept_bytes)} remain"
    )
    return Report(data, lines, ok=not sweep.failed)


def verify(cache: Cache, arguments: Namespace) -> Report:
    runs = all_runs(cache)
    entries, lines = [], []
    for run in runs:
        if damage := find_damage(run):
            step = Summary.of(run).step
            entries += [
                {**step._asdict(), "path": str(run.path / file), "problem": problem}
                for file, problem in damage
            ]
            lines += [f"{step}: {run.path / file} {problem}" for file, problem in damage]
            if arguments.repair:
                repair(run, damage)
    outcome = (
        "repaired: the next map computes only what was lost"
        if arguments.repair
        else "run `maponce verify --repair`"
    )
    lines.append(
        f"checked {len(runs)} runs: "
        + (f"{len(entries)} damaged files; {outcome}" if entries else "no damage")
    )
    data = {
        "checked": len(runs),
        "damaged": entries,
        "repaired": bool(entries) and arguments.repair,
    }
    return Report(data, lines, ok=arguments.repair or not entries)
