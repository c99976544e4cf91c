"""Make the entries that are stored beside a commit's rows."""

import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import accumulate, chain, islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from maponce._arrow import buffers
from maponce._digest import FileStat
from maponce._identity.code.footprint import Footprint
from maponce._observe.files.log import FileLog
from maponce._observe.rows.entries import (
    ENTRY,
    FOLDER,
    TREE,
    UNSURE,
    Entry,
    Look,
    content_of,
    for_each,
    look_at,
)
from maponce._observe.rows.fields import Field, Values, fields_of
from maponce._observe.rows.ledger import Shares
from maponce._observe.rows.templates import Template, Templates
from maponce._observe.texts import replacements_in

# Contents are digested so that a copy of a file still matches. A function that reads only headers
# must not wait for terabytes, so this may take as long as the function did, and a little more.
_GRACE_SECONDS = 5.0
_MOST_TREES = 4096
_BYTES_A_SECOND = 400e6

# On another machine than the script's: given a commit's entries and the paths that Python was heard
# to use, it returns the entries to store in their place.
Reconcile: TypeAlias = Callable[[dict[str, Entry], Collection[str]], dict[str, Entry]]


class Recorder:
    """Finds the files of each row, and records them as they are."""

    def __init__(
        self, footprint: Footprint, files: FileLog, texts: set[str], reconcile: Reconcile | None
    ) -> None:
        self._reconcile = reconcile
        self._files, self._ledger = files, files.ledger
        self._templates = Templates(
            files.held.folders,
            footprint.strings() | texts,
            replacements_in(footprint),
            files.held.reaches_native_code,
        )
        self._examples: dict[Template, str] = {}
        # Many commits may name one large folder. If it changes meanwhile, its rows match nothing.
        self._look_at_tree = functools.lru_cache(_MOST_TREES)(look_at)
        self._content_of_tree = functools.lru_cache(_MOST_TREES)(content_of)
        self._outputs: set[Template] = set()
        self._since = time.time_ns()  # no call that is still to be committed began before this
        self._allowance, self._idle_since = _GRACE_SECONDS, time.monotonic()

    @property
    def examples(self) -> list[str]:
        """A file for each way in which rows name some. A way that leads to none is only a guess."""
        return list(self._examples.values())

    def files_of(
        self,
        rows: range | NDArray[np.int64],
        cells: Mapping[str, pa.Array | pa.ChunkedArray],
        rows_per_call: int | NDArray[np.int64],
        busy_since: int,
    ) -> pa.ListArray | None:
        since, self._since = self._since, busy_since
        fields = _fields(cells, len(rows))
        self._templates.try_on(fields)
        if not len(rows) or (self._ledger.is_idle() and not self._templates.found):
            return None
        shares = self._ledger.settle(_calls(rows, rows_per_call), fields, self._templates)
        looks = self._look(shares)
        for template, paths in shares.named.items():
            present = (path for path in paths if path in looks and looks[path].stat)
            self._examples.update((template, path) for path in islice(present, 1))
        unsure = self._changed_in_use(shares, looks, since)
        if not looks:
            return None
        digests = self._digests({path: looks[path] for path in looks if path not in unsure})
        entries = {
            path: Entry(UNSURE if path in unsure else look.size, look.stamp, digests.get(path))
            for path, look in looks.items()
        }
        if self._reconcile:
            entries |= self._reconcile(entries, shares.heard)
        return _lists(entries, [shares.of_rows.get(row, ()) for row in range(len(rows))])

    def _look(self, shares: Shares) -> dict[str, Look]:
        """Stat the rows' paths. A folder that a cell names stands for all that is in it."""
        every = {path: None for paths in shares.of_rows.values() for path in paths}
        paths = list(filter(self._files.counts, every))
        looks = dict(zip(paths, for_each(look_at, paths), strict=True))
        named = {path for paths in shares.named.values() for path in paths if path in looks}
        folders = {path for path in named if looks[path].size == FOLDER}
        trees: dict[str, None] = {}
        for own in shares.of_rows.values() if folders else ():
            for folder in folders.intersection(own):
                del own[folder]
                # A label may name the folder of a whole class, and another cell the file in it.
                if not any(
                    path.startswith(os.path.join(folder, "")) for path in named.intersection(own)
                ):
                    own[folder + TREE] = trees[folder + TREE] = None
        return looks | dict(zip(trees, for_each(self._look_at_tree, list(trees)), strict=True))

    def _changed_in_use(self, shares: Shares, looks: dict[str, Look], since: int) -> set[str]:
        """The files that may not be what their calls read, since something else has changed them.

        What the function itself has written in native code is recorded as it was left.
        """
        heard = shares.heard
        changed = {
            path
            for path, look in looks.items()
            if (look.stat != heard[path] if path in heard else _is_newer(look.stat, since))
        }
        if not changed or not self._files.held.reaches_native_code:
            return changed
        own = {path for path in heard if path in looks and heard[path] is None}
        own = own if own <= changed else set()  # each was found missing, and then made
        for template, paths in shares.named.items():
            present = {path for path in paths if path in looks and looks[path].stat}
            # Another program changes a file here and there. Only the function changes them all.
            if present <= changed and len(present) > (not self._files.held.may_write):
                self._outputs.add(template)
            if template in self._outputs:
                own.update(present, (path + TREE for path in present))
        return changed - own

    def _digests(self, looks: dict[str, Look]) -> dict[str, bytes | None]:
        present = {path: look for path, look in looks.items() if look.stat}
        # After this wait, no write can leave a stamp as it is.
        waits = (look.stat.seconds_until_trusted() for look in present.values() if look.stat)
        time.sleep(max(waits, default=0))
        if self._files.reads_times:
            return {}
        began = time.monotonic()
        deadline = began + self._allowance + (began - self._idle_since)

        def if_affordable(path: str, look: Look) -> bytes | None:
            is_in_time = time.monotonic() + look.size / _BYTES_A_SECOND < deadline
            read = self._content_of_tree if path.endswith(TREE) else content_of
            return read(path, look) if is_in_time else None

        digests = for_each(if_affordable, list(present), list(present.values()))
        self._idle_since = time.monotonic()
        self._allowance = deadline - self._idle_since
        return dict(zip(present, digests, strict=True))


