"""`train_test_split`, with the draws that give the same rows as `datasets` for the same seed."""

import math
from typing import Any

import numpy as np

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.features import ClassLabel
from maponce._arrow.gather import combine
from maponce._ops.rows import random_generator
from maponce._view.selection import Positions
from maponce._view.table import Table

_DEFAULT_TEST_SHARE = 0.25


def split_rows(
    table: Table,
    test_size: float | None,
    train_size: float | None,
    shuffle: bool,
    stratify_by_column: str | None,
    seed: int | None,
    generator: Any,
) -> tuple[Positions, Positions]:
    """The rows of the train split, and those of the test split."""
    if not len(table):
        return range(0), range(0)
    train, test = _sizes(len(table), train_size, test_size)
    if not shuffle:
        if stratify_by_column is not None:
            raise ValueError("stratify_by_column needs shuffle=True")
        return range(train), range(train, train + test)
    rng = random_generator(None if generator is not None else seed, generator)
    if stratify_by_column is not None:
        return _stratified(_labels(table, stratify_by_column), train, test, rng)
    order = rng.permutation(len(table))
    return order[test : test + train], order[:test]


def _sizes(total: int, train_size: float | None, test_size: float | None) -> tuple[int, int]:
    if train_size is None and test_size is None:
        test_size = _DEFAULT_TEST_SHARE
    train = _rows("train_size", train_size, total, math.floor)
    test = _rows("test_size", test_size, total, math.ceil)
    train = total - (test or 0) if train is None else train
    test = total - train if test is None else test
    if train + test > total or not train:
        raise ValueError(
            f"{total} rows cannot give {train} to train and {test} to test: change the sizes"
        )
    return train, test


def _rows(argument: str, size: float | None, total: int, rounding: Any) -> int | None:
    if size is None:
        return None
    if isinstance(size, int | np.integer) and 0 < size < total:
        return int(size)
    if isinstance(size, float | np.floating) and 0 < size < 1:
        return int(rounding(size * total))
    raise ValueError(
        f"{argument}={size!r} must be a share between 0 and 1, or a count below {total}"
    )


def _labels(table: Table, name: str) -> Numbers:
    table.require([name], "stratify_by_column")
    if not isinstance(table.features[name], ClassLabel):
        raise ValueError(
            f"stratify_by_column needs a ClassLabel: call class_encode_column({name!r}) first"
        )
    labels = combine(table.columns[name].read(range(len(table))))
    if labels.null_count:
        raise ValueError(f"stratify_by_column: {name!r} has {labels.null_count} missing labels")
    return buffers.to_numpy(labels)


def _stratified(
    labels: Numbers, train: int, test: int, rng: "np.random.Generator"
) -> tuple[Numbers, Numbers]:
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if sizes.min() < 2 or min(train, test) < len(sizes):
        raise ValueError(
            f"stratifying needs 2 rows of each class, and {len(sizes)} rows in each split; the "
            f"smallest class has {sizes.min()}, and the splits {train} and {test}"
        )
    train_quotas = _quotas(sizes, train, rng)
    test_quotas = _quotas(sizes - train_quotas, test, rng)
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1])
    train_rows, test_rows = [], []
    for rows, for_train, for_test in zip(members, train_quotas, test_quotas, strict=True):
        shuffled = rows[rng.permutation(len(rows))]
        train_rows.append(shuffled[:for_train])
        test_rows.append(shuffled[for_train : for_train + for_test])
    return rng.permutation(np.concatenate(train_rows)), rng.permutation(np.concatenate(test_rows))


def _quotas(sizes: Numbers, wanted: int, rng: "np.random.Generator") -> Numbers:
    """Each class's share rounded down, then one more by descending remainder, ties by lot."""
    shares = wanted * sizes / sizes.sum()
    quotas: Numbers = np.floor(shares).astype(np.int64)
    remainders = shares - quotas
    for remainder in np.unique(remainders)[::-1]:
        if not (missing := wanted - int(quotas.sum())):
            break
        tied = np.flatnonzero(remainders == remainder)
        quotas[rng.choice(tied, min(len(tied), missing), replace=False)] += 1
    return quotas
