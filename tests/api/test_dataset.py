"""What `Dataset` does beyond `datasets`, or deliberately otherwise."""

import copy
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import calls, exactly, measure, on_disk, own_files, peek, records, saw

import maponce
from maponce import ClassLabel, Column, Dataset, DatasetDict, Json, Value, concatenate_datasets
from maponce.exceptions import UnsupportedError

VIEWS = st.lists(
    st.tuples(
        st.sampled_from(["shuffle", "skip", "select", "repeat", "join", "add"]), st.integers(0, 9)
    ),
    max_size=6,
)


@given(VIEWS)
def test_any_chain_of_views_agrees_with_lists(steps):
    rows = records(8)
    ds = Dataset(pa.concat_tables([pa.Table.from_pylist(rows[:3]), pa.Table.from_pylist(rows[3:])]))
    for number, (step, n) in enumerate(steps):
        picks = np.random.default_rng(n).permutation(len(rows)).tolist()
        if step == "shuffle":
            ds, rows = ds.shuffle(seed=n), [rows[at] for at in picks]
        elif step == "select":
            ds, rows = ds.select(picks[: n + 1] * 2), [rows[at] for at in picks[: n + 1] * 2]
        elif step == "skip":
            ds, rows = ds.skip(n % len(rows)), rows[n % len(rows) :]
        elif step == "repeat":
            ds, rows = ds.repeat(2), rows * 2
        elif step == "join":
            ds, rows = concatenate_datasets([ds.skip(n), ds.take(1)]), rows[n:] + rows[:1]
        else:
            ds = ds.add_column(f"c{number}", picks)
            rows = [{**row, f"c{number}": pick} for row, pick in zip(rows, picks, strict=True)]
    assert list(ds) == ds.to_list() == [ds[at] for at in range(len(ds))] == rows
    assert list(pickle.loads(pickle.dumps(ds))) == rows


def test_every_operation_extends_the_chain_and_views_write_nothing(cache):
    source = on_disk()
    files = set(cache.rglob("*.arrow"))
    views = [
        source.select([1]),
        source.select([2]),
        source.shuffle(seed=0),
        source.shuffle(seed=1),
        source.sort("text"),
        source.shard(2, 0),
        source.repeat(2),
        source.flatten(),
        source.rename_column("id", "k"),
        source.remove_columns("id"),
        source.select_columns("id"),
        source.add_column("k", [0] * 20),
        source.add_column("k", [1] * 20),
        source.add_item({"id": 1}),
        concatenate_datasets([source, source]),
        source.cast_column("id", ClassLabel(num_classes=20)),
        *source.train_test_split(seed=0).values(),
    ]
    assert len({view._fingerprint for view in views}) == len(views)
    assert all(view.lineage()[:-1] == source.lineage() for view in views)
    assert set(cache.rglob("*.arrow")) == files


def test_a_cast_writes_one_column_once():
    source = on_disk()
    first, second = (own_files(source.cast_column("id", Value("string")), source) for _ in range(2))
    assert first == second
    assert pa.ipc.open_stream(first[0]).schema.names == ["id"]


def test_later_changes_to_the_given_data_do_not_reach_the_dataset():
    numbers = np.arange(3)
    frame = pd.DataFrame({"n": numbers})
    made = [
        Dataset.from_dict({"n": numbers}),
        Dataset.from_pandas(frame),
        Dataset.from_dict({"n": frame["n"]}),
    ]
    numbers[0] = frame.iloc[0, 0] = 9
    assert [ds["n"] for ds in made] == [[0, 1, 2]] * 3


def test_a_key_that_the_first_row_lacks_is_kept():
    assert Dataset.from_list([{"a": 1}, {"b": "x"}])[:] == {"a": [1, None], "b": [None, "x"]}


def test_json_reads_back_as_written():
    values = ["1", 2, {"a": [1.0, None]}, None, "null"]
    ds = Dataset.from_dict({"v": values})
    assert (ds.features["v"], exactly(list(ds["v"]))) == (Json(), exactly(values))
    assert ds.to_pandas()["v"].tolist() == values


def test_booleans_are_not_row_numbers():
    for key in ([True, False], np.array([True]), True):
        with pytest.raises(TypeError, match="boolean"):
            on_disk()[key]


def test_concatenating_never_mixes_up_labels():
    one, other = (
        Dataset.from_dict({"y": [0]}, {"y": ClassLabel(names=n)}) for n in (["a", "b"], ["b", "a"])
    )
    with pytest.raises(ValueError, match="cast one of them"):
        concatenate_datasets([one, other])


def test_a_transform_runs_for_no_row_that_is_not_asked_for():
    rows = iter(on_disk().with_transform(lambda batch: saw(*batch["id"]) or batch))
    assert (next(rows)["id"], calls()) == (0, [0])


def test_a_local_transform_survives_pickling():
    offset = 10
    ds = on_disk().with_transform(lambda batch: {"n": [n + offset for n in batch["id"]]})
    assert pickle.loads(pickle.dumps(ds))[1] == {"n": 11}


def test_copies_keep_their_own_format():
    ds = on_disk().map(measure)
    for twin in (copy.copy(ds), copy.deepcopy(ds), copy.deepcopy(DatasetDict(a=ds))["a"]):
        twin.set_format("numpy")
        assert (type(twin), type(twin[0]["id"]), type(ds[0]["id"])) == (Dataset, np.int64, int)


def lines(files):
    for file in files:
        for number, line in enumerate(Path(file).read_text().split()):
            saw(number)
            yield {"v": None if line == "-" else float(line) if "." in line else int(line)}


