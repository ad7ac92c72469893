"""Scores of predictions, by name.

Most are scikit-learn's. The defaults and the ranking metrics are computed here, because they are called thousands of
times (for each shuffle, or each class), and scikit-learn's input checks cost more than the arithmetic.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from foldwise.errors import FoldwiseError, did_you_mean, listed
from foldwise.evaluate.scorers import Reads, Scorer
from foldwise.models.examples import Examples
from foldwise.program.objectives import QuantileLoss, Tweedie, log_losses
from foldwise.program.target import Target
from foldwise.program.values import Floats, Positions

# One of foldwise's names or scikit-learn's, what `make_scorer` gives, or a function of `y_true` and `y_pred`.
MetricChoice = str | Callable[..., float]

_LEAST_RATE = 1e-9  # as a share of the mean; a prediction of 0 has no deviance


@dataclass(frozen=True)
class Metric:
    """A score of predictions.

    Attributes:
        compute: A function of the examples, and of what it `reads`: numbers, probabilities or positions of classes.
        sign: 1 if higher is better, otherwise -1.
    """

    name: str
    compute: Callable[[Examples, NDArray[Any]], float]
    reads: Reads
    sign: int

    def __call__(
        self, examples: Examples, predicted: Floats, threshold: float | None = None, decided: Floats | None = None
    ) -> float:
        """NaN where the score is undefined, such as AUC on one class. `decided` is `Model.predict_positions`."""
        scored: NDArray[Any] = predicted
        if self.reads == "classes":
            scored = examples.outcome.decide(predicted, threshold) if decided is None else decided.astype(np.intp)
        if np.isnan(scored).any():
            return np.nan
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="sklearn")  # about classes that a fold lacks
            score = self.compute(examples, scored)
        return float(score) if np.isfinite(score) else np.nan


def check_metric(examples: Examples, choice: MetricChoice | None = None) -> Metric:
    """The chosen metric for these examples. One that their target does not allow is refused."""
    metric, least = metric_for(examples.outcome, choice), examples.y.min()
    is_logarithmic = metric.name in METRICS and metric.name.endswith(("rmsle", "_deviance"))
    if is_logarithmic and (least < 0 or (least == 0 and metric.name == "gamma_deviance")):
        raise FoldwiseError(f"{metric.name} cannot score a target that goes down to {least:g}.")
    if isinstance(metric.compute, Scorer):  # so that one for another task fails before anything is fitted
        classes = len(examples.outcome.classes)
        metric(examples, np.eye(classes)[examples.y.astype(np.intp)] if classes else examples.y)
    return metric


def metric_for(outcome: Target, choice: MetricChoice | None = None) -> Metric:
    """The chosen metric, or the objective's own: AUC for two classes, log loss for more, and RMSE for squared error."""
    choice = choice or outcome.objective.metric
    suitable = [name for name, metric in METRICS.items() if (metric.reads == "numbers") != bool(outcome.classes)]
    if isinstance(choice, str) and (name := _SCIKIT_LEARN_NAMES.get(choice, choice.lower())) in METRICS:
        if name not in suitable:
            raise FoldwiseError(f"{choice} cannot score a {outcome.task} task. Choose from {listed(suitable, 10)}.")
        return METRICS[name]
    if not (callable(choice) or choice in metrics.get_scorer_names()):
        known = [*suitable, *metrics.get_scorer_names()]
        raise FoldwiseError(f"There is no metric {choice!r}.{did_you_mean(str(choice), known)}")
    scorer = Scorer.of(choice, outcome)
    if not outcome.classes and scorer.reads(outcome) != "numbers":
        raise FoldwiseError(f"{scorer.name} cannot score a {outcome.task} task. Choose from {listed(suitable, 10)}.")
    return Metric(scorer.name, scorer, scorer.reads(outcome), scorer.sign)


def metrics_of(outcome: Target) -> dict[str, Metric]:
    """The metrics that reports show for this target."""
    if outcome.classes:
        return {name: metric for name, metric in METRICS.items() if metric.reads != "numbers"}
    names = [outcome.objective.metric, "rmse", "mae", "r2", *(["wape", "rmsle"] if outcome.non_negative else [])]
    return {name: METRICS[name] for name in names}


def losses(examples: Examples, predicted: Floats) -> Floats:
    """Each row's log loss, or its absolute error."""
    if examples.outcome.classes:
        return log_losses(predicted[np.arange(len(examples)), examples.y.astype(np.intp)])
    return np.abs(examples.y - predicted)


