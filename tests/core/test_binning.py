import numpy as np
from hypothesis import given, strategies as st

from foldwise.program.binning import range_starts


@given(st.lists(st.integers(1, 3) | st.integers(1, 10_000), max_size=60), st.integers(2, 20))
def test_range_starts_ascend_and_make_at_most_the_ranges_asked_for(counts, most):
    starts = range_starts(np.array(counts), most)
    assert len(starts) < most
    assert (np.diff([0, *starts, max(len(counts), 1)]) > 0).all()


def test_equal_counts_make_equal_ranges():
    assert range_starts(np.ones(100), 4).tolist() == [25, 50, 75]
