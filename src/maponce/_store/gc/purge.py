"""`maponce rm`: removing a result or a source, with everything that holds rows of it."""

import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from maponce._digest import file_digest
from maponce._store import annexes, layout, locks, origins
from maponce._store.gc import leftovers
from maponce._store.gc.sizes import Entry, Usage
from maponce._store.gc.sweep import Sweep, all_entries
from maponce._store.layout import Cache
from maponce._store.records import Record
from maponce._store.run import Run


class SourcePath:
    """A file, a folder or a URL whose rows are to go. It need not exist any more."""

    def __init__(self, given: str) -> None:
        given = given.removeprefix("file://")
        self._in_download = annexes.path_of_url(given) if "://" in given else None
        local = os.path.expanduser(given)
        self._paths = {os.path.abspath(local), os.path.realpath(local)}
        self.content = file_digest(local) if os.path.isfile(local) else None

    def is_among(self, paths: Iterable[str]) -> bool:
        """Whether any of these paths is this source, lies in it, or is a pattern for it."""
        if self._in_download is None:
            own = self._paths
            theirs = [spell(path) for path in paths for spell in (os.path.abspath, _real_path)]
        else:
            own = {self._in_download}
            theirs = [found for path in paths if (found := annexes.path_in_download(path))]
        names = own | set(map(origins.pattern_of, own))
        folders = tuple(os.path.join(path, "") for path in own)
        return any(path in names or path.startswith(folders) for path in theirs)

    def has_copy_in(self, annex: annexes.Annex) -> bool:
        return self._in_download is not None and (annex.path / self._in_download).exists()


def versions_of(cache: Cache, source: SourcePath) -> set[str]:
    """Return the fingerprint of everything in the cache that was read from a source."""
    found = {n.fingerprint for n in origins.source_notes(cache) if source.is_among(n.paths)}
    for run in all_entries(cache):
        if isinstance(run, Run) and "fingerprint" in run.record:
            manifest = run.read_manifest()
            # A loaded file is stored under the digest of its content.
            if run.input_key == source.content or (manifest and source.is_among(manifest.files)):
                found.add(run.record["fingerprint"])
    return found


def loads_without_path(cache: Cache) -> list[Run]:
    """Return the loaded files that have no source note, and so cannot be found by their path."""
    noted = {note.fingerprint for note in origins.source_notes(cache)}
    runs = (entry for entry in all_entries(cache) if isinstance(entry, Run))
    return [r for r in runs if _is_load(r.record) and r.record["fingerprint"] not in noted]


def purge(
    cache: Cache, fingerprints: Collection[str], sources: Collection[SourcePath], *, dry_run: bool
) -> Sweep:
    """Remove every entry that has one of these origins, or is a copy of one of the sources.

    A run that is in use cannot go yet. It is retired, so it serves and lends no more rows.
    """
    entries = all_entries(cache)
    usage, sweep = Usage(cache, entries), Sweep(dry_run)
    for entry in entries:
        if _is_derived(entry, fingerprints, sources):
            is_gone = sweep.take(entry, usage)
            if isinstance(entry, Run) and not dry_run:
                with suppress(OSError):
                    _remove_strangers(entry) if is_gone else entry.retire()
    sweep.kept_bytes = usage.total
    if not dry_run:
        leftovers.remove(cache, time.time())
    return sweep


def _is_derived(
    entry: Entry, fingerprints: Collection[str], sources: Collection[SourcePath]
) -> bool:
    if isinstance(entry, Run):
        return not origins.of_run(entry).isdisjoint(fingerprints)
    is_copy = any(source.has_copy_in(entry) for source in sources)
    return is_copy or not entry.origins().isdisjoint(fingerprints)


def _remove_strangers(run: Run) -> None:
    """`datasets` stores what it computes from a table beside the table's files."""
    with locks.mutex(run.cache, run.input_key):
        if not Path(run.path, layout.RUN_RECORD).exists():  # else the name is a new run's by now
            shutil.rmtree(run.path, ignore_errors=True)


def _is_load(run_record: Record) -> bool:
    return [link["operation"] for link in run_record.get("lineage", ())] == ["load"]


def _real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except ValueError:  # a recorded input may be any text
        return path
