"""Ridge regression for several penalties from one pass over sparse rows, which iterating would take many for."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import Ridge

from foldwise.models.splitter import Split
from foldwise.program.gram import weighted_gram
from foldwise.program.values import Floats, Positions

WIDEST_RIDGE_PATH = 1_500  # the work grows with its square


def fit_best_ridge(
    ridge: Ridge, X: sp.csr_matrix, y: Floats, weights: Floats | None, split: Split, penalties: Sequence[float]
) -> Ridge:
    """Fits the estimator on all the rows, with the penalty that does best on the split."""
    (train, validation), weights = split, np.ones(len(y)) if weights is None else weights
    origin = np.append(X.T @ weights, [y @ weights, 0]) / weights.sum()  # measured from here, no digits cancel
    products, held_out = _cross_products(X, y, weights, origin, train), X[validation]

    def loss(penalty: float) -> float:
        coefficients, intercept = _solve(products, origin, penalty)
        return (held_out @ coefficients + intercept - y[validation]) ** 2 @ weights[validation]

    ridge.alpha = min(penalties, key=loss)
    products += _cross_products(X, y, weights, origin, np.setdiff1d(np.arange(len(y)), train))
    ridge.coef_, ridge.intercept_ = _solve(products, origin, ridge.alpha)
    ridge.n_features_in_ = X.shape[1]
    return ridge


def _cross_products(X: sp.csr_matrix, y: Floats, weights: Floats, origin: Floats, rows: Positions) -> Floats:
    """The weighted sums of products of the features, the target and a column of ones, each less its origin."""
    columns = sp.hstack([X[rows], np.column_stack([y[rows], np.ones(len(rows))])], format="csr")
    return weighted_gram(columns, weights[rows], origin)


def _solve(products: Floats, origin: Floats, penalty: float) -> tuple[Floats, float]:
    """The coefficients and the intercept, which has no penalty."""
    means = products[-1, :-1] / products[-1, -1]
    centred = products[:-1, :-1] - np.outer(means, products[-1, :-1])
    centred[np.diag_indices_from(centred)] += penalty
    coefficients, means = np.linalg.solve(centred[:-1, :-1], centred[:-1, -1]), means + origin[:-1]
    return coefficients, float(means[-1] - means[:-1] @ coefficients)
