"""Arguments that a user of scikit-learn would try: each works, or is refused with the reason."""

import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import foldwise as fw

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=80)
ROWS = pl.DataFrame({"number": np.arange(80), "size": X, "y": np.where(X + RANDOM.normal(size=80) > 0, "yes", "no")})


def recipe():
    return fw.Recipe([fw.Keep(["size"])])


@pytest.fixture(scope="module")
def model():
    return fw.Model.of(recipe(), LogisticRegression()).fit(ROWS, "y")


def test_a_fitted_recipe_does_not_make_a_fitted_model():
    fitted = recipe().fit(ROWS, "y")
    with pytest.raises(NotFittedError):
        fw.Model.of(fitted).predict(ROWS)
    assert fw.importance(fitted, ROWS, "y", repeats=1, groups={"all": "size"})["all"] > 0.1


def test_given_splits_are_positions_in_the_table_even_if_some_rows_have_no_label():
    rows = ROWS.with_columns(y=pl.when(pl.col("number") >= 20).then("y"))
    splits = [(train + 20, test + 20) for train, test in KFold(3).split(X[20:])]
    given, made = (fw.compare([(recipe(), LogisticRegression())], rows, "y", cv=cv) for cv in (splits, KFold(3)))
    assert given.best.score == made.best.score


def test_a_splitter_says_that_it_ignores_groups():
    with pytest.warns(UserWarning, match="ignores groups="):
        fw.splitter(recipe()).split(ROWS, groups=np.arange(80) // 2)


def test_a_holdout_takes_one_column_and_a_condition_in_sql():
    short = fw.Holdout(ROWS, "y", by="number", where="size > 0")
    assert short.X.equals(fw.Holdout(ROWS, "y", by=["number"], where=pl.col("size") > 0).X)


def test_booleans_are_weights_of_0_and_1():
    masked = fw.Model.of(recipe(), LogisticRegression()).fit(ROWS, "y", sample_weight=np.arange(80) < 50)
    first = fw.Model.of(recipe(), LogisticRegression()).fit(ROWS[:50], "y")
    np.testing.assert_allclose(masked.predict_proba(ROWS), first.predict_proba(ROWS))


def test_later_labels_are_found_by_name_and_may_be_categorical(model):
    assert model.score(ROWS) == model.score(ROWS, "y")
    untidy = ROWS.with_columns(pl.col("y").str.to_uppercase().cast(pl.Categorical))
    assert fw.score(model, untidy).score == fw.score(model, ROWS).score


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda _: fw.fit(ROWS, "y", model=LogisticRegression()), "model= is one of .* recipe=fw.Model.of"),
        (lambda _: fw.fit(ROWS, "y", model="forest"), "model= is one of 'linear'"),
        (lambda _: fw.fit(ROWS, "y", where=pl.col("size") > 0), "where= is SQL"),
        (lambda _: fw.Model.of(recipe(), threshold=50).fit(ROWS, "y"), "from 0 to 1"),
        (lambda _: fw.Model.of(recipe(), "trees", monotone=["size"]).fit(ROWS, "y"), "each column its direction"),
        (lambda model: fw.check(model.recipe, ROWS), "record of the training columns"),
        (lambda model: model.predict("rows.csv"), "fw.read"),
        (lambda model: model.predict({"size": 1.0}), "predict_one"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(model, call, reason):
    with pytest.raises(fw.FoldwiseError, match=reason):
        call(model)
