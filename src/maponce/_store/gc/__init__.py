"""Removing things from the cache. It is safe beside readers and writers."""

from maponce._store.gc.room import make_room
from maponce._store.gc.sizes import disk_use, size_of
from maponce._store.gc.sweep import Sweep, all_entries, collect, remove_if_unused

__all__ = [
    "Sweep",
    "all_entries",
    "collect",
    "disk_use",
    "make_room",
    "remove_if_unused",
    "size_of",
]
