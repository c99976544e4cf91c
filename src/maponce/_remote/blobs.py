"""Files as lists of blobs: immutable objects of up to 8 MB, named by their SHA-256.

That one choice makes transfers parallel, resumable and flat in memory. Writers cannot get in each
other's way, and a shard that several runs share is stored once.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from maponce._remote.store import RemoteError, Store, Unusable

BLOB_BYTES = 8 << 20
FOLDER = "blobs"
NAME = re.compile(rf"{FOLDER}/[0-9a-f]{{2}}/[0-9a-f]{{64}}")
# To send a smaller blob again is about as quick as to ask whether it is there.
_WORTH_ASKING_BYTES = 1 << 20

# Is told the size of each blob that is done.
Advance: TypeAlias = Callable[[int], None]
# A file that may be renamed at any moment is mapped first.
Source: TypeAlias = Path | pa.Buffer


class Vanished(RemoteError):
    """A local file was removed before it could be sent."""


class Blob(NamedTuple):
    sha256: str
    size: int

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(hashlib.sha256(data).hexdigest(), len(data))

    @property
    def name(self) -> str:
        return f"{FOLDER}/{self.sha256[:2]}/{self.sha256}"

    def is_well_formed(self) -> bool:
        return bool(NAME.fullmatch(self.name)) and self.size in range(1, BLOB_BYTES + 1)


class Placed(NamedTuple):
    """A blob, and the place in a local file where it belongs."""

    path: Path
    offset: int
    blob: Blob


class Rest(NamedTuple):
    """A file to upload: the blobs that it begins with, and how far to go."""

    source: Source
    sent: list[Blob]
    size: int


def with_offsets(blobs: Sequence[Blob]) -> Iterator[tuple[int, Blob]]:
    return zip(accumulate((blob.size for blob in blobs), initial=0), blobs, strict=False)


def placed(path: Path, blobs: Sequence[Blob]) -> list[Placed]:
    return [Placed(path, offset, blob) for offset, blob in with_offsets(blobs)]


def is_at(source: Source, offset: int, blob: Blob) -> bool:
    try:
        return Blob.of(_read(source, offset, blob.size)) == blob
    except FileNotFoundError:
        return False


def size_of(blobs: Iterable[Blob]) -> int:
    return sum(blob.size for blob in blobs)


class Blobs:
    """The blobs of one remote."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._has_seen_damage = False

    def send(self, rests: Iterable[Rest], advance: Advance) -> None:
        """Upload what is left of some files, and add the blobs to their lists."""
        cuts = [
            (rest, range(rest.size)[start : start + BLOB_BYTES])
            for rest in rests
            for start in range(size_of(rest.sent), rest.size, BLOB_BYTES)
        ]
        for (rest, _), blob in zip(cuts, self._store.gather(self._send_one, cuts), strict=True):
            rest.sent.append(blob)
            advance(blob.size)

    def fetch(self, wanted: Iterable[Placed], advance: Advance) -> None:
        """Download blobs into their files. What an earlier attempt left there is kept."""

        def fetch_one(place: Placed) -> tuple[Placed, bytes | None]:
            return place, None if is_at(*place) else self._get(place.blob)

        # Only this thread writes, so a request that was given up cannot touch a file later.
        for place, data in self._store.gather(fetch_one, wanted):
            if data is not None:
                with open(os.open(place.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                    file.seek(place.offset)
                    file.write(data)
            advance(place.blob.size)

    def has_all(self, blobs: Iterable[Blob]) -> bool:
        return all(self._store.gather(self._has, blobs))

    def _has(self, blob: Blob) -> bool:
        return bool(self._store.get(blob.name, 1, start=blob.size - 1))

    def _get(self, blob: Blob) -> bytes:
        data = self._store.get(blob.name, blob.size)
        if data is None:
            raise Unusable(f"{blob.name} is missing")
        if Blob.of(data) != blob:
            self._has_seen_damage = True
            raise Unusable(f"{blob.name} is damaged")
        return data

    def _send_one(self, cut: tuple[Rest, range]) -> Blob:
        rest, span = cut
        try:
            data = _read(rest.source, span.start, len(span))
        except FileNotFoundError:
            raise Vanished from None
        blob = Blob.of(data)
        # Sending a blob again mends it, and one damaged blob may have neighbours.
        goes_anyway = self._has_seen_damage or blob.size < _WORTH_ASKING_BYTES
        if goes_anyway or not self._has(blob):
            self._store.put(blob.name, data)
        return blob


def _read(source: Source, offset: int, size: int) -> bytes:
    if not isinstance(source, Path):
        return bytes(source[offset : offset + size])
    with open(source, "rb") as file:
        file.seek(offset)
        return file.read(size)
