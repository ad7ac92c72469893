"""The search's own regressions, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import linear_model

import foldwise as fw
from foldwise.search.problem import Problem
from foldwise.search.ridge import Ridge


def test_a_trial_equals_refitting_every_fold():
    random = np.random.default_rng(0)
    X, fold = random.normal(size=(300, 7)), np.arange(300) // 100
    y = X @ random.normal(size=7) + random.normal(size=300)
    parts, trains = [slice(n, n + 100) for n in (0, 100, 200)], np.vstack([1 - np.eye(3), np.ones(3)])
    problem = Problem(
        "regression", np.arange(300), y[:, None], np.ones(300), fold, parts, trains, np.arange(300), False
    )
    model = Ridge(problem, sp.csr_matrix(X[:, :3]))
    for block in (X[:, 3:5], X[:, 5:]):
        model.accept(model.trial(sp.csr_matrix(block)))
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
