"""Annexes: the files and folders that the cache keeps beside its runs, all of which can be remade.

<root>/downloads/<digest>/             a copy of a remote source, or a run that is being fetched
<root>/extracted/<digest>/             the media of a zip file
<root>/named/cache-<name>.arrow        a result that another library asked for by path
<root>/v1/annexes/<digest of a path>/  the pins and the origins of one of those
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from maponce import _drafts
from maponce._digest import digest_of
from maponce._frozen import frozen
from maponce._store import layout, locks, origins, pins, records
from maponce._store.layout import Cache

DOWNLOADS = "downloads"
NAMED = "named"
AREAS = {
    DOWNLOADS: layout.DIGEST,
    "extracted": layout.DIGEST,
    NAMED: re.compile(r"cache-.+\.arrow", re.DOTALL),
}

_kept_until_exit: dict[tuple[int, Path], pins.Pin | None] = {}


@frozen
class Annex:
    """One annex, whether or not it exists yet. Pin it first, and only then look for it."""

    cache: Cache
    path: Path

    @classmethod
    def download(cls, cache: Cache, key: str) -> "Annex":
        return cls(cache, cache.root / DOWNLOADS / key)

    @classmethod
    def named(cls, cache: Cache, fingerprint: str) -> "Annex":
        return cls(cache, cache.root / NAMED / layout.plain_shard_name(fingerprint))

    @classmethod
    def lend_path(cls, cache: Cache, fingerprint: str, derived_from: Collection[str]) -> str:
        """Return a path at which another library can keep a result of its own."""
        annex = cls.named(cache, fingerprint)
        annex.keep_until_exit({*derived_from, fingerprint})
        annex.path.parent.mkdir(parents=True, exist_ok=True)
        return str(annex.path)

    @property
    def notes(self) -> Path:
        """The folder of its pins and origins. Inside the annex they would be taken for data."""
        return notes_folder(self.cache) / digest_of(self.path.parent.name, self.path.name)

    @property
    def last_used(self) -> float:
        times = [0.0]
        for path in (self.path, self.notes):
            with suppress(OSError):
                times.append(path.stat().st_mtime)
        return max(times)

    def users(self) -> list[str]:
        return pins.users(self.cache, self.notes)

    def origins(self) -> set[str]:
        return origins.noted_in(self.notes)

    def pin(self, derived_from: Collection[str] = ()) -> pins.Pin | None:
        """Keep `gc` away, and record origins. Return None if the cache is read-only."""
        with suppress(OSError), locks.mutex(self.cache, self.notes.name):
            self.notes.mkdir(parents=True, exist_ok=True)
            origins.note(self.notes, derived_from)
            return pins.Pin(self.cache, self.notes)
        return None

    def keep_until_exit(self, derived_from: Collection[str] = ()) -> None:
        """Pin it for good, as is needed once its path is in cells or in another library's hands."""
        _kept_until_exit[os.getpid(), self.path] = self.pin(derived_from)

    @contextmanager
    def filling(self, derived_from: Collection[str] = ()) -> Iterator[Path]:
        """Give the annex as a folder to write in, to one process at a time."""
        pin = self.pin(derived_from)
        with locks.turn(self.notes):
            with records.writing(self.path):
                self.path.mkdir(parents=True, exist_ok=True)
            yield self.path
        del pin

    def remove_if_unused(self) -> bool:
        """Delete it unless a process has pinned it, and return whether it is gone."""
        # Renamed first, so that nobody finds a half-deleted folder and takes it for whole.
        with _drafts.inside(self.path.parent) as doomed, locks.mutex(self.cache, self.notes.name):
            if self.users():
                return False
            with suppress(FileNotFoundError):
                self.path.rename(doomed)
            with _drafts.inside(self.notes.parent) as notes, suppress(FileNotFoundError):
                self.notes.rename(notes)
        return True


def notes_folder(cache: Cache) -> Path:
    return cache.base / "annexes"


def all_annexes(cache: Cache) -> list[Annex]:
    return [
        Annex(cache, cache.root / area / name)
        for area, pattern in AREAS.items()
        for name in filter(pattern.fullmatch, layout.names_in(cache.root / area))
    ]


def path_of_url(url: str) -> str:
    """Return where a download keeps a URL's file: `s3://team/a.csv` is at `s3/team/a.csv`."""
    protocol, _, rest = url.partition("://")
    place = re.sub(r"^([^/:@]*):[^/]*@", r"\1@", rest)  # without a password
    return os.path.join(protocol.lower(), *filter(None, place.split("/")))


def path_in_download(path: str) -> str | None:
    """Return the part of a path that `path_of_url` gave, or None if it is in no download."""
    match = re.search(rf"[\\/]{DOWNLOADS}[\\/]{layout.DIGEST.pattern}[\\/](.+)", path, re.DOTALL)
    return match[1] if match else None
