"""Intervals from held-out errors: a few small trees learn their spread, and quantiles scale it.

This is conformal prediction with normalised errors. The spread decides only where intervals are wide. Their coverage
comes from the quantiles, which are of errors that the spread's trees did not see.
"""

from collections.abc import Sequence

import numpy as np

from foldwise.engines.sources import open_source
from foldwise.errors import FoldwiseError, option
from foldwise.models.boosting.estimators import BoostedTreesRegressor
from foldwise.models.examples import Examples
from foldwise.models.given import numbered
from foldwise.models.intervals import Intervals, least_held_out
from foldwise.models.predicting import PredictingPipeline
from foldwise.models.splitter import splitter
from foldwise.program.expression import Expr
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.row_samples import random_rows
from foldwise.program.values import Floats, Positions
from foldwise.recipe.fitted import Fitted

_MAX_ROWS = 30_000  # they measure coverage to within half a point
_MAX_FEATURES = 60  # that the spread's trees read
_MOST_IMPROVEMENT = 0.04  # the share by which errors fall when a model that overfits gets its last fifth of the rows
_PARTS = 4  # folds over which those trees are cross-fitted
_LEAST_ROWS = 90  # with fewer, every interval has one width
_LEAST_ERROR = 0.02  # as a share of the mean error, so that no interval shrinks to nothing
# There is a tree for each so many rows, within these limits.
_ROWS_A_TREE = 25
_TREE_COUNTS = (15, 60)


def fit_intervals(model: PredictingPipeline, level: float, held_out: Examples, predicted: Floats) -> Intervals:
    """The intervals of a fitted model, from the errors of predictions for rows that were held out."""
    rows = random_rows(len(held_out), _MAX_ROWS)
    held_out, predicted, predictor = held_out.take(rows), predicted[rows], model.predictor
    features = _spread_features(model.recipe.fitted_)
    if predictor.exposure is not None:
        features.append(predictor.exposure)
    source = open_source(held_out.frame, predictor.tables)
    values = source.run(numbered([predictor.error_unit, *features]), "numpy", [])
    errors = (held_out.y - predicted) / values[:, 0] * _improvement(model, held_out, predicted)
    matrix, units = np.column_stack([predicted, values[:, 1:]]), splitter(model.recipe).units(held_out.frame)
    return intervals_from(level, errors, held_out.weights, units, features, matrix)


def intervals_from(
    level: float, errors: Floats, weights: Floats, units: Positions, features: Sequence[Expr], matrix: Floats
) -> Intervals:
    """Intervals that hold this share of the errors, of one width unless varying it gives a better interval score.

    Args:
        errors: Each held-out row's target less its prediction.
        units: Rows that share a number are not independent, as those of one group are not.
        matrix: Each row's prediction, followed by the values of `features`.
    """
    if len(errors) < (least := least_held_out(level)):
        raise FoldwiseError(
            option("interval", level) + f" needs {least} held-out rows or more, and there are {len(errors)}."
        )
    constant = Intervals(*_bounds(level, errors, weights))
    parts = np.random.default_rng(0).permutation(units.max() + 1)[units] % _PARTS
    if len(errors) < _LEAST_ROWS or len(np.unique(parts)) < _PARTS or not errors.any():
        return constant
    spreads, sizes = np.empty(len(errors)), np.abs(errors) + _LEAST_ERROR * np.abs(errors).mean()
    for part in range(_PARTS):
        trees = _fit_spread(matrix[parts != part], sizes[parts != part], weights[parts != part])
        spreads[parts == part] = trees.predict(matrix[parts == part])
    low, high = _bounds(level, errors / spreads, weights)
    varying = _interval_scores(level, errors, low * spreads, high * spreads)
    if varying @ weights >= _interval_scores(level, errors, constant.low, constant.high) @ weights:
        return constant
    # Trees refitted on every part would be better than those that set the quantiles, and so cover too many rows.
    return Intervals(low, high, tuple(features), trees.ensemble_)


def _spread_features(fitted: Fitted) -> list[Expr]:
    """The features that may tell how large an error is. A one-hot or spline block gives the position of its entry.

    Those learned from the target are left out: the recipe has seen the held-out labels, so they would reveal errors.
    """
    outputs = [x for position, x in enumerate(fitted.program.outputs) if position not in fitted.supervised]
    values = [x.args[0] if x.op == "scatter" and x.args else x for x in outputs]
    numbers = [x.retyped(Type.NUMBER) for x in values if x.type in NUMERIC | {Type.CATEGORY} and x.op != "literal"]
    return list(dict.fromkeys(numbers))[:_MAX_FEATURES]


def _improvement(model: PredictingPipeline, held_out: Examples, predicted: Floats) -> float:
    """The size of the model's errors on new rows, as a share of those of its folds, which had fewer rows to learn from.

    The more it overfits, the more those rows help. With a time, the gap may be drift, which they do not help with.
    """
    if model.recipe.time is not None:
        return 1.0
    own, folds = (np.abs(held_out.y - x) @ held_out.weights for x in (model.predict_raw(held_out.frame), predicted))
    return float(1 - _MOST_IMPROVEMENT * (1 - (own / folds) ** 2)) if own < folds else 1.0


def _fit_spread(matrix: Floats, sizes: Floats, weights: Floats) -> BoostedTreesRegressor:
    count = int(np.clip(len(sizes) // _ROWS_A_TREE, *_TREE_COUNTS))
    trees = BoostedTreesRegressor(objective="gamma", max_iter=count, max_leaf_nodes=6, max_features=1.0, max_bins=63)
    return trees.fit(matrix, sizes, sample_weight=weights)


def _bounds(level: float, errors: Floats, weights: Floats) -> tuple[float, float]:
    """Quantiles with half of the misses on each side, or as near that as keeps the prediction inside."""
    misses, above = 1 - level, np.average(errors > 0, weights=weights)
    upper_misses = float(np.clip(misses / 2, misses - (1 - above), above))
    # A new error is as likely to fall in any of the n + 1 gaps between these, so each bound moves out a little.
    shares = np.array([misses - upper_misses, 1 - upper_misses]) * (len(errors) + 1) / len(errors)
    shares = np.clip(shares - [1 / len(errors), 0], 0, 1)
    low, high = np.quantile(errors, shares, weights=weights, method="inverted_cdf")
    return min(float(low), 0.0), max(float(high), 0.0)


def _interval_scores(level: float, errors: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Winkler's score: the width, and a penalty for how far an error falls outside."""
    outside = np.maximum(low - errors, 0) + np.maximum(errors - high, 0)
    return high - low + 2 * outside / (1 - level)
