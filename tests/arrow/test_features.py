"""The methods of `Features` and of the feature classes."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image as Pillow

from maponce import Audio, ClassLabel, Dataset, Features, Image, Json, LargeList, List, Value

INT, TEXT = Value("int64"), Value("string")
LABEL = ClassLabel(names=["1", "0", "other"])


@pytest.mark.parametrize("depth", [1, 2, 16])
def test_flatten_gives_the_features_of_the_flattened_dataset(depth):
    nested = {"b": {"c": INT}, "list": List({"d": INT}), "raw": Audio(decode=False)}
    features = Features({"a": nested, "image": Image(), "file": Image(decode=False)})
    ds = Dataset.from_dict({name: [None] for name in features}, features=features)
    assert list(features.flatten(depth).items()) == list(ds.flatten(None, depth).features.items())
    assert ("a.raw.path" in features.flatten(depth)) == (depth == 16)


def test_decoding_undoes_encoding():
    features = Features({"y": LABEL, "meta": {"j": Json()}, "images": List(Image())})
    row = {"y": "other", "meta": {"j": {"k": [1]}}, "images": [Pillow.new("L", (3, 2)), None]}
    stored = features.encode_example(row)
    assert (stored["y"], stored["meta"]) == (2, {"j": '{"k":[1]}'})
    read = features.decode_example(stored)
    assert (read["meta"], read["images"][0].size, read["images"][1]) == (row["meta"], (3, 2), None)
    assert features.decode_batch({"meta": [stored["meta"], None]}) == {"meta": [row["meta"], None]}
    assert features.encode_column(["0", None, 0], "y") == [1, None, 0]


def test_reordering():
    ours = Features({"a": LargeList({"x": INT, "y": TEXT}), "b": INT})
    model = Features({"b": TEXT, "a": LargeList({"y": TEXT, "x": INT})})
    ordered = ours.reorder_fields_as(model)
    assert (
        ordered == ours and list(ordered) == ["b", "a"] and list(ordered["a"].feature) == ["y", "x"]
    )
    with pytest.raises(ValueError, match=r"differ at 'a\[\]'"):
        ours.reorder_fields_as({"b": INT, "a": LargeList({"x": INT})})


def test_a_number_is_never_taken_for_a_name_that_spells_it():
    assert [LABEL.encode_example(value) for value in (0, np.int8(1), "0", -1)] == [0, 1, 1, -1]
    assert LABEL.cast_storage(pa.array(["0", None])).to_pylist() == [1, None]
    with pytest.raises(ValueError, match="3 is not a label"):
        LABEL.cast_storage(pa.array([3]))


def test_single_values():
    dtypes = ["uint8", "float32", "large_string", "bool", "binary"]
    assert repr([Value(dtype).encode_example(1) for dtype in dtypes]) == "[1, 1.0, '1', True, 1]"
    assert Json().decode_example(Json().encode_example({"a": None})) == {"a": None}


def test_embedding_reads_the_linked_files(tmp_path):
    (tmp_path / "a.png").write_bytes(b"content")
    cells = Image().cast_storage(pa.array([str(tmp_path / "a.png"), None]))
    assert Image().embed_storage(cells).to_pylist() == [
        {"bytes": b"content", "path": "a.png"},
        None,
    ]
