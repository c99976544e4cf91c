"""Where stored rows came from, so that `maponce rm` can find everything that holds them.

The *origins* of a run are fingerprints: those in its lineage, and the origins of each run that lent
it rows. They are complete in themselves, so a run can be traced after those before it are gone. A
*source note* ties the fingerprint of loaded data to the files that it was read from.
"""

import os
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from maponce._digest import digest_of
from maponce._platform import pattern
from maponce._store import layout, records
from maponce._store.layout import Cache
from maponce._store.records import Record
from maponce._store.run import Run

NOTE = pattern(r"([0-9a-f]{32})-[0-9a-f]{32}")
# A note on more files than this names them by folder and extension, as `images/cats/*.png`.
_MOST_PATHS = 1000


class SourceNote(NamedTuple):
    """The data with this fingerprint was read from these files."""

    fingerprint: str
    paths: list[str]  # absolute
    working_folder: str  # of the process that read them

    def with_paths_here(self) -> "SourceNote":
        """Add the paths that a teammate's files have in this process's working folder."""
        theirs, ours = os.path.join(self.working_folder, ""), os.getcwd()
        moved = [os.path.join(ours, p[len(theirs) :]) for p in self.paths if p.startswith(theirs)]
        return SourceNote(self.fingerprint, sorted({*self.paths, *moved}), ours)

    @property
    def file_name(self) -> str:
        return f"{self.fingerprint}-{digest_of(self.paths)}"

    def write(self, cache: Cache) -> None:
        note = notes_folder(cache) / self.file_name
        with suppress(OSError):  # a read-only cache stores nothing that would need the note
            if not note.exists():
                note.parent.mkdir(parents=True, exist_ok=True)
                records.write(note, {"paths": self.paths, "working_folder": self.working_folder})


def note_source(cache: Cache, fingerprint: str, files: Collection[str | Path]) -> None:
    """Record that the data with this fingerprint is what these files hold."""
    names = map(str, files)
    paths = set(map(pattern_of, names) if len(files) > _MOST_PATHS else names)
    with suppress(FileNotFoundError):  # the working folder has been removed
        SourceNote(fingerprint, sorted(map(os.path.abspath, paths)), os.getcwd()).write(cache)


def pattern_of(path: str) -> str:
    return os.path.join(os.path.dirname(path), "*" + os.path.splitext(path)[1])


def notes_folder(cache: Cache) -> Path:
    return cache.base / "sources"


def source_notes(cache: Cache, fingerprints: Container[str] | None = None) -> Iterator[SourceNote]:
    """Yield the notes on these fingerprints, or all notes."""
    folder = notes_folder(cache)
    for match in filter(None, map(NOTE.fullmatch, layout.names_in(folder))):
        is_wanted = fingerprints is None or match[1] in fingerprints
        if is_wanted and (record := records.read(folder / match[0])):
            yield SourceNote(match[1], record["paths"], record["working_folder"])


def of_run(run: Run) -> set[str]:
    return in_lineage(run.record) | noted_in(run.path)


def in_lineage(run_record: Record) -> set[str]:
    links = run_record.get("lineage", ())
    return {name for link in links for name in (link["fingerprint"], *link.get("joined", ()))}


def note_lenders(run: Run, lenders: Iterable[Run]) -> None:
    """Record that a run takes rows from others. Call it before the rows are copied."""
    if theirs := set().union(*map(of_run, lenders)):
        with records.writing(run.path), suppress(FileNotFoundError):
            note(run.path, theirs - of_run(run))


def note(folder: Path, origins: Collection[str]) -> None:
    """Add origins to a folder. Each set has its own file, so that writers need no lock."""
    file = folder / f"{digest_of(sorted(origins))}.origins"
    if origins and not file.exists():
        records.write(file, {"origins": sorted(origins)})


def noted_in(folder: Path) -> set[str]:
    names = filter(layout.ORIGINS.fullmatch, layout.names_in(folder))
    return {o for name in names for o in (records.read(folder / name) or {}).get("origins", ())}
