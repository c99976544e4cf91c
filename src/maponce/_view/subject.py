"""A dataset as the layers below the public class see it: a table, and where it came from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

from maponce._frozen import frozen
from maponce._store.failures import Failure
from maponce._store.layout import Cache
from maponce._view.formats import Format
from maponce._view.table import Table

# Steps that store nothing, and that programs take in loops. Of a long run of them, a lineage keeps
# the latest, and one link that stands for the others.
_EARLIER_VIEWS = "earlier_views"
_VIEWS = {
    *("select", "shuffle", "sort", "shard", "repeat", "drop_duplicates", "add_item", "add_column"),
    *("select_columns", "remove_columns", "rename_columns", "concatenate_datasets"),
    *("interleave_datasets", _EARLIER_VIEWS),
}
_MOST_VIEWS_IN_A_ROW = 100
_MAX_FINGERPRINT_LENGTH = 64
_MAX_FINGERPRINT_BYTES = 160  # leaves room for the rest of a shard's file name


class LineageStep(NamedTuple):
    """One link in the chain of a dataset's fingerprints."""

    fingerprint: str
    operation: str
    name: str = ""  # of the function, the source or the columns
    reused_from: str | None = None  # the run that lent rows under `reuse_from=`
    joined: Sequence[str] = ()  # the fingerprints behind the datasets that it added to its parent

    def __str__(self) -> str:
        return f"{self.operation}({self.name})"


def extended(lineage: tuple[LineageStep, ...], link: LineageStep) -> tuple[LineageStep, ...]:
    """The lineage with one more link."""
    older, recent = lineage[:-_MOST_VIEWS_IN_A_ROW], lineage[-_MOST_VIEWS_IN_A_ROW:]
    if not older or any(step.operation not in _VIEWS for step in (link, *recent)):
        return (*lineage, link)
    first, second, *rest = recent
    folded = LineageStep(second.fingerprint, _EARLIER_VIEWS, joined=(*first.joined, *second.joined))
    return (*older, folded, *rest, link)


def lineage_of(run_record: Mapping[str, Any]) -> list[LineageStep]:
    fields = LineageStep._fields
    links = run_record.get("lineage", ())
    return [LineageStep(**{key: link[key] for key in fields if key in link}) for link in links]


def lineage_record(lineage: Iterable[LineageStep]) -> list[dict[str, Any]]:
    return [link._asdict() for link in lineage]


@frozen
class Subject:
    """The whole state of a `Dataset`. Each operation takes one and returns another."""

    table: Table
    lineage: tuple[LineageStep, ...]
    cache: Cache
    format: Format = field(default_factory=Format)
    from_memory: bool = False  # its source is Python data, not a file
    failures: tuple[Failure, ...] = ()  # of the latest map or filter

    @property
    def fingerprint(self) -> str:
        return self.lineage[-1].fingerprint

    @property
    def origins(self) -> set[str]:
        """The fingerprint of every source and stored result that its rows have passed through."""
        stored = {link.fingerprint for link in self.lineage if link.operation not in _VIEWS}
        return stored.union(*(link.joined for link in self.lineage))


def check_fingerprint(value: object, argument: str = "new_fingerprint") -> str:
    """A fingerprint becomes part of a file name."""
    if not isinstance(value, str):
        raise TypeError(f"{argument} must be a string, not {type(value).__name__}")
    if not value.strip():
        fault = "is empty"
    elif (
        len(value) > _MAX_FINGERPRINT_LENGTH
        or len(value.encode(errors="replace")) > _MAX_FINGERPRINT_BYTES
    ):
        fault = f"is over {_MAX_FINGERPRINT_LENGTH} characters long"
    elif re.search(r'[<>:/\\|?*"]|^\.+$', value) or not value.isprintable():
        fault = "looks like a path, or has a character that file names cannot"
    else:
        return value
    raise ValueError(f"{argument}={value!r} {fault}: use a short name such as 'tokenized-v2'")
