"""The same small programs under maponce and under the real `datasets`."""

import copy
import datetime
import json

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import maponce


def plain(value):
    if isinstance(value, datasets.Dataset):  # ours answers to this too
        features = str(value.features.to_dict() and maponce.Features(value.features)).replace(
            "large_", ""
        )
        return features, repr(value.with_format(None)[:])
    if isinstance(value, dict):
        return [(key, plain(inner)) for key, inner in value.items()]
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    if isinstance(value, np.ndarray | np.generic):
        return (
            str(value.dtype),
            value.shape,
            plain(list(value)) if value.dtype == object else repr(value.tolist()),
        )
    return repr(value)


def sample(lib, count=9):
    return lib.Dataset.from_dict(
        {
            "n": list(range(count)),
            "word": [["b", "a", None, "é"][n % 4] for n in range(count)],
            "ids": [[n] * (n % 3) for n in range(count)],
            "meta": [{"x": n / 2, "in": {"ok": n % 2 == 0}} for n in range(count)],
        }
    )


def labelled(lib, count=9):
    ds = sample(lib, count).map(lambda row: {"label": row["n"] * row["n"] % 3})
    return ds.cast_column("label", lib.ClassLabel(names=["No", "Yes"]))


# The reference itself sorts with an option that pyarrow is about to drop.
pytestmark = pytest.mark.filterwarnings("ignore:Specifying null_placement")

