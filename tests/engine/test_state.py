"""Functions that keep state give what a cold serial run gives."""

import warnings

import pytest
from kit import (
    calls,
    finish,
    on_disk,
    peek,
    records,
    run,
    saw,
    set_switch,
    start,
    switch,
    until,
    write_rows,
)

import maponce
from maponce import DatasetDict
from maponce.exceptions import StatefulWarning

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.StatefulWarning")


def deduplicator(first_tracked=0):
    seen = set()

    def is_new(row):
        saw(row["id"])
        if switch("fail") and row["id"] == 15:
            raise ConnectionError
        if row["id"] < first_tracked:
            return True
        fresh = row["text"] not in seen
        seen.add(row["text"])
        return fresh

    return is_new


def test_state_is_named_and_the_result_is_a_hit():
    with pytest.warns(StatefulWarning, match="is_new changes .*seen"):
        assert list(on_disk().filter(deduplicator())) == records(7)
    calls()
    assert list(on_disk().filter(deduplicator())) == records(7)
    assert calls() == []


def test_a_run_with_state_is_not_reused_for_new_rows():
    on_disk(20).filter(deduplicator())
    assert list(on_disk(30).filter(deduplicator())) == records(7)


@pytest.mark.parametrize("first_tracked", [0, 5])
def test_a_run_with_state_is_not_resumed(tiny_pieces, first_tracked):
    set_switch("fail")
    with pytest.raises(ConnectionError):
        on_disk().filter(deduplicator(first_tracked), writer_batch_size=1)
    set_switch("fail", False)
    assert list(on_disk().filter(deduplicator(first_tracked))) == records(7 + first_tracked)


def test_reused_rows_after_the_first_change_of_state_are_dropped():
    def after_marker(flags):
        return lambda row: (row["id"] < 0 and flags.append(1)) or {"after": bool(flags)}

    maponce.Dataset.from_list(records(5)).map(after_marker([]))
    assert maponce.Dataset.from_list(records(6, -1)).map(after_marker([]))["after"] == [True] * 6


def test_workers_have_their_own_state_and_their_own_result():
    with pytest.warns(StatefulWarning, match="Each worker has its own state"):
        assert len(on_disk(40).filter(deduplicator(), num_proc=2)) == 14
    assert list(on_disk(40).filter(deduplicator())) == records(7)
    calls()
    assert len(on_disk(40).filter(deduplicator(), num_proc=2)) == 14
    assert calls() == []


def test_state_is_watched_under_new_fingerprint():
    on_disk(20).filter(deduplicator(), new_fingerprint="dedup")
    assert list(on_disk(30).filter(deduplicator(), new_fingerprint="dedup")) == records(7)


def test_later_splits_depend_on_earlier_ones():
    source = on_disk()

    def sizes(train, test):
        splits = DatasetDict(train=source.select(train), test=source.select(test))
        return splits.filter(deduplicator()).num_rows

    assert sizes([0, 1], [7, 2]) == {"train": 2, "test": 1}
    calls()
    assert (sizes([0, 1], [7, 2]), calls()) == ({"train": 2, "test": 1}, [])
    assert sizes([0, 1], [7, 8, 3]) == {"train": 2, "test": 1}  # the hit on train is replayed
    assert sizes([5], [7, 2]) == {"train": 1, "test": 2}


def test_a_split_that_returns_nothing_still_passes_its_state_on():
    def overlap(train):
        seen = set()

        def check(row, split):
            return seen.add(row["id"]) if split == "train" else {"seen": row["id"] in seen}

        splits = DatasetDict(train=on_disk().select(train), test=on_disk().select([1]))
        return splits.map(check, with_split=True)["test"][0]["seen"]

    assert (overlap([1]), overlap([2])) == (True, False)


def test_a_named_file_does_not_bypass_the_state_of_earlier_splits():
    def after(first):
        seen = set()
        splits = DatasetDict(a=on_disk().select(first), b=on_disk().select([2, 3]))
        keep = lambda row: seen.add(2) if row["id"] == 0 else row["id"] not in seen  # noqa: E731
        return list(splits.filter(keep, cache_file_names={"b": "b.arrow"})["b"]["id"])

    assert (after([1]), after([0])) == ([2, 3], [3])


def test_a_later_call_is_warned_of_a_mutation_that_a_hit_skipped():
    source = on_disk()
    source.take(5).filter(deduplicator())
    is_new = deduplicator()
    source.take(5).filter(is_new)
    with pytest.warns(StatefulWarning, match="had it not been a cache hit"):
        source.skip(5).filter(is_new)


def test_collecting_into_a_list_works_every_time_without_a_warning():
    for _ in range(2):
        ids = []
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            on_disk(4).map(lambda row: ids.append(row["id"]))  # noqa: B023
        assert ids == [0, 1, 2, 3]


RANKS = """
seen = set()

def is_new(row):
    time.sleep(0.002)
    if row["id"] < int(sys.argv[1]):
        return True
    fresh = row["text"] not in seen
    seen.add(row["text"])
    return fresh

source = load()
saw(-1)
while not switch("go"):
    time.sleep(0.005)
try:
    print(json.dumps(list(source.filter(is_new))))
except maponce.exceptions.WorkerError as error:
    print(json.dumps(str(error)))
"""


@pytest.mark.parametrize("first_tracked", [0, 450])
def test_ranks_never_share_a_function_with_state(first_tracked):
    write_rows(records(900))
    ranks = [start(RANKS, first_tracked) for _ in range(3)]
    until(lambda: len(peek()) == 3)
    set_switch("go")
    for result in map(finish, ranks):
        assert result == records(7 + first_tracked) or (first_tracked and "Run it again" in result)
    assert run(RANKS, first_tracked) == records(7 + first_tracked)
