"""Libraries that need a rule or two."""

import functools
from typing import Any

from maponce._identity.values.adapters import MEANINGLESS, without
from maponce._identity.values.registry import Rule, nothing


def _silent_bar(bar: Any) -> Any:
    return functools.partial(bar.__class__, disable=True), ()


RULES: dict[type | str, Rule] = {
    "pydantic._internal._decorators.Decorator": Rule(without("cls_ref")),  # holds an address
    "pydantic.TypeAdapter": Rule(lambda adapter: (adapter._type, adapter._config), nothing),
    "regex.Pattern": Rule(
        lambda pattern: (pattern.pattern, pattern.flags, pattern.named_lists), nothing
    ),
    "sklearn.base.BaseEstimator": Rule(without("_stop_words_id")),  # an address
    "scipy.sparse._base._spbase": Rule(without("_has_sorted_indices", "_has_canonical_format")),
    "tqdm.std.tqdm": Rule(nothing, nothing, _silent_bar),
    "loguru._logger.Logger": MEANINGLESS,
    "rich.console.Console": Rule(nothing, nothing, lambda console: (type(console), ())),
    "rich.progress.Progress": MEANINGLESS,
}
