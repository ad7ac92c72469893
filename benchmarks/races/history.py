"""Steps that read another table. Each run starts from a new Table, so that building its index is counted."""

from functools import cache

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race


@cache
def planes():
    return resampled("flights_planes", columns=["tailnum", "year", "seats", "manufacturer"])


@cache
def weather():
    return resampled("flights_weather", columns=["origin", "time_hour", "temp", "wind_speed", "visib"])


def flights(*columns):
    return lambda rows: resampled("flights", rows, list(columns))


def purchases(rows):
    return resampled("cdnow", rows, ["customer_id", "date", "dollar_value"])


def latest_before(X, events, time, key):
    """In the rows' own order, and from strictly earlier events."""
    rows, events = X.with_row_index().sort(time), events.sort(time)
    joined = rows.join_asof(events, on=time, by=key, allow_exact_matches=False, check_sortedness=False)
    return joined.sort("index").drop("index")


RACES = [
    Race(
        "Join",
        flights("tailnum"),
        [fw.Join("planes", "tailnum")],
        {"Polars": Native("polars", lambda X, y: X.join(planes(), "tailnum", "left", maintain_order="left"))},
        options=lambda X: {"tables": {"planes": fw.Table(planes(), static=True)}},
    ),
    Race(
        "AsOf",
        flights("origin", "time_hour"),
        [fw.AsOf("weather", "origin")],
        {"Polars": Native("polars", lambda X, y: latest_before(X, weather(), "time_hour", "origin"))},
        options=lambda X: {
            "time": "time_hour",
            "tables": {"weather": fw.Table(weather(), time="time_hour", stale_after=None)},
        },
    ),
    Race(
        "Lag",
        purchases,
        [fw.Lag("purchases", "customer_id", "dollar_value")],
        {"Polars": Native("polars", lambda X, y: latest_before(X, X, "date", "customer_id"))},
        options=lambda X: {"time": "date", "tables": {"purchases": fw.Table(X, time="date")}},
    ),
]
