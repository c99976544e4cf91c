"""Sending a local run to the remote: first its blobs, then the entry that names them."""

from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path

import pyarrow as pa

from maponce._digest import digest_of, stat_of
from maponce._remote import blobs, entries
from maponce._remote.blobs import Advance, Blob, Rest, Source, Vanished
from maponce._remote.entries import Entry, Extent, File, TooNew
from maponce._remote.remote import Remote
from maponce._remote.store import Unusable
from maponce._store import locks, origins
from maponce._store.contents import DataFile, data_files
from maponce._store.manifest import Manifest
from maponce._store.run import Run
from maponce._store.shard import map_file
from maponce._store.step import Step
from maponce._view.subject import lineage_of

# A file is parsed, and a column cast, in about the time that a download would take.
_WORTH_SHARING = ("map", "filter", "from_generator")


def is_worth_sharing(run: Run) -> bool:
    lineage = lineage_of(run.record)
    is_own = not run.is_retired and not run.record.get("borrowed")
    return is_own and bool(lineage) and lineage[-1].operation in _WORTH_SHARING


class Upload:
    """The uploads of one run, which may go on growing between them."""

    def __init__(self, remote: Remote, run: Run) -> None:
        self.remote, self.run = remote, run
        # Ranks that share the run also share its unfinished entry.
        self._unfinished_id = digest_of(locks.host(), str(run.path))
        self._unfinished = entries.run_name(run.step_key, run.input_key, self._unfinished_id, False)
        self._described: dict[str, File] = {}  # by local name, as they were last sent

    def size(self) -> int:
        files = [path for file in data_files(self.run) for path in (file.path, file.keys_path)]
        return sum(stat.size for stat in map(stat_of, map(str, files)) if stat)

    def is_needless(self) -> bool:
        """Whether the remote holds this finished run, or one that serves the same calls."""
        run, ours = self.run, self.run.read_manifest()
        if ours is None:
            return False
        entry = self._read(entries.result_name(run.step_key, run.input_key))
        if not (entry and entry.manifest and stands_for(entry.manifest, ours)) or (
            run.record.get("forced") and entry.id != entries.id_of(ours)
        ):
            entry = self._read(
                entries.run_name(run.step_key, run.input_key, entries.id_of(ours), True)
            )
        return entry is not None and self.remote.blobs.has_all(entry.blobs)

    def send(
        self, advance: Advance = lambda size: None, input_digest: str | None = None
    ) -> Entry | None:
        """Upload the run as it stands. Return None if it holds nothing, or is damaged."""
        run, manifest = self.run, self.run.read_manifest()
        if run.is_finished and not run.has_all_shards():
            return None
        earlier = self._read(self._unfinished)
        files, rests = self._plan(earlier)
        if not files and not manifest:
            return None
        failures: list[Blob] = []
        if manifest and manifest.failures:
            log = run.path / manifest.failures
            rests.append(Rest(log, failures, log.stat().st_size))
        advance(sum(blobs.size_of(rest.sent) for rest in rests))
        try:
            self.remote.blobs.send(rests, advance)
        except Vanished:  # the map is putting its rows in order, and will send the result
            return None
        self._described = files
        entry = self._entry(manifest, list(files.values()), failures, input_digest)
        if entry != earlier:
            self.remote.write(entry.name, entry)
        if manifest:
            self._make_latest(entry)
            self.remote.store.remove([self._unfinished] if earlier else [])
            self.remote.mark(run)
        return entry

    def _plan(self, earlier: Entry | None) -> tuple[dict[str, File], list[Rest]]:
        """Describe each file, with the blobs that are already there, and list what is left."""
        by_first_piece = {f.pieces[0].id: f for f in earlier.files if f.pieces} if earlier else {}
        files, rests = {}, []
        for local in data_files(self.run):
            known = self._described.get(local.name) if earlier else None
            if known and local.checksum:
                files[local.name] = known
            elif opened := _open(local):
                file, data, keys = opened
                before = known or by_first_piece.get(file.pieces[0].id if file.pieces else "")
                if before:
                    file.data.extend(before.data if known else _beginning(data, before.data))
                    file.keys.extend(before.keys if known else _beginning(keys, before.keys))
                size = _size(data) if local.checksum else file.pieces[-1].stop
                files[local.name] = file
                rests += [Rest(data, file.data, size), Rest(keys, file.keys, _size(keys))]
        return files, rests

    def _entry(
        self,
        manifest: Manifest | None,
        files: list[File],
        failures: list[Blob],
        input_digest: str | None,
    ) -> Entry:
        run = self.run
        fingerprints = origins.of_run(run)
        return Entry(
            step_key=run.step_key,
            input_key=run.input_key,
            id=entries.id_of(manifest) if manifest else self._unfinished_id,
            step_record=Step(run.cache, run.step_key).read_record(),
            run_record=run.record,
            manifest_record=manifest.to_record() if manifest else None,
            files=files,
            failures=failures,
            input_digest=input_digest,
            origins=sorted(fingerprints),
            sources=sorted(origins.source_notes(run.cache, fingerprints)),
        )

    def _make_latest(self, entry: Entry) -> None:
        name = entries.result_name(entry.step_key, entry.input_key)
        try:
            self.remote.read(name)
        except TooNew:
            return
        except Unusable:
            pass
        self.remote.write(name, entry)

    def _read(self, name: str) -> Entry | None:
        with suppress(Unusable):
            return self.remote.read(name)
        return None


def stands_for(one: Manifest, other: Manifest) -> bool:
    """Whether, of two results on one input, the first is valid wherever the second is."""
    if entries.id_of(one) == entries.id_of(other):
        return True
    return not one.requires and (one.files, one.workers) == (other.files, other.workers)


def _open(local: DataFile) -> tuple[File, Source, Source] | None:
    """Describe a file, and give its data and its keys. None for a part that is empty or gone."""
    if not local.pieces and not local.checksum:
        return None
    try:
        data, keys = map_file(local.path), pa.py_buffer(b"")
        with suppress(FileNotFoundError):  # the first release wrote none
            keys = map_file(local.keys_path)
    except FileNotFoundError:  # it has just become a shard
        return None
    if not local.checksum and not keys:
        return None
    pa.ipc.read_message(reader := pa.BufferReader(data))  # the schema
    edges = pairwise([reader.tell(), *(filed.stored.end for filed in local.pieces)])
    extents = [
        Extent(filed.piece.id, filed.piece.rows, *span)
        for filed, span in zip(local.pieces, edges, strict=True)
    ]
    features = local.features.to_dict() if extents else {}
    file = File(local.start, local.checksum, features, extents, [], [])
    # A shard stays where it is, and to read it through a mapping would swell the process.
    return file, local.path if local.checksum else data, keys


def _beginning(source: Source, sent: list[Blob]) -> list[Blob]:
    """Return those of an earlier upload's blobs with which a file begins."""
    same = takewhile(lambda place: blobs.is_at(source, *place), blobs.with_offsets(sent))
    return [blob for _, blob in same]


def _size(source: Source) -> int:
    return source.stat().st_size if isinstance(source, Path) else len(source)