def curve(is_positive: NDArray[np.bool_], probability: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Each distinct probability, highest first, with the weight of the positives and negatives at or above it."""
    order = np.argsort(-probability)
    probability, weight = probability[order], weight[order]
    ends = np.append(np.flatnonzero(probability[1:] != probability[:-1]), len(probability) - 1)
    hits = weight * is_positive[order]
    return probability[ends], np.cumsum(hits)[ends], np.cumsum(weight - hits)[ends]


def _each_class(
    score: Callable[[NDArray[np.bool_], Floats, Floats], float], rows: Examples, predicted: Floats
) -> float:
    """The positive class's score, or the mean of each class's against the rest."""
    judged = [1] if predicted.shape[1] == 2 else np.unique(rows.y).astype(np.intp)
    return float(np.mean([score(rows.y == k, predicted[:, k], rows.weights) for k in judged]))


def _auc(is_positive: NDArray[np.bool_], probability: Floats, weight: Floats) -> float:
    _, hits, false_alarms = curve(is_positive, probability, weight)
    area = np.diff(false_alarms, prepend=0) @ (hits - np.diff(hits, prepend=0) / 2)
    return area / (hits[-1] * false_alarms[-1])


def _ks(is_positive: NDArray[np.bool_], probability: Floats, weight: Floats) -> float:
    """Kolmogorov and Smirnov's statistic: the most by which the share of positives flagged leads that of negatives."""
    _, hits, false_alarms = curve(is_positive, probability, weight)
    return float((hits / hits[-1] - false_alarms / false_alarms[-1]).max())


def _average_precision(is_positive: NDArray[np.bool_], probability: Floats, weight: Floats) -> float:
    _, hits, false_alarms = curve(is_positive, probability, weight)
    return np.diff(hits, prepend=0) @ np.nan_to_num(hits / (hits + false_alarms)) / hits[-1]


def _log_loss(rows: Examples, predicted: Floats) -> float:
    return losses(rows, predicted) @ rows.weights / rows.weights.sum()


def _brier(rows: Examples, predicted: Floats) -> float:
    labels = np.arange(predicted.shape[1])
    return metrics.brier_score_loss(rows.y.astype(np.intp), predicted, sample_weight=rows.weight, labels=labels)


def _f1(rows: Examples, predicted: Positions) -> float:
    average = "binary" if rows.outcome.task == "binary" else "macro"
    return _library(metrics.f1_score, rows, predicted, average=average, zero_division=np.nan)


def _rmse(rows: Examples, predicted: Floats) -> float:
    return np.sqrt((rows.y - predicted) ** 2 @ rows.weights / rows.weights.sum())


def _wape(rows: Examples, predicted: Floats) -> float:
    """The absolute errors' total as a share of the target's."""
    return float(losses(rows, predicted) @ rows.weights / (np.abs(rows.y) @ rows.weights))


def _rmsle(rows: Examples, predicted: Floats) -> float:
    if rows.y.min() < 0:
        return np.nan
    return _library(metrics.root_mean_squared_log_error, rows, np.maximum(predicted, 0))


def _r2(rows: Examples, predicted: Floats) -> float:
    return _library(metrics.r2_score, rows, predicted, force_finite=False)


def _pinball(rows: Examples, predicted: Floats) -> float:
    objective = rows.outcome.objective
    quantile = objective.quantile if isinstance(objective, QuantileLoss) else 0.5
    return _library(metrics.mean_pinball_loss, rows, predicted, alpha=quantile)


def _deviance(power: float | None, rows: Examples, predicted: Floats) -> float:
    """The mean Tweedie deviance of the rates, weighted by exposure. The power is by default the objective's."""
    objective, exposures = rows.outcome.objective, rows.exposures
    power = power or (objective.power if isinstance(objective, Tweedie) else Tweedie().power)
    if rows.y.min() < 0 or (power == 2 and rows.y.min() == 0):
        return np.nan
    rates = rows.y / exposures
    predicted = np.maximum(predicted / exposures, _LEAST_RATE * (rates.mean() or 1))
    return metrics.mean_tweedie_deviance(rates, predicted, sample_weight=rows.weights * exposures, power=power)


def _library(score: Callable[..., float], rows: Examples, predicted: NDArray[Any], **options: Any) -> float:
    """One of scikit-learn's metrics."""
    return score(rows.y.astype(predicted.dtype), predicted, sample_weight=rows.weight, **options)


METRICS = {
    metric.name: metric
    for metric in [
        Metric("auc", partial(_each_class, _auc), "ranks", 1),
        Metric("average_precision", partial(_each_class, _average_precision), "ranks", 1),
        Metric("ks", partial(_each_class, _ks), "ranks", 1),
        Metric("log_loss", _log_loss, "probabilities", -1),
        Metric("brier", _brier, "probabilities", -1),
        Metric("accuracy", partial(_library, metrics.accuracy_score), "classes", 1),
        Metric("balanced_accuracy", partial(_library, metrics.balanced_accuracy_score), "classes", 1),
        Metric("f1", _f1, "classes", 1),
        Metric("rmse", _rmse, "numbers", -1),
        Metric("mae", partial(_library, metrics.mean_absolute_error), "numbers", -1),
        Metric("r2", _r2, "numbers", 1),
        Metric("wape", _wape, "numbers", -1),
        Metric("rmsle", _rmsle, "numbers", -1),
        Metric("pinball", _pinball, "numbers", -1),
        Metric("poisson_deviance", partial(_deviance, 1), "numbers", -1),
        Metric("gamma_deviance", partial(_deviance, 2), "numbers", -1),
        Metric("tweedie_deviance", partial(_deviance, None), "numbers", -1),
    ]
}
_SCIKIT_LEARN_NAMES = {
    "roc_auc": "auc",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_poisson_deviance": "poisson_deviance",
    "neg_mean_gamma_deviance": "gamma_deviance",
}
