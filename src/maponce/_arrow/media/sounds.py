"""Sound files to arrays of samples, and back."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from maponce._arrow.buffers import Numbers
from maponce._arrow.media import Cell
from maponce._extras import require
from maponce._messages import warn
from maponce._platform import pattern
from maponce.exceptions import DataWarning

_UNKNOWN_LENGTH = 2**62  # libsndfile gives the largest number for a stream that does not tell
_BLOCK_FRAMES = 1 << 16
_HEADER = pattern(rb"RIF[FX]|RF64|riff|FORM|fLaC|OggS|ID3|\.snd|dns\.|NIST_1A|caff")
_UNFINISHED_WAV = pattern(rb"RIFF....WAVE.*?data\0\0\0\0", re.DOTALL)  # its sizes were never set
_BARE_SAMPLES = (".pcm", ".raw")
# Telephone formats that have no header, and always one channel at 8 kHz.
_TELEPHONE = {".au": "ULAW", ".snd": "ULAW", ".ul": "ULAW", ".gsm": "GSM610", ".vox": "VOX_ADPCM"}
_UNDECODABLE = {
    rb"....ftyp": "MP4 (m4a)",
    rb"\xff[\xf0\xf1\xf8\xf9]": "AAC",
    rb"\x1a\x45\xdf\xa3": "WebM or Matroska",
    rb"\x30\x26\xb2\x75": "WMA",
    rb"#!AMR": "AMR",
    rb"\x0b\x77": "AC-3",
    rb"wvpk": "WavPack",
    rb"MAC ": "Monkey's Audio",
    rb"NIST_1A.*embedded-shorten": "SPHERE with shorten compression",
}


def decode_sound(
    source: io.BytesIO, path: str | None, wanted_rate: int | None, channels: int | None
) -> dict[str, Any]:
    samples, rate = _read(source, path)
    if (channels or 1) == 1:
        samples = samples.mean(axis=1)
    elif samples.shape[1] != channels:
        samples = np.repeat(samples.mean(axis=1, keepdims=True), channels or 1, axis=1)
    if wanted_rate and wanted_rate != rate:
        samples = require("soxr", "Resampling audio").resample(samples, rate, wanted_rate)
    return {"array": np.ascontiguousarray(samples.T), "sampling_rate": wanted_rate or rate}


def sound_cell(sound: Mapping[str, Any]) -> Cell | None:
    """The cell for a sampling rate with an array, or with a file that may have no header."""
    path, content = sound.get("path") and os.fspath(sound["path"]), sound.get("bytes")
    if (samples := sound.get("array")) is None:
        if content is None and _suffix(path) in _BARE_SAMPLES:
            content = Path(path or "").read_bytes()
        if not (content and sound["sampling_rate"] and _lacks_header(path, content)):
            return {"bytes": content, "path": path} if content or path else None
        samples = np.frombuffer(content, "<i2")
    return {
        "bytes": _encode(samples, sound["sampling_rate"]),
        "path": path and os.path.basename(path),
    }


def _encode(array: Any, rate: int) -> bytes:
    """A WAV file. Integers are scaled by their width, so that they read as -1 to 1."""
    samples, encoded = _storable(np.asarray(array)), io.BytesIO()
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    subtype = {"int16": "PCM_16", "int32": "PCM_32"}.get(samples.dtype.name, "FLOAT")
    require("soundfile", "Storing audio").write(encoded, samples, int(rate), subtype, format="WAV")
    return _without_peak_time(encoded.getvalue())


def _lacks_header(path: str | None, content: bytes) -> bool:
    return _suffix(path) in _BARE_SAMPLES and not _HEADER.match(content)


def _read(source: io.BytesIO, path: str | None) -> tuple[Numbers, int]:
    soundfile = require("soundfile", "Reading an Audio column")
    head, layout = source.getvalue()[:1024], {}
    if _lacks_header(path, head):  # libsndfile may take such bytes for MP3, and give noise
        raise ValueError(
            "the file has no header to give its sampling rate. For 16-bit samples of one channel, "
            "store the cell as {'path': ..., 'sampling_rate': 16000}"
        )
    if _suffix(path) in _TELEPHONE and not _HEADER.match(head):
        subtype = _TELEPHONE[_suffix(path)]
        layout = {"format": "RAW", "subtype": subtype, "samplerate": 8000, "channels": 1}
    if (unfinished := _UNFINISHED_WAV.match(head)) and _declared_size(head) <= unfinished.end():
        source.seek(unfinished.end() - 4)
        source.write(b"\xff" * 4)  # which libsndfile takes for "up to the end"
        source.seek(0)
    try:
        with soundfile.SoundFile(source, **layout) as file:
            return _all_samples(file), file.samplerate
    except soundfile.LibsndfileError as error:
        for start, name in _UNDECODABLE.items():
            if re.match(start, head, re.DOTALL):
                error.prefix = (
                    f"libsndfile cannot decode {name}. Convert the files (ffmpeg -i FILE "
                    "FILE.flac), or cast to Audio(decode=False) and decode them in a map: "
                )
        raise


def _declared_size(wav: bytes) -> int:
    return 8 + int.from_bytes(wav[4:8], "little")


def _all_samples(file: Any) -> Numbers:
    size = file.frames
    if size >= _UNKNOWN_LENGTH:  # as in FLAC that was written to a pipe
        size = _BLOCK_FRAMES
        file.seekable = lambda: False  # or soundfile seeks after each read, and fails at the end
    blocks: list[Numbers] = [file.read(size, dtype="float32", always_2d=True)]
    while size != file.frames and len(blocks[-1]) == size:
        blocks.append(file.read(size, dtype="float32", always_2d=True))
    return np.concatenate(blocks) if blocks[1:] else blocks[0]


def _storable(samples: Numbers) -> Numbers:
    kind, bits = samples.dtype.kind, 8 * samples.dtype.itemsize
    if kind in "iu" and bits < 64:
        width = max(bits, 16)
        centred = samples.astype(np.int64) - (1 << bits - 1 if kind == "u" else 0)
        return np.asarray(centred << width - bits, f"int{width}")
    if (
        kind in "iu"
        and (peak := max(int(samples.max(initial=0)), ~int(samples.min(initial=0)))) > 1
    ):
        narrow = "int16" if peak < 2**15 else "int32"
        if peak >= 2**31:
            raise ValueError(f"a sample of {peak} has over 32 bits: scale the sound to -1 to 1")
        cause = f"samples are integers of no stated width, and are scaled as {narrow}"
        warn(f"{cause}. Pass a numpy array of the right dtype, or floats", DataWarning)
        return samples.astype(narrow)
    return samples.astype(np.float32)


def _suffix(path: str | None) -> str:
    return os.path.splitext(path or "")[1].lower()


def _without_peak_time(wav: bytes) -> bytes:
    """libsndfile stamps float files with the time, so equal sounds would get unequal digests."""
    at = wav.find(b"PEAK", 0, wav.index(b"data"))
    return wav if at < 0 else wav[: at + 12] + bytes(4) + wav[at + 16 :]
