"""Sending a local run to the remote: first its blobs, then the entry that names them."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from maponce._digest import digest_of
from maponce._remote import blobs, entries
from maponce._remote.blobs import Advance, Blob, Placed
from maponce._remote.entries import Entry, File, TooNew
from maponce._remote.remote import Remote
from maponce._remote.store import Unusable
from maponce._store import layout, locks, origins
from maponce._store.manifest import Manifest
from maponce._store.run import Run
from maponce._store.step import Step
from maponce._view.subject import lineage_of

# A file is parsed, and a column cast, in about the time that a download would take.
_WORTH_SHARING = ("map", "filter", "from_generator")


def is_worth_sharing(run: Run) -> bool:
    lineage = lineage_of(run.record)
    return bool(lineage) and lineage[-1].operation in _WORTH_SHARING and not run.is_retired


class Upload:
    """The uploads of one run, which may go on growing between them."""

    def __init__(self, remote: Remote, run: Run) -> None:
        self._remote, self._run = remote, run
        # Ranks that share the run also share its unfinished entry.
        self._unfinished_id = digest_of(locks.host(), str(run.path))
        self._unfinished = entries.run_name(run.step_key, run.input_key, self._unfinished_id, False)
        self._confirmed: set[Placed] = set()

    def size(self) -> int:
        return sum(self._sizes(self._run.read_manifest()).values())

    def is_complete(self) -> bool:
        """Whether the remote holds the finished run, with all its blobs."""
        run, manifest = self._run, self._run.read_manifest()
        if manifest is None:
            return False
        name = entries.run_name(run.step_key, run.input_key, entries.id_of(manifest), True)
        entry = self._read(name)
        return entry is not None and self._remote.blobs.has_all(entry.blobs)

    def send(self, advance: Advance = lambda size: None) -> Entry | None:
        """Upload the run as it stands. Return None if it holds nothing, or is damaged."""
        run, manifest = self._run, self._run.read_manifest()
        if run.is_finished and not run.has_all_shards():
            return None
        if not (sizes := self._sizes(manifest)):
            return None
        earlier = self._read(self._unfinished)
        entry = self._entry(manifest, self._send_files(sizes, earlier, advance))
        if entry == earlier:
            return entry
        self._remote.write(entry.name, entry)
        if manifest:
            self._point_to(entry, run.input_key)
            self._remote.store.remove([self._unfinished] if earlier else [])
            self._remote.mark(run)
        return entry

    def _sizes(self, manifest: Manifest | None) -> dict[str, int]:
        names = [shard.name for shard in manifest.shards] if manifest else []
        names += filter(layout.KEYS.fullmatch, self._run.names())
        return {name: (self._run.path / name).stat().st_size for name in names}

    def _send_files(
        self, sizes: dict[str, int], earlier: Entry | None, advance: Advance
    ) -> dict[str, File]:
        paths = {name: self._run.path / name for name in sizes}
        sent = {name: self._beginning_in(earlier, path) for name, path in paths.items()}
        advance(sum(map(blobs.size_of, sent.values())))
        rests = [(paths[n], range(blobs.size_of(sent[n]), size)) for n, size in sizes.items()]
        for place in self._remote.blobs.send(rests, advance):
            self._confirmed.add(place)
            sent[place.path.name].append(place.blob)
        return {name: File(found) for name, found in sent.items()}

    def _beginning_in(self, earlier: Entry | None, path: Path) -> list[Blob]:
        """Return the blobs that an earlier upload has of this file, under whatever name."""
        found: list[Placed] = []
        for file in earlier.files.values() if earlier else ():
            matching = list(takewhile(self._is_there, blobs.placed(path, file.blobs)))
            found = max(found, matching, key=len)
        self._confirmed.update(found)
        return [place.blob for place in found]

    def _is_there(self, place: Placed) -> bool:
        return place in self._confirmed or place.is_there()

    def _entry(self, manifest: Manifest | None, files: dict[str, File]) -> Entry:
        run = self._run
        fingerprints = origins.of_run(run)
        return Entry(
            step_key=run.step_key,
            input_key=run.input_key,
            id=entries.id_of(manifest) if manifest else self._unfinished_id,
            step_record=Step(run.cache, run.step_key).read_record(),
            run_record=run.record,
            manifest_record=manifest.to_record() if manifest else None,
            files=files,
            origins=sorted(fingerprints),
            sources=sorted(origins.source_notes(run.cache, fingerprints)),
        )

    def _point_to(self, entry: Entry, key: str) -> None:
        name = entries.result_name(entry.step_key, key)
        try:
            self._remote.read(name)
        except TooNew:
            return
        except Unusable:
            pass
        self._remote.write(name, entry)

    def _read(self, name: str) -> Entry | None:
        with suppress(Unusable):
            return self._remote.read(name)
        return None
