"""An edited or added file costs the rows that name it, however the map is run."""

import asyncio
import os
from pathlib import Path

import pyarrow.fs
import pytest
from kit import calls, saw

from maponce import Dataset, Image
from maponce._engine.reuse import search

ROOT, COUNT = "docs", 40


def heard(name):
    return Path(ROOT, name).read_text()


def unheard(name):
    path = os.path.abspath(os.path.join(ROOT, name))
    return pyarrow.fs.LocalFileSystem().open_input_file(path).read().decode()


def by_row(row, read):
    saw(row["id"])
    return {"text": read(row["file"])}


async def by_task(row, read):
    await asyncio.sleep(0.001 * (row["id"] % 3))
    return by_row(row, read)


def by_batch(batch, read):
    saw(*batch["id"])
    return {"text": list(map(read, batch["file"]))}


def corpus(count=COUNT):
    Path(ROOT).mkdir(exist_ok=True)
    for path in (Path(ROOT, f"{number}.txt") for number in range(count)):
        if not path.exists():
            path.write_text("old")
    return Dataset.from_dict({"id": range(count), "file": [f"{n}.txt" for n in range(count)]})


def edited(result):
    return [row["id"] for row in result if row["text"] != "old"]


@pytest.mark.parametrize("read", [heard, unheard])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (by_row, {}),
        (by_row, {"num_proc": 2}),
        (by_row, {"max_concurrency": 4}),
        (by_task, {}),
        (by_batch, {"batched": True, "batch_size": 8, "independent_rows": True}),
    ],
)
def test_an_edited_and_an_added_file_cost_their_rows_through_a_shuffle(
    tiny_pieces, function, options, read
):
    def mapped(data):
        return data.map(function, fn_kwargs={"read": read}, **options)

    mapped(corpus())
    assert len(calls()) == COUNT
    Path(ROOT, "17.txt").write_text("new")
    assert (edited(mapped(corpus())), calls()) == ([17], [17])
    Path(ROOT, "3.txt").write_text("new")
    shuffled = corpus(COUNT + 1).shuffle(seed=0)
    assert (sorted(edited(mapped(shuffled))), calls()) == ([3, 17], [3, COUNT])
    assert (len(mapped(shuffled)), calls()) == (COUNT + 1, [])


def test_a_file_costs_its_whole_batch_unless_the_rows_are_independent(cache):
    options = {"batched": True, "batch_size": 8, "fn_kwargs": {"read": unheard}}
    corpus().map(by_batch, **options)
    calls()
    Path(ROOT, "17.txt").write_text("new")
    assert (edited(corpus().map(by_batch, **options)), calls()) == ([17], list(range(16, 24)))


def test_a_batch_that_changes_the_number_of_rows_keeps_its_files(cache):
    def words(batch):
        saw(*batch["id"])
        return {"word": [word for name in batch["file"] for word in unheard(name).split()]}

    options = {"batched": True, "batch_size": 8, "remove_columns": ["id", "file"]}
    corpus().map(words, **options)
    calls()
    Path(ROOT, "17.txt").write_text("two words")
    assert (len(corpus().map(words, **options)), calls()) == (COUNT + 1, list(range(16, 24)))


def test_a_filter_and_the_map_after_it_follow_an_edit(cache):
    def is_new(row):
        return unheard(row["file"]) == "new"

    for number, expected in [(5, [5]), (9, [5, 9])]:
        data = corpus()
        Path(ROOT, f"{number}.txt").write_text("new")
        assert edited(data.filter(is_new).map(by_row, fn_kwargs={"read": heard})) == expected
        assert calls() == [number]


def test_explain_names_the_file_and_partial_leaves_its_row_out(cache):
    options = {"fn_kwargs": {"read": unheard}}
    corpus().map(by_row, **options)
    Path(ROOT, "17.txt").write_text("new")
    explanation = corpus().explain(by_row, **options)
    assert explanation.rows_reused == COUNT - 1
    assert "the file docs/17.txt changed" in str(explanation)
    assert 17 not in corpus().partial(by_row, **options)["id"]


def test_an_undone_edit_costs_nothing(cache):
    for text in ("old", "new", "old"):
        data = corpus()
        Path(ROOT, "17.txt").write_text(text)
        assert data.map(by_row, fn_kwargs={"read": unheard})[17]["text"] == text
    assert len(calls()) == COUNT + 1


def test_a_linked_image_costs_its_row_after_a_shuffle(cache):
    image = pytest.importorskip("PIL.Image")

    def width(row):
        saw(row["id"])
        return {"width": row["image"].width}

    names = [f"{number}.png" for number in range(10)]
    for name in names:
        image.new("L", (1, 1)).save(name)
    data = Dataset.from_dict({"id": range(10), "image": names}).cast_column("image", Image())
    data.map(width)
    calls()
    image.new("L", (5, 1)).save(names[4])
    result = data.shuffle(seed=0).map(width).sort("id")
    assert (result["width"][4], calls()) == (5, [4])


def test_many_copies_of_an_outdated_answer_do_not_hide_the_one_that_holds(monkeypatch):
    monkeypatch.setattr(search, "_MOST_ROUNDS", 2)
    data = corpus(8)
    for seed, text in enumerate(["old", "new", "new", "new", "new", "old"]):
        Path(ROOT, "7.txt").write_text(text)
        result = data.shuffle(seed=seed).map(by_row, fn_kwargs={"read": heard})
    assert (edited(result), calls()) == ([], [*range(8), 7])
