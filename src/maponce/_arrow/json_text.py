"""The text of `Json` cells.

A chat may have text in one turn and an image in the next, and no Arrow type holds both. So a cell
can carry *attachments*: images and bytes, each as an object with one reserved key and base64.
"""

import base64
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from maponce._arrow.families import family_of, unwrap
from maponce._arrow.media.images import decode_image, encode_image

_MARK = "$maponce."
_IMAGE, _BYTES = _MARK + "image", _MARK + "bytes"


def json_text(value: Any, *, attachments: bool = False) -> str:
    """Return a value as JSON. Even with `attachments`, a bare image or bytes is a `TypeError`."""
    may_attach = attachments and family_of(type(value)) not in ("image", "bytes")
    text = _ENCODERS[may_attach, False].encode(value)
    try:
        text.encode()
    except UnicodeEncodeError:  # only an escape can carry half of a surrogate pair
        return _ENCODERS[may_attach, True].encode(value)
    return text


def json_values(texts: Iterable[str | None], *, media: bool = True) -> list[Any]:
    """Return the values of cells. Without `media`, an image is `{"bytes", "path"}`."""
    detach = partial(json.loads, object_hook=partial(_detached, media))
    return [
        None if text is None else detach(text) if _MARK in text else json.loads(text)
        for text in texts
    ]


def parsed_if_nested(value: Any) -> Any:
    """Text given for a `Json` column is taken as JSON if it spells an object or an array."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.bool_ | np.number):
        return value.tolist()
    if family_of(type(value)) == "list":
        return list(value)
    if family_of(type(value)) == "wrapped":
        return unwrap(value)
    raise TypeError(f"Json cannot hold a {type(value).__name__}")


def _attached(value: Any) -> Any:
    if family_of(type(value)) == "image":
        return {_IMAGE: base64.b64encode(encode_image(value) or b"").decode()}
    if family_of(type(value)) == "bytes":
        return {_BYTES: base64.b64encode(value).decode()}
    return _plain(value)


def _detached(media: bool, found: dict[str, Any]) -> Any:
    if len(found) == 1 and found.keys() <= {_IMAGE, _BYTES}:
        with suppress(TypeError, ValueError):  # then it is the user's own object
            content = base64.b64decode(next(iter(found.values())), validate=True)
            if _BYTES in found:
                return content
            return (
                decode_image(io.BytesIO(content), None)
                if media
                else {"bytes": content, "path": None}
            )
    return found


_ENCODERS = {
    (attaches, escapes): json.JSONEncoder(
        ensure_ascii=escapes, separators=(",", ":"), default=_attached if attaches else _plain
    )
    for attaches in (False, True)
    for escapes in (False, True)
}
