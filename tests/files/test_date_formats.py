from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, strategies as st

from foldwise.errors import FoldwiseError
from foldwise.program.date_formats import infer_format, parse_times

SPELLINGS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%y",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
]


def read(*values, **options):
    column = pl.Series("when", values)
    return parse_times(column, infer_format(column, **options)).to_list()


@given(st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2049, 1, 1)), max_size=5), st.sampled_from(SPELLINGS))
def test_agrees_with_the_standard_library(times, spelling):
    written = [time.strftime(spelling) for time in [*times, datetime(2024, 4, 25)]]
    assert read(*written) == [datetime.strptime(text, spelling) for text in written]


def test_one_telling_value_settles_the_order_for_the_column():
    assert read("03/04/2024", None, " 25/04/2024") == [datetime(2024, 4, 3), None, datetime(2024, 4, 25)]


def test_an_ambiguous_order_is_refused_unless_one_is_preferred():
    with pytest.raises(FoldwiseError, match=r"'when'.*'03/04/2024'.*%d/%m/%Y"):
        read("03/04/2024", "05/06/2024")
    assert read("03/04/2024", prefer="%m-%d-%y") == [datetime(2024, 3, 4)]


def test_both_orders_in_one_column_are_refused():
    with pytest.raises(FoldwiseError, match="mixes date formats"):
        read("25/04/2024", "04/25/2024")


def test_iso_values_may_differ_in_clock_and_offset():
    noon = datetime(2024, 1, 2, 12, tzinfo=UTC)
    written = ["2024-01-02T12:00:00Z", "2024-01-02 14:00+02:00", "2024-01-02 12:00:00 UTC", "2024-01-02"]
    assert read(*written) == [noon, noon, noon, noon.replace(hour=0)]


@pytest.mark.parametrize(
    "values", [["1.2.3"], ["2024"], ["12 Main 2024"], ["2024-01-02", "soon"], [None], ["555-12-3456"]]
)
def test_other_text_is_not_a_date(values):
    assert infer_format(pl.Series(values, dtype=pl.String)) is None


def test_unreadable_values_become_null():
    assert parse_times(pl.Series(["1/2/24", "31/2/2024", "x"]), "%d/%m/%Y").to_list() == [None] * 3


def test_two_digit_years_run_from_1950():
    assert read("25/04/65", "25/04/49") == [datetime(1965, 4, 25), datetime(2049, 4, 25)]
