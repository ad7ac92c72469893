"""The fixed part of the feature-quality benchmark: the tables, the split and the two models."""

import json
import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.harness import DATA

TUNING_TABLES = [
    "adult",
    "amazon_access",
    "ames_housing",
    "bank_marketing",
    "bike_sharing",
    "california_housing",
    "diabetes_readmission",
    "diamonds",
    "employee_salaries",
    "king_county_houses",
    "rain_australia",
    "telco_churn",
]
HELD_OUT_TABLES = [
    "flights",
    "hotel_bookings",
    "midwest_survey",
    "open_payments",
    "sms_spam",
    "titanic3",
    "videogame_sales",
]
CODES_AS_TEXT = {"amazon_access", "king_county_houses"}
MAX_ROWS = 12_000
PENALTIES = [1000, 100, 10, 1, 0.1]
MAX_TREES = 5000

Matrix = np.ndarray | sparse.csr_matrix | pd.DataFrame


@dataclass(frozen=True)
class Split:
    """Two thirds of a shuffled table to build and train on, and the rest to score."""

    table: str
    task: str
    seed: int
    train: pd.DataFrame
    test: pd.DataFrame
    train_target: np.ndarray
    test_target: np.ndarray


def split_table(table: str, seed: int) -> Split:
    facts = json.loads((DATA / "datasets.json").read_text())[table]
    frame = pd.read_parquet(DATA / facts["file"]).dropna(subset=facts["target"])
    frame = frame.sample(frac=1, random_state=seed).head(MAX_ROWS)
    labels = frame.pop(facts["target"])
    entity = facts["entity"]
    numeric_ids = [entity] if entity and pd.api.types.is_integer_dtype(frame[entity]) else []
    frame = frame.drop(columns=[*facts["leaks"], *facts["drop"], *numeric_ids])
    if table in CODES_AS_TEXT:
        frame = frame.astype(dict.fromkeys(facts["category_codes"], "str"))
    for name in frame.select_dtypes("object", exclude="str"):  # pandas reads Parquet dates as Python objects
        frame[name] = pd.to_datetime(frame[name])
    return split_rows(table, facts["task"], seed, frame, labels)


def split_rows(table: str, task: str, seed: int, frame: pd.DataFrame, labels: pd.Series) -> Split:
    target = labels.to_numpy(float) if task == "regression" else pd.factorize(labels, sort=True)[0]
    cut = len(frame) * 2 // 3
    train, test = frame[:cut].reset_index(drop=True), frame[cut:].reset_index(drop=True)
    return Split(table, task, seed, train, test, target[:cut], target[cut:])


def linear_error(split: Split, train: Matrix, test: Matrix) -> float:
    """Choose the penalty on the last fifth of the training rows, refit on them all, and score the test rows."""
    train, test = _for_solver(train), _for_solver(test)
    target, cut = split.train_target, _choosing_rows_start(split)
    logistic = LogisticRegression(solver="newton-cg", max_iter=200, tol=1e-5, warm_start=True)

    def error(penalty: float, rows: slice, features: Matrix, truth: np.ndarray) -> float:
        if split.task == "regression":
            ridge = Ridge(penalty, tol=1e-7).fit(train[rows], target[rows])
            return error_of(split, truth, ridge.predict(features))
        logistic.set_params(C=1 / penalty).fit(train[rows], target[rows])
        return error_of(split, truth, logistic.predict_proba(features))

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        best = min(PENALTIES, key=lambda penalty: error(penalty, slice(cut), train[cut:], target[cut:]))
        return error(best, slice(None), test, split.test_target)


def trees_error(split: Split, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Train LightGBM, stopping early on the last fifth of the training rows, and score the test rows."""
    train, test = (frame.set_axis(range(frame.shape[1]), axis=1) for frame in (train, test))
    target, cut = split.train_target, _choosing_rows_start(split)
    kind = lightgbm.LGBMRegressor if split.task == "regression" else lightgbm.LGBMClassifier
    model = kind(
        n_estimators=MAX_TREES,
        learning_rate=0.05,
        colsample_bytree=0.5,
        max_bin=127,
        random_state=split.seed,
        n_jobs=1,
        verbose=-1,
    )
    stop = lightgbm.early_stopping(30, verbose=False)
    model.fit(train[:cut], target[:cut], eval_X=train[cut:], eval_y=target[cut:], callbacks=[stop])
    predict = model.predict if split.task == "regression" else model.predict_proba
    return error_of(split, split.test_target, predict(test))


def _choosing_rows_start(split: Split) -> int:
    return len(split.train) * 4 // 5


def _for_solver(features: Matrix) -> Matrix:
    return features if sparse.issparse(features) else np.asarray(features, dtype=float)


def error_of(split: Split, truth: np.ndarray, predicted: np.ndarray) -> float:
    if split.task == "regression":
        return root_mean_squared_error(truth, predicted)
    return log_loss(truth, predicted, labels=range(predicted.shape[1]))


def summary_rows(gains: pd.DataFrame) -> list[list[str]]:
    """A report's rows for the mean, the median and the worst of the tables' gains."""
    summaries = {"mean": gains.mean(), "median": gains.median(), "worst": gains.min()}
    return [[f"**{name}**", *map("{:.1f}".format, row)] for name, row in summaries.items()]


def report_by_use(results, report):
    """Reports the tables used in tuning, and then those kept out of it."""
    for title, names in {"Tables used in tuning": TUNING_TABLES, "Tables kept out of tuning": HELD_OUT_TABLES}.items():
        if (chosen := results["table"].isin(names)).any():
            print(f"### {title}\n")
            report(results[chosen])
