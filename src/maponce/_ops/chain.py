"""Starting and extending a fingerprint chain."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from maponce._config import cache_root
from maponce._digest import digest_of
from maponce._engine.linked_files import linked_files_stamp
from maponce._store.layout import Cache
from maponce._view.formats import Format
from maponce._view.subject import LineageStep, Subject, check_fingerprint, extended
from maponce._view.table import Table

_transform_digests: dict[int, str] = {}  # by the address of a living format


def begin(
    table: Table,
    operation: str,
    name: str = "",
    *,
    fingerprint: str | None = None,
    root: Path | None = None,
) -> Subject:
    """A source. Unless it is given a fingerprint, its content is its fingerprint."""
    first = LineageStep(fingerprint or table.stamp, operation, name)
    return Subject(table, (first,), Cache(root or cache_root()), from_memory=not table.files())


def identity_of(subject: Subject) -> object:
    table, format = subject.table, subject.format
    formatting = format.type, format.columns, format.output_all_columns, dict(format.options)
    return table.stamp, linked_files_stamp(table), formatting


def transform_digest(format: Format) -> str:
    """Hash a format's transform. One that cannot be hashed gets a name for this process."""
    from maponce._identity import identify

    if id(format) not in _transform_digests:
        identity = identify(format.transform, {}, transform=None, hashed=True)
        shown = format.columns, format.output_all_columns
        _transform_digests[id(format)] = digest_of(identity.digest, shown)
        weakref.finalize(format, _transform_digests.pop, id(format), None)
    return _transform_digests[id(format)]


def named(subject: Subject, fingerprint: str) -> Subject:
    return extend(subject, subject.table, "set_fingerprint", new_fingerprint=fingerprint)


def extend(
    subject: Subject,
    table: Table,
    operation: str,
    name: str = "",
    *,
    arguments: object = None,
    new_fingerprint: str | None = None,
    renamed: Mapping[str, str] | None = None,
) -> Subject:
    """`arguments` is whatever, beside the parent, decides the new table."""
    if new_fingerprint is None:
        fingerprint = digest_of(subject.fingerprint, operation, name, arguments)
    else:
        fingerprint = check_fingerprint(new_fingerprint)
    return replace(
        subject,
        table=table,
        lineage=extended(subject.lineage, LineageStep(fingerprint, operation, name)),
        format=subject.format.following(subject.table, table, renamed),
    )
