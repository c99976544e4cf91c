"""Entries: the small signed objects that say which blobs make up a run.

<remote>/v1/
  blobs/<2 hex>/<SHA-256>                 see blobs.py
  runs/<step>/<input>-<id>                a finished run
  runs/<step>/<input>-<id>.unfinished     the rows that a map had finished when it last uploaded
  results/<step>/<input>                  a copy of the latest finished one, found with no listing

An entry is written after its blobs, so half an upload shows nothing. Its first line is an
HMAC-SHA256 of its name and the rest, or `-`. The rest is a record, as in the local cache.
"""

import hmac
import re
from typing import Any, NamedTuple, Self

from maponce._arrow.schema import Features
from maponce._digest import digest_of
from maponce._frozen import frozen
from maponce._platform import cached_property
from maponce._remote import blobs
from maponce._remote.blobs import Blob
from maponce._remote.store import Unusable
from maponce._store import layout, origins, records
from maponce._store.manifest import Manifest
from maponce._store.origins import SourceNote
from maponce._store.records import Record
from maponce._view.subject import LineageStep, check_fingerprint, lineage_of

RUNS, RESULTS = "runs", "results"
MOST_BYTES = 64 << 20
NAME = re.compile(
    r"(?:runs|results)/(?P<step>[0-9a-f]{32})/(?P<input>[0-9a-f]{32})"
    r"(?:-[0-9a-f]{32}(?P<unfinished>\.unfinished)?)?"
)

_UNSIGNED = b"-"


class TooNew(Unusable):
    """An entry that a later maponce wrote. It is never replaced or removed."""


class Extent(NamedTuple):
    """Where a piece lies in its file."""

    id: str
    rows: int  # of input
    start: int
    stop: int


class File(NamedTuple):
    """A shard, or the beginning of a part. It has no name, so it cannot choose a local path."""

    first_row: int
    checksum: str | None  # None for a part
    features: Record
    pieces: list[Extent]
    data: list[Blob]
    keys: list[Blob]

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            record["first_row"],
            record["checksum"],
            Features(record["features"]).to_dict(),
            [Extent(*piece) for piece in record["pieces"]],
            *([Blob(*blob) for blob in record[part]] for part in ("data", "keys")),
        )

    def is_well_formed(self) -> bool:
        numbers = [self.first_row, *(number for piece in self.pieces for number in piece[1:])]
        return (
            all(type(number) is int and number >= 0 for number in numbers)
            and all(isinstance(piece.id, str) for piece in self.pieces)
            and (self.checksum is None or bool(layout.DIGEST.fullmatch(self.checksum)))
        )


@frozen
class Entry:
    """One run on the remote."""

    step_key: str
    input_key: str
    id: str
    step_record: Record
    run_record: Record
    manifest_record: Record | None  # None if the run is unfinished
    files: list[File]  # those of the manifest, if there is one, in its order
    failures: list[Blob]
    input_digest: str | None  # of the input's cells, where nothing less would let it be reused
    origins: list[str]
    sources: list[SourceNote]

    @property
    def name(self) -> str:
        return run_name(self.step_key, self.input_key, self.id, bool(self.manifest_record))

    @property
    def fingerprint(self) -> str:
        return check_fingerprint(self.run_record["fingerprint"])

    @property
    def link(self) -> LineageStep:
        return lineage_of(self.run_record)[-1]

    @cached_property
    def manifest(self) -> Manifest | None:
        return Manifest.from_record(self.manifest_record) if self.manifest_record else None

    @property
    def blobs(self) -> list[Blob]:
        return [*(b for file in self.files for b in (*file.data, *file.keys)), *self.failures]

    @property
    def size(self) -> int:
        return blobs.size_of(self.blobs)

    def pack(self, name: str, key: bytes | None) -> bytes:
        body = {field: getattr(self, field) for field in self.__dataclass_fields__}
        body["files"] = [file._asdict() for file in self.files]
        record = records.pack(body, self.manifest.requires if self.manifest else ())
        return (_signature(name, record, key) if key else _UNSIGNED) + b"\n" + record

    @classmethod
    def unpack(cls, name: str, raw: bytes, key: bytes | None) -> Self:
        """Read and check an entry. Without a key, its signature is not looked at."""
        signature, _, record = raw.partition(b"\n")
        try:
            if (body := records.unpack(record)) is None:
                raise ValueError(name)
            if key and not hmac.compare_digest(signature, _signature(name, record, key)):
                fault = "is not signed" if signature == _UNSIGNED else "is signed with another key"
                raise Unusable(f"{name} {fault}, and MAPONCE_REMOTE_KEY is set")
            entry = cls._from_record(body)
            entry._check(name)
        except records.NewerFormatError:
            raise TooNew(f"{name} needs a newer maponce") from None
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Unusable(f"{name} is damaged") from None
        return entry

    @classmethod
    def _from_record(cls, body: Record) -> Self:
        known: dict[str, Any] = {field: body[field] for field in cls.__dataclass_fields__}
        known["files"] = list(map(File.from_record, body["files"]))
        known["failures"] = [Blob(*blob) for blob in body["failures"]]
        known["sources"] = [SourceNote(*note) for note in body["sources"]]
        return cls(**known)

    def _check(self, name: str) -> None:
        """Whatever becomes part of a local path, or of a request, must have the usual form."""
        shards = self.manifest.shards if self.manifest else ()
        local_names = [
            layout.ranged_shard_name(self.fingerprint, s.start, s.stop, s.checksum) for s in shards
        ]
        held = [(file.checksum, blobs.size_of(file.data)) for file in self.files]
        noted = [text for note in self.sources for text in (note.working_folder, *note.paths)]
        is_sound = (
            NAME.fullmatch(self.name)
            and name in (self.name, self.manifest and result_name(self.step_key, self.input_key))
            and self.link.fingerprint == self.fingerprint
            and isinstance(self.step_record, dict)
            and all(layout.parse_shard_name(shard.name) == shard for shard in local_names)
            and all(file.is_well_formed() for file in self.files)
            and (not self.manifest or held == [(shard.checksum, shard.size) for shard in shards])
            and all(blob.is_well_formed() for blob in self.blobs)
            and all(isinstance(text, str) for text in (*self.origins, *self.link[:3], *noted))
            and all(origins.NOTE.fullmatch(note.file_name) for note in self.sources)
        )
        if not is_sound:
            raise ValueError(name)


def run_name(step_key: str, input_key: str, id: str, is_finished: bool) -> str:
    return f"{RUNS}/{step_key}/{input_key}-{id}{'' if is_finished else '.unfinished'}"


def result_name(step_key: str, input_key: str) -> str:
    return f"{RESULTS}/{step_key}/{input_key}"


def id_of(manifest: Manifest) -> str:
    """The same for every copy of a finished run, so that it is stored once."""
    checksums = [shard.checksum for shard in manifest.shards]
    return digest_of({**manifest.to_record(), "shards": checksums, "failures": None})


def _signature(name: str, record: bytes, key: bytes) -> bytes:
    return hmac.new(key, name.encode() + b"\n" + record, "sha256").hexdigest().encode()
