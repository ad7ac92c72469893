import calendar
import math
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

import foldwise as fw

quick = settings(max_examples=25, deadline=None, derandomize=True)
moments = st.datetimes(datetime(1900, 1, 1), datetime(2150, 1, 1))


def features(step, **columns):
    return fw.Recipe([step]).fit_transform(pl.DataFrame(columns))


def is_month_end(day):
    return day.day == calendar.monthrange(day.year, day.month)[1]


@quick
@given(st.lists(moments | moments.map(lambda x: x.replace(day=1) - timedelta(days=1)), min_size=1, max_size=20))
def test_parts_equal_the_standard_library(times):
    expected = {
        **{
            part: lambda x, part=part: getattr(x, part) for part in ("year", "month", "day", "hour", "minute", "second")
        },
        "quarter": lambda x: math.ceil(x.month / 3),
        "week": lambda x: x.isocalendar().week,
        "day_of_year": lambda x: x.timetuple().tm_yday,
        "weekday": datetime.isoweekday,
        "weekend": lambda x: x.weekday() >= 5,
        "month_start": lambda x: x.day == 1,
        "month_end": is_month_end,
        "quarter_end": lambda x: is_month_end(x) and x.month in (3, 6, 9, 12),
    }
    found = features(fw.DateParts("t", list(expected)), t=[*times, None])
    for part, rule in expected.items():
        assert found[f"t_{part}"].to_list() == [*map(rule, times), None], part


@pytest.mark.parametrize("paydays", [(15, 31), (1,), (30,)])
def test_a_payday_on_a_weekend_moves_to_the_friday_before(paydays):
    expected = set()
    for year, month in [(2024, month) for month in range(1, 13)]:
        for payday in paydays:
            day = date(year, month, min(payday, calendar.monthrange(year, month)[1]))
            expected.add(day - timedelta(days=max(day.weekday() - 4, 0)))
    days = pl.date_range(date(2024, 1, 1), date(2024, 12, 31), eager=True)
    found = features(fw.DateParts("t", "payday", paydays=paydays), t=days)
    assert set(days.filter(found["t_payday"] == 1)) == expected


def test_the_hour_is_a_default_part_only_where_there_are_times_of_day():
    assert features(fw.DateParts(), t=[date(2024, 1, 1)]).columns == ["t_year", "t_month", "t_day", "t_weekday"]
    assert features(fw.DateParts(keep_original=True), t=[datetime(2024, 1, 1, 9)]).columns[::5] == ["t", "t_hour"]


def test_cycles_join_their_ends():
    times = [datetime(2024, 12, 31, 23), datetime(2025, 1, 1, 0), datetime(2025, 2, 1, 1)]
    found = features(fw.DateParts("t", cyclic=["hour", "month"]), t=times)
    assert found.columns == ["t_hour_sin", "t_hour_cos", "t_month_sin", "t_month_cos"]
    for points in np.hsplit(found.to_numpy(), 2):
        assert math.dist(*points[:2]) == pytest.approx(math.dist(*points[1:]))
    bearings = features(fw.Cyclic("wind", 360, harmonics=2), wind=[90, 450])
    np.testing.assert_allclose(bearings.to_numpy(), [[1, 0, 0, -1]] * 2, atol=1e-12)


def test_one_format_is_fixed_at_fit():
    recipe = fw.Recipe([fw.ParseDates("t")]).fit({"t": ["03/04/2024", "25/04/2024", " ", None]})
    assert recipe.transform({"t": ["05/06/2024", ""]})["t"].to_list() == [datetime(2024, 6, 5), None]
    with pytest.raises(fw.FoldwiseError, match=r"ParseDates: column 't'.*'04/25/2024'"):
        recipe.transform({"t": ["04/25/2024"]})


def test_ambiguous_dates_ask_for_a_format():
    with pytest.raises(fw.FoldwiseError, match=r"ambiguous.*format="):
        features(fw.DateParts("t"), t=["03/04/2024"])
    assert features(fw.ParseDates("t", "%m/%d/%Y"), t=["03/04/2024"]).item() == datetime(2024, 3, 4)
    assert features(fw.ParseDates("t", "%Y%m%d"), t=[20240304]).item() == datetime(2024, 3, 4)


def test_iso_dates_parse_with_and_without_a_time_and_at_any_offset():
    assert features(fw.DateParts("t", "hour"), t=["2024-03-04", "2024-03-04T09:30"])["t_hour"].to_list() == [0, 9]
    same = ["2024-03-04T09:00:00+01:00", "2024-03-04T08:00:00Z", "2024-03-04 03:00-05:00"]
    assert features(fw.DateParts("t", "hour", zone="Asia/Tokyo"), t=same)["t_hour"].to_list() == [17] * 3


