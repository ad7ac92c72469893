import math

import pytest
from hypothesis import given, settings, strategies as st

from foldwise.report.axis import Axis

NUMBERS = st.floats(-1e18, 1e18).filter(lambda value: value == 0 or abs(value) > 1e-100)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(NUMBERS | st.sampled_from([None, math.nan, math.inf]), max_size=5))
def test_an_axis_holds_every_value_under_a_few_distinct_labels(values):
    axis = Axis.over(values)
    assert all(0 <= axis.at(value) <= 100 for value in values if value is not None and math.isfinite(value))
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 8


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis.over([0, 1], is_share=True), ["0%", "20%", "40%", "60%", "80%", "100%"]),
        (Axis.over([1e5, 2.4e6]), ["0", "0.5M", "1M", "1.5M", "2M", "2.5M"]),
        (Axis.over([2001, 2009]), ["2000", "2002", "2004", "2006", "2008"]),
        (Axis.around([(0.5, None), (0.72, 0.02), (None, 9)]), ["0.5", "0.55", "0.6", "0.65", "0.7", "0.75"]),
    ],
)
def test_labels_are_round(axis, labels):
    assert [label for _, label in axis.ticks] == labels
