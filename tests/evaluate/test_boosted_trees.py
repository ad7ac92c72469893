import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import foldwise as fw
from foldwise.errors import FoldwiseError
from foldwise.models.boosting.booster import Booster
from foldwise.models.boosting.estimators import in_a_hurry
from foldwise.program.objectives import SquaredError

SHARED = {"max_iter": 8, "max_leaf_nodes": 6, "max_features": 1.0, "l2_regularization": 2.0, "learning_rate": 0.3}


def coarse_rows(seed, rows=400):
    """Features with so few values that both libraries give each its own bin."""
    random = np.random.default_rng(seed)
    X = random.integers(12, size=(rows, 4)).astype(float)
    signal = X[:, 0] / 4 - (X[:, 1] > 5) * X[:, 2] / 6 + random.normal(size=rows)
    X[random.random(rows) < 0.15, 0] = np.nan
    return X, signal, random.uniform(0.5, 1.5, rows)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), weighted=st.booleans())
def test_without_sampling_the_trees_are_those_of_scikit_learn(seed, weighted):
    X, y, weights = coarse_rows(seed)
    weights = weights / weights.mean() if weighted else None
    ours = fw.BoostedTreesRegressor(subsample=1.0, **SHARED).fit(X, y, weights)
    theirs = HistGradientBoostingRegressor(**SHARED).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("cuts", [[0.5], [0, 1.5]])
def test_so_are_those_of_a_classifier(cuts):
    X, signal, _ = coarse_rows(1)
    y = np.array(["low", "mid", "high"])[np.digitize(signal, cuts)]
    ours, theirs = fw.BoostedTreesClassifier(subsample=1.0, **SHARED), HistGradientBoostingClassifier(**SHARED)
    np.testing.assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-5)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), levels=st.sampled_from([2, 9, 400]), random_thresholds=st.booleans())
def test_the_program_scores_rows_as_training_did(seed, levels, random_thresholds):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.zipf(1.3, 3000) % levels, random.normal(size=3000), np.ones(3000)])
    y = random.normal(size=levels)[X[:, 0].astype(int)] + X[:, 1]
    is_null = random.random(X.shape) < 0.1
    X[is_null], y = np.nan, y + 2 * is_null[:, 2]
    trees = fw.BoostedTreesRegressor(random_thresholds=random_thresholds, min_samples_leaf=3, max_features=0.7)
    booster = Booster(trees, SquaredError(), X, y[:, None], None, [0], [0, 0, 0])
    booster.start(rows := np.arange(2000))
    booster.add(rows, 10)
    vars(trees).update(ensemble_=booster.ensemble(), link_="identity", n_features_in_=3, categories_={}, head_start_=())
    np.testing.assert_allclose(trees.predict(X), booster._scores[:, 0], atol=1e-12)


@pytest.mark.parametrize("objective", ["squared", "poisson", "quantile:0.8"])
def test_a_monotone_constraint_holds_against_the_data(objective):
    random = np.random.default_rng(0)
    x, z = random.uniform(size=(2, 600))
    rows = pl.DataFrame({"x": x, "z": z, "y": random.poisson(5 + 8 * x + 3 * np.sin(20 * x) + 4 * z)})
    model = fw.Model.of(fw.Recipe([], objective=objective), "trees", monotone={"x": 1}).fit(rows, "y")
    grid = pl.DataFrame({"x": np.tile(np.linspace(0, 1, 100), 5), "z": np.linspace(0, 1, 5).repeat(100)})
    predicted = model.predict(grid).reshape(5, 100)
    assert (np.diff(predicted) >= -1e-12).all()
    assert (predicted[:, -1] - predicted[:, 0] > 3).all()


def test_a_quantile_has_its_share_of_new_rows_below_it():
    x, noise = np.random.default_rng(0).uniform(size=(2, 4000))
    X, y = x[:, None], 100 * x * (1 + noise)
    trees = fw.BoostedTreesRegressor(objective="quantile:0.9", early_stopping=True, max_leaf_nodes=8, max_iter=300)
    assert np.mean(y[2000:] <= trees.fit(X[:2000], y[:2000]).predict(X[2000:])) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("objective", ["squared", "absolute", "gamma", "tweedie"])
