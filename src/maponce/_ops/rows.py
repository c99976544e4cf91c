"""Choosing and ordering rows. The results are views: no data is copied."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._ops.chain import extend
from maponce._view.distinct import first_occurrences
from maponce._view.selection import (
    Positions,
    as_range_if_unbroken,
    even_share,
    positions_digest,
    resolve_positions,
)
from maponce._view.subject import Subject

_KEYS_IN_MERSENNE_STATE = 624


def view(
    subject: Subject,
    rows: Positions,
    operation: str,
    name: str = "",
    new_fingerprint: str | None = None,
) -> Subject:
    table = subject.table.take(rows)
    digest = positions_digest(rows)
    return extend(
        subject, table, operation, name, arguments=digest, new_fingerprint=new_fingerprint
    )


def select(subject: Subject, indices: Any, new_fingerprint: str | None) -> Subject:
    if isinstance(indices, pa.Array | pa.ChunkedArray):
        indices = indices.to_pylist()
    if isinstance(indices, str) or not isinstance(indices, Iterable):
        raise TypeError(f"select() takes a range or a collection of row numbers, not {indices!r}")
    return view(
        subject, resolve_positions(indices, len(subject.table)), "select", "", new_fingerprint
    )


def take(subject: Subject, count: int) -> Subject:
    return select(subject, range(min(_count(count), len(subject.table))), None)


def skip(subject: Subject, count: int) -> Subject:
    return select(subject, range(_count(count), len(subject.table)), None)


def shuffle(
    subject: Subject, seed: int | None, generator: Any, new_fingerprint: str | None
) -> Subject:
    order = random_generator(seed, generator).permutation(len(subject.table))
    return view(subject, order, "shuffle", "", new_fingerprint)


def shard(subject: Subject, count: int, index: int, contiguous: bool) -> Subject:
    if not 0 <= index < count:
        raise ValueError(f"index={index} must be from 0 to num_shards - 1, and num_shards={count}")
    total = len(subject.table)
    if not contiguous:
        return view(subject, np.arange(index, total, count), "shard")
    return view(subject, even_share(total, index, count), "shard")


def sort(
    subject: Subject,
    names: Sequence[str],
    reverse: bool | Sequence[bool],
    null_placement: str,
    new_fingerprint: str | None,
) -> Subject:
    from maponce._view.ordering import sorted_rows  # loads pyarrow.compute, which is slow

    subject.table.require(names, "sort")
    descending = [reverse] * len(names) if isinstance(reverse, bool) else list(reverse)
    if len(descending) != len(names):
        raise ValueError(f"reverse has {len(descending)} entries for {len(names)} columns")
    placement = {"first": "at_start", "last": "at_end"}.get(null_placement, null_placement)
    if placement not in ("at_start", "at_end"):
        raise ValueError(f"null_placement={null_placement!r}: choose 'at_start' or 'at_end'")
    if not names:
        raise ValueError("sort() needs a column to sort by")
    directions: dict[str, bool] = {}
    for name, is_down in zip(names, descending, strict=True):
        directions.setdefault(name, is_down)
    order = sorted_rows(subject.table, directions, placement == "at_start")
    return view(subject, order, "sort", ", ".join(names), new_fingerprint)


def drop_duplicates(
    subject: Subject, names: Sequence[str] | None, new_fingerprint: str | None
) -> Subject:
    table = subject.table
    if names is not None:
        if not names:
            raise ValueError("drop_duplicates() needs a column to compare, or None for all")
        table.require(names, "drop_duplicates")
        table = table.only(names)
    kept = as_range_if_unbroken(first_occurrences(table))
    return view(subject, kept, "drop_duplicates", ", ".join(names or ()), new_fingerprint)


def random_generator(seed: int | None, generator: Any = None) -> "np.random.Generator":
    """Without a seed, one comes from numpy's global state, as in `datasets`: `set_seed` holds."""
    if generator is not None:
        if seed is not None:
            raise ValueError("pass seed= or generator=, not both")
        if not isinstance(generator, np.random.Generator):
            raise ValueError("generator= must be a numpy.random.Generator")
        return generator
    if seed is None:
        state: Any = np.random.get_state()
        keys, position = state[1:3]
        seed = keys[position % _KEYS_IN_MERSENNE_STATE]
        np.random.random()
    return np.random.default_rng(seed)


def _count(count: int) -> int:
    if operator.index(count) < 0:
        raise ValueError(f"the number of rows cannot be negative, but is {count}")
    return count
