"""The whole models of the conformance suite: every kind of estimator, and those that `foldwise fit` writes."""

import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, tree
from typer.testing import CliRunner
from xgboost import XGBClassifier, XGBRegressor

import foldwise as fw
from foldwise.cli.app import app
from tests.conformance.cases.history import ON_TIME
from tests.conformance.suite import TARGETS, new_rows, table

COLUMNS = fw.Keep(["amount", "signed", "count", "flag", "colour", "size", "shop"])
FILLED = [COLUMNS, fw.Impute(), fw.TargetEncode("shop"), fw.Scale(fw.numeric()), fw.OneHot()]
WITH_NULLS = [COLUMNS, fw.TargetEncode("shop"), fw.OneHot()]
WITH_CATEGORIES = [COLUMNS, fw.Codes(fw.categorical())]
WITH_HISTORY = [fw.Keep(["shop", "amount"]), fw.Window("events", by="shop", over="30d"), fw.Drop("shop")]
WITH_SCORE = [COLUMNS, fw.AdditiveScore(["amount", "colour"], [fw.Impute(), fw.OneHot()]), fw.Codes(fw.categorical())]
BRANCHES = [fw.Branches({"filled": FILLED, "coded": WITH_CATEGORIES})]

BLEND = fw.Blend([("filled", "linear", 0.6), ("coded", "trees", 0.4)])
SCORECARD = fw.ScorecardEstimator(special=[0], edges={"count": [2, 5], "signed": [0]})
FOREST = {"n_estimators": 4, "random_state": 0}
LIGHTGBM = {"n_estimators": 6, "min_child_samples": 4, "min_data_per_group": 4, "verbose": -1}
XGBOOST = {"n_estimators": 6, "max_depth": 3}
CATBOOST = {"iterations": 6, "depth": 3, "verbose": False, "allow_writing_files": False}
MARKER = -999


@dataclass(frozen=True)
class ModelCase:
    fit: Callable  # gives the fitted model
    compiled: bool = True  # False where the estimator stays opaque, and so runs only in Python


def in_python(steps, estimator, target, *, roles=None, compiled=True, **options):
    def fit():
        recipe = fw.Recipe(steps, id="id", **(roles or {}))
        return fw.Model.of(recipe, estimator, **options).fit(table(seed=1).drop(set(TARGETS) - {target}), target)

    return ModelCase(functools.cache(fit), compiled)


def by_command(target, *options):
    def fit():
        rows = table(seed=1, rows=300).select("id", "amount", "count", "flag", "colour", "size", "shop", target)
        with tempfile.TemporaryDirectory() as folder:
            rows.with_columns(pl.col("amount").fill_null(MARKER)).write_csv(data := Path(folder, "rows.csv"))
            flags = ["--target", target, "--id", "id", f"--missing={MARKER}", "--keep-leak", "amount", "--folds", "2"]
            result = CliRunner().invoke(app, ["fit", str(data), *flags, *options, "--out", f"{folder}/run"])
            assert result.exit_code == 0, result.output
            return fw.load(f"{folder}/run")

    return ModelCase(functools.cache(fit))


def untidy_rows():
    """New rows, a few with a marker for a missing number, or with labels in another case and between spaces."""
    position = pl.int_range(pl.len())
    return new_rows().with_columns(
        amount=pl.when(position % 5 == 0).then(MARKER).otherwise("amount"),
        size=pl.when(position % 3 == 0).then(" " + pl.col("size").str.to_titlecase()).otherwise("size"),
        shop=pl.when(position % 4 == 0).then(pl.col("shop").str.to_uppercase() + " ").otherwise("shop"),
    )


MODELS = {
    "ridge on a logged target": in_python(FILLED, "linear", "weight", target_transform="log"),
    "logistic with a threshold": in_python(FILLED, "linear", "binary", positive="no", threshold=0.3),
    "softmax": in_python(FILLED, "linear", "multiclass"),
    "poisson": in_python(FILLED, linear_model.PoissonRegressor(), "weight"),
    "tweedie with an exposure and intervals": in_python(
        FILLED, "linear", "count", roles={"objective": "tweedie", "exposure": "weight"}, interval=0.8
    ),
    "quantile trees in units of a scale": in_python(
        [fw.Keep(["amount", "weight"])],
        "trees",
        "regression",
        roles={"objective": "quantile:0.8"},
        scale="weight",
        interval=0.5,
    ),
    "the mean of a logged target": in_python(FILLED, "linear", "weight", target_transform="log1p", estimate_mean=True),
    "recalibrated trees": in_python(
        WITH_NULLS, tree.DecisionTreeClassifier(max_depth=6, random_state=0), "multiclass", recalibrate=True
    ),
    "default trees": in_python(WITH_CATEGORIES, "trees", "binary"),
    "default trees of many classes": in_python(WITH_CATEGORIES, "trees", "multiclass"),
    "default trees with a head start": in_python(WITH_SCORE, "trees", "multiclass"),
    "default trees on history": in_python(WITH_HISTORY, "trees", "regression", roles=ON_TIME),
    "blend": in_python(BRANCHES, BLEND, "binary"),
    "blend of many classes": in_python(BRANCHES, BLEND, "multiclass"),
    "scorecard": in_python([COLUMNS, fw.Characteristics()], SCORECARD, "binary", positive="no"),
    "rating table": in_python([COLUMNS, fw.Characteristics()], SCORECARD, "weight", roles={"objective": "gamma"}),
    "one tree": in_python(WITH_NULLS, tree.DecisionTreeRegressor(max_depth=6, random_state=0), "regression"),
    "forest": in_python(WITH_NULLS, ensemble.RandomForestClassifier(min_samples_leaf=3, **FOREST), "multiclass"),
    "gradient boosting": in_python(FILLED, ensemble.GradientBoostingClassifier(**FOREST), "binary"),
    "lightgbm": in_python(WITH_CATEGORIES, LGBMClassifier(**LIGHTGBM), "multiclass"),
    "lightgbm with a log link": in_python(WITH_NULLS, LGBMRegressor(objective="poisson", **LIGHTGBM), "weight"),
    "xgboost": in_python(WITH_CATEGORIES, XGBClassifier(**XGBOOST), "binary"),
    "xgboost regression": in_python(WITH_NULLS, XGBRegressor(**XGBOOST), "regression"),
    "catboost": in_python(WITH_NULLS, CatBoostClassifier(**CATBOOST), "multiclass"),
    "catboost regression": in_python(WITH_NULLS, CatBoostRegressor(**CATBOOST), "regression"),
    "neighbours": in_python(FILLED, neighbors.KNeighborsClassifier(), "binary", compiled=False),
    "command, linear": by_command("binary", "--quick", "--model", "linear", "--threshold", "top:30%"),
    "command, trees": by_command("multiclass", "--quick", "--model", "trees"),
    "command, by default": by_command("regression"),
}
