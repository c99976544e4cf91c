"""Turning an entry into a finished local run.

Each local name is worked out here, from fields whose form has been checked. A download that is cut
short leaves its files in the run's folder, and the next one keeps the blobs that are sound.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from maponce._digest import digest_of, file_digest
from maponce._remote import blobs
from maponce._remote.blobs import Advance
from maponce._remote.entries import Entry
from maponce._remote.remote import Remote
from maponce._remote.store import Unusable
from maponce._store import layout, origins, records
from maponce._store.manifest import ShardEntry
from maponce._store.part import Sealed
from maponce._store.run import Run


def install(remote: Remote, entry: Entry, run: Run, advance: Advance) -> None:
    """Download a finished entry into an open run, and publish it. Hold the run's turn."""
    manifest, fingerprint = entry.manifest, run.record.get("fingerprint", entry.fingerprint)
    assert manifest is not None
    keys = list(filter(layout.KEYS.fullmatch, entry.files))
    wanted = [*(shard.name for shard in manifest.shards), *keys]
    paths = {n: run.path / f"{digest_of(n, entry.files[n].blobs)}.download" for n in wanted}
    with records.writing(run.path):
        note_origins(entry, run)
        try:
            fetch_files(remote, entry, paths, advance)
            if any(file_digest(paths[s.name]) != s.checksum for s in manifest.shards):
                raise Unusable(f"{entry.name} has a shard that fails its checksum")
        except Unusable:
            for path in paths.values():
                path.unlink(missing_ok=True)
            raise
        for name in keys:
            paths[name].replace(run.path / name)
        shards = [_seal(run, fingerprint, paths[shard.name], shard) for shard in manifest.shards]
        if run.publish(fingerprint, replace(manifest, shards=shards)):
            remote.mark(run)


def fetch_files(remote: Remote, entry: Entry, paths: Mapping[str, Path], advance: Advance) -> None:
    """Download some of an entry's files, each to the path given for its name."""
    places = (blobs.placed(path, entry.files[name].blobs) for name, path in paths.items())
    for path in paths.values():
        path.touch()
    remote.blobs.fetch((place for file in places for place in file), advance)


def note_origins(entry: Entry, run: Run) -> None:
    """Let `maponce rm` find the rows that a run is about to get from an entry."""
    origins.note(run.path, set(entry.origins) - origins.of_run(run))
    for note in entry.sources:
        note.with_paths_here().write(run.cache)


def _seal(run: Run, fingerprint: str, file: Path, shard: ShardEntry) -> ShardEntry:
    sealed = run.seal(fingerprint, Sealed(file, range(shard.start, shard.stop), shard.checksum))
    return shard._replace(name=sealed.name) if sealed else shard
