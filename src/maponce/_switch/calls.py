"""One `map` or `filter` of `datasets`, run by maponce or else handed back."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import datasets
from datasets.arrow_dataset import transmit_format
from datasets.formatting import formatting
from datasets.table import MemoryMappedTable

from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._config import cache_root, switched
from maponce._credentials import scrub
from maponce._digest import digest_of
from maponce._engine.progress import say
from maponce._engine.transform import Outcome, Transform
from maponce._engine.worker import lazy_rows
from maponce._identity import register
from maponce._messages import printable
from maponce._ops import bridging, chain, column_edits, mapping
from maponce._switch import limits, named_files
from maponce._switch.limits import HandBack
from maponce._switch.startup import sitecustomize as tally
from maponce._switch.versions import version_of
from maponce._view.selection import as_array
from maponce._view.subject import Subject, check_fingerprint

# These mean the same to both libraries.
_PASSED_ON = {
    "with_indices", "with_rank", "input_columns", "batched", "batch_size", "drop_last_batch",
    "remove_columns", "keep_in_memory", "load_from_cache_file", "num_proc", "desc",
    "try_original_type", "on_mixed_types",
}  # fmt: skip
_TRANSLATED = {
    "self", "function", "fn_kwargs", "features", "cache_file_name", "new_fingerprint",
    "writer_batch_size",
}  # fmt: skip
_FINGERPRINT_LENGTH = 16  # as theirs, to which they add suffixes
_LONGEST_REASON = 200


def _identity_of(dataset: Any) -> object:
    """Hash a dataset that a function has captured by its rows: their fingerprint can be stale."""
    rows = chain.identity_of(bridging.from_hf(dataset, cache_root()))
    return rows, dataset.features.to_dict(), dataset.split and str(dataset.split), dataset._indexes


register(datasets.Dataset, identity=_identity_of)
formatting.LazyRow.register(lazy_rows.LazyRow)
formatting.LazyBatch.register(lazy_rows.LazyBatch)


class Call:
    """The arguments of a call, by the signature of the installed version."""

    def __init__(
        self,
        operation: Literal["map", "filter"],
        signature: inspect.Signature,
        given: Mapping[str, Any],
    ) -> None:
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        self._operation, self._dataset = operation, given["self"]
        self._arguments = {**defaults, **given}
        self._chosen = {name for name in given if _differs(given[name], defaults[name])}
        self._transform: Transform | None = None

    def run(self, theirs: Callable[[], Any]) -> Any:
        """Return the result. `theirs` makes the same call in `datasets`."""
        if not self._has_rows():
            return theirs()
        has_bars = not datasets.are_progress_bars_disabled()
        with switched(caching=datasets.is_caching_enabled(), progress_bars=has_bars):
            try:
                return self._attempt()
            except HandBack as why:
                name = _name_of(self._arguments["function"])
                reason = _one_line(f"{name}: {why}")
                say(f"handed back to `datasets`: {reason}")
        result = theirs()
        tally.record(tally.HANDED_BACK, 0, 0, reason)
        return result

    def _attempt(self) -> Any:
        """Run the call. Any failure that is maponce's alone becomes a `HandBack`."""
        try:
            return transmit_format(lambda _: self._run_ourselves())(self._dataset)
        except Exception as error:
            if limits.is_final(error):
                raise
            # A second pass would start from what the first has left, and give wrong rows.
            if self._transform is not None and self._transform.has_changed_state():
                error.add_note("`datasets` was not given the call: the function keeps state")
                raise
            if isinstance(error, HandBack):
                raise
            raise HandBack(f"{type(error).__name__}: {error}") from error

    def _has_rows(self) -> bool:
        size = self._arguments["batch_size"]
        drops_rows = self._arguments["batched"] and self._arguments.get("drop_last_batch")
        return len(self._dataset) >= (max(1, size) if drops_rows and isinstance(size, int) else 1)

    def _run_ourselves(self) -> Any:
        dataset, arguments = self._dataset, self._arguments
        shown = column_edits.names_of(arguments["input_columns"]) or dataset.column_names
        self._check(shown)
        source = bridging.from_hf(dataset, cache_root())
        request = mapping.prepare(self._operation, source, **self._options(source)).request
        # They cache nothing for rows in memory, so a program may count on the side effects.
        options = replace(request.options, repeats_state=source.from_memory)
        limits.check_links(source.table, shown)
        self._transform = Transform(arguments["function"], arguments["fn_kwargs"])
        (outcome,) = self._transform.apply([request._replace(options=options)])
        if outcome.subject is source:  # the function returned nothing
            result = dataset
        elif self._operation == "map":
            result = self._mapped(source, outcome.subject)
        else:
            result = self._filtered(outcome)
        _record(outcome)
        return result

    def _check(self, shown: list[str]) -> None:
        arguments = self._arguments
        if unknown := self._chosen - _PASSED_ON - _TRANSLATED:
            raise HandBack(f"only `datasets` takes {min(unknown)}")
        if arguments["with_rank"] and arguments["num_proc"]:
            raise HandBack("with_rank: only `datasets` gives each rank a fixed share of the rows")
        limits.check_input(self._dataset, shown)
        limits.check_wanted(arguments.get("features") or {})
        if arguments["new_fingerprint"] is not None:
            check_fingerprint(arguments["new_fingerprint"])
        if arguments["cache_file_name"] is not None:
            if arguments["keep_in_memory"]:
                raise HandBack("keep_in_memory and cache_file_name are both given")
            asked = arguments["load_from_cache_file"]
            may_load = datasets.is_caching_enabled() if asked is None else asked
            named_files.check(os.fspath(arguments["cache_file_name"]), may_load=may_load)

    def _options(self, source: Subject) -> dict[str, Any]:
        arguments = self._arguments
        options = {name: value for name, value in arguments.items() if name in _PASSED_ON}
        if self._operation == "map":
            options.setdefault("on_mixed_types", None)  # this version has no `Json`
        if arguments.get("features") is not None:
            options["features"] = bridging.our_features(arguments["features"])
        if "writer_batch_size" in self._chosen:
            options["writer_batch_size"] = arguments["writer_batch_size"]
        if options["num_proc"] == 1 and version_of(datasets) < (4, 1):
            options["num_proc"] = None
        # For them, the name finds a result only among the files of this very dataset.
        if arguments["new_fingerprint"] is not None and not source.from_memory:
            options["new_fingerprint"] = digest_of(arguments["new_fingerprint"], source.table.stamp)
        return options

    def _mapped(self, source: Subject, made: Subject) -> Any:
        info, fingerprint = self._dataset.info.copy(), self._fingerprint(made)
        info.features = self._features(source.table.features, made.table.features)
        file = self._arguments["cache_file_name"]
        in_memory = self._arguments["keep_in_memory"] or (source.from_memory and file is None)
        data = bridging.their_table(made, info.features, in_memory=in_memory)
        return datasets.Dataset(
            self._kept_as_asked(data, fingerprint),
            info=info,
            split=self._dataset.split,
            fingerprint=fingerprint,
        )

    def _filtered(self, outcome: Outcome) -> Any:
        assert outcome.kept is not None
        result, fingerprint = copy.deepcopy(self._dataset), self._fingerprint(outcome.subject)
        kept = as_array(outcome.kept.positions)
        if result._indices is not None:
            kept = bridging.row_numbers(result._indices)[kept]
        result._indices = self._kept_as_asked(bridging.their_indices(kept), fingerprint)
        result._fingerprint = fingerprint
        return result

    def _features(self, before: Features, after: Features) -> Any:
        """A column whose type has not changed keeps their feature, which may say more than ours."""
        if (wanted := self._arguments["features"]) is not None:
            return _in_todays_spelling(datasets.Features(wanted).copy())
        old, features = self._dataset.features.copy(), bridging.their_features(after)
        for name in after.keys() & before.keys():
            if same_feature(before[name], after[name]):
                features[name] = old[name]
            elif any(limits.foreign_parts(old[name])):
                raise HandBack(f"only `datasets` encodes new values of {name!r}")
        return features

    def _fingerprint(self, made: Subject) -> str:
        own = digest_of(made.fingerprint, made.table.stamp)[:_FINGERPRINT_LENGTH]
        return str(self._arguments["new_fingerprint"] or own)

    def _kept_as_asked(self, data: Any, fingerprint: str) -> Any:
        if (file := self._arguments["cache_file_name"]) is None:
            return data
        named_files.write(os.fspath(file), data.table, fingerprint)
        return MemoryMappedTable.from_file(os.fspath(file))


def _in_todays_spelling(features: Any) -> Any:
    """From version 4 on, they turn `[feature]` into `List(feature)`."""
    respell = getattr(datasets.features.features, "_fix_for_backward_compatible_features", None)
    return respell(features) if respell else features


def _differs(value: object, default: object) -> bool:
    return type(value) is not type(default) or value != default


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def _one_line(text: str) -> str:
    line = printable(scrub(text.strip().partition("\n")[0]))
    return line if len(line) <= _LONGEST_REASON else line[: _LONGEST_REASON - 3] + "..."


def _record(outcome: Outcome) -> None:
    verdict = tally.HIT if outcome.hit else tally.REUSED if outcome.rows_reused else tally.COMPUTED
    reason = outcome.reason and _one_line(f"{outcome.name}: {outcome.reason}")
    tally.record(verdict, outcome.rows_reused, outcome.rows_run, reason)
