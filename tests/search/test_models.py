"""The search's own regressions, against scikit-learn."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings, strategies as st
from sklearn import linear_model
from sklearn.metrics import log_loss

import foldwise as fw
from foldwise.program import objectives
from foldwise.program.gram import weighted_gram
from foldwise.search.cholesky import Border, Cholesky
from foldwise.search.labelled import LabelledSample
from foldwise.search.lines import StraightLines
from foldwise.search.pruning import redundant_blocks
from foldwise.search.ridge import Block, IncrementalRidge
from foldwise.steps.additive.score import fit_views


def labelled(y, objective=None):
    rows = np.arange(len(y))
    parts = [slice(len(y) * n // 3, len(y) * (n + 1) // 3) for n in range(3)]
    trains, objective = np.vstack([1 - np.eye(3), np.ones(3)]), objective or objectives.SquaredError()
    return LabelledSample(
        "regression", objective, rows, y[:, None], np.ones(len(y)), rows * 3 // len(y), parts, trains, rows
    )


def test_a_block_that_a_later_one_explains_is_redundant():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    model = IncrementalRidge(labelled(X[:, 1] + X[:, 2] + random.normal(0, 0.3, 600)), sp.csr_matrix(X[:, :1]))
    for block in (X[:, 1:2] + random.normal(size=(600, 1)), X[:, 2:], X[:, 1:2]):
        model.accept(model.trial(Block(sp.csr_matrix(block))))
    assert redundant_blocks(model, [slice(2, 3), slice(3, 4), slice(4, 5)], 3) == [0]


@pytest.mark.parametrize(
    ("objective", "peer"),
    [
        (objectives.Poisson(), linear_model.PoissonRegressor(alpha=0)),
        (objectives.Gamma(), linear_model.GammaRegressor(alpha=0)),
        (objectives.Tweedie(1.5), linear_model.TweedieRegressor(power=1.5, alpha=0)),
        (objectives.AbsoluteError(), linear_model.QuantileRegressor(alpha=0)),
        (objectives.QuantileLoss(0.8), linear_model.QuantileRegressor(quantile=0.8, alpha=0)),
    ],
)
def test_every_objective_is_fitted_as_scikit_learn_fits_it(objective, peer):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 2))
    y = random.gamma(2, np.exp(X @ [0.5, -0.3]) / 2)
    rows, design = labelled(y, objective), sp.csr_matrix(X)

    def loss(scores):
        return objective.loss(rows.y, scores.reshape(-1, 1)).mean()

    best = loss(objective.link.forward(peer.fit(X, y).predict(X)))
    coefficients = fit_views(design, rows.y, np.ones((600, 1)), objective, 0.01)[:, 0, 0]
    assert loss(X @ coefficients[:2] + coefficients[2]) < 1.01 * best
    model = IncrementalRidge(rows, design[:, :1])
    model.accept(model.trial(Block(design[:, 1:])))
    model.relinearise()
    assert loss(model.scores) < 1.05 * best
    lines = StraightLines({"a": X[:, 0], "b": X[:, 1]}, rows)
    assert lines.residuals.trend(X[:, 0]) < 2 < rows.residuals(rows.baseline).trend(X[:, 0])


def test_a_trial_equals_refitting_every_fold():
    random = np.random.default_rng(0)
    X, fold = random.normal(size=(300, 7)), np.arange(300) // 100
    y = X @ random.normal(size=7) + random.normal(size=300)
    model = IncrementalRidge(labelled(y), sp.csr_matrix(X[:, :3]))
    for block in (X[:, 3:5], X[:, 5:]):
        model.accept(model.trial(Block(sp.csr_matrix(block))))
    scores, scaled = model.scores[:, 0], X / np.sqrt(model.penalties[1:])
    for number in range(3):
        expected = linear_model.Ridge().fit(scaled[fold != number], y[fold != number]).predict(scaled[fold == number])
        np.testing.assert_allclose(scores[fold == number], expected, atol=1e-4)


def sample(classes):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"x": random.normal(size=500), "kind": random.choice(list("abcde"), 500)})
    signal = X["x"].to_numpy() + (X["kind"] == "a").to_numpy() + random.normal(size=500)
    return X, signal + 1e6 if classes is None else np.digitize(signal, [0, 1][: classes - 1]).astype(str)


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_the_score_equals_scikit_learns(classes):
    X, y = sample(classes)
    steps = [fw.OneHot("kind", unknown="ignore")]
    scores = fw.Recipe([fw.AdditiveScore(steps=steps, penalty=2), fw.Keep(fw.starts_with("score"))], output="numpy")
    design = fw.Recipe(steps, output="numpy").fit_transform(X)
    if classes is None:
        expected = linear_model.Ridge(2).fit(design, y).predict(design)
    else:
        expected = linear_model.LogisticRegression(C=0.5, tol=1e-9).fit(design, y).decision_function(design)
    np.testing.assert_allclose(scores.fit(X, y).transform(X).squeeze(), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("classes", [None, 2])
def test_a_rows_own_label_never_moves_its_score(classes):
    X, y = sample(classes)
    changed = y.copy()
    changed[7] = y[7] + 50 if classes is None else "10"[int(y[7])]
    recipe = fw.Recipe([fw.AdditiveScore(steps=[fw.OneHot("kind")])])
    before, after = (recipe.fit_transform(X, labels)["score"] for labels in (y, changed))
    assert before[7] == after[7]
    assert (before != after).sum() > 300


def test_with_time_later_labels_never_move_a_score():
    X, y = sample(None)
    recipe = fw.Recipe([fw.AdditiveScore(steps=[fw.OneHot("kind")])], time="at")
    timed = X.with_columns(at=np.arange(500))
    before, after = (recipe.fit_transform(timed, labels)["score"] for labels in (y, y + (np.arange(500) >= 300)))
    assert before[:301].equals(after[:301])
    assert before[-1] != after[-1]


def test_an_encoded_column_is_refused():
    with pytest.raises(fw.FoldwiseError, match="would leak"):
        fw.Recipe([fw.TargetEncode("kind"), fw.AdditiveScore()]).fit(*sample(2))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), widths=st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_a_factor_grown_by_blocks_solves_as_the_whole_matrix_does(seed, widths):
    random, ends = np.random.default_rng(seed), np.cumsum([3, *widths])
    X, weights = sp.random(700, ends[-1], 0.3, "csr", random_state=seed), random.random(700)
    gram = weighted_gram(X, weights)
    np.testing.assert_allclose(gram, X.T @ (X.toarray() * weights[:, None]))
    factor = Cholesky.of(gram[:3, :3], np.full(3, 2.0))
    for start, end in pairwise(ends):
        left = factor.forward(gram[:start, start:end])
        factor = factor.grown(Border.of(left, gram[start:end, start:end] - left.T @ left, 2.0))
    inverse, right = np.linalg.inv(gram + 2 * np.eye(len(gram))), random.normal(size=(len(gram), 2))
    np.testing.assert_allclose(factor.backward(factor.forward(right)), inverse @ right, atol=1e-12)
    np.testing.assert_allclose(factor.covariance(3), inverse[3:, 3:], atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_with_a_strong_sign_does_not_make_the_models_diverge(seed):
    random, objective = np.random.default_rng(seed), objectives.BinaryLogLoss()
    X = np.column_stack([random.random(6000) < 0.01, random.normal(size=6000)])
    y = random.random(6000) < objective.link.inverse(X @ [6.5, 0.5] - 6)
    rows = replace(labelled(y.astype(float), objective), task="binary")
    expected = linear_model.LogisticRegression(C=100).fit(X, y).predict_proba(X)[:, 1]
    assert np.abs(y - StraightLines({"a": X[:, 0], "b": X[:, 1]}, rows).residuals.values[:, 0] - expected).max() < 0.1
    assert objective.loss(rows.y, IncrementalRidge(rows, sp.csr_matrix(X)).scores).mean() < 1.1 * log_loss(y, expected)
