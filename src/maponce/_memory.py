"""Keeping the cycle collector and the allocator from costing more than a light function does."""

import functools
import gc
from collections.abc import Iterator
from contextlib import contextmanager

QUICK_SECONDS = 0.05  # for a batch of rows. Below it, the collector's share is worth saving
_OBJECTS_PER_COLLECTION = 20_000  # more than a batch usually holds
_LARGE_BLOCK_BYTES = 16 << 20


@contextmanager
def collecting_rarely(is_quick: bool) -> Iterator[None]:
    """Let a batch's lists die by their reference counts, before the cycle collector walks them.

    Slow functions are left alone: their garbage may hold much memory, and they gain nothing.
    """
    young, *older = gc.get_threshold()
    if not is_quick or not 0 < young < _OBJECTS_PER_COLLECTION:
        yield
        return
    keep_freed_memory()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


@contextmanager
def making_no_garbage() -> Iterator[None]:
    """Spare the cycle collector objects that will all live on, as those of imports do."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # or it would undo the user's own freeze
            gc.freeze()
            gc.unfreeze()  # they are now in the oldest generation, which is seldom looked at
        if was_enabled:
            gc.enable()


@functools.cache
def keep_freed_memory() -> None:
    """Spare each batch the page faults of getting its buffers from the system anew.

    glibc keeps freed memory up to twice the largest block that it has seen freed: see the dynamic
    threshold in mallopt(3). This block is never touched, so it costs nothing elsewhere.
    """
    bytes(_LARGE_BLOCK_BYTES)
