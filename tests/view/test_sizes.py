import numpy as np
import pytest

from maponce._ops.creating import table_of_columns
from maponce._view.table import Table

LENGTHS = [10, 2000, 10, 10, 500, 500, 10, 0] * 100


@pytest.fixture(params=["text", "nested"])
def table(request):
    texts = ["x" * length for length in LENGTHS]
    cells = texts if request.param == "text" else [{"turns": [text, None]} for text in texts]
    parts = [table_of_columns({"cell": cells[at : at + 300]}) for at in (0, 300, 600)]
    return Table.concat(parts)


@pytest.mark.parametrize("scattered", [False, True])
def test_spans_are_as_long_as_the_budget_allows(table, scattered):
    order = np.random.default_rng(0).permutation(len(table)) if scattered else range(len(table))
    table, lengths = table.take(order), np.array(LENGTHS)[order]
    sizes = table.row_sizes(range(len(table)))
    assert set(sizes - lengths) in ({4}, {12})
    for budget in (1, 1000, 150_000, 10**9):
        spans = list(table.spans(budget))
        assert [row for span in spans for row in span] == list(range(len(table)))
        assert all(len(span) == 1 or sizes[span].sum() <= budget for span in spans)
        assert all(sizes[span.start : span.stop + 1].sum() > budget for span in spans[:-1])


def test_rows_are_counted_in_the_order_given(table):
    assert table.rows_within(np.array([0, 2, 3, 1, 6]), 1000) == 3
    assert table.rows_within(np.array([1, 0]), 1000) == 1
    assert table.rows_within(range(0), 1000) == 0
