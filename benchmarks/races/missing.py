import polars as pl
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race

MEASURED = pl.col(pl.Float64)


def by_location(rows):
    return resampled("rain_australia", rows).drop("RISK_MM").select("Location", MEASURED)


def weather(rows):
    return by_location(rows).drop("Location")


def by_group_in_pandas(X, y):
    numbers = X.drop(columns="Location")
    return numbers.fillna(numbers.groupby(X["Location"]).transform("median")).fillna(numbers.median())


def by_group_in_polars(X, y):
    return X.with_columns(MEASURED.fill_null(MEASURED.median().over("Location")).fill_null(MEASURED.median()))


RACES = [
    Race(
        "Impute by group",
        by_location,
        [fw.Impute(fw.numeric(), by="Location")],
        {"pandas": Native("pandas", by_group_in_pandas), "Polars": Native("polars", by_group_in_polars)},
    ),
    Race("KNNImpute", weather, [fw.KNNImpute(scale=False)], {"scikit-learn": KNNImputer()}, most_rows=20_000),
    Race(
        "IterativeImpute",
        weather,
        [fw.IterativeImpute()],
        {"scikit-learn": IterativeImputer(Ridge())},
        most_rows=50_000,
    ),
]