def test_the_unit_of_the_target_does_not_matter(objective):
    X, signal, _ = coarse_rows(2)
    trees = fw.BoostedTreesRegressor(objective=objective, max_iter=10)
    small, large = (trees.fit(X, np.exp(signal) * unit).predict(X) / unit for unit in (2.0**-20, 2.0**20))
    np.testing.assert_allclose(small, large, rtol=1e-6)


def test_trees_stop_soon_on_noise_and_when_out_of_time():
    X, y, _ = coarse_rows(3, rows=2500)
    trees = fw.BoostedTreesRegressor(early_stopping=True, max_iter=1000)
    assert trees.fit(X, np.random.default_rng(0).permutation(y)).n_iter_ < 15 < trees.fit(X, y).n_iter_
    with in_a_hurry(-1):
        assert trees.fit(X, y).n_iter_ == 6


def test_a_frame_of_text_is_read_by_label():
    rows = pl.DataFrame({"colour": ["red", "blue", None, "green"] * 30})
    trees = fw.BoostedTreesRegressor(learning_rate=0.5).fit(rows, [1, 2, 3, 4] * 30)
    new = pl.DataFrame({"colour": ["green", "red", None, "pink"]}).to_pandas().astype("category")
    np.testing.assert_allclose(trees.predict(new), [4, 1, 3, 3], atol=0.01)


@pytest.mark.parametrize("setting", [{"max_leaf_nodes": 1}, {"max_bins": 256}, {"subsample": 0}, {"max_iter": 0}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(FoldwiseError, match=next(iter(setting))):
        fw.BoostedTreesRegressor(**setting).fit([[1], [2]], [1, 2])


def additive_rows(seed, rows=600):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    return pl.DataFrame(X, schema=list("abcdef")), X.sum(axis=1), random


def with_head_start(share, trees, X, y, log=False, **options):
    recipe = fw.Recipe([fw.AdditiveScore(log=log)])
    return fw.Model.of(recipe, trees.set_params(head_start=share, learning_rate=1e-9, max_iter=1), **options).fit(X, y)


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_head_start_is_the_additive_score_whichever_class_is_positive(positive):
    X, total, random = additive_rows(0)
    y = np.where(total + random.logistic(size=len(X)) > 0, "yes", "no")
    model = with_head_start(1, fw.BoostedTreesClassifier(), X, y, positive=positive)
    expected = LogisticRegression().fit(X, y).decision_function(X)
    found = logit(model.predict_proba(X)[:, 1])
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=0.02)


@pytest.mark.parametrize("labels", [["b", "c", "a"], [10, 2, 33]])
def test_each_class_starts_from_its_own_score(labels):
    X, _, random = additive_rows(1)
    y = np.array(labels)[(2 * X.to_numpy()[:, :3] + random.gumbel(size=(len(X), 3))).argmax(axis=1)]
    model = with_head_start(1, fw.BoostedTreesClassifier(), X, y)
    assert np.mean(model.predict(X) == LogisticRegression().fit(X, y).predict(X)) > 0.95


def test_trees_with_a_log_link_start_from_the_score_of_the_logarithm_or_from_none():
    X, total, _ = additive_rows(2)
    y, trees = np.exp(8 + total / 2), fw.BoostedTreesRegressor(objective="poisson")
    predicted = with_head_start(0.5, trees, X, y, log=True).predict(X)
    assert np.polyfit(total, np.log(predicted), 1)[0] == pytest.approx(0.25, abs=0.01)
    assert with_head_start(0.5, trees, X, y).estimator.head_start_ == ()


def test_a_score_that_a_later_step_has_changed_gives_no_head_start():
    X, total, _ = additive_rows(3)
    model = fw.Model.of(fw.Recipe([fw.AdditiveScore(), fw.Scale()]), "trees").fit(X, 100 * total)
    assert model.estimator.head_start_ == ()
