"""One process's dealings with the remote: its entries, and what happens when it fails."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from maponce import _credentials
from maponce._config import RemoteSettings
from maponce._digest import digest_of
from maponce._messages import logger, warn
from maponce._platform import cached_property
from maponce._remote import entries
from maponce._remote.blobs import Blobs
from maponce._remote.entries import Entry
from maponce._remote.store import Listed, RemoteError, Store, Unavailable, Unusable
from maponce._store.run import Run
from maponce.exceptions import RemoteWarning

# A remote that has failed is left alone this long, so that a chain of maps waits for it once.
REST_S = 120.0


def connect(settings: RemoteSettings) -> "Remote":
    return _remote_of(settings, os.getpid())


@cache
def _remote_of(settings: RemoteSettings, _pid: int) -> "Remote":
    return Remote(settings)


class Remote:
    def __init__(self, settings: RemoteSettings) -> None:
        self.settings = settings
        self.label = _credentials.mask_urls(settings.url)
        self._resting_until = {"read": 0.0, "write": 0.0}
        self._said: set[type[RemoteError]] = set()
        if settings.key:
            _credentials.remember(os.fsdecode(settings.key))

    @cached_property
    def store(self) -> Store:
        return Store(self.settings.url)

    @cached_property
    def blobs(self) -> Blobs:
        return Blobs(self.store)

    def mark(self, run: Run) -> None:
        """Note that a local run has been here, so that its hits cost no request."""
        with suppress(OSError):
            (run.path / self._mark_name).touch()

    def has_marked(self, run: Run) -> bool:
        return (run.path / self._mark_name).exists()

    @cached_property
    def _mark_name(self) -> str:
        return f"{digest_of(self.label.rstrip('/'), bool(self.settings.key))}.shared"

    @property
    def may_read(self) -> bool:
        return time.monotonic() >= self._resting_until["read"]

    @property
    def may_write(self) -> bool:
        is_rested = time.monotonic() >= max(self._resting_until.values())
        return self.settings.uploads and is_rested

    @contextmanager
    def forgiving(self, action: str = "read") -> Iterator[None]:
        """End the block at a failure of the remote, and let the program go on with a warning."""
        try:
            yield
        except RemoteError as error:
            if isinstance(error, Unavailable):
                self._resting_until[action] = time.monotonic() + REST_S
            self.complain(error, action)

    def complain(self, error: RemoteError, action: str = "read") -> None:
        """Warn of the first outage and the first damage. The log gets them all."""
        kind = Unavailable if isinstance(error, Unavailable) else Unusable
        if action == "write":
            text = f"could not be written ({error}). `maponce push` sends what is missing"
        elif kind is Unavailable:
            text = f"could not be read ({error}). Going on without it"
        else:
            text = f"holds something that cannot be used: {error}. That counts as a miss"
        logger.info(message := f"the remote cache {self.label} {text}")
        if kind not in self._said:
            self._said.add(kind)
            warn(message, RemoteWarning)

    def check(self) -> None:
        """Raise if the bucket or the folder is not there, which a listing would not show."""
        self.store.ask(self.store.ping)

    def read(self, name: str) -> Entry | None:
        raw = self.store.ask(lambda: self.store.get(name, entries.MOST_BYTES))
        return None if raw is None else Entry.unpack(name, raw, self.settings.key)

    def read_each(
        self, listed: Iterable[Listed], *, checks_signatures: bool = True
    ) -> Iterator[tuple[Listed, Entry | Unusable]]:
        """Yield each entry that is still there, or what is wrong with it."""

        def get(item: Listed) -> tuple[Listed, bytes | None]:
            return item, self.store.get(item.name, entries.MOST_BYTES)

        key = self.settings.key if checks_signatures else None
        for item, raw in self.store.gather(get, listed):
            try:
                if raw is not None:
                    yield item, Entry.unpack(item.name, raw, key)
            except Unusable as error:
                yield item, error

    def write(self, name: str, entry: Entry) -> None:
        raw = entry.pack(name, self.settings.key)
        if len(raw) > entries.MOST_BYTES:
            raise Unusable(f"the record of {name} would have {len(raw):,} bytes, which is too many")
        self.store.ask(lambda: self.store.put(name, raw))

    def list_entries(self, folder: str) -> list[Listed]:
        """Return the entries below a folder, the latest first."""
        return [item for item in self.store.list(folder) if entries.NAME.fullmatch(item.name)]
