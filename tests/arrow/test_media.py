import io
from pathlib import Path

import numpy as np
import pytest

from maponce import Audio, Dataset, Features, Image
from maponce.exceptions import DataWarning

pillow = pytest.importorskip("PIL.Image")
soundfile = pytest.importorskip("soundfile")
pytestmark = pytest.mark.usefixtures("cache")


def declared(cell, feature):
    return Dataset.from_dict({"x": [cell]}, features=Features(x=feature))[0]["x"]


def cast(cell, feature):
    return Dataset.from_dict({"x": [cell]}).cast_column("x", feature)[0]["x"]


@pytest.mark.parametrize("stored", [declared, cast])
@pytest.mark.parametrize(
    ("dtype", "half"),
    [("int8", 64), ("uint8", 192), ("int16", 2**14), ("int32", 2**30), ("float64", 0.5)],
)
def test_samples_are_scaled_by_their_width(stored, dtype, half):
    cell = {"array": np.full(8, half, dtype), "sampling_rate": 8000}
    assert stored(cell, Audio())["array"].tolist() == [0.5] * 8


@pytest.mark.parametrize("stored", [declared, cast])
def test_integers_of_no_width(stored):
    assert stored({"array": [0, 1, -1], "sampling_rate": 8}, Audio())["array"].tolist() == [
        0,
        1,
        -1,
    ]
    with pytest.warns(DataWarning, match="int16"):
        sound = stored({"array": [-(2**15), 2**14], "sampling_rate": 8}, Audio())
    assert sound["array"].tolist() == [-1, 0.5]


@pytest.mark.parametrize("stored", [declared, cast])
def test_bare_samples_need_their_rate(stored):
    np.full(8, 2**14, "<i2").tofile("a.pcm")
    for cell in ({"path": "a.pcm"}, {"path": "b.raw", "bytes": Path("a.pcm").read_bytes()}):
        sound = stored({**cell, "sampling_rate": 8000}, Audio())
        assert (sound["array"].tolist(), sound["sampling_rate"]) == ([0.5] * 8, 8000)
    with pytest.raises(ValueError, match=r"no header.*sampling_rate"):
        stored("a.pcm", Audio(sampling_rate=8000))


@pytest.mark.parametrize(("name", "subtype"), [("a.au", "ULAW"), ("a.gsm", "GSM610")])
def test_telephone_formats_are_known_by_their_names(name, subtype):
    soundfile.write(name, np.sin(np.arange(1600) / 5) / 2, 8000, subtype, format="RAW")
    sound = declared(name, Audio())
    assert (len(sound["array"]), sound["sampling_rate"]) == (1600, 8000)
    assert sound["array"].std() == pytest.approx(0.35, abs=0.05)


@pytest.mark.parametrize("length", [100, 2**16, 100_000])
def test_flac_of_unknown_length(length):
    samples = np.random.default_rng(0).integers(-99, 99, length, np.int16)
    soundfile.write(file := io.BytesIO(), samples, 8000, format="FLAC")
    content = bytearray(file.getvalue())
    content[22:26] = bytes(4)  # the count of samples, which a writer to a pipe leaves at zero
    assert np.array_equal(declared(bytes(content), Audio())["array"] * 2**15, samples)


def test_a_wav_file_whose_recorder_never_set_its_sizes():
    soundfile.write(file := io.BytesIO(), np.full(8, 0.5), 8000, format="WAV")
    content = bytearray(file.getvalue())
    content[4:8] = content[40:44] = bytes(4)
    assert declared(bytes(content), Audio())["array"].tolist() == [0.5] * 8


def test_a_format_that_cannot_be_decoded_is_named():
    with pytest.raises(RuntimeError, match=r"cannot decode MP4 \(m4a\).*ffmpeg"):
        declared(b"\0\0\0\x1cftypM4A " + bytes(200), Audio())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_an_image_is_upright_however_it_comes(kind):
    exif = pillow.Exif()
    exif[274] = 6
    pillow.new("RGB", (10, 4)).save("a", kind, exif=exif)
    content = Path("a").read_bytes()
    with pillow.open("a") as lazy, pillow.open(io.BytesIO(content)) as in_memory:
        converted = pillow.open(io.BytesIO(content)).convert("L")
        cells = ["a", content, lazy, in_memory, converted, declared("a", Image())]
        before = converted.size
        assert [declared(cell, Image()).size for cell in cells] == [(4, 10)] * 6
        assert converted.size == before
