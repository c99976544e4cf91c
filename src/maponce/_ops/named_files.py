"""`cache_file_name`: a whole result in a file of the user's, with a note of what it holds."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from maponce._arrow.hashing import ColumnHasher
from maponce._digest import digest_of
from maponce._engine.plan import Plan
from maponce._engine.source import open_files
from maponce._engine.transform import Outcome, derived, result_key
from maponce._store import annexes, gc
from maponce._store.shard import map_file
from maponce._view.storage import read_ipc
from maponce._view.subject import Subject

_NOTE = "maponce"


def find(file: str, plan: Plan) -> Subject | None:
    """The file's rows, if this very call wrote it."""
    if not _holds(file, "key", result_key(plan)):
        return None
    return derived(plan, open_files(plan.subject.cache.root, [file]).table)


def keep(outcome: Outcome, file: str) -> Subject:
    from maponce._io.write.export import write_arrow  # the writers are slow to import

    subject, table = outcome.subject, outcome.subject.table
    if outcome.was_ready:
        return subject
    if not _holds(file, "stamp", table.stamp):
        note = {"key": outcome.key, "stamp": table.stamp, "content": _content(table.batches())}
        write_arrow(table, file, {_NOTE: json.dumps(note)})
        if Path(file).parent == subject.cache.root / annexes.NAMED:
            annex = annexes.Annex(subject.cache, Path(file))
            annex.keep_until_exit(subject.origins)
            gc.make_room(annex)
    return replace(subject, table=open_files(subject.cache.root, [file]).table)


def _holds(file: str, field: str, value: str) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        stored = read_ipc(map_file(file))
        note: dict[str, Any] = json.loads(stored.schema.metadata[_NOTE.encode()])
        if note[field] == value:
            stored.validate(full=True)
            return bool(note["content"] == _content([stored]))
    return False


def _content(batches: Iterable[pa.Table]) -> str:
    hashers: dict[str, ColumnHasher] = {}
    for batch in filter(len, batches):
        for name in batch.column_names:
            hashers.setdefault(name, ColumnHasher()).update(batch[name])
    return digest_of({name: hasher.hexdigest() for name, hasher in hashers.items()})
