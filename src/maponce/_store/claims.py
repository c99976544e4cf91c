"""How the maps that work on one run tell each other which rows they have taken."""

import itertools
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from typing import Self

from maponce._frozen import mutable
from maponce._store import layout, locks, records
from maponce._store.run import Run

# A claim that nobody has touched for this long is free: its host is lost, or its process stopped.
STALE_AFTER_S = 60.0
_BEATS_PER_STALE = 6

_serial = itertools.count()


@mutable
class Survey:
    """A run's folder at one moment."""

    names: list[str]
    peers: list[str] = field(default_factory=list)
    taken: list[range] = field(default_factory=list)
    unsealed_rows: int = 0  # done by peers, and not yet in a shard
    vouched: bool = False  # a peer has seen that the function keeps no state
    assembling: bool = False  # a peer has all the rows, and is putting them in order

    @property
    def is_finished(self) -> bool:
        return layout.MANIFEST in self.names


class Claims:
    """One map's presence in a run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.claimant = f"{locks.own_name()}.{next(_serial)}"
        self._path = run.path / f"{self.claimant}.claims"
        self._announced = b""
        self._leaving = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, name="maponce-heartbeat", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self.withdraw()

    @contextmanager
    def survey(self) -> Iterator[Survey]:
        """Look at the run. Claims announced inside the block race with nobody's."""
        with locks.mutex(self.run.cache, self.run.input_key):
            yield self.glance()

    def glance(self) -> Survey:
        """Without the mutex: right about who is at work, but maybe not about their rows."""
        found = Survey(self.run.names())
        for match in filter(None, map(layout.CLAIMS.fullmatch, found.names)):
            if match[1] != self.claimant and self._is_live(match[1]):
                record = records.read(self.run.path / match[0]) or {}
                found.peers.append(match[1])
                found.taken += itertools.starmap(range, record.get("taken", ()))
                found.unsealed_rows += record.get("unsealed_rows", 0)
                found.vouched |= record.get("vouched", False)
                found.assembling |= record.get("assembling", False)
        return found

    def announce(
        self,
        taken: Iterable[range],
        unsealed_rows: int = 0,
        vouched: bool = False,
        *,
        assembling: bool = False,
    ) -> None:
        spans = [(span.start, span.stop) for span in taken]
        facts = {"unsealed_rows": unsealed_rows, "vouched": vouched, "assembling": assembling}
        raw = records.pack({"taken": spans, **facts})
        if raw != self._announced:
            # In place, padded: on ext4 a rename or a truncation would wait for the disk.
            with records.writing(self.run.path):
                descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
                with open(descriptor, "wb") as file:
                    file.write(raw.ljust(os.fstat(descriptor).st_size))
            self._announced = raw

    def withdraw(self) -> None:
        self._announced = b""
        with suppress(OSError):
            self._path.unlink()

    def is_certainly_gone(self, claimant: str) -> bool:
        return locks.is_alive(self.run.cache, claimant.rpartition(".")[0]) is False

    def _is_live(self, claimant: str) -> bool:
        path = self.run.path / f"{claimant}.claims"
        with suppress(OSError):
            if self.is_certainly_gone(claimant):
                path.unlink()
                return False
            return time.time() - path.stat().st_mtime < STALE_AFTER_S
        return False

    def _beat(self) -> None:
        while not self._leaving.wait(STALE_AFTER_S / _BEATS_PER_STALE):
            with suppress(OSError):
                os.utime(self._path)
