"""A recipe is a scikit-learn transformer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import foldwise as fw

UNSUPERVISED = fw.Recipe([fw.Impute(), fw.Scale()])
SUPERVISED = fw.Recipe([fw.Bin(), fw.TargetEncode(fw.everything())])
_OUT_OF_FOLD = "fit_transform is out of fold, so by design it differs from fit and then transform"


def expected_failures(recipe):
    if isinstance(recipe.steps[-1], fw.TargetEncode):
        return dict.fromkeys(["check_transformer_general", "check_transformer_data_not_an_array"], _OUT_OF_FOLD)
    return {}


@parametrize_with_checks([UNSUPERVISED, SUPERVISED], expected_failed_checks=expected_failures, xfail_strict=True)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_no_tag_skips_the_checks():
    assert len(list(estimator_checks_generator(UNSUPERVISED))) > 40


@pytest.fixture
def shops():
    random = np.random.default_rng(0)
    shop = random.integers(40, size=400)
    X = pd.DataFrame({"shop": [f"s{number}" for number in shop], "size": random.normal(size=400)})
    return X, shop + random.normal(size=400)


def test_grid_search_reaches_step_options(shops):
    recipe = fw.Recipe([fw.Scale("size"), fw.TargetEncode(name="means"), fw.Scale("size", method="robust")])
    grid = {"recipe__means__smoothing": [1e6, 0.1], "recipe__scale-2__method": ["minmax"]}
    search = GridSearchCV(make_pipeline(recipe, Ridge()), grid).fit(*shops)
    assert search.best_params_["recipe__means__smoothing"] == 0.1
    assert search.best_estimator_[0].steps[2].method == "minmax"
    assert recipe.steps[2].method == "robust"


def test_a_step_can_be_swapped_and_a_wrong_name_is_corrected():
    recipe = clone(SUPERVISED).set_params(targetencode=fw.OneHot(), targetencode__unknown="ignore")
    assert repr(recipe.steps[1]) == "OneHot(fw.categorical(), unknown='ignore')"
    with pytest.raises(ValueError, match="Did you mean 'bins'"):
        recipe.set_params(bin__bin=3)


def test_set_output():
    X = np.eye(2)
    assert clone(UNSUPERVISED).set_output(transform="pandas").fit_transform(X).columns.tolist() == ["x0", "x1"]
    with config_context(transform_output="polars"):
        assert isinstance(clone(UNSUPERVISED).fit_transform(X), pl.DataFrame)


def test_the_notebook_diagram_shows_steps_as_text():
    page = make_pipeline(fw.Recipe([fw.Scale("<b>x</b>", name="<i>")]), Ridge())._repr_html_()
    assert "Scale(" in page
    assert "<b>x" not in page
    assert "<i>" not in page
