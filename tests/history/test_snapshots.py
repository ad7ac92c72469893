from datetime import date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st

import foldwise as fw

ORDERS = pl.DataFrame(
    {
        "who": ["a", "a", "b", "a", None, "b", "c"],
        "at": [datetime(2024, *day) for day in [(1, 9), (2, 1), (2, 1), (2, 5), (3, 2), (3, 31), (4, 10)]],
        "amount": [1.0, 2.0, 3.0, -4.0, 5.0, 6.0, 7.0],
    }
)
MONTHLY = {"by": "who", "time": "at", "every": "1mo", "horizon": "30d"}


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow]
)
def test_only_entities_already_seen_and_only_complete_labels(convert):
    found = fw.snapshots(convert(ORDERS), **MONTHLY)
    assert isinstance(found, pd.DataFrame) == (convert is pl.DataFrame.to_pandas)
    assert pl.DataFrame(found).columns == ["who", "as_of", "label"]
    february, march = datetime(2024, 2, 1), datetime(2024, 3, 1)
    assert pl.DataFrame(found).rows() == [("a", february, 1), ("a", march, 0), ("b", march, 0)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"label": "count"}, 2),
        ({"label": "amount"}, -2),
        ({"label": "amount", "where": fw.col("amount") > 0}, 2),
        ({"label": fw.col("amount") * 2}, -4),
        ({"label": fw.col("amount") < 0}, 1),
        ({"where": fw.col("amount") > 9}, 0),
    ],
)
def test_labels(options, expected):
    assert fw.snapshots(ORDERS, **MONTHLY, **options)["label"][0] == expected


def test_dates_stay_dates_and_zones_keep_their_own_calendar():
    days = ORDERS.with_columns(pl.col("at").dt.date())
    found = fw.snapshots(days, **MONTHLY | {"horizon": "10d"}, start="2024-03-01")
    assert found["as_of"].unique().sort().to_list() == [date(2024, 3, 1), date(2024, 4, 1)]
    zoned = ORDERS.with_columns(pl.col("at").dt.replace_time_zone("Europe/Paris"))
    found = fw.snapshots(zoned, **MONTHLY | {"horizon": timedelta(days=1)}, end=date(2024, 4, 1))["as_of"]
    assert sorted(set(map(str, found))) == [
        f"2024-0{x}" for x in ("2-01 00:00:00+01:00", "3-01 00:00:00+01:00", "4-01 00:00:00+02:00")
    ]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), max_size=30),
    st.integers(1, 5),
    st.integers(1, 9),
    st.integers(0, 3),
)
def test_against_brute_force(events, every, horizon, delay):
    events = [(0, 0), (0, 30), *events]
    table = fw.Table(pl.DataFrame(events, ["who", "at"], orient="row"), time="at", delay=delay)
    assert fw.snapshots(table, by="who", every=every, horizon=horizon, label="count").rows() == [
        (who, now, sum(key == who and now <= at < now + horizon for key, at in events))
        for now in range(0, 31 - horizon, every)
        for who in sorted({key for key, at in events if at + delay < now})
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "300d"}, "no date with a complete label"),
        ({"every": "monthly"}, "not a step"),
        ({"every": "1ms"}, "past the limit"),
        ({"label": "amuont"}, "Did you mean 'amount'"),
        ({"label": "who"}, "holds text"),
        ({"by": "whom"}, "no column 'whom'"),
        ({"time": None}, "frame with time="),
        ({"start": "spring"}, "not a time"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.snapshots(ORDERS, **MONTHLY | options)
