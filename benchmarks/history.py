"""Window features beside the hand-written Polars query, and served one row at a time."""

import itertools

import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.harness import markdown, ratio, seconds, spelt

EVENTS = 2_000_000
SPANS = ["7d", "30d", "90d"]
STATISTICS = ["count", "sum", "mean", "max"]
YEAR = 365 * 86_400 * 10**6


def purchases(entities, shuffled=False):
    """A year of events in order of time, as a log would hold them."""
    random = np.random.default_rng(0)
    times = random.integers(YEAR, size=EVENTS)
    return pl.DataFrame(
        {
            "customer": random.integers(entities, size=EVENTS),
            "time": (times if shuffled else np.sort(times)).astype("datetime64[us]"),
            "amount": random.lognormal(3, 1, EVENTS),
        }
    )


def recipe(events, spans=SPANS, **timing):
    steps = [fw.Window("orders", "customer", spans, "amount", STATISTICS), fw.Drop(["customer", "amount"])]
    return fw.Recipe(steps, time="time", tables={"orders": fw.Table(events, time="time", **timing)})


def with_foldwise(events, spans=SPANS, **timing):
    """From a new Table each time, so that building its index is counted."""
    return recipe(events, spans, **timing).fit_transform(events)


def with_polars(events, spans=SPANS):
    amount = pl.col("amount")
    rolling = [pl.col("one").rolling_sum_by, amount.rolling_sum_by, amount.rolling_mean_by, amount.rolling_max_by]
    return events.with_columns(one=1).select(
        function("time", span, closed="left").over("customer").alias(f"{name}_{span}")
        for name, function in zip(STATISTICS, rolling, strict=True)
        for span in spans
    )


def race(entities, shuffled):
    events = purchases(entities, shuffled)
    ours, theirs = (frame.fill_null(0).to_numpy() for frame in (with_foldwise(events), with_polars(events)))
    np.testing.assert_allclose(ours[::100], theirs[::100], rtol=1e-6, atol=1e-6)
    del ours, theirs
    ours, theirs = seconds(lambda: with_foldwise(events), budget=2), seconds(lambda: with_polars(events), budget=2)
    return f"{entities:,}", "shuffled" if shuffled else "by time", spelt(theirs), spelt(ours), ratio(theirs, ours)


def by_length(events, span):
    on_time = seconds(lambda: with_foldwise(events, [span]))
    return span, spelt(on_time), spelt(seconds(lambda: with_foldwise(events, [span], known_at="recorded")))


def serving(entities):
    events = purchases(entities)
    live = fw.Table(events, time="time").live()
    served = fw.bind(recipe(events).fit(events), {"orders": live})
    latest = events.tail(2_000).with_columns(pl.col("time") + pl.duration(days=1)).to_dicts()
    rows = itertools.cycle(latest)
    scoring = seconds(lambda: served.transform_one(next(rows)), calls=len(latest))
    appending = seconds(lambda: live.append(next(rows)), budget=1e-9, calls=len(latest))
    return f"{entities:,}", spelt(scoring), spelt(appending)


def main():
    print(f"Count, sum, mean and maximum over 7, 30 and 90 days at each of {EVENTS:,} events.\n")
    races = (race(entities, shuffled) for shuffled in (False, True) for entities in (1_000, 100_000))
    markdown(["Entities", "Order", "Polars", "foldwise", "Speed-up"], races)
    print("The same four statistics over one span, with 1,000 entities. Late events are recorded up to 3 days late.\n")
    lateness = np.random.default_rng(1).integers(3 * YEAR // 365, size=EVENTS).astype("timedelta64[us]")
    events = purchases(1_000).with_columns(recorded=pl.col("time") + pl.Series(lateness))
    markdown(["Span", "On time", "Late events"], (by_length(events, span) for span in ("1d", "30d", "300d", "all")))
    print("The twelve features for one row, from a live table of the same events.\n")
    markdown(["Entities", "transform_one", "append"], map(serving, (1_000, 100_000)))


if __name__ == "__main__":
    main()
