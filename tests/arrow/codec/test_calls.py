"""The row and the calling loop, in both implementations."""

import gc
import weakref
from itertools import repeat, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import Text


class Window:
    def __init__(self, **columns):
        self.columns, self.cells, self.edits, self.decoded = columns, {}, [], []

    def __getitem__(self, name):
        self.decoded.append(name)
        self.cells[name] = self.columns[name]
        return self.cells[name]


@pytest.fixture
def rows_of(codec):
    class Row(codec.Row):
        __slots__ = ()

        def _delete(self, name):
            self[name] = codec.DELETED

    return lambda window, count=2: codec.make_rows(Row, window, count)


def test_a_column_is_decoded_once_and_only_when_it_is_read(rows_of):
    window = Window(a=[1, 2], b=range(5, 7), c=None)
    assert [(row["a"], row["b"]) for row in rows_of(window)] == [(1, 5), (2, 6)]
    assert window.decoded == ["a", "b"]


def test_edits_lie_over_one_row_and_are_known_to_the_window(codec, rows_of):
    window = Window(a=[1, 2], b=[3, 4])
    first, second = rows_of(window)
    second["a"] = None
    del second["b"]
    assert (first["a"], first["b"], second["a"]) == (1, 3, None)
    assert window.edits == [None, {"a": None, "b": codec.DELETED}]
    for name, error in (("b", KeyError), ("absent", KeyError), ([], TypeError)):
        with pytest.raises(error):
            second[name]


def test_a_row_is_itself_whether_those_before_it_were_kept_changed_or_let_go(rows_of):
    kept = []

    def visit(row):
        if (number := row["n"]) in (1, 5):
            kept.append(row)
        if number == 3:
            row["n"] = -3
        return number

    window = Window(n=list(range(7)))
    assert list(map(visit, rows_of(window, 7))) == list(range(7))
    assert [row["n"] for row in kept] == [1, 5]
    assert window.edits == [None, None, None, {"n": -3}]


def test_a_row_of_no_window_raises(codec):
    with pytest.raises(AttributeError):
        codec.Row()["a"]
    with pytest.raises(AttributeError):
        codec.Row()["a"] = 1


def test_a_row_that_holds_itself_is_collected(rows_of):
    window = Window()
    row, _ = rows_of(window)
    row["self"], alive = row, weakref.ref(window)
    del window, row, _
    gc.collect()
    assert alive() is None


def test_calls_end_with_the_shortest_arguments(codec):
    results = []
    codec.call_each(lambda *values: values, ["ab", range(9), repeat(None)], results, None, ())
    assert results == [("a", 0, None), ("b", 1, None)]


def test_calls_stop_when_told_and_each_sees_the_results_before_it(codec):
    results, stop = [], []

    def count(n):
        stop.extend([True] * (n == 2))
        return len(results)

    codec.call_each(count, [range(9)], results, None, stop)
    assert results == [0, 1, 2]


@pytest.mark.parametrize("error", [ValueError, StopIteration, KeyboardInterrupt])
def test_an_error_leaves_the_results_before_it(codec, error):
    def fail(n):
        if n == 2:
            raise error
        return n

    results = []
    with pytest.raises(error):
        codec.call_each(fail, [range(9)], results, None, ())
    assert results == [0, 1]


def test_a_dict_that_is_filled_again_is_kept_as_it_was(codec):
    results, shared = [], {}
    codec.call_each(lambda n: shared.update(n=n) or shared, [range(2)], results, None, ())
    assert results == [{"n": 0}, {"n": 1}]


def test_a_row_that_is_given_back_leaves_only_its_edits(codec, rows_of):
    def edit(row):
        if row["n"] % 2:
            row["odd"] = row["n"]
        return row

    window, results = Window(n=[0, 1, 2, 3]), []
    codec.call_each(edit, [rows_of(window, 4)], results, {}, ())
    assert results == [codec.OWN_ROW] * 4
    assert window.edits == [None, {"odd": 1}, None, {"odd": 3}]


def test_only_the_row_of_that_call_counts_as_given_back(codec, rows_of):
    rows, results = list(rows_of(Window())), []
    codec.call_each(lambda _: rows[0], [rows], results, {}, ())
    codec.call_each(lambda text: text, [["no row"]], results, {}, ())
    assert results == [codec.OWN_ROW, rows[0], "no row"]


NAMES = st.sampled_from(["ab", "".join("ab"), "c", Text("c"), 1])


@given(st.lists(st.dictionaries(NAMES, st.integers(0, 9), max_size=2) | st.none(), max_size=4))
def test_the_first_dicts_that_are_alike_go_to_columns(codec, answers):
    def names_of(answer):
        is_plain = answer and all(type(name) is str for name in answer)
        return list(answer) if is_plain else object()

    results, columns = [], {}
    codec.call_each(answers.__getitem__, [range(len(answers))], results, columns, ())
    alike = list(takewhile(lambda each: names_of(each) == names_of(answers[0]), answers))
    assert results == [codec.SPREAD] * len(alike) + answers[len(alike) :]
    assert [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)
    ] == alike
