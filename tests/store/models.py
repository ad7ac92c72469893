"""A table and a recipe that between them use every kind of value that a saved file holds."""

from datetime import date

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import foldwise as fw
from tests.tables import ROOT

LOANS = pl.read_csv(ROOT / "examples" / "loans.csv", try_parse_dates=True)
TRAIN, Y, NEW = LOANS.head(300).drop("defaulted"), LOANS["defaulted"].head(300), LOANS.tail(20).drop("defaulted")


def loan_recipe(**options):
    steps = [
        fw.Derive(
            ratio=(fw.col("debt") / fw.col("income")).clip(0, float("inf")),
            tenure=fw.col("applied_on").days_since(fw.col("customer_since")).log1p(),
            recent=fw.when(fw.col("customer_since") > date(2020, 1, 1)).then(1).otherwise(0),
            secured=fw.col("purpose").is_in(["car", "home improvement"]),
        ),
        fw.Drop(fw.temporal()),
        fw.Bin("amount", edges=[5_000, 20_000]),
        fw.Impute(fw.numeric(), strategy="median"),
        fw.Scale(fw.numeric() - "secured"),
        fw.TargetEncode("branch"),
        fw.OneHot(fw.categorical(), drop={"purpose": "car"}),
    ]
    return fw.Recipe(steps, id="application_id", **options)


def linear_model():
    return make_pipeline(loan_recipe(output="sparse"), LogisticRegression()).fit(TRAIN, Y)


def boosted_model():
    recipe = fw.Recipe([fw.Keep(["debt", "income", "purpose", "housing"])])
    trees = HistGradientBoostingClassifier(max_iter=4, categorical_features=["purpose", "housing"], random_state=0)
    return make_pipeline(recipe, trees).fit(TRAIN, Y)


def discovered_model():
    return fw.Model.of(fw.discover("trees", id="application_id"), threshold=0.3).fit(TRAIN, Y)
