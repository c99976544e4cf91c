"""Bringing an entry, or some of its pieces, into a local run.

Each local name is worked out here, from fields whose form has been checked. A download that is cut
short leaves its files in the run's folder, and the next one keeps the blobs that are sound.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from maponce import _drafts
from maponce._arrow.schema import Features
from maponce._digest import digest_of, file_digest
from maponce._frozen import unique
from maponce._platform import cached_property
from maponce._remote import blobs
from maponce._remote.blobs import Advance, Blob, Placed
from maponce._remote.entries import Entry, Extent, File
from maponce._remote.remote import Remote
from maponce._remote.store import Unusable
from maponce._store import contents, layout, ledger, locks, origins, records
from maponce._store.contents import DataFile, FiledPiece
from maponce._store.part import Sealed
from maponce._store.run import Run
from maponce._store.shard import map_file, read_pieces
from maponce._store.step import Step, temporary_cache


class Choice(NamedTuple):
    """The pieces that are wanted of one file."""

    file: File
    pieces: Sequence[Extent]

    @property
    def is_whole_shard(self) -> bool:
        return self.file.checksum is not None and len(self.pieces) == len(self.file.pieces)

    def blobs(self) -> list[tuple[int, Blob]]:
        """Each blob that holds a byte of them, with its offset."""
        every = list(blobs.with_offsets(self.file.data))
        offsets = [offset for offset, _ in every]
        wanted: set[int] = set()
        for piece in self.pieces:
            first, last = (bisect_right(offsets, at) for at in (piece.start, piece.stop - 1))
            wanted.update(range(first - 1, last))
        return every if self.is_whole_shard else [every[index] for index in sorted(wanted)]

    @property
    def size(self) -> int:
        return blobs.size_of(blob for _, blob in self.blobs())


def install(remote: Remote, entry: Entry, run: Run, advance: Advance) -> None:
    """Download a whole entry into an open run, and publish it if it is finished."""
    keys = fetch_keys(remote, entry.files, run.path, advance)
    choices = [Choice(file, file.pieces) for file in entry.files]
    names = add_pieces(remote, entry, choices, keys, run, advance)
    if (manifest := entry.manifest) is None:
        return
    if manifest.failures:
        manifest = replace(manifest, failures=f"{locks.own_name()}.0.failures")
        with _fetched(remote, run.path, [entry.failures], advance) as (log,):
            log.replace(run.path / str(manifest.failures))
    if manifest.state:
        Step(run.cache, run.step_key).mark_stateful()
    if all(names):  # else another process has finished the run, and tidied it
        shards = [s._replace(name=name) for s, name in zip(manifest.shards, names, strict=True)]
        if run.publish(run.record["fingerprint"], replace(manifest, shards=shards)):
            remote.mark(run)
            with records.writing(run.path):
                records.write(run.path / layout.RUN_RECORD, {**run.record, "downloaded": True})


def fetch_keys(
    remote: Remote, files: Sequence[File], folder: Path | None, advance: Advance
) -> list[pa.Buffer]:
    """Return the keys of some files, mapped. They leave nothing behind in the folder."""
    with _drafts.inside(folder or temporary_cache().root) as scratch:
        scratch.mkdir()
        with _fetched(remote, scratch, [file.keys for file in files], advance) as paths:
            return list(map(map_file, paths))


def add_pieces(
    remote: Remote,
    entry: Entry,
    choices: Sequence[Choice],
    keys: Sequence[pa.Buffer],
    run: Run,
    advance: Advance,
) -> list[str]:
    """Add a shard to a run for each choice, and return their names."""
    with records.writing(run.path):
        # First, so that `maponce rm` finds the rows however this ends.
        origins.note(run.path, set(entry.origins) - origins.of_run(run))
        for note in entry.sources:
            note.with_paths_here().write(run.cache)
    files = [choice.file.data for choice in choices]
    wanted = [choice.blobs() for choice in choices]
    with _fetched(remote, run.path, files, advance, wanted) as paths:
        return [
            (_add_whole if choice.is_whole_shard else _add_some)(run, choice, path, its_keys)
            for choice, path, its_keys in zip(choices, paths, keys, strict=True)
        ]


@contextmanager
def _fetched(
    remote: Remote,
    folder: Path,
    files: Sequence[Sequence[Blob]],
    advance: Advance,
    wanted: Sequence[Sequence[tuple[int, Blob]]] | None = None,
) -> Iterator[list[Path]]:
    """Give files with all or the wanted blobs in place. An outage leaves them, to resume."""
    paths = [folder / f"{digest_of(number, file)}.download" for number, file in enumerate(files)]
    spots = wanted or [list(blobs.with_offsets(file)) for file in files]
    places = [Placed(path, *spot) for path, some in zip(paths, spots, strict=True) for spot in some]
    is_spent = False
    with records.writing(folder):
        try:
            for path in paths:
                path.touch()
            remote.blobs.fetch(places, advance)
            is_spent = True
            yield paths
        except Unusable:
            is_spent = True
            raise
        finally:
            for path in paths if is_spent else ():
                path.unlink(missing_ok=True)


def _add_whole(run: Run, choice: Choice, path: Path, keys: pa.Buffer) -> str:
    file = choice.file
    if (checksum := file_digest(path)) != file.checksum:
        raise Unusable(f"the shard {file.checksum} fails its checksum")
    if keys:
        with _drafts.replacing(run.path / layout.keys_name(checksum)) as draft:
            draft.write_bytes(keys)
    span = range(file.first_row, file.first_row + sum(piece.rows for piece in file.pieces))
    shard = run.seal(run.record["fingerprint"], Sealed(path, span, checksum))
    return shard.name if shard else ""


def _add_some(run: Run, choice: Choice, path: Path, keys: pa.Buffer) -> str:
    """Put the pieces end to end as a stream, from which the sound ones are copied."""
    with _drafts.inside(run.path) as stream:
        with open(stream, "wb") as target, open(path, "rb") as source:
            target.write(Features(choice.file.features).arrow_schema.serialize())
            for piece in choice.pieces:
                source.seek(piece.start)
                target.write(source.read(piece.stop - piece.start))
        excerpt = _Excerpt(run, stream.name, 0, None, choice.file, keys)
        shard = contents.copy_sound_pieces(excerpt, run.record["fingerprint"])
    return shard.name if shard else ""


def first_rows(file: File) -> dict[str, int]:
    """Where each piece begins in the input, unless it is scattered."""
    starts = accumulate((piece.rows for piece in file.pieces), initial=file.first_row)
    return {piece.id: start for piece, start in zip(file.pieces, starts, strict=False)}


@unique
class _Excerpt(DataFile):
    """Some pieces of a remote file, which keep the rows that they had there."""

    whole: File
    keys: pa.Buffer

    @cached_property
    def pieces(self) -> list[FiledPiece]:
        frames = {frame.piece.id: frame for frame in ledger.frames_in(self.keys)}
        starts = first_rows(self.whole)
        return [
            FiledPiece(self, stored, frames.get(stored.piece.id), starts[stored.piece.id])
            for stored in read_pieces(self.path)
            if stored.piece.id in starts
        ]