def test_from_generator_is_cached_until_its_code_or_files_change():
    def made(**options):
        return exactly(
            list(
                Dataset.from_generator(lines, gen_kwargs={"files": ["a.txt", "b.txt"]}, **options)[
                    "v"
                ]
            )
        )

    Path("a.txt").write_text("- " * 20 + "1")
    Path("b.txt").write_text("2")
    assert made(num_proc=2) == exactly([None] * 20 + [1, 2])
    assert len({pid for _, pid in peek()}) == 2
    calls()
    assert (made(num_proc=2), calls()) == (exactly([None] * 20 + [1, 2]), [])
    Path("b.txt").write_text("2.5")
    assert (made(num_proc=2), calls()) == (exactly([None] * 20 + [1.0, 2.5]), [0])
    assert made(features={"v": Value("float32")}) == made()


def test_a_generator_may_read_thousands_of_files():
    def texts():
        return ({"text": Path(f"{n}.txt").read_text()} for n in range(1200))

    for n in range(1200):
        Path(f"{n}.txt").write_text("old")
    Dataset.from_generator(texts)
    Path("1199.txt").write_text("new")
    assert Dataset.from_generator(texts)[-1] == {"text": "new"}


def test_a_serial_generator_is_not_served_the_shares_of_workers():
    def numbered(items):
        return ({"n": number} for number, _ in enumerate(items))

    made = [
        Dataset.from_generator(numbered, gen_kwargs={"items": [0] * 4}, num_proc=n)["n"]
        for n in (2, None)
    ]
    assert made == [[0, 1, 0, 1], [0, 1, 2, 3]]


def test_features_are_copied_in_and_out():
    given = {"y": ClassLabel(names=["a", "b"])}
    ds = Dataset.from_dict({"y": [0]}).cast(given)
    given["y"].names.reverse()
    edited = ds.features
    edited["y"].names = ["c", "d"]
    assert (ds.features["y"].names, ds.cast(edited).features["y"].str2int("d")) == (["a", "b"], 1)


def test_a_generator_may_fill_the_same_objects_again():
    def rows():
        turns, vector = [{"n": 0}], np.zeros(1, int)
        for number in range(3):
            turns[0]["n"] = vector[0] = number
            yield {"turns": turns, "vector": vector}

    expected = [{"turns": [{"n": number}], "vector": [number]} for number in range(3)]
    found = Dataset.from_generator(rows)
    assert list(found) == list(Dataset.from_generator(rows, features=found.features)) == expected


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {"in": x}])
def test_a_generated_column_that_turns_mixed_late_reads_back_as_written(wrap):
    values = [wrap(value) for value in [1] * 15 + [2.5, "x"]]
    found = Dataset.from_generator(lambda: ({"v": value} for value in values))
    assert repr(found["v"][:]) == repr(values)


def test_a_generator_that_fails_leaves_no_result():
    def rows():
        yield {"a": 1}
        yield 5

    for _ in range(2):
        with pytest.raises(TypeError, match="row 1 is a int"):
            Dataset.from_generator(rows)
    assert len(Dataset.from_generator(lambda: iter(()))) == 0


def test_the_preview_escapes_all_text():
    ds = Dataset.from_dict({"<b>": ["<script>alert(1)</script>", "$x$"], "c": [0, 0]}).cast_column(
        "c", ClassLabel(names=["<i>"])
    )
    page = DatasetDict({"<u>": ds})._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<i>", "<u>", "$x$"))


def test_names_that_are_left_out_say_what_to_use():
    with pytest.raises(UnsupportedError, match="to_hf"):
        on_disk().add_faiss_index("id")
    with pytest.raises(UnsupportedError, match="from_hf"):
        Dataset.from_sql("select 1", None)
    with pytest.raises(UnsupportedError, match="from_generator"):
        maponce.GeneratorBasedBuilder  # noqa: B018
    with pytest.raises(ImportError, match="Value"):
        from maponce import Video  # noqa: F401
    with pytest.raises(UnsupportedError, match="numpy"):
        on_disk().set_format("jax")
    assert not hasattr(maponce, "Video")


def test_a_misspelt_argument_is_refused():
    for call in (
        lambda ds: ds.shuffle(sead=1),
        lambda ds: DatasetDict(a=ds).map(measure, bached=True),
    ):
        with pytest.raises(TypeError, match=r"sead|bached"):
            call(on_disk())


def test_a_column_is_made_from_a_dataset_or_from_a_column_of_dicts():
    dataset = Dataset.from_dict({"meta": [{"n": 1}, {"n": 2}]})
    assert Column(Column(dataset, "meta"), "n") == dataset["meta"]["n"] == [1, 2]


def test_a_transform_that_wraps_a_lambda_can_be_pickled():
    transform = partial(lambda batch, by: {"x": [x + by for x in batch["x"]]}, by=2)
    dataset = Dataset.from_dict({"x": [1]}).with_transform(transform)
    assert pickle.loads(pickle.dumps(dataset))[0] == {"x": 3}


@pytest.mark.parametrize(("formatted", "is_list"), [("meta", False), ("n", True)])
def test_a_field_has_the_format_of_its_column(formatted, is_list):
    dataset = Dataset.from_dict({"meta": [{"n": 1}], "n": [2]})
    values = dataset.with_format("numpy", columns=[formatted])["meta"]["n"][:]
    assert isinstance(values, list) == is_list


def test_the_name_of_a_split_prints_as_text():
    splits = maponce.DatasetDict({"<b>\x1b[2J": Dataset.from_dict({"n": [1]})})
    assert "\x1b" not in repr(splits) and "<b>\\x1b[2J" in repr(splits)
    assert "&lt;b&gt;\\x1b[2J" in splits._repr_html_()
