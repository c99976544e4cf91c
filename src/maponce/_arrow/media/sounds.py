"""Sound files to arrays of samples, and back."""

import io
from typing import Any

import numpy as np

from maponce._extras import require


def decode_sound(
    source: io.BytesIO, wanted_rate: int | None, channels: int | None
) -> dict[str, Any]:
    soundfile = require("soundfile", "Reading an Audio column")
    samples, rate = soundfile.read(source, dtype="float32", always_2d=True)
    if (channels or 1) == 1:
        samples = samples.mean(axis=1)
    elif samples.shape[1] != channels:
        samples = np.repeat(samples.mean(axis=1, keepdims=True), channels or 1, axis=1)
    if wanted_rate and wanted_rate != rate:
        samples = require("soxr", "Resampling audio").resample(samples, rate, wanted_rate)
    return {"array": np.ascontiguousarray(samples.T), "sampling_rate": wanted_rate or rate}


def encode_sound(array: Any, rate: int) -> bytes:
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
