"""What only `datasets` itself can run, because maponce would give other rows or none."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from maponce._arrow.traits import holds_media, linked_paths
from maponce._messages import FUNCTION_ERROR_NOTE
from maponce._view.table import Table
from maponce.exceptions import MaponceWarning, StaleResultError, UnhashableError

# The features whose values the two libraries read and write alike.
_SHARED = {"Value", "ClassLabel", "Json", "Image", "Array2D", "Array3D", "Array4D", "Array5D"}
# The program, or its user, asked to be stopped by these.
_FINAL_ERRORS = (MaponceWarning, StaleResultError, UnhashableError)


class HandBack(Exception):
    """The call is for `datasets` to run. The message says why."""


def check_input(dataset: Any, shown: Collection[str]) -> None:
    """`shown` names the columns that the function can read."""
    if dataset.list_indexes():
        raise HandBack("the dataset has a search index")
    for name in shown:
        for feature in foreign_parts(dataset.features.get(name)):
            if getattr(feature, "decode", False):
                raise HandBack(f"only `datasets` decodes {name!r} ({type(feature).__name__})")


def check_links(table: Table, shown: Collection[str]) -> None:
    for name in shown:
        view = table.columns[name]
        if not holds_media(view.feature):
            continue
        stored = view.storage.read(range(view.storage.length))
        if any("://" in path for path in linked_paths(stored, view.feature)):
            raise HandBack(f"the files of {name!r} are remote, or inside an archive")


def check_wanted(features: Mapping[str, Any]) -> None:
    for name, kind in features.items():
        for feature in foreign_parts(kind):
            raise HandBack(f"only `datasets` encodes {name!r} ({type(feature).__name__})")


def foreign_parts(feature: Any) -> Iterator[Any]:
    """Yield each part of their feature that maponce does not treat as they do."""
    if isinstance(feature, Mapping | list | tuple):
        for inner in feature.values() if isinstance(feature, Mapping) else feature:
            yield from foreign_parts(inner)
    elif hasattr(feature, "feature"):
        yield from foreign_parts(feature.feature)
    elif feature is not None and not _is_shared(type(feature)):
        yield feature


def _is_shared(kind: type) -> bool:
    return kind.__name__ in _SHARED and kind.__module__.startswith("datasets.")


def is_final(error: Exception) -> bool:
    """Whether the program must see this error, as opposed to `datasets` having a try."""
    if isinstance(error, AttributeError) and re.match(r"'Lazy(Row|Batch)' object", str(error)):
        return False  # the function knows the insides of their rows
    notes = getattr(error, "__notes__", ())
    is_the_functions = any(str(note).startswith(FUNCTION_ERROR_NOTE) for note in notes)
    return is_the_functions or isinstance(error, _FINAL_ERRORS)
