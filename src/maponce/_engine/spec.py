"""The arguments of a call, as frozen records: what to compute, on what, and how."""

import time
from collections.abc import Collection
from dataclasses import field
from typing import Any, Literal, TypeAlias

from maponce._arrow.features import Feature
from maponce._arrow.schema import Features
from maponce._arrow.traits import holds_media, is_opaque, is_scalar
from maponce._engine.linked_files import paths_by_window
from maponce._frozen import frozen
from maponce._platform import cached_property
from maponce._store.layout import Cache
from maponce._view.formats import Format
from maponce._view.selection import Positions
from maponce._view.table import Table

# Row numbers of the input, in rising order: a range with step 1, or an array of int64.
Rows: TypeAlias = Positions


@frozen
class Spec:
    """The arguments that affect the rows."""

    operation: Literal["map", "filter"]
    batched: bool = False
    batch_size: int | None = None  # None for everything
    drop_last_batch: bool = False
    with_indices: bool = False
    with_rank: bool = False
    split: str | None = None  # passed to the function, under `with_split`
    input_columns: tuple[str, ...] | None = None
    remove_columns: tuple[str, ...] = ()
    features: Features | None = None
    try_original_type: bool = True
    merge_keys: bool = False

    def check(self, table: Table) -> None:
        table.require(self.input_columns or (), "input_columns")
        table.require(self.remove_columns, "remove_columns")

    def as_key(self, table: Table) -> dict[str, Any]:
        """The arguments under their stored names, whose spelling and order are part of every key.

        A new argument must be left out while it has its default, or every cache would be retired.
        """
        removed = sorted(set(self.remove_columns))
        return {
            "operation": self.operation,
            "batched": self.batched,
            "batch_size": self.batch_size,
            "drop_last_batch": self.drop_last_batch,
            "with_indices": self.with_indices,
            "with_rank": self.with_rank,
            "split": self.split,
            "input_columns": self.input_columns,
            # `remove_columns=ds.column_names` stays the same step when the input gains a column.
            "remove_columns": "all" if len(removed) == len(table.columns) else removed,
            "features": self.features and self.features.to_dict(),
            "try_original_type": self.try_original_type,
            "merge_keys": self.merge_keys,
        }


@frozen
class Policy:
    """How calls are made, and what follows when one fails. None of it is part of a key."""

    on_error: Literal["raise", "skip", "null"] = "raise"
    retries: int = 0
    timeout: float | None = None
    max_concurrency: int | None = None
    max_errors: int | float | None = None  # a count of rows, or a share of the input
    retry_failed: bool = True

    @property
    def is_tolerant(self) -> bool:
        return self.on_error != "raise"

    @property
    def keeps_failed(self) -> bool:
        return self.on_error == "null"

    def most_failed_rows(self, total: int) -> float:
        if self.max_errors is None:
            return total
        return self.max_errors * total if isinstance(self.max_errors, float) else self.max_errors


@frozen
class Options:
    """The arguments that decide how the rows are got."""

    num_proc: int | None = None
    executor: Any = None  # a RayExecutor; None for this machine
    desc: str | None = None
    force: bool = False
    repeats_state: bool = False  # a function that changes this process's state always runs
    keep_in_memory: bool = False
    new_fingerprint: str | None = None
    reuse_from: str | None = None
    writer_batch_size: int | None = None
    independent_rows: bool = False
    recheck: int = 0
    policy: Policy = Policy()


@frozen
class Job:
    """All that a worker needs, but for the function."""

    spec: Spec
    table: Table
    format: Format  # with every column formatted, and without its transform
    cache: Cache
    keys_whole_rows: bool
    window_rows: int
    independent_rows: bool = False  # no row's answer depends on its batch, its place or chance
    hides_folders: bool = False  # images and sounds are to be keyed by content, for a remote
    is_random: bool = False  # its own code draws random numbers, or reads the clock
    is_named: bool = False  # by `new_fingerprint`
    policy: Policy = Policy()
    started_ns: int = field(default_factory=time.time_ns)

    @cached_property
    def unit(self) -> int:
        """The rows in one call."""
        return (self.spec.batch_size or len(self.table)) if self.spec.batched else 1

    @property
    def grid(self) -> int:
        """Work is cut, and reused, only at multiples of this many rows."""
        return 1 if self.independent_rows else self.unit

    def is_regrouped(self, rows: Rows) -> bool:
        """Whether one call on these rows is not a batch of the input."""
        if not self.spec.batched:
            return False
        start = int(rows[0])
        batch = range(len(self.table))[start : start + self.unit]
        return bool(start % self.unit or len(rows) != len(batch) or rows[-1] != batch[-1])

    @property
    def is_row_wise(self) -> bool:
        """Whether a window of rows takes many calls. A frame of one row is a batch."""
        return not (self.spec.batched or self.format.gives_frames)

    @cached_property
    def gives_lazy_rows(self) -> bool:
        """Only then do the function's changes to its input count."""
        return self.format.type is None and self.spec.input_columns is None

    @cached_property
    def kept(self) -> Collection[str]:
        """The input columns that stay unless the function deletes them."""
        if self.spec.operation == "filter":
            return []
        removed = set(self.spec.remove_columns)
        return {name: None for name in self.table.columns if name not in removed}  # an ordered set

    @cached_property
    def links_files(self) -> bool:
        """Whether some image or sound of the input lies in a file, and not in its cell."""
        return any(paths_by_window(self.table))

    def worth_watching(self) -> set[str]:
        """The columns that need not be stored again if a snapshot of their cells still holds."""
        keeps_types = self.spec.try_original_type and self.spec.features is None
        features = self.table.features if keeps_types and self.gives_lazy_rows else {}
        nested = (name for name, feature in features.items() if not is_scalar(feature))
        return {name for name in nested if name in self.kept and not is_opaque(features[name])}

    def preferred(self, name: str) -> "Feature | None":
        """The type that a column keeps if all its values fit."""
        if self.spec.features is not None:
            return self.spec.features.get(name)
        if self.spec.operation == "filter" or name not in self.table.columns:
            return None
        old = self.table.features[name]
        return old if self.spec.try_original_type or holds_media(old) else None
