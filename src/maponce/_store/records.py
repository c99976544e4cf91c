"""Metadata as JSON with its own checksum, so that damage reads as absence."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from maponce import _drafts
from maponce._digest import Hash
from maponce._store import layout
from maponce.exceptions import CacheError

Record: TypeAlias = dict[str, Any]

# What a record may require of its reader. An earlier maponce would misread such a record.
_UNDERSTOOD = frozenset({"scattered", "row-files", "failures", "regrouped"})


class NewerFormatError(Exception):
    """A record that needs a later maponce. It is a miss, and is never deleted."""


def pack(body: Mapping[str, Any], requires: Iterable[str] = ()) -> bytes:
    text = json.dumps(body)
    envelope = {
        "format": layout.FORMAT_VERSION,
        "requires": list(requires),
        "checksum": _checksum(text),
    }
    return f'{json.dumps(envelope)[:-1]}, "body": {text}}}'.encode()


def unpack(raw: bytes) -> Record | None:
    try:
        envelope = json.loads(raw)
        body: Record = envelope["body"]
        # Another format would be in another folder, so here it is damage.
        intact = envelope["format"] == layout.FORMAT_VERSION
        intact &= envelope["checksum"] == _checksum(json.dumps(body))
        newer = set(envelope["requires"]) - _UNDERSTOOD
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    if newer:
        raise NewerFormatError
    return body if intact else None


def unpack_if_known(raw: bytes) -> Record | None:
    try:
        return unpack(raw)
    except NewerFormatError:
        return None


def _checksum(body_json: str) -> str:
    return Hash(f"[{body_json}]".encode()).hexdigest()


def read(path: Path) -> Record | None:
    try:
        return unpack_if_known(path.read_bytes())
    except OSError:
        return None


def write(
    path: Path, body: Mapping[str, Any], *, replace: bool = True, requires: Iterable[str] = ()
) -> bool:
    """Put the whole record in place, or none of it. False if `replace` is off and one is there."""
    with _drafts.replacing(path) if replace else _drafts.inside(path.parent) as draft:
        draft.write_bytes(pack(body, requires))
        return replace or link(draft, path)


def link(source: Path, target: Path) -> bool:
    """Give a file a second name, or failing that a copy. False if the name is taken."""
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    except FileNotFoundError:
        raise
    except OSError:  # another user's file, or a filesystem without hard links
        with _drafts.inside(target.parent) as draft:
            shutil.copyfile(source, draft)
            if target.exists():
                return False
            draft.replace(target)
    return True


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write into an error that says where, why and what to do."""
    try:
        yield
    except CacheError:
        raise
    except OSError as error:
        raise CacheError(
            error.errno,
            f"cannot write to the cache at {path}: {error.strerror or error}. Finished rows are "
            "kept. Make room (`maponce gc`), fix the permissions or set MAPONCE_CACHE_DIR, "
            "then run again",
        ) from error
