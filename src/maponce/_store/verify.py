"""Checking every byte of a run, and clearing away what is damaged."""

from typing import NamedTuple

from maponce._store import contents, layout, locks, records
from maponce._store.contents import DataFile
from maponce._store.run import Run


class Damage(NamedTuple):
    file: str
    problem: str


def find_damage(run: Run) -> list[Damage]:
    """Reads the content even where the stat is unchanged, and so makes hits notice it too."""
    if run.is_retired or run.needs_newer_maponce():
        return []
    names, manifest = run.names(), run.read_manifest()
    present = [name for name in (layout.RUN_RECORD, layout.MANIFEST) if name in names]
    unreadable = [name for name in present if records.read(run.path / name) is None]
    found = [Damage(name, "is not a valid record") for name in unreadable]
    shards = (
        manifest.shards if manifest else list(filter(None, map(layout.parse_shard_name, names)))
    )
    for shard in shards:
        if not run.has_intact(shard, recheck=True):
            is_there = (run.path / shard.name).exists()
            found.append(Damage(shard.name, "fails its checksum" if is_there else "is missing"))
    # A run that was finished or removed meanwhile has lost files for good reason.
    return found if run.read_manifest() == manifest and run.path.exists() else []


def repair(run: Run, damage: list[Damage]) -> None:
    """Keep every sound piece, and leave the run unfinished: the next map computes only the rest."""
    damaged = {entry.file for entry in damage}
    with locks.mutex(run.cache, run.input_key):
        if damaged != {layout.RUN_RECORD}:
            files = [file for file in contents.data_files(run) if _needs_copy(file, damaged)]
            (run.path / layout.MANIFEST).unlink(missing_ok=True)
            for file in files:
                copy = contents.copy_sound_pieces(file, run.record.get("fingerprint", "repaired"))
                if copy is None or copy.name != file.name:
                    file.path.unlink(missing_ok=True)
                if copy is None or copy.checksum != file.checksum:
                    file.keys_path.unlink(missing_ok=True)
        if layout.RUN_RECORD in damaged:
            (run.path / layout.RUN_RECORD).unlink(missing_ok=True)


def _needs_copy(file: DataFile, damaged: set[str]) -> bool:
    """Without its manifest, a shard under the plain name would have no known checksum."""
    return file.name in damaged or not layout.is_work(file.name)
