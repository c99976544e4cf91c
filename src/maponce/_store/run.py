"""A run: the folder in which one step's result for one input is built and then kept."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from maponce import _drafts
from maponce._frozen import frozen
from maponce._platform import cached_property
from maponce._store import digests, layout, locks, pins, records
from maponce._store.layout import Cache, ShardName
from maponce._store.manifest import Manifest, ShardEntry
from maponce._store.part import Sealed
from maponce._store.pins import Pin
from maponce._store.records import Record
from maponce._store.shard import read_pieces


@frozen
class Run:
    cache: Cache
    path: Path

    @property
    def step_key(self) -> str:
        return self.path.parent.parent.name

    @property
    def input_key(self) -> str:
        return self.path.parent.name

    @property
    def number(self) -> int:
        return int(self.path.name.partition("-")[0])

    @property
    def is_private(self) -> bool:
        return "-" in self.path.name

    @property
    def is_finished(self) -> bool:
        return (self.path / layout.MANIFEST).exists()

    @property
    def is_retired(self) -> bool:
        return (self.path / layout.RETIRED_MARK).exists()

    @cached_property
    def record(self) -> Record:
        """The content of run.json, which no hit depends on. Empty if it is damaged."""
        return records.read(self.path / layout.RUN_RECORD) or {}

    def names(self) -> list[str]:
        return layout.names_in(self.path)

    def pin(self) -> Pin:
        return Pin(self.cache, self.path)

    def try_pin(self) -> Pin | None:
        """None if the cache is read-only, or the run is gone."""
        return pins.try_pin(self.cache, self.path)

    @property
    def last_used(self) -> float:
        """Pins come and go with each use, and that moves the folder's time."""
        try:
            return self.path.stat().st_mtime
        except OSError:
            return 0.0

    def users(self) -> list[str]:
        """The processes that hold a pin, as far as they may be alive."""
        return pins.users(self.cache, self.path)

    def is_used_by_others(self) -> bool:
        return any(owner != locks.own_name() for owner in self.users())

    def has_all_shards(self) -> bool:
        manifest = self.read_manifest()
        return manifest is not None and all(map(self.has_intact, manifest.shards))

    def read_manifest(self) -> Manifest | None:
        record = records.read(self.path / layout.MANIFEST)
        return Manifest.from_record(record) if record else None

    def needs_newer_maponce(self) -> bool:
        try:
            records.unpack((self.path / layout.MANIFEST).read_bytes())
        except records.NewerFormatError:
            return True
        except OSError:
            pass
        return False

    def has_intact(self, shard: ShardName | ShardEntry, *, recheck: bool = False) -> bool:
        """Whether a shard is there with the content that it was sealed with."""
        try:
            path = self.path / shard.name
            return digests.content_digest(self.cache, path, recheck=recheck) == shard.checksum
        except OSError:
            return False

    def seal(self, fingerprint: str, sealed: Sealed) -> ShardName | None:
        """Turn a finished part into a shard. None if the part has been cleared away."""
        part, span, checksum = sealed
        shard = layout.ranged_shard_name(fingerprint, span.start, span.stop, checksum)
        keys = layout.keys_of_part(part)
        with records.writing(self.path):
            # A link, so that a kill between these lines leaves neither name without its keys.
            with suppress(FileNotFoundError):
                records.link(keys, self.path / layout.keys_name(checksum))
            try:
                digests.backdate(part)
                part.replace(self.path / shard.name)
                digests.vouch(self.cache, self.path / shard.name, checksum)
            except FileNotFoundError:
                return None
            keys.unlink(missing_ok=True)
        return shard

    def add_link(
        self, fingerprint: str, source: Path, span: range, checksum: str
    ) -> ShardName | None:
        """Share a checked shard, and its keys. None if it has gone since."""
        shard = layout.ranged_shard_name(fingerprint, span.start, span.stop, checksum)
        keys = layout.keys_name(checksum)
        with records.writing(self.path):
            with suppress(FileNotFoundError):
                records.link(source.with_name(keys), self.path / keys)
            try:
                if records.link(source, self.path / shard.name):
                    digests.vouch(self.cache, self.path / shard.name, checksum)
            except FileNotFoundError:
                return None
        return shard

    def publish(
        self, fingerprint: str, manifest: Manifest, *, sync: bool = False
    ) -> Manifest | None:
        """Finish the run and return what was published, or None if another process was first."""
        with records.writing(self.path), locks.mutex(self.cache, self.input_key):
            if self.is_finished:
                return None
            if len(manifest.shards) == 1:
                manifest = self._with_plain_name(fingerprint, manifest)
            path, record = self.path / layout.MANIFEST, manifest.to_record()
            if not records.write(path, record, replace=False, requires=manifest.requires):
                return None
        kept = {manifest.failures, *(shard.name for shard in manifest.shards)}
        kept.update(layout.keys_name(shard.checksum) for shard in manifest.shards)
        for name in self.names():
            if name not in kept and layout.is_work(name):
                with suppress(OSError):
                    (self.path / name).unlink()
        # Taking the plain name has moved the ctime of a lone shard.
        for shard in manifest.shards if sync or len(manifest.shards) == 1 else ():
            with suppress(OSError):
                digests.vouch(self.cache, self.path / shard.name, shard.checksum, sync=sync)
        return manifest

    def retire(self) -> None:
        """Stop serving and lending this run. Those who read it now can go on."""
        with records.writing(self.path), suppress(FileNotFoundError, FileExistsError):
            (self.path / layout.RETIRED_MARK).touch(exist_ok=False)

    def own_files(self) -> list[Path]:
        """The files here that maponce wrote. Others, such as caches of `datasets`, are left out."""
        fixed = {layout.RUN_RECORD, layout.MANIFEST, layout.CONDEMNED_MANIFEST, layout.RETIRED_MARK}
        patterns = (layout.CLAIMS, layout.PIN, layout.ORIGINS, layout.SHARING, _drafts.NAME)
        return [
            self.path / name
            for name in self.names()
            if name in fixed
            or layout.is_work(name)
            or self.is_plain_shard(name)
            or any(pattern.fullmatch(name) for pattern in patterns)
        ]

    def delete_unless_shared(self) -> None:
        if not self.is_used_by_others():
            self.delete()

    def delete(self) -> None:
        # The record goes last: it names the plain shard, should this be interrupted.
        for path in sorted(self.own_files(), key=lambda path: path.name == layout.RUN_RECORD):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()
            self.path.parent.rmdir()

    def is_plain_shard(self, name: str) -> bool:
        if "fingerprint" in self.record:
            return name == layout.plain_shard_name(self.record["fingerprint"])
        return name.endswith(".arrow") and any(read_pieces(self.path / name))

    def _with_plain_name(self, fingerprint: str, manifest: Manifest) -> Manifest:
        (shard,) = manifest.shards
        plain = shard._replace(name=layout.plain_shard_name(fingerprint))
        try:
            # A link, not a move: it cannot overwrite, and a kill here leaves the shard in place.
            os.link(self.path / shard.name, self.path / plain.name)
        except OSError:
            return manifest
        return replace(manifest, shards=[plain])
