"""The methods of `Dataset` that run a user's function."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from maponce import _ops as ops
from maponce._api.reading import Readable

if TYPE_CHECKING:
    from maponce._engine.explain import Explanation


class Mappable(Readable):
    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        drop_last_batch: bool = False,
        remove_columns: str | Iterable[str] | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_name: str | os.PathLike[str] | None = None,
        writer_batch_size: int | None = None,
        features: Mapping[str, Any] | None = None,
        disable_nullable: bool = False,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        suffix_template: str = "",
        new_fingerprint: str | None = None,
        desc: str | None = None,
        try_original_type: bool | None = True,
        on_mixed_types: str | None = "use_json",
        *,
        reuse_from: str | None = None,
        executor: Any = None,
        independent_rows: bool = False,
        on_error: Literal["raise", "skip", "null"] = "raise",
        retries: int = 0,
        timeout: float | None = None,
        max_concurrency: int | None = None,
        max_errors: float | None = None,
        retry_failed: bool = True,
        recheck: int | None = None,
    ) -> Self:
        """Apply a function to each row, or each batch, and merge what it returns over the row.

        The function is called as `function(row or *input_columns, [index], [rank], **fn_kwargs)`.
        Rows that the cache already holds for this function are not computed again.

        Args:
            function: Returns a dict of columns, or None to change nothing. It may be `async`.
            with_indices: Also pass the row's number, or the batch's numbers.
            with_rank: Also pass the worker's number, or None without workers.
            input_columns: Pass these columns as separate arguments, in place of the row.
            batched: Pass a dict of lists. The function may then return more rows, or fewer.
            batch_size: The rows in a batch; None or 0 for all. Workers never move its edges.
            drop_last_batch: Leave out a last batch that is short.
            remove_columns: Leave these out of the result. The function still sees them.
            keep_in_memory: Hold the result in memory, and do not add it to the cache.
            load_from_cache_file: False to compute every row again and replace the cached result.
            cache_file_name: Also write the whole result to this Arrow file, and read it from there.
            writer_batch_size: At most this many rows are decoded and encoded together.
            features: The result's types and column order.
            fn_kwargs: Further keyword arguments for the function.
            num_proc: The number of worker processes.
            new_fingerprint: A name that stands in for the hash of the function and `fn_kwargs`.
            desc: The title of the progress bar.
            try_original_type: Keep a column's type if its new values fit.
            on_mixed_types: None to store dicts with differing keys as a struct, not as `Json`.
            reuse_from: The fingerprint of a run whose finished rows to keep, though the function
                has changed since.
            executor: `"local"`, `"ray"` or a `RayExecutor`; by default `MAPONCE_EXECUTOR`.
            independent_rows: Declare that no row's result depends on the rest of its batch, and
                that a random one may keep its draw. Rows are then reused singly, in any order.
            on_error: What a failed call means. `"raise"` ends the map, `"skip"` leaves its rows
                out, and `"null"` keeps them with None in the new columns. See `failures`.
            retries: How often to try a failed call again, after a wait that grows.
            timeout: The seconds after which a call counts as failed, with a `TimeoutError`.
            max_concurrency: The calls under way at one time in each process: tasks for an `async`
                function (1,000 by default), threads for a plain one.
            max_errors: End the map once more rows than this have failed. A float is a share.
            retry_failed: False to take a stored result as it stands, with its failures.
            recheck: On a hit, compute this many rows or batches again, and raise
                `StaleResultError` if they differ. By default `MAPONCE_RECHECK`.
        """
        return self._apply("map", locals())

    def filter(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_name: str | os.PathLike[str] | None = None,
        writer_batch_size: int | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        suffix_template: str = "",
        new_fingerprint: str | None = None,
        desc: str | None = None,
        *,
        reuse_from: str | None = None,
        executor: Any = None,
        independent_rows: bool = False,
        on_error: Literal["raise", "skip", "null"] = "raise",
        retries: int = 0,
        timeout: float | None = None,
        max_concurrency: int | None = None,
        max_errors: float | None = None,
        retry_failed: bool = True,
        recheck: int | None = None,
    ) -> Self:
        """Keep the rows for which a function returns something true. The arguments are `map`'s."""
        return self._apply("filter", locals())

    def explain(
        self,
        function: Callable[..., Any],
        *,
        operation: Literal["map", "filter"] = "map",
        fn_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> "Explanation":
        """Say whether this call would be a hit, why not, and how many rows it would run.

        It takes the options of `map` or `filter`, and never calls the function.
        """
        call = ops.mapping.prepare(operation, self._subject, **options)
        return ops.mapping.explain(function, fn_kwargs, call)

    def partial(
        self,
        function: Callable[..., Any],
        *,
        operation: Literal["map", "filter"] = "map",
        fn_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Return the rows that this call has finished so far, in the order of the input.

        The call may be running in another process, or have failed. This takes the options of `map`
        or `filter`, and never calls the function.

        >>> Dataset.from_dict({"n": [1, 2]}).partial(lambda row: {"unheard_of": 1}).num_rows
        0
        """
        call = ops.mapping.prepare(operation, self._subject, **options)
        return self._derive(ops.mapping.finished_rows(function, fn_kwargs, call))

    def failures(self) -> Self:
        """List the rows on which the latest `map` or `filter` failed, under `on_error`.

        The columns are `row` (its number in that call's input), `error` (the name of the
        exception's class), `message` and `traceback`. Credentials in the text are masked.

        >>> Dataset.from_dict({"n": [1, 2]}).map(lambda row: {"m": 1}).failures().num_rows
        0
        """
        return self._of(ops.mapping.failures(self._subject))

    def cleanup_cache_files(self) -> int:
        """Remove the results that came from this dataset's source and that nothing is using.

        Returns the number of data files removed.
        """
        return ops.upkeep.remove_unused_relatives(self._subject)

    def _apply(self, operation: Literal["map", "filter"], arguments: Mapping[str, Any]) -> Self:
        options = {k: v for k, v in arguments.items() if k not in ("self", "function", "fn_kwargs")}
        call = ops.mapping.prepare(operation, self._subject, **options)
        (result,) = ops.mapping.run(arguments["function"], arguments["fn_kwargs"], [call])
        return self._derive(result)
