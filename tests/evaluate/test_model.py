import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import foldwise as fw
from tests.evaluate.examples import people, split, textbook

TABLE = people()


@pytest.mark.parametrize("kind", ["linear", "trees"])
@pytest.mark.parametrize("target", ["bought", "size", "score"])
def test_batches_rows_streams_and_saved_files_agree(kind, target, tmp_path):
    X, y = split(TABLE, target)
    fitted = fw.Model.of(fw.auto(kind)).fit(X, y)
    fw.save(fitted, tmp_path / "m.fw")
    new = X.head(20).vstack(pl.DataFrame([(None, "Rome", 0.0)], X.schema, orient="row"))
    expected = fitted.predictions(new)
    for model in (fw.load(tmp_path / "m.fw"), pickle.loads(pickle.dumps(fitted))):
        assert_frame_equal(model.predictions(new.lazy()).collect(), expected)
        ones = [model.predict_one(row) for row in new.iter_rows(named=True)]
        assert ones == pytest.approx(expected["prediction"].to_list()) == model.predict(new).tolist()
    if target != "score":
        by_class = [fitted.predict_proba_one(new.row(0, named=True))[name] for name in fitted.classes_]
        assert by_class == pytest.approx(fitted.predict_proba(new)[0])
    assert fitted.score(X, y) > 0.6


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("bought", {}),
        ("bought", {"threshold": 0.2, "positive": "no"}),
        ("size", {}),
        ("age", {"target_transform": "log"}),
    ],
)
def test_sql_predicts_as_python_does(target, options):
    rows = TABLE.select(*dict.fromkeys(["age", "city", "noise", target])).with_row_index("id")
    model = fw.Model.of(textbook(id="id"), **options).fit(rows, target)
    found = duckdb.sql(model.to_sql("rows")).pl().sort("id")
    assert_frame_equal(found, model.predictions(rows), check_dtypes=False, rel_tol=1e-9)


def test_matches_a_plain_pipeline_which_loads_as_a_model(tmp_path):
    X, y = split(TABLE, "bought")
    pipeline = make_pipeline(textbook(), LogisticRegression()).fit(X, y)
    fw.save(pipeline, tmp_path / "p.fw")
    for model in (fw.load(tmp_path / "p.fw"), fw.Model.of(textbook(), LogisticRegression(), positive="no").fit(X, y)):
        np.testing.assert_allclose(model.predict_proba(X), pipeline.predict_proba(X), atol=1e-9)
        assert model.predict(X).tolist() == pipeline.predict(X).tolist()


def test_scikit_learn_can_score_it():
    X, y = split(TABLE, "bought")
    model = fw.Model.of(textbook(), LogisticRegression(), positive="no")
    assert cross_val_score(clone(model), X, y, scoring="roc_auc", cv=3).min() > 0.8


def test_one_class_against_the_rest_with_unlabelled_rows():
    X, y = split(TABLE, "size")
    model = fw.Model.of(textbook(), positive="L").fit(X, y.clone().scatter([0, 1], None))
    assert model.predictions(X).columns == ["prediction", "probability_not l", "probability_l"]
    assert model.predictions(X)["probability_l"].mean() == pytest.approx((y == "l").mean(), abs=0.01)


def test_the_target_transform_is_inverted():
    x = np.linspace(0, 3, 50)
    model = fw.Model.of(fw.Recipe(), LinearRegression(), target_transform="log").fit({"x": x}, np.exp(2 * x))
    assert model.predict_one({"x": 1.0}) == pytest.approx(np.exp(2))
    with pytest.raises(fw.FoldwiseError, match="has no log"):
        model.fit({"x": x}, x)


def test_weights_equal_repeated_rows():
    X, y = split(TABLE, "score")
    times = np.arange(X.height) % 3
    weighted = fw.Model.of(textbook(weight="w"), LinearRegression()).fit(X.with_columns(w=times), y)
    repeats = np.repeat(np.arange(X.height), times)
    repeated = fw.Model.of(textbook(), LinearRegression()).fit(X[repeats], y[repeats])
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-8)


def test_lightgbm_gets_categories_and_a_classifier_makes_numbers_classes():
    X, y = split(TABLE, "size")
    codes = y.replace_strict({"s": 10, "m": 20, "l": 30})
    model = fw.Model.of(fw.auto("trees"), LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)).fit(X, codes)
    assert model.predict_one(X.row(0, named=True)) == model.predict(X)[0]
    assert model.classes_.tolist() == [10, 20, 30]


def test_an_estimator_without_probabilities_shows_none():
    X, y = split(TABLE, "bought")
    model = fw.Model.of(textbook(), LinearSVC()).fit(X, y)
    assert model.predictions(X).columns == ["prediction"]
    for ask in (lambda: model.predict_proba(X), lambda: model.predict_proba_one(X.row(0, named=True))):
        with pytest.raises(fw.FoldwiseError, match="no probabilities"):
            ask()


def test_a_null_feature_is_named():
    model = fw.Model.of(fw.Recipe([fw.Keep("age")])).fit(*split(TABLE, "bought"))
    with pytest.raises(fw.FoldwiseError, match="'age' has missing values"):
        model.predict_one({"age": None})


CODED = pd.DataFrame({"x": np.linspace(-3, 3, 90), "code": pd.Categorical([1, 2, 10] * 30)})


def test_a_refitted_model_infers_its_task_again():
    model = fw.Model.of(fw.auto()).fit(CODED, CODED.x.to_numpy()).fit(CODED, (CODED.x > 0).astype(int))
    assert model.outcome.task == "binary"


def test_setting_the_estimator_replaces_the_default():
    model = fw.Model.of(fw.auto()).set_params(model=LogisticRegression(C=1e-6))
    assert model.fit(CODED, CODED.x > 0).estimator.C == 1e-6


def test_a_categorical_of_numbers_stays_categorical():
    model = fw.Model.of(fw.Recipe([fw.OneHot(fw.categorical())])).fit(CODED, CODED.code == 2)
    assert "code_2" in model.recipe.get_feature_names_out()
    assert (model.predict(CODED) == (CODED.code == 2)).all()


def test_a_target_given_as_a_column_of_the_table_is_not_a_feature():
    assert fw.Recipe().fit_transform(CODED, CODED["x"]).columns.tolist() == ["code"]
    assert fw.Model.of(fw.auto()).fit(CODED, CODED["x"]).columns == ["code"]
    assert fw.Holdout(CODED, CODED["x"]).y == "x"
