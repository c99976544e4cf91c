"""Rows are known by their content, wherever they stand and whichever run has them."""

import gc
import random
import resource
import uuid

import pytest
from kit import calls, load, measure, measured, on_disk, own_files, records, saw, write_rows

from maponce import Dataset
from maponce._engine import tuning
from maponce._engine.reuse import catalog
from maponce._store import contents
from maponce.exceptions import CacheError


def sizes(batch):
    saw(*batch["id"])
    return {
        "size": [len(text) for text in batch["text"]],
        "mates": [len(batch["id"])] * len(batch["id"]),
    }


def words(batch):
    saw(*batch["id"])
    return {"word": [word for text in batch["text"] for word in text.split()]}


VIEWS = {
    "shuffle": lambda ds: ds.shuffle(seed=1),
    "split": lambda ds: ds.train_test_split(0.3, seed=0)["test"],
    "sort": lambda ds: ds.sort("text"),
    "filter": lambda ds: ds.filter(lambda row: row["id"] % 10),
    "other source": lambda ds: Dataset.from_list(records(20, 5)[::-1]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("num_proc", [None, 2])
def test_no_view_of_known_rows_calls_the_function(view, num_proc):
    on_disk(600).map(measure, num_proc=num_proc)
    calls()
    source = view(load())
    assert list(source.map(measure, num_proc=num_proc)) == measured(list(source))
    assert calls() == []


def test_new_rows_scattered_among_known_ones_are_shared_out_among_workers():
    rows = records(9000)
    Dataset.from_list([row for row in rows if row["id"] % 9 and row["id"] < 8500]).map(measure)
    known = set(calls())
    assert list(Dataset.from_list(rows).map(measure, num_proc=3)) == measured(rows)
    assert calls() == [number for number in range(9000) if number not in known]


def test_independent_rows_are_regrouped_into_full_batches():
    options = {"batched": True, "batch_size": 10, "independent_rows": True}
    source = on_disk(100)
    source.filter(lambda row: row["id"] % 5).map(sizes, **options)
    calls()
    result = source.map(sizes, **options)
    assert calls() == list(range(0, 100, 5))
    assert list(result["size"]) == [row["size"] for row in measured(records(100))]
    assert set(result["mates"][::5]) == {10}


def test_a_false_declaration_leaves_nothing_behind_once_it_is_dropped():
    options = {"batched": True, "batch_size": 300}
    source = on_disk(10_000)
    source.skip(7).map(sizes, **options)
    declared = source.map(sizes, **options, independent_rows=True)
    assert declared[0]["mates"] == 7
    assert list(source.map(sizes, **options)["mates"]) == [300] * 9900 + [100] * 100


def test_a_changed_row_count_belies_the_declaration():
    with pytest.raises(ValueError, match="not independent: leave out independent_rows"):
        on_disk().map(words, batched=True, remove_columns=["id", "text"], independent_rows=True)


def test_a_miss_that_the_declaration_would_spare_says_so(capsys):
    source = on_disk(40)
    source.map(sizes, batched=True, batch_size=4)
    shuffled = source.shuffle(seed=0)
    (hint,) = shuffled.explain(sizes, batched=True, batch_size=4).hints
    assert hint.startswith("40 of the rows")
    assert "independent_rows=True" in hint
    shuffled.map(sizes, batched=True, batch_size=4)
    assert hint in capsys.readouterr().err


def test_batches_that_change_their_length_move_as_wholes():
    options = {"batched": True, "batch_size": 4, "remove_columns": ["id", "text"]}
    source = on_disk(22)
    source.map(words, **options)
    calls()
    moved = source.select([*range(12, 16), 1, 0, 2, 3, *range(4, 8), 20, 21])
    assert list(moved.map(words, **options)["word"]) == " ".join(moved["text"]).split()
    assert calls() == [0, 1, 2, 3]


def test_an_answer_that_was_copied_into_several_runs_counts_once():
    def sample(row):
        with open("calls.log", "a") as log:  # as unseen as a sampling server
            return {"answer": f"{row['prompt']} {log.write('0 0' + chr(10)) + log.tell()}"}

    def answers(prompts):
        return list(Dataset.from_dict({"prompt": list(prompts)}).map(sample)["answer"])

    first = answers("aab")
    answers("baa"), answers("aba")
    assert (more := answers("aaab"))[:2] == first[:2]
    assert len(set(more)) == 4
    assert len(calls()) == 4


@pytest.mark.filterwarnings("ignore::maponce.exceptions.RandomnessWarning")
@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: uuid.uuid4().hex])
def test_random_rows_are_kept_only_in_place_unless_they_are_declared_independent(draw):
    def augment(row):
        return {"noise": draw()}

    def noise(source, **options):
        return set(source.map(augment, **options)["noise"])

    source = on_disk(60)
    first = noise(source.take(50))
    assert first < noise(source)
    assert all(first.isdisjoint(noise(source.shuffle(seed=seed))) for seed in range(3))
    assert noise(source.take(50).shuffle(seed=9), independent_rows=True) <= noise(source).union(
        *(noise(source.shuffle(seed=seed)) for seed in range(3))
    )