@pytest.mark.parametrize("zone", [ZoneInfo("America/New_York"), timezone(-timedelta(hours=3, minutes=30))])
def test_parts_stay_in_the_zone_seen_at_fit(zone):
    instants = pd.date_range("2024-03-09", periods=72, freq="37min", tz=UTC)
    recipe = fw.Recipe([fw.DateParts("t", ["day", "hour"])]).fit(pd.DataFrame({"t": instants.tz_convert(zone)}))
    expected = [[x.astimezone(zone).day, x.astimezone(zone).hour] for x in instants.to_pydatetime()]
    assert recipe.transform(pd.DataFrame({"t": instants.tz_convert("Asia/Tokyo")})).to_numpy().tolist() == expected
    assert recipe.transform_one({"t": instants[50].to_pydatetime()}).tolist() == expected[50]


@quick
@given(st.dates(date(1900, 1, 1), date(2030, 1, 1)), st.integers(0, 90), st.integers(-2, 2))
def test_age_turns_on_the_birthday(born, years, days):
    on = born.replace(year=born.year + years, day=1) + timedelta(days=born.day - 1 + days)
    age = on.year - born.year - ((on.month, on.day) < (born.month, born.day))
    assert features(fw.DateGap("born", "on", "years"), born=[born], on=[on])["years_born_to_on"].item() == age


def test_gaps_take_text_fixed_dates_and_zones():
    assert features(fw.DateGap("a", date(2024, 3, 1)), a=["2024-02-27 12:00"]).row(0)[1] == 2.5
    assert features(fw.DateGap("a", date(2024, 3, 14), "months"), a=["2023-12-15"]).row(0)[1] == 2
    start, end = ([datetime(2024, 3, day, 12, tzinfo=ZoneInfo("Europe/Paris"))] for day in (30, 31))
    assert features(fw.DateGap("a", "b", "hours"), a=start, b=end).row(0)[2] == 23


def test_holidays_equal_the_calendar():
    days = pl.date_range(date(2021, 1, 1), date(2022, 12, 31), eager=True).to_list()
    known = list(holidays.country_holidays("US", subdiv="CA", years=range(2020, 2024)))
    expected = [
        (day in known, min((x - day).days for x in known if x >= day), min((day - x).days for x in known if x <= day))
        for day in days
    ]
    found = features(fw.Holidays("t", "US", "CA", years=(2021, 2022)), t=[*days, None])
    assert found.rows() == [*expected, (None, None, None)]


def test_the_table_stops_where_movable_feasts_are_unknown():
    recipe = fw.Recipe([fw.Holidays("t", "IN")]).fit({"t": [date(2005, 5, 5)]})
    with pytest.raises(fw.FoldwiseError, match="2001 to 2015"):
        recipe.transform({"t": [date(2000, 1, 1)]})
    with pytest.raises(fw.FoldwiseError, match="incomplete in 1990"):
        features(fw.Holidays("t", "IN", years=(1990, 2010)), t=[date(2005, 5, 5)])


def test_a_date_past_the_holiday_table_raises():
    recipe = fw.Recipe([fw.Holidays("t", "FR")]).fit({"t": [date(2020, 5, 5)]})
    assert recipe.transform_one({"t": date(2030, 7, 14)}).tolist() == [1, 0, 0]
    with pytest.raises(fw.FoldwiseError, match=r"Holidays: column 't'.*2010 to 2030"):
        recipe.transform({"t": [date(2031, 1, 1)]})


@pytest.mark.parametrize("step", [fw.DateParts("t"), fw.Holidays("t", "US"), fw.DateGap("t", date(2024, 1, 1))])
@pytest.mark.parametrize("nothing", [np.nan, None, pd.NaT])
def test_a_column_that_was_empty_at_fit_keeps_its_schema(step, nothing):
    recipe = fw.Recipe([step]).fit(pd.DataFrame({"t": [nothing] * 2}))
    found = recipe.transform(pd.DataFrame({"t": ["2024-01-05"]}))
    assert list(found.columns) == list(recipe.get_feature_names_out())


def test_the_time_role_is_read_in_its_stated_format():
    rows = pl.DataFrame({"t": [f"{day:02}/01/2024" for day in range(1, 13)], "x": range(12)})
    recipe = fw.Recipe([fw.ParseDates("t", "%d/%m/%Y"), fw.DateParts("t", "day")], time="t")
    assert recipe.fit_transform(rows).rows() == [(x, x + 1) for x in range(12)]
    assert all(train.max() < test.min() for train, test in fw.splitter(recipe, 3).split(rows))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fw.DateParts("t", ["hours"]), "parts must be"),
        (fw.DateParts("t", cyclic="year"), "cyclic must be"),
        (fw.DateParts("t", paydays=[0]), "paydays"),
        (fw.DateParts("t", zone="UTC"), "has no time zone"),
        (fw.DateParts("z", zone="Paris"), "'Paris' is not a time zone"),
        (fw.DateParts("x"), "'x' should hold dates"),
        (fw.Cyclic("x", 0), "period"),
        (fw.DateGap("t", 3), "name or a date"),
        (fw.Holidays("t", "Atlantis"), "ATLANTIS|Atlantis"),
        (fw.Holidays("t", "US", years=(2030, 2020)), "years must be"),
    ],
)
def test_bad_options_are_named(step, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        features(step, t=[date(2024, 1, 1)], z=[datetime(2024, 1, 1, tzinfo=UTC)], x=[1])