def _lists(entries: dict[str, Entry], paths_of_rows: list[Iterable[str]]) -> pa.ListArray:
    columns = [list(map(os.fsencode, entries)), *zip(*entries.values(), strict=True)]
    arrays = [pa.array(column, field.type) for column, field in zip(columns, ENTRY, strict=True)]
    numbers = {path: number for number, path in enumerate(entries)}
    listed = [[numbers[path] for path in paths if path in numbers] for paths in paths_of_rows]
    offsets = pa.array([0, *accumulate(map(len, listed))], pa.int32())
    chosen = pa.array(chain.from_iterable(listed), pa.int64())
    return pa.ListArray.from_arrays(
        offsets, pa.StructArray.from_arrays(arrays, fields=list(ENTRY)).take(chosen)
    )


def _fields(cells: Mapping[str, pa.Array | pa.ChunkedArray], count: int) -> dict[Field, Values]:
    """Chunks are not joined: that would copy all the text that was read, to look at a sample."""
    parts: dict[Field, list[Values]] = defaultdict(list)
    for name, column in cells.items():
        rows = np.arange(count)
        for chunk in buffers.chunks_of(column):
            for field, values in fields_of((name,), chunk, rows[: len(chunk)]).items():
                parts[field].append(values)
            rows = rows[len(chunk) :]
    return {
        field: Values(
            pa.chunked_array([each.cells for each in found]),
            np.concatenate([each.rows for each in found]),
        )
        for field, found in parts.items()
    }


def _calls(
    rows: range | NDArray[np.int64], rows_per_call: int | NDArray[np.int64]
) -> dict[int, range]:
    """The places of each call's rows, by the number of its first row."""
    if isinstance(rows_per_call, int):
        starts = list(range(0, len(rows), rows_per_call))
    else:
        starts = [0, *np.cumsum(rows_per_call)[:-1].tolist()]
    places = map(range, starts, [*starts[1:], len(rows)])
    return dict(zip(np.asarray(rows)[starts].tolist(), places, strict=True))


def _is_newer(stat: FileStat | None, moment: int) -> bool:
    return stat is not None and moment <= stat.ctime_ns <= time.time_ns()
