"""What a run holds: its data files, their pieces, and the input rows that each piece answers."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._arrow.schema import Features
from maponce._digest import file_digest
from maponce._frozen import unique
from maponce._platform import cached_property
from maponce._store import layout, ledger, locks
from maponce._store.layout import ShardName
from maponce._store.ledger import Frame, Ledger
from maponce._store.part import PartWriter, Sealed
from maponce._store.run import Run
from maponce._store.shard import END_OF_STREAM, Piece, Stored, read_pieces


@unique
class DataFile:
    """A shard or a part. Once `pieces` has been read, they outlive the file's removal."""

    run: Run
    name: str
    start: int  # the input row of its first piece, unless that is scattered
    checksum: str | None  # None for a part

    @property
    def path(self) -> Path:
        return self.run.path / self.name

    @property
    def keys_path(self) -> Path:
        if self.checksum is None:
            return layout.keys_of_part(self.path)
        return self.run.path / layout.keys_name(self.checksum)

    def identity(self) -> object | None:
        """Equal for hard links to one shard and its keys, at one place. None if that is unknown."""
        if self.checksum is None:
            return None
        try:
            stats = self.path.stat(), self.keys_path.stat()
        except OSError:
            return None
        return self.checksum, self.start, *((stat.st_dev, stat.st_ino) for stat in stats)

    @cached_property
    def pieces(self) -> list["FiledPiece"]:
        stored = list(read_pieces(self.path))  # first: a part's ledgers are written before its data
        frames = {frame.piece.id: frame for frame in ledger.read_frames(self.keys_path)}
        found, start = [], self.start
        for one in stored:
            found.append(FiledPiece(self, one, frames.get(one.piece.id), start))
            start += one.piece.rows
        return found

    @cached_property
    def features(self) -> Features:
        return Features.from_arrow_schema(self.pieces[0].batch.schema)

    @cached_property
    def features_text(self) -> str:
        return json.dumps(self.features.to_dict())

    @cached_property
    def is_sound(self) -> bool:
        """Whether it is a shard with the content that it was sealed with."""
        return self.checksum is not None and self.run.has_intact(
            ShardName(self.name, 0, 0, self.checksum)
        )


@unique
class FiledPiece:
    """A piece in its place, with its ledger."""

    file: DataFile
    stored: Stored
    frame: Frame | None
    start: int

    @property
    def piece(self) -> Piece:
        return self.stored.piece

    @property
    def batch(self) -> pa.RecordBatch:
        return self.stored.batch

    @cached_property
    def ledger(self) -> Ledger:
        """Empty if it is missing or damaged."""
        return (self.frame and self.frame.open()) or Ledger()

    @property
    def rows(self) -> range | Numbers | None:
        """The rows of its run's input that it answers. None if their list is lost."""
        if self.piece.scattered:
            return self.ledger.rows
        return range(self.start, self.start + self.piece.rows)

    @property
    def is_divisible(self) -> bool:
        """Whether it is known which of its rows came from which call."""
        return not self.piece.output["resized"] or self.ledger.lengths is not None

    @cached_property
    def is_intact(self) -> bool:
        """Whether its data is sound, and it has what it cannot do without of its ledger."""
        if self.rows is None or (self.piece.names_files and self.ledger.files is None):
            return False
        return self.file.is_sound or self.stored.is_intact()

    def copy_to(self, writer: PartWriter) -> None:
        assert self.rows is not None
        listed = None if writer.is_next(self.rows) else np.asarray(self.rows)
        piece = replace(self.piece, scattered=listed is not None)
        writer.append(self.batch.columns, piece, self.ledger._replace(rows=listed))


def data_files(run: Run) -> Iterator[DataFile]:
    """Each file that may hold pieces: those of the manifest, or else all in the folder."""
    if manifest := run.read_manifest():
        for entry in manifest.shards:
            yield DataFile(run, entry.name, entry.start, entry.checksum)
        return
    for name in sorted(run.names()):
        if file := file_named(run, name):
            yield file
        elif run.is_plain_shard(name):
            with suppress(OSError):
                yield DataFile(run, name, 0, _checksum_of_plain(run, name))


def file_named(run: Run, name: str) -> DataFile | None:
    """The shard or part with this name, if it is the name of one."""
    if shard := layout.parse_shard_name(name):
        return DataFile(run, name, shard.start, shard.checksum)
    part = layout.PART.fullmatch(name)
    return DataFile(run, name, int(part[1]), None) if part else None


def _checksum_of_plain(run: Run, name: str) -> str | None:
    """Without its manifest, a lone shard is known by the keys file that bears its checksum."""
    checksum = file_digest(run.path / name)
    return checksum if (run.path / layout.keys_name(checksum)).exists() else None


def close_orphan(part: DataFile) -> Sealed | None:
    """End a part whose writer is dead after its last sound piece, so that it needs no copy.

    None if there is nothing to keep, or a piece in the middle is damaged.
    """
    sound = [filed for filed in part.pieces if filed.is_intact]
    if not sound or sound != part.pieces[: len(sound)]:
        return None
    try:
        with part.path.open("r+b") as file:
            file.seek(sound[-1].stored.end)
            file.write(END_OF_STREAM)
            file.truncate()
        checksum = file_digest(part.path)
    except OSError:  # another user's file, or another process was quicker
        return None
    stop = max(int(filed.rows[-1]) + 1 for filed in sound if filed.rows is not None)
    return Sealed(part.path, range(part.start, stop), checksum)


def copy_sound_pieces(file: DataFile, fingerprint: str) -> ShardName | None:
    """Write what is sound in a damaged file as a new shard of the same run."""
    sound = [filed for filed in file.pieces if filed.piece.rows and filed.is_intact]
    if not sound:
        return None
    start = sound[0].start if not sound[0].piece.scattered else file.start
    name = layout.part_name(start, f"{locks.own_name()}.0")
    writer = PartWriter(file.run.path / name, file.features, start)
    for filed in sound:
        filed.copy_to(writer)
    return file.run.seal(fingerprint, writer.finish())
