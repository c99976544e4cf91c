"""The files behind an input's images and sounds, which are part of that input."""

import time
from collections.abc import Iterable, Iterator

from maponce._arrow.features import Audio, Image
from maponce._arrow.traits import holds_media, linked_paths
from maponce._digest import Hash, fresh_stat_of
from maponce._observe.rows.entries import for_each
from maponce._view.table import Table

_ROWS_AT_ONCE = 8192


def linked_files_stamp(table: Table) -> str:
    """Changes when a file behind an image or a sound may have. Costs one stat for each."""
    stamp, wait = Hash(), 0.0
    for paths in paths_by_window(table):
        for stat in for_each(fresh_stat_of, paths):
            stamp.update(repr(stat and stat.portable).encode())
            wait = max(wait, stat.seconds_until_trusted() if stat else 0)
    time.sleep(wait)
    return stamp.hexdigest()


def paths_by_window(table: Table) -> Iterator[list[str]]:
    for name, feature in table.features.items():
        if holds_media(feature):
            for start in range(0, len(table), _ROWS_AT_ONCE):
                rows = range(len(table))[start : start + _ROWS_AT_ONCE]
                yield list(_paths_in(table, name, rows))


def _paths_in(table: Table, name: str, rows: range) -> Iterable[str]:
    view = table.columns[name]
    stored = range(view.storage.length)
    if isinstance(view.feature, Image | Audio) and not any(
        array.field("bytes").null_count for array in view.storage.read(stored).chunks
    ):
        return ()  # all embedded: gathering them would copy their bytes
    return linked_paths(view.read(rows), view.feature)
