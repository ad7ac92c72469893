"""Choosing rows by a condition in SQL."""

from datetime import date

import polars as pl
import pytest

from foldwise import FoldwiseError
from foldwise.io.conditions import rows_meeting

DAYS = pl.Series("day", [date(2024, 1, 1), date(2024, 2, 1), None])
ROWS = pl.DataFrame([pl.Series("kind", ["select", "b", "b"]), DAYS, DAYS.cast(pl.Datetime).alias("at")])


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("day > '2024-01-10'", [False, True, False]),
        ("at BETWEEN '2024-01-01' AND '2024-01-10 12:00' -- January", [True, False, False]),
        ("day = MAX(day)", [False, True, False]),
        ("kind = 'select'", [True, False, False]),
        ("1 = 1", [True, True, True]),
    ],
)
def test_a_condition_gives_a_truth_for_each_row(condition, expected):
    assert rows_meeting(condition, ROWS).to_list() == expected


@pytest.mark.parametrize("condition", ["kind IN (SELECT kind FROM read_csv('other.csv'))", "kind = 'b') AS x, (1 = 1"])
def test_anything_but_one_expression_on_the_rows_is_refused(condition):
    with pytest.raises(FoldwiseError, match=r"cannot hold a query|Cannot apply"):
        rows_meeting(condition, ROWS)
