"""Keeping the cache under `MAPONCE_MAX_SIZE`, without measuring all of it after each map.

A record holds the size that the last sweep left, plus what has been added since. Only when that
estimate passes the limit, or has grown old, is the cache measured and swept.
"""

import time
from contextlib import suppress
from pathlib import Path

from maponce._config import max_cache_bytes
from maponce._digest import digest_of
from maponce._messages import warn
from maponce._store import locks, records
from maponce._store.gc.sizes import Entry, size_of
from maponce._store.gc.sweep import collect
from maponce._store.layout import Cache
from maponce.exceptions import MaponceWarning

_ESTIMATE = "size.json"
# The estimate misses unfinished runs, and what processes without a limit add.
_ESTIMATE_LIFE_S = 600
# The folders, records and memos that come with an entry, at one block each.
_OVERHEAD_BYTES = 8 * 4096
# A sweep frees up to this share more than it must, so that the next maps need none.
_SPARE_SHARE = 0.1
# After a sweep that could not make room, wait this many times as long as it took.
_REST_FACTOR = 10

_resting_until: dict[Path, float] = {}


def make_room(added: Entry) -> None:
    """Evict the least recently used entries if this one, which is pinned, passes the limit."""
    cache, limit = added.cache, max_cache_bytes()
    if limit is None:
        return
    with suppress(OSError):
        is_resting = time.monotonic() < _resting_until.get(cache.root, 0)
        if not _fits(cache, size_of(added) + _OVERHEAD_BYTES, limit) and not is_resting:
            _sweep(cache, limit)


def _fits(cache: Cache, added: int, limit: int) -> bool:
    """Add to the estimate, and return whether it is still fresh and within the limit."""
    with locks.mutex(cache, digest_of(_ESTIMATE)):
        estimate = records.read(cache.base / _ESTIMATE)
        if not estimate or abs(time.time() - estimate["measured"]) > _ESTIMATE_LIFE_S:
            return False
        size: int = estimate["bytes"] + added
        _store_estimate(cache, size, estimate["measured"])
    return size <= limit


def _sweep(cache: Cache, limit: int) -> None:
    began = time.monotonic()
    kept = collect(cache, max_bytes=limit, spare_bytes=int(_SPARE_SHARE * limit)).kept_bytes
    _store_estimate(cache, kept, time.time())
    if kept > limit:
        is_news = cache.root not in _resting_until
        _resting_until[cache.root] = began + _REST_FACTOR * (time.monotonic() - began)
        if is_news:
            warn(
                f"the cache at {cache.root} stays at {kept:,} bytes, over the {limit:,} of "
                "MAPONCE_MAX_SIZE, since what is left is in use or may not be removed",
                MaponceWarning,
            )


def _store_estimate(cache: Cache, size: int, measured: float) -> None:
    # In place, since on ext4 a rename over a file would wait for the disk. A torn record is absent.
    (file := cache.base / _ESTIMATE).touch()
    with open(file, "r+b") as stream:
        stream.write(records.pack({"bytes": size, "measured": measured}).ljust(256))