PROGRAMS = {
    "take past the end": lambda lib: sample(lib).take(99),
    "numpy scalars": lambda lib: [
        (ds := lib.Dataset.from_dict({"f": [1700000001.5], "b": [True]}).with_format("np"))[0],
        ds.__getitems__([0]),
        ds.map(lambda row: {"g": row["f"]}),
    ],
    "deep copy": lambda lib: sample(lib).map(
        lambda row: copy.deepcopy(row) | {"z": 1}, remove_columns="word"
    ),
    "filter rows are dicts": lambda lib: [
        sample(lib).filter(lambda row: "null" in json.dumps(row)),
        sample(lib).filter(lambda row: isinstance(row, dict)),
        sample(lib).filter(lambda row: "null" in json.JSONEncoder().encode(row)),
        sample(lib).filter(lambda row: dict.get(row, "n")),
    ],
    "lazy mask": lambda lib: sample(lib).filter(lambda b: (n > 6 for n in b["n"]), batched=True),
    "dict replaces a frame": lambda lib: (
        sample(lib).with_format("arrow").map(lambda t: {"k": t["n"].to_pylist()}, batched=True)
    ),
    "nan first": lambda lib: lib.Dataset.from_dict({"x": [1.0, float("nan"), None]}).sort(
        "x", null_placement="at_start"
    ),
    "typed tokens": lambda lib: sample(lib).map(lambda row: {"input_ids": np.ones(2, "uint16")}),
    "encode": lambda lib: (
        labelled(lib).select_columns("label").features.encode_example({"label": "Yes"})
    ),
    "indexing": lambda lib: [
        sample(lib)[key]
        for key in (0, -1, slice(7, None), slice(None, None, -4), [3, 3], np.array([1]))
    ],
    "columns": lambda lib: [
        list(sample(lib)["meta"]["in"]["ok"]),
        sample(lib)["n"][2:4],
        repr(sample(lib)["n"]),
        sample(lib).unique("word"),
    ],
    "views": lambda lib: sample(lib).shuffle(seed=1).skip(1).take(6).select([5, 0, 0]).repeat(2),
    "sort": lambda lib: [
        sample(lib).sort(["word", "n"], reverse=[r, True], null_placement=p)
        for r in (True, False)
        for p in ("at_start", "at_end")
    ],
    "shard": lambda lib: [
        sample(lib).shard(4, n, contiguous=c) for n in range(4) for c in (True, False)
    ],
    "rename and flatten": lambda lib: [
        sample(lib).rename_columns({"n": "k"}).flatten(),
        sample(lib).flatten(max_depth=2),
    ],
    "add": lambda lib: (
        sample(lib, 3).select([2, 0]).add_column("w", [0.5, None]).add_item({"n": 7, "extra": "x"})
    ),
    "cast": lambda lib: (
        sample(lib)
        .cast_column("n", lib.Value("string"))
        .cast_column("ids", lib.List(lib.Value("float32")))
    ),
    "labels": lambda lib: [
        sample(lib).class_encode_column("word", include_nulls=True),
        labelled(lib).align_labels_with_mapping({"yes": 0, "no": 1}, "label"),
    ],
    "batch": lambda lib: [
        sample(lib).batch(4),
        sample(lib).batch(4, drop_last_batch=True),
        labelled(lib).select_columns(["n", "label"]).batch(by_column="label"),
        list(sample(lib).iter(5)),
    ],
    "concatenate": lambda lib: lib.concatenate_datasets(
        [
            sample(lib).shuffle(seed=0),
            sample(lib, 2).remove_columns("word"),
            sample(lib).select([4]),
        ]
    ),
    "side by side": lambda lib: lib.concatenate_datasets(
        [sample(lib, 3).shuffle(seed=2), labelled(lib).select_columns("label").skip(6)], axis=1
    ),
    "numpy": lambda lib: [
        sample(lib).remove_columns("word").with_format("numpy")[key]
        for key in (2, [1, 4], [1, 2], slice(0, 3))
    ],
    "numpy text and gaps": lambda lib: lib.Dataset.from_dict(
        {"s": ["a", "bc"], "x": [1, None], "m": [[[1], [2]], [[3], [4]]]}
    ).with_format("np")[:],
    "numpy map": lambda lib: (
        sample(lib).with_format("numpy").map(lambda b: {"half": b["n"] / 2}, batched=True)
    ),
    "pandas": lambda lib: (
        sample(lib)
        .select_columns(["n", "word"])
        .with_format("pandas")
        .filter(lambda f: f["n"] > 4, batched=True)
    ),
    "polars": lambda lib: (
        sample(lib)
        .select_columns("n")
        .with_format("polars")
        .map(lambda f: f.with_columns(m=pl.col("n") * 2), batched=True)
    ),
    "transform": lambda lib: sample(lib).with_transform(
        lambda b: {"k": [n + 1 for n in b["n"]]}, columns=["n"], output_all_columns=True
    )[1],
    "map after a transform": lambda lib: (
        sample(lib).with_transform(lambda b: {"k": b["n"]}).map(lambda row: {"keys": list(row)})
    ),
    "remove and return": lambda lib: sample(lib).map(
        lambda row: row | {"z": 1, "word": "x"}, remove_columns=["word", "ids"]
    ),
    "json": lambda lib: (
        sample(lib)
        .map(lambda row: {"v": [{"a": 1}, {"b": [1, "x"]}][row["n"] % 2]})
        .filter(lambda row: "a" in row["v"])
    ),
    "dict keys in from_dict": lambda lib: lib.Dataset.from_dict(
        {"d": [{"a": 1}, {"b": "x"}], "t": [datetime.date(2020, 1, 1), None]}
    ),
    "from frames": lambda lib: [
        lib.Dataset.from_pandas(
            pd.DataFrame({"a": [1, 2], "b": ["x", None]}, index=pd.Index([5, 7], name="k"))
        ),
        lib.Dataset.from_polars(pl.DataFrame({"a": [1.5], "s": ["x"]})),
    ],
    "exports": lambda lib: [
        sample(lib).to_list(),
        sample(lib).skip(7).to_dict(),
        sample(lib).to_polars()["ids"].to_list(),
        sample(lib).data.column("n").to_pylist(),
    ],
    "dict": lambda lib: (
        lib.DatasetDict(a=sample(lib), b=sample(lib, 2))
        .map(lambda row, i, s: {"s": f"{s}{i}"}, with_indices=True, with_split=True)
        .shuffle(seeds={"a": 1, "b": 2})
        .flatten()
    ),
    "arrow": lambda lib: (
        lib.Dataset(pa.table({"a": pa.array([1], pa.uint8())}))
        .with_format("arrow")
        .map(lambda t: t.rename_columns(["b"]), batched=True)
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_same_result(name):
    assert plain(PROGRAMS[name](maponce)) == plain(PROGRAMS[name](datasets))


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.sampled_from([0.2, 0.33, 7]),
    st.sampled_from([None, 0.5]),
    st.sampled_from([None, "label"]),
)
def test_the_same_seed_gives_the_same_split(seed, test_size, train_size, column):
    def split(lib):
        features = lib.Features({"n": lib.Value("int64"), "label": lib.ClassLabel(num_classes=4)})
        ds = lib.Dataset.from_dict(
            {"n": list(range(41)), "label": [n * n % 7 % 4 for n in range(41)]}, features
        )
        parts = ds.train_test_split(test_size, train_size, stratify_by_column=column, seed=seed)
        np.random.seed(seed % 1000)
        return [
            list(part["n"])
            for part in (*parts.values(), ds.shuffle(), ds.train_test_split()["test"])
        ]

    assert split(maponce) == split(datasets)


@pytest.mark.parametrize(
    "strategy", ["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]
)
@pytest.mark.parametrize("probabilities", [None, [0.7, 0.2, 0.1]])
def test_the_same_seed_gives_the_same_interleaving(strategy, probabilities):
    def mixed(lib):
        parts = [
            lib.Dataset.from_dict({"n": list(range(1000 * n, 1000 * n + size))})
            for n, size in enumerate((900, 30, 250))
        ]
        return list(
            lib.interleave_datasets(parts, probabilities, seed=3, stopping_strategy=strategy)["n"]
        )

    assert mixed(maponce) == mixed(datasets)
