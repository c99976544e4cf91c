"""`drop_duplicates` keeps the first of all rows with equal values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import exactly

from maponce import Dataset, DatasetDict, Image, concatenate_datasets
from maponce._view import distinct

ROWS = st.fixed_dictionaries(
    {
        "text": st.sampled_from([None, "", "a", "ab"]),
        "parts": st.sampled_from([None, [], [None], [""], ["a", "b"], ["ab"]]),
        "meta": st.sampled_from([None, {"n": None}, {"n": 0}]),
    }
)


@given(
    st.lists(ROWS, min_size=1, max_size=30), st.sampled_from([None, ["meta"], ["parts", "text"]])
)
def test_it_agrees_with_a_set_of_seen_rows(rows, names):
    first = {}
    for row in rows + rows[::-1]:
        first.setdefault(repr([row[name] for name in names or sorted(row)]), row)
    ds = Dataset.from_list(rows)
    both = concatenate_datasets([ds, ds.select(range(len(ds))[::-1])])
    assert both.drop_duplicates(names).to_list() == list(first.values())


def test_keys_beyond_memory_give_the_same_rows(monkeypatch):
    monkeypatch.setattr(distinct, "KEYS_IN_MEMORY", 700)
    numbers = np.random.default_rng(0).integers(0, 3000, 5000).tolist()
    kept = Dataset.from_dict({"n": numbers}).drop_duplicates()
    assert kept["n"] == list(dict.fromkeys(numbers))


def test_floats_count_by_value():
    nan = float("nan")
    ds = Dataset.from_dict({"x": [[0.0], [-0.0], [nan], [-nan], [None], None]})
    assert exactly(ds.drop_duplicates("x")["x"][:]) == exactly([[0.0], [nan], [None], None])


def test_images_count_by_their_files(tmp_path):
    for name, content in {"a": b"1", "copy": b"1", "b": b"2"}.items():
        (tmp_path / name).write_bytes(content)
    cells = ["a", "copy", b"1", "b", "absent", "absent", None]
    ds = Dataset.from_dict({"image": cells}, features={"image": Image()}).add_column("n", range(7))
    before = ds.drop_duplicates("image")
    (tmp_path / "copy").write_bytes(b"edited")
    after = ds.drop_duplicates("image")
    assert (before["n"], after["n"]) == ([0, 3, 4, 6], [0, 1, 3, 4, 6])
    assert before._fingerprint != after._fingerprint


def test_the_result_is_a_view():
    ds = Dataset.from_dict({"n": [1, 2, 3]}).map(lambda row: {"odd": row["n"] % 2})
    splits = DatasetDict(train=ds, test=ds.take(0)).with_format("numpy").drop_duplicates("odd")
    assert splits["train"][:]["n"].tolist() == [1, 2] and len(splits["test"]) == 0
    assert splits["train"].cache_files == ds.cache_files


@pytest.mark.parametrize(("names", "message"), [("m", "no column 'm'"), ([], "needs a column")])
def test_bad_columns_are_named(names, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_dict({"n": [1]}).drop_duplicates(names)
