"""Objectives: the loss that a model minimises, and the link between its raw scores and its predictions.

Scores and targets are arrays whose last axis is the output. That axis has length one, except for a multiclass target,
which has a score and a 0/1 indicator for each class. A loss sums over it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import special

from foldwise.errors import FoldwiseError, did_you_mean, option
from foldwise.program.builders import weighted_sum
from foldwise.program.expression import Expr, apply
from foldwise.program.roles import Task
from foldwise.program.values import Floats

_LARGEST_EXPONENT = 700.0  # beyond it exp overflows, and PostgreSQL raises on underflow
_TINY = 1e-300  # keeps the logarithm of a probability or a mean of 0 finite
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn's log loss


class Link:
    """The map between predictions and raw scores. This base class is the identity."""

    def forward(self, predictions: Floats) -> Floats:
        """The raw scores that give these predictions."""
        return predictions

    def inverse(self, scores: Floats) -> Floats:
        """The predictions for raw scores: means, or probabilities."""
        return scores

    def inverse_expressions(self, scores: Sequence[Expr]) -> list[Expr]:
        """`inverse` as operations of a Program, with one expression for each output."""
        return list(scores)


class LogLink(Link):
    """The score is the logarithm of the prediction, so effects multiply and predictions are positive."""

    def forward(self, predictions: Floats) -> Floats:
        return np.log(np.maximum(predictions, _TINY))

    def inverse(self, scores: Floats) -> Floats:
        return np.exp(np.clip(scores, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))

    def inverse_expressions(self, scores: Sequence[Expr]) -> list[Expr]:
        return [_exp(score) for score in scores]


class LogitLink(Link):
    """The score is the log odds of the positive class."""

    def forward(self, predictions: Floats) -> Floats:
        return np.log(np.maximum(predictions, _TINY)) - np.log(np.maximum(1 - predictions, _TINY))

    def inverse(self, scores: Floats) -> Floats:
        return special.expit(scores)

    def inverse_expressions(self, scores: Sequence[Expr]) -> list[Expr]:
        return [1 / (1 + _exp(-score)) for score in scores]


class SoftmaxLink(Link):
    """Each class has a score, which is the logarithm of its probability up to a shared constant."""

    def forward(self, predictions: Floats) -> Floats:
        return np.log(np.maximum(predictions, _TINY))

    def inverse(self, scores: Floats) -> Floats:
        return special.softmax(scores, axis=-1)

    def inverse_expressions(self, scores: Sequence[Expr]) -> list[Expr]:
        largest = reduce(lambda first, second: apply("greatest", first, second), scores)
        odds = [_exp(score - largest) for score in scores]
        total = weighted_sum(odds, np.ones(len(odds)))
        return [share / total for share in odds]


LINKS = {"identity": Link(), "log": LogLink(), "logit": LogitLink(), "softmax": SoftmaxLink()}


def _exp(x: Expr) -> Expr:
    return x.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp()


@dataclass(frozen=True)
class Objective:
    """A loss as a function of raw scores. Where it comes from a likelihood, it is half the deviance.

    Attributes:
        link: Turns raw scores into predictions.
        metric: The name of the metric that judges a model with this objective by default.
    """

    link: ClassVar[Link] = LINKS["identity"]
    metric: ClassVar[str]

    def loss(self, y: Floats, scores: Floats) -> Floats:
        """Each row's loss, which is 0 for a perfect prediction."""
        raise NotImplementedError

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        """The loss's derivative in each score. Under a canonical link that is the prediction less the target."""
        return self.link.inverse(scores) - y

    def hessian(self, y: Floats, scores: Floats) -> Floats:
        """The loss's second derivative in each score, or 1 for a loss made of straight lines."""
        return np.ones_like(scores)

    def baseline(self, y: Floats, weights: Floats | None = None) -> Floats:
        """The constant scores with the least loss on these rows."""
        return self.link.forward(np.average(y, axis=0, weights=weights))

    def typical_hessian(self, y: Floats, weights: Floats) -> Floats:
        """How much one row says about each score. A penalty in this unit means the same whatever the target's unit."""
        scores = self.baseline(y, weights)
        return self.hessian(self.link.inverse(scores), scores)

    def check_least(self, least: float) -> None:
        """Refuses a target whose least value has no loss."""


@dataclass(frozen=True)
class SquaredError(Objective):
    """Half the squared error, which estimates the mean."""

    metric = "rmse"

    def loss(self, y: Floats, scores: Floats) -> Floats:
        return np.square(scores - y).sum(axis=-1) / 2


@dataclass(frozen=True)
class QuantileLoss(Objective):
    """The pinball loss, which estimates a quantile."""

    quantile: float = 0.5
    metric = "pinball"

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise FoldwiseError(f"A quantile is between 0 and 1, not {self.quantile!r}.")

    def loss(self, y: Floats, scores: Floats) -> Floats:
        return ((scores - y) * self.gradient(y, scores)).sum(axis=-1)

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        return np.where(scores > y, 1 - self.quantile, -self.quantile)

    def baseline(self, y: Floats, weights: Floats | None = None) -> Floats:
        return np.quantile(y, self.quantile, axis=0, weights=weights, method="inverted_cdf")

    def typical_hessian(self, y: Floats, weights: Floats) -> Floats:
        """The density at the quantile, of the asymmetric Laplace distribution that fits the target."""
        scores = self.baseline(y, weights)
        mean_loss = np.average((scores - y) * self.gradient(y, scores), axis=0, weights=weights)
        return self.quantile * (1 - self.quantile) / np.where(mean_loss > 0, mean_loss, 1)


