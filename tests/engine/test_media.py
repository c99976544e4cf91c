"""Images and sounds are decoded only when read, and their files are inputs."""

import io

import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
import soundfile
from kit import calls, own_files, saw

from maponce import Audio, Dataset, Image, List, Value


def picture(shade):
    return PIL.Image.new("RGB", (4, 3), (shade, 0, 0))


def linked(*shades):
    for number, shade in enumerate(shades):
        if shade is not None:
            picture(shade).save(f"{number}.png")
    columns = {"id": range(len(shades)), "image": [f"{n}.png" for n in range(len(shades))]}
    return Dataset.from_dict(columns).cast_column("image", Image())


def redness(row):
    saw(row["id"])
    return {"red": row["image"].getpixel((0, 0))[0]}


def test_an_edited_file_costs_its_piece_and_a_rewritten_one_nothing(tiny_pieces):
    for shades, red, seen in (
        ((1, 2, 3), [1, 2, 3], [0, 1, 2]),
        ((None, 9, None), [1, 9, 3], [1]),
        ((1, 9, 3), [1, 9, 3], []),
    ):
        assert linked(*shades).map(redness, writer_batch_size=1)["red"] == red
        assert calls() == seen


def test_a_file_that_is_not_read_does_not_matter():
    for shade, seen in ((1, [0]), (2, [])):
        result = linked(shade).map(lambda row: saw(row["id"]) or {"x": 1})
        assert (calls(), result[0]["image"].getpixel((0, 0))[0]) == (seen, shade)


@pytest.mark.parametrize("batched", [False, True])
def test_an_image_that_is_only_looked_at_is_not_written(batched):
    source = linked(1, 2)
    result = source.map(lambda given: {**given, "x": given["id"]}, batched=batched)
    assert pa.ipc.open_stream(own_files(result, source)[0]).schema.names == ["x"]


def test_an_image_changed_in_place_is_written():
    result = linked(1, 2).map(lambda row: (row["id"] and row["image"].thumbnail((2, 2))) or {})
    assert [row["image"].size for row in result] == [(4, 3), (2, 2)]


def test_only_the_cells_that_are_read_are_decoded():
    source = Dataset.from_dict(
        {"id": [0, 1], "image": [picture(5), {"bytes": b"broken"}]},
        {"id": Value("int8"), "image": Image()},
    )
    assert len(source.filter(lambda row: row["id"] or row["image"].width)) == 2
    with pytest.raises(PIL.UnidentifiedImageError) as caught:
        source.map(redness)
    assert "on row 1" in " ".join(caught.value.__notes__)
    assert source._repr_html_().count("<img") == 1


def test_what_replaces_an_image_keeps_its_own_type():
    assert linked(1).map(lambda row: {"image": "a caption"})[0]["image"] == "a caption"
    assert linked(1).map(lambda row: {"image": np.ones((2, 2), "f4")}).features["image"] == List(
        List(Value("float32"))
    )


def test_images_inside_chat_turns_of_differing_keys():
    turns = [{"type": "image", "image": picture(7)}, {"type": "text", "text": "hi"}]
    row = linked(1).map(lambda row: {"turns": turns})[0]
    assert (row["turns"][0]["image"].getpixel((0, 0)), row["turns"][1]["text"]) == ((7, 0, 0), "hi")


def tone(rate, channels=1):
    wave = np.sin(2 * np.pi * 440 * np.arange(rate) / rate) / 2
    soundfile.write(file := io.BytesIO(), np.stack([wave] * channels, 1), rate, format="FLAC")
    return file.getvalue()


def test_audio_is_mixed_down_and_resampled():
    source = Dataset.from_dict({"audio": [tone(44100, 2)]}, {"audio": Audio()})
    assert source[0]["audio"]["sampling_rate"] == 44100
    clip = source.cast_column("audio", Audio(sampling_rate=16000))[0]["audio"]
    expected = np.sin(2 * np.pi * 440 * np.arange(16000) / 16000) / 2
    assert (clip["sampling_rate"], clip["array"].dtype) == (16000, np.float32)
    assert np.abs(clip["array"] - expected)[200:-200].max() < 1e-3
    assert source.cast_column("audio", Audio(num_channels=2))[0]["audio"]["array"].shape == (
        2,
        44100,
    )


def test_a_changed_sampling_rate_is_a_changed_input():
    source = Dataset.from_dict({"audio": [tone(8000)]}, {"audio": Audio()})
    for rate in (4000, 2000):
        lengths = source.cast_column("audio", Audio(rate)).map(
            lambda row: {"n": len(row["audio"]["array"])}
        )
        assert lengths["n"] == [rate]


def test_audio_arrays_are_stored_exactly():
    wave = np.linspace(-1, 1, 50, dtype="f4")
    source = Dataset.from_dict(
        {"audio": [{"array": wave, "sampling_rate": 8000}]}, {"audio": Audio()}
    )

    def quieter(row):
        row["audio"]["array"] *= 0.5
        return row

    result = source.map(quieter)
    assert result.features["audio"] == Audio()
    assert np.array_equal(result[0]["audio"]["array"], wave * 0.5)
