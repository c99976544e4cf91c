"""However views are joined, they show the right rows and stay flat."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maponce import Dataset, concatenate_datasets


def numbers(values):
    return Dataset.from_list([{"n": n, "in": {"text": str(n)}} for n in values])


def stored(ds, name):
    ds.save_to_disk(name)
    return Dataset.load_from_disk(name)


def parts(ds):
    return max(len(view.storage.parts) for view in ds._table.columns.values())


def test_the_rows_are_those_of_lists_treated_alike():
    sources = [numbers(range(5)), stored(numbers(range(5, 9)), "a"), stored(numbers([0.5]), "b")]
    sources.append(sources[1].filter(lambda row: row["n"] % 2))

    @settings(max_examples=20)
    @given(st.randoms(use_true_random=False))
    def check(random):
        made = [(ds, ds.to_list()) for ds in sources]
        for _ in range(8):
            (ds, rows), (other, more) = random.choices(made, k=2)
            picks = random.choices(range(len(rows)), k=3)
            start, item = picks[0], random.choice(more)
            choices = [
                (concatenate_datasets([ds, other]), rows + more),
                (ds.select(picks), [rows[at] for at in picks]),
                (ds.skip(start), rows[start:]),
                (ds.add_item(item), [*rows, item]),
            ]
            made.append(random.choice(choices))
        for ds, rows in made[len(sources) :]:
            assert ds.to_list() == pickle.loads(pickle.dumps(ds)).to_list() == rows
            assert ds.flatten()["in.text"] == [row["in"]["text"] for row in rows]

    check()


def test_many_added_rows_after_a_filter():
    ds = stored(numbers(range(20)), "a").filter(lambda row: row["n"] % 2)
    for n in range(400):
        ds = ds.add_item({"n": n}).skip(1)
    assert pickle.loads(pickle.dumps(ds))["n"] == list(range(390, 400))
    assert parts(ds) < 10


@pytest.mark.parametrize("keep", [stored, lambda ds, _: ds])
def test_rows_moved_back_and_forth(keep):
    a, b = keep(numbers(range(10)), "a"), keep(numbers(range(10, 20)), "b")
    for _ in range(100):
        a, b = (concatenate_datasets([x.skip(3), y.take(3)]) for x, y in [(a, b), (b, a)])
        assert parts(a) < 10
    assert [*a["n"], *b["n"]] == list(range(20))