@dataclass(frozen=True)
class AbsoluteError(QuantileLoss):
    """Half the absolute error, which estimates the median."""

    metric = "mae"


@dataclass(frozen=True)
class Tweedie(Objective):
    """For amounts that are often exactly 0. The variance grows as the mean to a `power` from 1 to 2."""

    power: float = 1.5
    link = LINKS["log"]
    metric = "tweedie_deviance"

    def __post_init__(self) -> None:
        if not 1 <= self.power <= 2:
            raise FoldwiseError(f"A Tweedie power is from 1 to 2, not {self.power!r}.")

    def loss(self, y: Floats, scores: Floats) -> Floats:
        mean, power = self.link.inverse(scores), self.power
        if power == 1:
            losses = special.xlogy(y, y) - y * scores - y + mean
        elif power == 2:
            losses = scores - np.log(y) + y / mean - 1
        else:
            saturated = y ** (2 - power) / ((1 - power) * (2 - power))
            losses = saturated - y * mean ** (1 - power) / (1 - power) + mean ** (2 - power) / (2 - power)
        return losses.sum(axis=-1)

    def gradient(self, y: Floats, scores: Floats) -> Floats:
        return (self.link.inverse(scores) - y) * self._mean_over_variance(scores)

    def hessian(self, y: Floats, scores: Floats) -> Floats:
        mean, power = self.link.inverse(scores), self.power
        return ((2 - power) * mean - (1 - power) * y) * self._mean_over_variance(scores)

    def _mean_over_variance(self, scores: Floats) -> Floats | float:
        return 1.0 if self.power == 1 else self.link.inverse((1 - self.power) * scores)

    def check_least(self, least: float) -> None:
        if least < 0:
            raise FoldwiseError(
                f"The target goes down to {least:g}, and a {type(self).__name__} objective takes no negative values."
            )
        if least == 0 and self.power == 2:
            remedy = option("objective", "tweedie")
            raise FoldwiseError("The target holds 0, which a Gamma objective cannot take. Use " + remedy + ".")


@dataclass(frozen=True)
class Poisson(Tweedie):
    """For counts and rates, whose variance grows as their mean."""

    power: float = 1.0
    metric = "poisson_deviance"


@dataclass(frozen=True)
class Gamma(Tweedie):
    """For positive amounts, whose spread is in proportion to their mean."""

    power: float = 2.0
    metric = "gamma_deviance"


@dataclass(frozen=True)
class BinaryLogLoss(Objective):
    """The log loss of a target that is 0 or 1."""

    link = LINKS["logit"]
    metric = "auc"

    def loss(self, y: Floats, scores: Floats) -> Floats:
        return (np.logaddexp(0, scores) - scores * y).sum(axis=-1)

    def hessian(self, y: Floats, scores: Floats) -> Floats:
        probabilities = self.link.inverse(scores)
        return probabilities * (1 - probabilities)


@dataclass(frozen=True)
class MulticlassLogLoss(Objective):
    """The log loss of a target with an indicator for each class. Its hessian is the diagonal of the full one."""

    link = LINKS["softmax"]
    metric = "log_loss"

    def loss(self, y: Floats, scores: Floats) -> Floats:
        return special.logsumexp(scores, axis=-1) - (scores * y).sum(axis=-1)

    def hessian(self, y: Floats, scores: Floats) -> Floats:
        probabilities = self.link.inverse(scores)
        return probabilities * (1 - probabilities)


def log_losses(probabilities: Floats) -> Floats:
    """Each row's log loss, from the probability that was given to its own class."""
    return -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


_BY_NAME: dict[str, type[Objective]] = {
    "squared": SquaredError,
    "absolute": AbsoluteError,
    "quantile": QuantileLoss,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}


def objective_named(name: str) -> Objective:
    """The objective of a number that text such as "poisson", "quantile:0.9" or "tweedie:1.3" names."""
    kind, has_parameter, parameter = str(name).partition(":")
    cls = _BY_NAME.get(kind)
    if cls is not None and not has_parameter:
        return cls()
    if cls in (QuantileLoss, Tweedie) and re.fullmatch(r"\d*\.?\d+", parameter):
        return QuantileLoss(float(parameter)) if cls is QuantileLoss else Tweedie(float(parameter))
    choices = "squared, absolute, poisson, gamma, tweedie, or one with its number, as in quantile:0.9 and tweedie:1.3"
    raise FoldwiseError(option("objective") + f" is {choices}; not {name!r}.{did_you_mean(kind, _BY_NAME)}")


def default_objective(task: Task) -> Objective:
    """Squared error for regression, and log loss for classes."""
    return {"regression": SquaredError, "binary": BinaryLogLoss, "multiclass": MulticlassLogLoss}[task]()
