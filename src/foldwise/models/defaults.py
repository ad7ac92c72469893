"""The default models. Each chooses its one important setting on a fifth of the training rows, then fits on all."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.models.boosters import configured
from foldwise.models.boosting.estimators import BoostedTrees, BoostedTreesClassifier, BoostedTreesRegressor
from foldwise.models.glm import GeneralisedRidge
from foldwise.models.opaque import naming_nulls
from foldwise.models.ridge_path import WIDEST_RIDGE_PATH, fit_best_ridge
from foldwise.models.training import Training, part_of
from foldwise.program.objectives import Objective, SquaredError, log_losses
from foldwise.program.target import Target
from foldwise.program.values import Floats

DEFAULT_MODELS = ("linear", "trees")
_PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1)
_ROUGH_TOLERANCE = 1e-3  # enough to tell a logistic regression's penalties apart
_MOST_ROUNDS = 1000
_TINY_TABLE_ROWS = 4_000
_SMALL_TABLE_ROWS = 20_000  # below this, noise in the splits costs more than their lack of precision
_LARGE_TABLE_ROWS = 100_000

Subset = tuple[Any, Any, Floats | None]  # features, target, weights


def default_estimator(kind: str, target: Target, rows: int, seed: int = 0) -> Any:
    """The estimator for this target and this many rows, before its penalty or its number of trees is chosen."""
    if kind == "trees":
        return default_trees(target, rows, seed)
    if kind != "linear":
        raise FoldwiseError(f"There is no default model {kind!r}.{did_you_mean(kind, DEFAULT_MODELS)}")
    if target.classes:
        return LogisticRegression(solver="newton-cg", max_iter=200)
    return (
        Ridge(tol=1e-5) if isinstance(target.objective, SquaredError) else GeneralisedRidge(str(target.objective_name))
    )


def default_trees(target: Target, rows: int, seed: int = 0) -> BoostedTrees:
    """Boosted trees that stop early. A small table gets small trees, random thresholds and a stronger penalty."""
    trees = (BoostedTreesClassifier if target.classes else BoostedTreesRegressor)(random_state=seed)
    if rows < _SMALL_TABLE_ROWS:
        leaves = 16 if rows < _TINY_TABLE_ROWS else 24
        trees.set_params(max_leaf_nodes=leaves, min_samples_leaf=5, l2_regularization=5.0, random_thresholds=True)
    elif rows >= _LARGE_TABLE_ROWS:
        trees.set_params(max_leaf_nodes=63, max_bins=255)
    return trees


def stopping_early(trees: BoostedTrees) -> BoostedTrees:
    """Sets the trees to choose their own number."""
    return trees.set_params(early_stopping=True, max_iter=_MOST_ROUNDS)


def fit_default(kind: str, training: Training, monotone: Mapping[str, int] | None = None) -> Any:
    """The default estimator of this kind, tuned and fitted. Its parameters then hold what was chosen."""
    estimator = default_estimator(kind, training.examples.outcome, len(training.y), training.recipe.seed)
    if kind == "linear":
        return _fit_linear(estimator, training, monotone)
    stopping_early(estimator).fit_features(training, monotone)
    return estimator.set_params(early_stopping=False, max_iter=estimator.n_iter_)


def _fit_linear(estimator: Any, training: Training, monotone: Mapping[str, int] | None) -> Any:
    X, y, weight = training.matrix(estimator), training.y, training.weight
    weight = None if weight is None else weight / weight.mean()  # so that a penalty means the same in any unit
    program, directions = training.program, training.directions(estimator, monotone)
    with warnings.catch_warnings(), configured(estimator, program, directions), naming_nulls(X, program, estimator):
        # A weak penalty on separable rows never converges, and is judged by its loss like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "(?i).*line search")
        if training.split is not None:
            if isinstance(estimator, Ridge) and _suits_cross_products(X):
                return fit_best_ridge(estimator, X, y, weight, training.split, _PENALTIES)
            train, validation = (part_of(X, y, weight, rows) for rows in training.split)
            _choose_penalty(estimator, training.examples.outcome.objective, train, validation)
        if isinstance(estimator, LogisticRegression):
            estimator.warm_start = np.array_equal(getattr(estimator, "classes_", ()), np.unique(y))
        estimator.fit(X, y, sample_weight=weight)
    if labels := training.labels(estimator):  # it trained on their ranks, since sorting text in each fit is slow
        estimator.classes_ = np.sort(labels)[estimator.classes_]
    return estimator if isinstance(estimator, Ridge) else estimator.set_params(warm_start=False)


def _suits_cross_products(X: Any) -> bool:
    return sp.issparse(X) and X.shape[1] <= min(WIDEST_RIDGE_PATH, X.shape[0]) and not np.isnan(X.data).any()


def _choose_penalty(estimator: Any, objective: Objective, train: Subset, validation: Subset) -> None:
    """Weakens the penalty until the loss rises. Each fit, and the last on all rows, starts where a good one ended."""
    if not isinstance(estimator, Ridge):
        estimator.set_params(warm_start=True)
    tolerance = {"tol": estimator.tol} if isinstance(estimator, LogisticRegression) else {}
    estimator.set_params(**dict.fromkeys(tolerance, _ROUGH_TOLERANCE))
    best_loss, best = np.inf, {}
    for penalty in _PENALTIES:
        estimator.set_params(**{"C": 1 / penalty} if isinstance(estimator, LogisticRegression) else {"alpha": penalty})
        if (loss := _loss(estimator.fit(*train), objective, *validation)) >= best_loss:
            break
        best_loss, best = loss, dict(vars(estimator))
    vars(estimator).update(best | tolerance)


def _loss(estimator: Any, objective: Objective, features: Any, y: Any, weight: Floats | None) -> float:
    if isinstance(estimator, LogisticRegression):
        probabilities = estimator.predict_proba(features)[np.arange(len(y)), np.searchsorted(estimator.classes_, y)]
        losses = log_losses(probabilities)
    else:
        losses = objective.loss(y[:, None], objective.link.forward(estimator.predict(features))[:, None])
    return float(np.average(losses, weights=weight))
