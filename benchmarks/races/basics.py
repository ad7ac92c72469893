"""The first steps of most recipes, on tables that no tuning used: hotel bookings, and a synthetic wide one."""

import numpy as np
import polars as pl
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race
from benchmarks.races.numbers import by_hand, polars_ds, scikit_learn

AMOUNTS = ["lead_time", "adr", "children", "agent", "stays_in_week_nights"]
LABELS = ["country", "market_segment", "meal", "reserved_room_type"]
WIDE = 1_000


def bookings(*columns):
    return lambda rows: resampled("hotel_bookings", rows, list(columns))


def wide_numbers(rows):
    values = np.random.default_rng(0).normal(size=(WIDE, rows))
    return pl.DataFrame({f"c{n}": np.where(x > 2, np.nan, x) for n, x in enumerate(values)}, nan_to_null=True)


def wide_labels(rows):
    random, levels = np.random.default_rng(0), pl.Series([f"level {n}" for n in range(8)])
    return pl.DataFrame({f"c{n}": levels.gather(random.integers(len(levels), size=rows)) for n in range(WIDE)})


def derived(column):
    nightly = column("adr") / (column("stays_in_week_nights") + 1)
    return {"nightly": nightly, "early": column("lead_time") > 90, "spend": nightly * column("lead_time") - 1}


RACES = [
    Race(
        "Derive",
        bookings("lead_time", "adr", "stays_in_week_nights"),
        [fw.Derive(derived(fw.col))],
        by_hand(lambda X: X.assign(**derived(X.get)))
        | {"Polars": Native("polars", lambda X, y: X.with_columns(**derived(pl.col)))},
    ),
    Race(
        "Impute",
        bookings(*AMOUNTS),
        [fw.Impute()],
        scikit_learn(SimpleImputer(strategy="median")) | polars_ds(lambda plan: plan.impute(AMOUNTS, method="median")),
    ),
    Race(
        "Scale",
        bookings(*AMOUNTS),
        [fw.Scale()],
        scikit_learn(preprocessing.StandardScaler()) | polars_ds(lambda plan: plan.scale(AMOUNTS)),
    ),
    Race(
        "Bin",
        bookings("lead_time", "adr"),
        [fw.Bin(output="codes")],
        scikit_learn(preprocessing.KBinsDiscretizer(encode="ordinal", subsample=None)),
    ),
    Race("OneHot", bookings(*LABELS), [fw.OneHot()], scikit_learn(preprocessing.OneHotEncoder()), output="sparse"),
    Race(
        "TargetEncode",
        bookings(*LABELS, "is_canceled"),
        [fw.TargetEncode()],
        scikit_learn(preprocessing.TargetEncoder()),
        target="is_canceled",
    ),
    Race(
        "Cyclic",
        bookings("arrival_date_week_number"),
        [fw.Cyclic(fw.numeric(), 53)],
        by_hand(lambda X: (np.sin(angle := X * (2 * np.pi / 53)), np.cos(angle))),
    ),
    Race(
        "Impute and Scale, 1,000 columns",
        wide_numbers,
        [fw.Impute(), fw.Scale()],
        scikit_learn(make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler())),
        most_rows=20_000,
    ),
    Race(
        "OneHot, 1,000 columns",
        wide_labels,
        [fw.OneHot()],
        scikit_learn(preprocessing.OneHotEncoder()),
        output="sparse",
        most_rows=10_000,
    ),
]
