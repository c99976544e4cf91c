"""The join gives the k-th copy of a question the k-th distinct answer that is not yet spent."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maponce._engine.reuse import join

NUMBERS = st.integers(0, 9)


def keys_of(numbers):
    high = np.array(numbers, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.column_stack([high, ~high])


def in_lots(entries):
    return (entries[at : at + 3] for at in range(0, len(entries), 3))


@pytest.mark.parametrize("spills", [False, True])
@given(st.lists(NUMBERS), st.lists(st.tuples(NUMBERS, st.integers(0, 3))), st.sets(NUMBERS))
def test_it_agrees_with_plain_python(spills, questions, answers, spent):
    ids = [question * 4 + copy for question, copy in answers]
    expected, used = {}, set(spent)
    for row, question in enumerate(questions):
        for number, (answered, _) in enumerate(answers):
            if answered == question and ids[number] not in used:
                expected[row] = number
                used.add(ids[number])
                break
    asked = join.entries(keys_of(questions), np.arange(len(questions)))
    offered = join.entries(keys_of([a for a, _ in answers]), np.arange(len(ids)), np.array(ids))
    with pytest.MonkeyPatch.context() as patch:
        if spills:
            patch.setattr(join, "_ENTRIES_PER_PARTITION", 1)
            patch.setattr(join, "_ENTRIES_IN_MEMORY", 4)
        pairs = join.join(
            in_lots(asked),
            len(asked),
            in_lots(offered),
            len(offered),
            lambda some: np.isin(some, list(spent)),
        )
        found = {row: n for rows, numbers in pairs for row, n in zip(rows, numbers, strict=True)}
    assert found == expected


def test_half_a_key_is_no_match():
    asked = join.entries(np.array([[1, 2]], np.uint64), np.arange(1))
    offered = join.entries(np.array([[1, 3]], np.uint64), np.arange(1), np.arange(1))
    ((rows, _),) = join.join([asked], 1, [offered], 1, lambda ids: ids > 0)
    assert not len(rows)
