"""The shards of a run that this process has checked and may use."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from maponce._engine.reuse import tiling
from maponce._engine.reuse.adopt import Judge, Search
from maponce._engine.worker.protocol import Sealed
from maponce._store import layout
from maponce._store.layout import ShardName
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce._store.shard import read_pieces


class Coverage:
    def __init__(self, run: Run, pin: Pin, fingerprint: str, judge: Judge) -> None:
        self.run, self.pin, self.fingerprint, self._judge = run, pin, fingerprint, judge
        self.total = len(judge.job.table)
        self.cover: list[ShardName] = []  # the best tiling of the usable shards
        self._usable: dict[str, ShardName] = {}
        self._seen: set[str] = set()  # files that need no second look

    @property
    def covered_rows(self) -> int:
        return sum(shard.stop - shard.start for shard in self.cover)

    @property
    def is_complete(self) -> bool:
        return self.covered_rows == self.total

    def unseen(self, names: Iterable[str], is_in_use: Callable[[str], bool]) -> list[str]:
        """Shards that others have sealed, and the parts of claimants that are no longer at work."""
        fresh = [name for name in names if name not in self._seen]
        parts = (layout.PART.fullmatch(name) for name in fresh)
        orphans = [part[0] for part in parts if part and not is_in_use(part[2])]
        return [name for name in fresh if layout.parse_shard_name(name)] + orphans

    def absorb(self, names: Iterable[str]) -> None:
        for name in names:
            self._seen.add(name)
            if (shard := layout.parse_shard_name(name)) is None:
                self.salvage(self.run.path / name)
            elif self._is_usable(shard):
                self.add(shard)

    def adopt(self, donors: Iterable[Run]) -> None:
        pieces = (
            s for shard in self.cover for s in read_pieces(self.run.path / shard.name, shard.start)
        )
        for match in Search(self._judge, self.cover, (s.piece.id for s in pieces)).matches(donors):
            self.add(match.add_to(self.run, self.fingerprint))

    def salvage(self, part: Path, *, own: bool = False) -> None:
        """Copy the sound pieces of an unfinished part. It is not cut, as its writer may wake up."""
        start = int(part.name.partition("-")[0])
        for shard in self.run.salvage(
            self.fingerprint, part, start, lambda stored: own or self._judge.accepts(stored.piece)
        ):
            self.add(shard)
        if own:
            self.clear(part)

    def clear(self, part: Path) -> None:
        with suppress(OSError):
            part.unlink()

    def seal(self, sealed: Sealed) -> None:
        self.add(self.run.seal(sealed.part, self.fingerprint, sealed.span, sealed.checksum))

    def add(self, shard: ShardName | None) -> None:
        if shard is not None:
            self._seen.add(shard.name)
            self._usable[shard.name] = shard
            self.cover = tiling.best_cover(self._usable.values())

    def reject(self, shard: ShardName) -> None:
        del self._usable[shard.name]
        self.cover = tiling.best_cover(self._usable.values())

    def move_to(self, run: Run, pin: Pin, shards: Iterable[ShardName]) -> None:
        """Go on in another run, with the given shards only."""
        old, shards = self.run, list(shards)
        self.run, self.pin, self.cover, self._usable, self._seen = run, pin, [], {}, set()
        for shard in shards:
            span = range(shard.start, shard.stop)
            self.add(run.add_link(self.fingerprint, old.path / shard.name, span, shard.checksum))

    def _is_usable(self, shard: ShardName) -> bool:
        if not (
            self._judge.fits_grid(range(shard.start, shard.stop)) and self.run.has_intact(shard)
        ):
            return False
        pieces = [stored.piece for stored in read_pieces(self.run.path / shard.name, shard.start)]
        covers_its_rows = sum(piece.rows for piece in pieces) == shard.stop - shard.start
        return covers_its_rows and all(map(self._judge.accepts, pieces))
