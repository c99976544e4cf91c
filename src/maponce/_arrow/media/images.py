"""Image files to Pillow images, and back."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._extras import is_instance, require

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_ORIENTATION = 274  # the EXIF tag


def decode_image(source: io.BytesIO, mode: str | None) -> Any:
    image = require("PIL.Image", "Reading an Image column").open(source)
    image.load()
    _turn_upright(image)
    return image.convert(mode) if mode not in (None, image.mode) else image


def encode_image(image: Any) -> bytes | None:
    """A file that holds a Pillow image or an array of pixels without loss; else None."""
    if isinstance(image, np.ndarray | list):
        image = require("PIL.Image", "Image").fromarray(_as_pixels(np.asarray(image)))
    if not is_instance(image, "PIL.Image", "Image"):
        return None
    untouched = getattr(image, "tile", None) and not image.tell()  # opened, and not yet decoded
    if untouched and getattr(image, "filename", None):
        with open(image.filename, "rb") as file:
            if image.size == require("PIL.Image", "Image").open(file).size:
                return Path(image.filename).read_bytes()
    image.load()
    if image.getexif().get(_ORIENTATION, 1) != 1:  # the file that is written has no such tag
        _turn_upright(image := image.copy())
    encoded = io.BytesIO()
    image.save(encoded, "PNG" if image.mode in _PNG_MODES else "TIFF")
    return encoded.getvalue()


def _turn_upright(image: Any) -> None:
    try:
        require("PIL.ImageOps", "Image").exif_transpose(image, in_place=True)
    except (SyntaxError, TypeError, ValueError, struct.error):  # a camera's malformed tags
        image.info.pop("exif", None)


def _as_pixels(array: Numbers) -> Numbers:
    if array.dtype.kind in "iu" and array.size and array.min() >= 0 and array.max() <= 255:
        return array.astype(np.uint8)
    return array
