"""`Array2D` and its kin keep their shape in numpy and pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest

from maponce import Array2D, Array3D, Dataset, List, Value

GRID, OTHER = [[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [0, 0, 0]]


def grids(cells, shape=(2, 3), dtype="int32"):
    features = {"g": Array2D(shape, dtype), "n": Value("int64")}
    return Dataset.from_dict({"g": cells, "n": range(len(cells))}, features=features)


def test_numpy_keeps_the_shape_of_empty_and_missing_cells():
    ragged = grids([GRID, [], None], (None, 3)).with_format("numpy")
    assert [getattr(cell, "shape", None) for cell in ragged[:]["g"]] == [(2, 3), (0, 3), None]
    assert (ragged[1]["g"].shape, ragged[1:2]["g"].shape) == ((0, 3), (1, 0, 3))
    fixed = grids([GRID, None]).with_format("numpy")
    assert fixed[:0]["g"].shape == (0, 2, 3)
    np.testing.assert_equal(fixed[:]["g"], np.array([GRID, np.full((2, 3), np.nan)]))


def test_a_gap_leaves_the_other_rows_alone():
    rows = grids([None, [[1, None, 3], [4, 5, 6]], GRID]).with_format("numpy")
    assert [row["g"].dtype.kind for row in rows] == ["f", "f", "i"]


def test_shapes_hold_below_lists():
    features = {"g": List(Array3D((None, 1, 2), "float32"))}
    ds = Dataset.from_dict({"g": [[[], []]]}, features=features).with_format("numpy")
    assert ds[0]["g"].shape == (2, 0, 1, 2)


@pytest.mark.parametrize("dtype", ["int32", "float16", "bool", "string"])
def test_a_frame_stacks_its_cells(dtype):
    ds = grids([GRID, OTHER], dtype=dtype)
    for frame in ds.to_pandas(), ds.with_format("pandas")[:]:
        assert list(frame) == ["g", "n"] and frame["g"][1].shape == (2, 3)
        assert frame["g"].to_numpy().tolist() == ds["g"]
    assert ds.with_format("pandas")["g"][:].to_numpy().shape == (2, 2, 3)


def test_a_frame_with_such_cells_is_an_ordinary_frame():
    frame = grids([GRID, None, OTHER]).to_pandas()
    assert frame.dropna()["n"].tolist() == [0, 2]
    assert frame.sort_values("n", ascending=False)["g"].iloc[0].tolist() == OTHER
    assert pd.concat([frame, frame]).reset_index().reindex([5, 9])["g"].isna().tolist() == [0, 1]
    assert frame.dropna()["g"].map(np.sum).tolist() == [21, 24]
    assert frame.dropna().to_numpy().shape == (2, 2) and "[[1, 2, 3], [4, 5, 6]]" in repr(frame)
    assert (frame.dropna()["g"] * 2).sum()[0].tolist() == [16, 20, 24]
    assert pickle.loads(pickle.dumps(frame)).equals(frame)
    frame.to_parquet("a.parquet")
    assert pd.read_parquet("a.parquet")["g"][2][0].tolist() == OTHER[0]
    frame["g"][0][0, 0] = 9  # its cells are its own


def test_frames_give_the_cells_back():
    ds = grids([GRID, None, OTHER])
    assert Dataset.from_pandas(ds.to_pandas())[:] == ds[:]
    mapped = ds.with_format("pandas").map(lambda frame: frame.assign(n=1), batched=True)
    assert mapped.features == ds.features and mapped.with_format(None)["g"] == ds["g"]
