"""History by brute force, straight from the documented rules, and tables to try it on."""

import math
import statistics

import polars as pl
from hypothesis import strategies as st

import foldwise as fw

EVENT_COLUMNS = {"key": pl.String, "time": pl.Int64, "recorded": pl.Int64, "value": pl.Float64, "kind": pl.String}
keys = st.sampled_from(["a", "a", "a", "b", None])
times = st.integers(0, 12)
values = st.sampled_from([None, 0.0, 0.1, 0.2, -0.3, 7.0, 1e9 + 0.5, 1e9 + 1, -1e9, 1e15])
kinds = st.sampled_from([None, "x", "X", "y", "é", ""])
events = st.lists(
    st.fixed_dictionaries(
        {"key": keys, "time": times, "recorded": st.integers(-2, 16) | st.none(), "value": values, "kind": kinds}
    ),
    min_size=4,
    max_size=40,
).map(lambda found: [{"key": "c", "time": 0, "recorded": 0, "value": 1.0, "kind": "x"}, *found])
rows = st.lists(st.fixed_dictionaries({"key": keys, "now": st.integers(0, 18)}), min_size=1, max_size=15)
timings = st.fixed_dictionaries({}, optional={"known_at": st.just("recorded"), "delay": st.integers(0, 3)})


def table_of(events, timing):
    return fw.Table(pl.DataFrame(events, EVENT_COLUMNS), time="time", stale_after=None, **timing)


def frame_of(rows):
    return pl.DataFrame(rows, {"key": pl.String, "now": pl.Int64})


def recipe_of(steps, events, timing):
    return fw.Recipe([*steps, fw.Drop("key")], time="now", tables={"e": table_of(events, timing)})


def known(event, timing):
    recorded = event["recorded"] if "known_at" in timing else event["time"]
    return math.inf if recorded is None else max(recorded, event["time"]) + timing.get("delay", 0)


def seen(events, row, timing, columns):
    """The events that a row may see, earliest first."""

    def rank(event):
        return event["time"], known(event, timing), *(() if event[x] is None else (event[x],) for x in columns)

    own = [event for event in events if row["key"] is not None and event["key"] == row["key"]]
    return sorted((event for event in own if known(event, timing) < row["now"]), key=rank)


def within(events, row, span):
    if span == "all":
        return events
    if isinstance(span, str):
        return events[-int(span.removeprefix("last ")) :]
    return [event for event in events if event["time"] >= row["now"] - span]


def statistic(name, events, column):
    found = [event[column] for event in events if event[column] is not None]
    if name == "distinct":
        return len(set(found))
    if name == "sum":
        return math.fsum(found)
    function = {"mean": statistics.fmean, "min": min, "max": max, "std": statistics.stdev}[name]
    return function(found) if len(found) > (name == "std") else None
