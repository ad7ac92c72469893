import numpy as np
import pytest
from sklearn import ensemble, linear_model

from foldwise.recipe.estimators import row_predictor


def rows(count, seed, with_gaps):
    random = np.random.default_rng(seed)
    X = np.column_stack(
        [random.normal(size=count), random.integers(0, 40 + seed, count) * 3, random.normal(size=count)]
    )
    y = np.exp(X[:, 0] + (X[:, 1] % 7 < 3) + random.normal(size=count) / 4)
    return np.where(with_gaps & (random.random(X.shape) < 0.1), np.nan, X), y


@pytest.mark.parametrize(
    ("estimator", "edges"),
    [
        (linear_model.Ridge(), None),
        (linear_model.LogisticRegression(max_iter=1_000), [1.5]),
        (linear_model.LogisticRegression(max_iter=1_000), [1, 3]),
        (ensemble.HistGradientBoostingRegressor(max_iter=10, loss="poisson"), None),
        (ensemble.HistGradientBoostingClassifier(max_iter=10, categorical_features=[1]), [1.5]),
        (ensemble.HistGradientBoostingClassifier(max_iter=10, categorical_features=[1]), [1, 3]),
    ],
)
def test_one_row_agrees_with_scikit_learn(estimator, edges):
    with_gaps = hasattr(estimator, "max_bins")
    (X, y), (new, _) = rows(1_000, 0, with_gaps), rows(200, 5, with_gaps)
    estimator.fit(X, y if edges is None else np.digitize(y, edges))
    expected = estimator.predict(new) if edges is None else estimator.predict_proba(new)
    np.testing.assert_allclose(list(map(row_predictor(estimator), new)), expected, rtol=1e-9, atol=1e-12)


def test_other_estimators_have_no_fast_form():
    assert row_predictor(ensemble.RandomForestRegressor(2).fit(*rows(20, 0, False))) is None
