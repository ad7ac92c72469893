from datetime import UTC, date, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, strategies as st

import foldwise as fw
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


@given(st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2025, 1, 1)), max_size=5), st.sampled_from(SPELLINGS))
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


def test_two_digit_years_that_could_be_a_century_earlier_are_refused():
    with pytest.raises(FoldwiseError, match=r"'when'.*'14/03/49' could be in 1949 or 2049.*%y from 19"):
        read("25/04/65", "14/03/49")
    born = pl.Series(["14/03/46", "29/02/00", "01/01/29"])
    assert parse_times(born, "%d/%m/%y from 1930").dt.year().to_list() == [1946, 2000, 2029]
    assert parse_times(born, "%d/%m/%y").dt.year().to_list() == [2046, 2000, 2029]


@pytest.mark.parametrize("format", [None, "%d/%m/%y"])
def test_a_later_birthday_takes_the_century_of_the_training_dates(format):
    steps = [fw.ParseDates("born", format), fw.DateGap("born", date(2024, 6, 1), "years"), fw.Drop("born")]
    recipe = fw.Recipe(steps).fit(pl.DataFrame({"born": ["25/04/55", "13/01/01"]}))
    later = pl.DataFrame({"born": ["14/03/49"]})
    assert recipe.transform(later).item() == 75
    connection = duckdb.connect()
    connection.register("people", later.to_arrow())
    assert connection.sql(recipe.to_sql("people", "duckdb")).fetchall() == [(75,)]
    with pytest.raises(FoldwiseError, match="1949 or 2049"):
        fw.Recipe(steps).fit(later)


@pytest.mark.parametrize("spelling", ["%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y %b"])
def test_a_month_is_its_first_day(spelling):
    months = [datetime(2015, 1, 1), datetime(2020, 12, 1)]
    assert read(*(month.strftime(spelling) for month in months)) == months


def test_auto_takes_months_as_dates():
    months = [f"{year}-{month:02}" for year in range(2015, 2021) for month in range(1, 13)]
    features = fw.auto("trees").fit_transform(pl.DataFrame({"when": months}), [x / 2 for x in range(72)])
    assert features["when_epoch_days"].gather([0, 1, 12]).to_list() == [16436, 16467, 16801]


def test_fractions_of_a_second_may_differ_in_length_from_the_first():
    written = [f"2024-04-25 10:30:07{fraction}" for fraction in (".123456", ".5", ".250", "")]
    assert read(*written) == list(map(datetime.fromisoformat, written))
