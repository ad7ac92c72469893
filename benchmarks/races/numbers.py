"""Steps on numbers, raced on house sales."""

import numpy as np
from polars_ds.pipeline import Blueprint
from sklearn import preprocessing
from sklearn.decomposition import PCA

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race

COLUMNS = ["price", "sqft_living", "sqft_lot", "sqft_basement", "yr_built", "lat"]
STATS = ["mean", "sum", "min", "max"]


def houses(*columns):
    return lambda rows: resampled("king_county_houses", rows, list(columns or COLUMNS))


def by_hand(work):
    return {"pandas": Native("pandas", lambda X, y: work(X))}


def polars_ds(add_step):
    return {"polars-ds": Native("polars", lambda X, y: add_step(Blueprint(X)).materialize().transform(X))}


def scikit_learn(transformer):
    return {"scikit-learn": transformer}


def clipped(X):
    bounds = X.quantile([0.01, 0.99])
    return X.clip(bounds.iloc[0], bounds.iloc[1], axis=1)


def by_zip_code(X):
    return preprocessing.OneHotEncoder().fit_transform(X[["zipcode"]]).multiply(X[["sqft_living"]].to_numpy()).tocsr()


RACES = [
    Race("Log", houses(), [fw.Log()], scikit_learn(preprocessing.FunctionTransformer(np.log1p))),
    Race("Clip", houses(), [fw.Clip()], by_hand(clipped) | polars_ds(lambda plan: plan.winsorize(COLUMNS, 0.01, 0.99))),
    Race("NonZero", houses(), [fw.NonZero(keep_original=False)], scikit_learn(preprocessing.Binarizer())),
    Race("YeoJohnson", houses(), [fw.YeoJohnson()], scikit_learn(preprocessing.PowerTransformer()), most_rows=500_000),
    Race("Quantile", houses(), [fw.Quantile()], scikit_learn(preprocessing.QuantileTransformer())),
    Race(
        "Polynomial",
        houses(),
        [fw.Polynomial()],
        scikit_learn(preprocessing.PolynomialFeatures(include_bias=False))
        | polars_ds(lambda plan: plan.polynomial_features(COLUMNS, 2, interaction_only=False)),
    ),
    Race(
        "Spline",
        houses("price", "sqft_living", "lat"),
        [fw.Spline()],
        scikit_learn(preprocessing.SplineTransformer(knots="quantile", sparse_output=True)),
        output="sparse",
    ),
    Race(
        "Interact",
        houses("sqft_living", "zipcode"),
        [fw.Interact(["sqft_living", fw.OneHot("zipcode")]), fw.Drop(["sqft_living", "zipcode"])],
        {"scikit-learn": Native("pandas", lambda X, y: by_zip_code(X))},
        output="sparse",
    ),
    Race(
        "RowStats",
        houses(),
        [fw.RowStats(COLUMNS, STATS)],
        by_hand(lambda X: X.assign(**{stat: getattr(X, stat)(axis=1) for stat in STATS})),
    ),
    Race("PCA", houses(), [fw.PCA(components=3)], scikit_learn(PCA(3))),
]
