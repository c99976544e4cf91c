"""Images and sounds: between a stored cell, `{"bytes", "path"}`, and the object that users see."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.features import Audio, Feature, Image
from maponce._arrow.traits import holds_media, item_feature
from maponce._digest import Hash, digest_of
from maponce._extras import is_instance, require

Cell: TypeAlias = dict[str, Any]

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

# Set in a worker whose machine may lack the files behind cells.
fetch_absent: Callable[[str], bytes] | None = None


def decode_cell(cell: Cell, feature: Image | Audio) -> Any:
    content, path = cell["bytes"], cell["path"]
    if content is None and path is None:
        return None
    source = io.BytesIO(read_linked(path) if content is None else content)
    try:
        if isinstance(feature, Audio):
            return {"path": path, **_decode_audio(source, feature)}
        image = _decode_image(source, feature)
    except Exception as error:
        error.add_note(f"while decoding {path or 'embedded bytes'} as {feature}")
        raise
    image.filename = path if content is None else ""
    return image


def read_linked(path: str) -> bytes:
    """Read past Python's audit hook: a cell's file is part of its row, not of the function."""
    if fetch_absent is not None and not os.path.exists(path):
        return fetch_absent(path)
    with pa.OSFile(path) as file:
        content: bytes = file.read()
    return content


def is_evidently(value: Any, feature: Image | Audio) -> bool:
    """Whether a value is this kind of media, and not a caption or an embedding put in its place."""
    if isinstance(value, str | os.PathLike):
        return os.path.isfile(value)
    if isinstance(value, Mapping):
        return value.keys() <= {"bytes", "path"} or value.keys() <= {
            "array",
            "sampling_rate",
            "path",
        }
    if isinstance(value, np.ndarray) and isinstance(feature, Image):
        return value.dtype == np.uint8 and value.ndim > 1 and value.shape[2:] in ((), (3,), (4,))
    return isinstance(value, bytes) or is_instance(value, "PIL.Image", "Image")


def encode_cell(value: Any, feature: Image | Audio) -> Cell:
    if isinstance(value, str | os.PathLike):
        return {"bytes": None, "path": os.fspath(value)}
    if isinstance(value, bytes | bytearray):
        return {"bytes": bytes(value), "path": None}
    if isinstance(value, Mapping):
        if isinstance(feature, Audio) and {"array", "sampling_rate"} <= value.keys():
            name = value.get("path") and os.path.basename(value["path"])
            return {"bytes": _encode_audio(value["array"], value["sampling_rate"]), "path": name}
        if value and value.keys() <= {"bytes", "path"}:
            path = value.get("path")
            return {"bytes": value.get("bytes"), "path": path and os.fspath(path)}
    elif isinstance(feature, Image):
        if isinstance(value, np.ndarray | list):
            value = require("PIL.Image", "Image").fromarray(_as_pixels(np.asarray(value)))
        if is_instance(value, "PIL.Image", "Image"):
            return {"bytes": _encode_image(value), "path": None}
    raise TypeError(f"{type(feature).__name__} cannot hold a {type(value).__name__}")


def snapshot(value: Any) -> object:
    """Something comparable that changes when a decoded value is changed in place."""
    if isinstance(value, dict):
        return [(key, snapshot(inner)) for key, inner in value.items()]
    if isinstance(value, list):
        return [snapshot(inner) for inner in value]
    if isinstance(value, np.ndarray):
        return digest_of(value.shape, value.dtype.str, Hash(value.tobytes()).hexdigest())
    if is_instance(value, "PIL.Image", "Image"):
        return digest_of(
            value.size, value.mode, value.getpalette(), Hash(value.tobytes()).hexdigest()
        )
    return repr(value)


def linked_paths(column: pa.Array | pa.ChunkedArray, feature: Feature) -> Iterator[str]:
    """The files behind the media cells that hold only a path."""
    if not holds_media(feature):
        return
    for array in buffers.chunks_of(column):
        if isinstance(feature, dict):
            for field, inner in zip(array.flatten(), feature.values(), strict=True):
                yield from linked_paths(field, inner)
        elif (item := item_feature(feature)) is not None:
            yield from linked_paths(buffers.items_of(array)[1], item)
        else:
            contents, paths = array.flatten()
            if (embedded := buffers.validity(contents)) is not None:
                yield from filter(None, paths.filter(buffers.from_numpy(~embedded)).to_pylist())


def _decode_image(source: io.BytesIO, feature: Image) -> Any:
    image = require("PIL.Image", "Reading an Image column").open(source)
    image.load()
    require("PIL.ImageOps", "Image").exif_transpose(image, in_place=True)
    return image.convert(feature.mode) if feature.mode not in (None, image.mode) else image


def _encode_image(image: Any) -> bytes:
    untouched = getattr(image, "tile", None) and not image.tell()  # opened, and not yet decoded
    if untouched and getattr(image, "filename", None):
        with open(image.filename, "rb") as file:
            if image.size == require("PIL.Image", "Image").open(file).size:
                return Path(image.filename).read_bytes()
    encoded = io.BytesIO()
    image.save(encoded, "PNG" if image.mode in _PNG_MODES else "TIFF")
    return encoded.getvalue()


def _as_pixels(array: buffers.Numbers) -> buffers.Numbers:
    if array.dtype.kind in "iu" and array.size and array.min() >= 0 and array.max() <= 255:
        return array.astype(np.uint8)
    return array


def _decode_audio(source: io.BytesIO, feature: Audio) -> dict[str, Any]:
    soundfile = require("soundfile", "Reading an Audio column")
    samples, rate = soundfile.read(source, dtype="float32", always_2d=True)
    if (feature.num_channels or 1) == 1:
        samples = samples.mean(axis=1)
    elif samples.shape[1] != feature.num_channels:
        samples = np.repeat(samples.mean(axis=1, keepdims=True), feature.num_channels or 1, axis=1)
    if feature.sampling_rate and feature.sampling_rate != rate:
        samples = require("soxr", "Resampling audio").resample(samples, rate, feature.sampling_rate)
    return {
        "array": np.ascontiguousarray(samples.T),
        "sampling_rate": feature.sampling_rate or rate,
    }


def _encode_audio(array: Any, rate: int) -> bytes:
    samples, encoded = np.asarray(array), io.BytesIO()
    if samples.dtype != np.int16:
        samples = samples.astype(np.float32)
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    subtype = "PCM_16" if samples.dtype == np.int16 else "FLOAT"
    require("soundfile", "Storing audio").write(encoded, samples, int(rate), subtype, format="WAV")
    return _without_peak_time(encoded.getvalue())


def _without_peak_time(wav: bytes) -> bytes:
    """libsndfile stamps float files with the time, so equal sounds would get unequal digests."""
    at = wav.find(b"PEAK", 0, wav.index(b"data"))
    return wav if at < 0 else wav[: at + 12] + bytes(4) + wav[at + 16 :]
