import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race
from benchmarks.races.text import messages


def weather(rows):
    return resampled("rain_australia", rows).select(pl.col(pl.Float64).fill_null(0), pl.col("RainTomorrow") == "Yes")


def labelled_messages(rows):
    return messages(rows).with_columns(resampled("sms_spam", rows)["label"] == "spam")


def redundant_in_pandas(X, y):
    varying = X.loc[:, X.min() < X.max()]
    return varying.loc[:, ~(np.triu(np.abs(np.corrcoef(varying.to_numpy().T)), 1) >= 0.95).any(axis=0)]


best_words = make_pipeline(make_column_transformer((TfidfVectorizer(max_features=10_000), "text")), SelectKBest(k=100))

RACES = [
    Race("SelectBest", weather, [fw.SelectBest(k=5)], {"scikit-learn": SelectKBest(k=5)}, "RainTomorrow"),
    Race(
        "SelectBest of Tfidf",
        labelled_messages,
        [fw.Tfidf("text"), fw.SelectBest(k=100)],
        {"scikit-learn": best_words},
        "label",
        "sparse",
        most_rows=50_000,
    ),
    Race(
        "DropRedundant",
        weather,
        [fw.DropRedundant(max_correlation=0.95)],
        {"pandas": Native("pandas", redundant_in_pandas)},
        "RainTomorrow",
    ),
]
