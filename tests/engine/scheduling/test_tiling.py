from hypothesis import given
from hypothesis import strategies as st

from maponce._engine.scheduling import tiling

SPANS = st.lists(
    st.tuples(st.integers(0, 20), st.integers(1, 8)).map(lambda s: range(s[0], sum(s))), max_size=7
)


@given(SPANS, st.integers(0, 30))
def test_gaps_are_the_rows_that_nobody_has(spans, total):
    free = [row for gap in tiling.gaps(total, spans) for row in gap]
    assert free == [row for row in range(total) if not any(row in span for span in spans)]


def test_an_idle_worker_starts_clear_of_the_busy_ones_and_on_a_batch_edge():
    assert tiling.fresh_start([range(10, 30), range(50, 60)], {10}, 10) == range(50, 60)
    assert tiling.fresh_start([range(10, 65)], {10}, 10) == range(30, 65)
    assert not tiling.fresh_start([], set(), 10)