@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
def test_keys_that_are_damaged_cost_only_recomputation(harm, cache, tiny_pieces):
    source = on_disk(12)
    source.map(measure, writer_batch_size=4)
    (keys,) = cache.rglob("*.keys")
    data = keys.read_bytes()
    keys.unlink()
    if harm != "delete":
        keys.write_bytes(data[:-20] + (b"" if harm == "cut" else bytes(20)))
    calls()
    assert list(source.map(measure)) == measured(records(12))
    assert calls() == []
    assert list(source.select(range(11, -1, -1)).map(measure)) == measured(records(12)[::-1])
    assert calls() == list(range(0 if harm == "delete" else 8, 12))


def test_daily_appends_leave_few_shards_in_each_result(monkeypatch):
    monkeypatch.setattr(tuning, "ALWAYS_MERGED_BYTES", 0)
    source = on_disk(16 * 300)
    counts = [len(own_files(source.take(day * 300).map(measure), source)) for day in range(1, 17)]
    assert calls() == list(range(16 * 300))
    assert 1 < max(counts) <= 5


def test_among_many_runs_only_those_that_know_a_row_are_opened(cache, monkeypatch):
    monkeypatch.setattr(catalog, "_WORTH_LISTING", 4)
    for start in range(0, 60, 5):
        Dataset.from_list(records(5, start)).map(measure)
    calls()
    rows = [*records(2, 6), *records(2, 57), *records(1, 99)]
    opened = set()
    with monkeypatch.context() as patch:
        read = contents.read_pieces
        patch.setattr(contents, "read_pieces", lambda path: opened.add(path.parent) or read(path))
        assert list(Dataset.from_list(rows).map(measure)) == measured(rows)
    assert calls() == [99]
    assert 3 <= len(opened) <= 6  # its own, two lenders, and those not yet listed
    (file,) = cache.rglob("catalog")
    file.write_bytes(file.read_bytes()[:-9])
    assert list(Dataset.from_list(records(60)).map(measure)) == measured(records(60))
    assert calls() == []


def test_a_forced_run_puts_catalogued_runs_in_doubt_too(monkeypatch):
    monkeypatch.setattr(catalog, "_WORTH_LISTING", 2)
    for start in range(0, 30, 5):
        Dataset.from_list(records(5, start)).map(measure)
    Dataset.from_list(records(5)).map(measure, load_from_cache_file=False)
    calls()
    Dataset.from_list(records(2, 6)).map(measure)
    assert calls() == [6, 7]


def test_explain_and_ls_count_the_rows_reused_and_run(command):
    source = on_disk(30)
    source.select(range(0, 30, 3)).map(measure)
    told = source.explain(measure)
    assert (told.rows_reused, told.rows_to_run) == (10, 20)
    source.map(measure)
    assert "10 reused, 20 run" in command("ls")


def test_a_shard_that_cannot_be_mapped_is_an_error_and_is_not_computed_again():
    write_rows([{"id": number, "text": "x"} for number in range(40)])

    def wide(row):
        saw(row["id"])
        return {"wide": row["text"] * (1 << 21)}

    load().take(39).map(wide)
    calls()
    gc.collect()  # so that no earlier mapping counts as in use
    limits = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as status:
        in_use = int(status.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (50 << 20), limits[1]))
    try:
        with pytest.raises(CacheError, match="ulimit -v"):
            load().map(wide)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert calls() == []


@pytest.fixture
def opened(monkeypatch):
    """The shards that have been read for their pieces."""
    paths, read_pieces = [], contents.read_pieces
    monkeypatch.setattr(contents, "read_pieces", lambda p: paths.append(p) or read_pieces(p))
    return paths


def test_a_new_shuffle_opens_one_of_the_earlier_ones(opened):
    source = on_disk(30)
    for seed in range(6):
        opened.clear()
        source.shuffle(seed=seed).map(measure)
    assert len({path.parent for path in opened}) == 2  # the lender, and the new run
    assert calls() == list(range(30))


def test_a_shard_that_many_runs_share_is_searched_once(opened, monkeypatch):
    monkeypatch.setattr(tuning, "ALWAYS_LINKED_BYTES", 0)
    for day in range(1, 7):
        opened.clear()
        Dataset.from_list(records(10 * day)).map(measure)
    assert len(opened) <= 2 * 6 + 1  # once in a lender, and once in the new run
    assert calls() == list(range(60))


@pytest.mark.parametrize("batched", [False, True])
def test_large_answers_that_a_sort_brings_together_make_no_large_piece(batched, monkeypatch):
    def pad(row):
        return {"text": "x" * (1 if row["id"] % 20 else 3000)}

    def split(batch):
        return {"text": [pad({"id": batch["id"][0]})["text"], ""]}

    monkeypatch.setattr(tuning, "PIECE_BYTES", 4000)
    options = {"batched": batched, "batch_size": 1, "remove_columns": "id", "writer_batch_size": 10}
    source, function = Dataset.from_dict({"id": range(200)}), split if batched else pad
    source.map(function, **options)
    result = source.select(range(0, 200, 20)).map(function, **options)
    (shard,) = own_files(result, source)
    assert max(stored.batch.nbytes for stored in contents.read_pieces(shard)) < 8000
