"""What `Dataset.cleanup_cache_files` does."""

from maponce._store.gc import remove_if_unused
from maponce._store.step import all_steps
from maponce._view.subject import Subject, lineage_of


def remove_unused_relatives(subject: Subject) -> int:
    """Remove what was computed from the same source and is not in use. Returns the file count."""
    source, removed = subject.lineage[0].fingerprint, 0
    for step in all_steps(subject.cache):
        for run in step.runs():
            lineage = lineage_of(run.record)
            if len(lineage) > 1 and lineage[0].fingerprint == source:
                count = sum(path.suffix == ".arrow" for path in run.own_files())
                removed += count if remove_if_unused(run) else 0
    return removed
