"""The decision threshold at which a rule, such as "flag the top tenth", holds for one fitted model on new rows."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from foldwise.errors import FoldwiseError
from foldwise.evaluate.decisions import Threshold, described_threshold, parse_rule, threshold_figures
from foldwise.evaluate.folds import Fold, fit_folds, splits_of
from foldwise.evaluate.metrics import Metric, curve
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.objectives import LINKS
from foldwise.program.values import Floats

_SCALE_ROWS = 20_000  # enough to measure the mean and spread of a model's scores
_LEAST_PROBABILITY = 1e-9  # keeps log-odds finite
_COARSE = 5  # a model is coarse if this many rows share each of its probabilities, on average


def fit_threshold(model: Model, examples: Examples, rule: str | float, folds: int | Sequence[Fold]) -> Threshold:
    """The threshold for a model that was fitted on these examples, with the figures that new rows should show.

    A model's probabilities for its own training rows are too sure, and those of other models are on other scales. So
    each fold's log-odds are standardized by their mean and spread on that fold's training rows. The rule picks a cut
    among the held-out values, which is put back on the scale of the model itself.

    Args:
        folds: Those that cross-validated this model on these examples, or how many to fit with its steps and settings.
    """
    kind, _ = parse_rule(rule, examples.outcome)
    if not model.gives_probabilities:
        raise FoldwiseError(f"A threshold needs probabilities, which {type(model.estimator).__name__} does not give.")
    splits = splits_of(model.recipe, examples, folds if isinstance(folds, int) else len(folds))
    if isinstance(folds, int):
        fitted, errors = fit_folds({"same": _with_same_settings(model)}, examples, splits)
        if errors:
            raise errors["same"]
        folds = fitted["same"]
    held_out = examples.take(np.concatenate([test for _, test in splits]))
    if not kind:
        probabilities = np.concatenate([fold.predicted for fold in folds])
        if model.calibration_ is not None:
            probabilities = model.calibration_.of_array(probabilities)
        return described_threshold(examples, rule, *threshold_figures(held_out, probabilities[:, 1], rule))
    standardized = []
    for fold, (train, _) in zip(folds, splits, strict=True):
        mean, spread = _scale(_probabilities(fold.model, examples.take(train).sample(_SCALE_ROWS)))
        standardized.append((_log_odds(fold.predicted[:, 1]) - mean) / spread)
    cut, figures = threshold_figures(held_out, np.concatenate(standardized), rule)
    sample = examples.sample(_SCALE_ROWS)
    own = _probabilities(model, sample)
    if len(np.unique(own)) * _COARSE <= len(own):
        # Whole blocks of rows are flagged or not, and so few probabilities have learned little from any one row.
        return described_threshold(examples, rule, *_between_blocks(sample, own, rule))
    mean, spread = _scale(own)
    return described_threshold(examples, rule, float(LINKS["logit"].inverse(np.array(mean + spread * cut))), figures)


def scores_when_flagging(share: float, metric: Metric, held_out: Sequence[Examples], folds: Sequence[Fold]) -> Floats:
    """Each fold's score when its model flags as near as it can to this share of the held-out rows."""
    scores = []
    for rows, fold in zip(held_out, folds, strict=True):
        probabilities, hits, false_alarms = curve(rows.y == 1, fold.predicted[:, 1], rows.weights)
        nearest = np.abs((hits + false_alarms) / rows.weights.sum() - share).argmin()
        scores.append(metric(rows, fold.predicted, probabilities[nearest]))
    return np.array(scores)


def _with_same_settings(model: Model) -> Model:
    """An unfitted copy that chooses nothing anew: neither its steps, nor its penalty or its number of trees."""
    recipe = model.recipe._with_steps(model.recipe.fitted_.steps)
    return Model.of(recipe, clone(model.estimator, safe=False), positive=model.positive, monotone=model.monotone)


def _between_blocks(examples: Examples, probabilities: Floats, rule: str | float) -> tuple[float, dict[str, float]]:
    """Halfway down to the next probability, so that no engine's rounding moves a block across the threshold."""
    cut, figures = threshold_figures(examples, probabilities, rule)
    return float(cut + probabilities[probabilities < cut].max(initial=0.0)) / 2, figures


def _probabilities(model: Model, examples: Examples) -> Floats:
    return model.predict_raw(examples.frame)[:, 1]


def _log_odds(probabilities: Floats) -> Floats:
    return LINKS["logit"].forward(np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))


def _scale(probabilities: Floats) -> tuple[float, float]:
    """The mean and the standard deviation of the log-odds."""
    log_odds = _log_odds(probabilities)
    return float(log_odds.mean()), max(float(log_odds.std()), _LEAST_PROBABILITY)
