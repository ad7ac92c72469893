"""A fitted model as one Program: features, scores, the link, the target's units, then the decision."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Protocol, Self

import numpy as np

from foldwise.engines.row import compile_row
from foldwise.engines.row_functions import RowFunction
from foldwise.models.calibration import Recalibration
from foldwise.models.given import numbered
from foldwise.models.intervals import Intervals
from foldwise.models.linear import Linear
from foldwise.models.opaque import Opaque
from foldwise.models.relative import baseline_and_scale
from foldwise.program.builders import lookup, where
from foldwise.program.expression import Expr, apply, literal
from foldwise.program.objectives import LINKS
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.target import Target


class Stage(Protocol):
    """An estimator as expressions, such as `Linear`, `Trees` or `Opaque`."""

    @property
    def link(self) -> str:
        """The name of the link between its scores and its predictions."""

    def scores(self, features: Program) -> list[Expr]:
        """The scores before the link."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that a model predicts, as expressions of the raw columns. Every engine runs these and nothing else.

    Attributes:
        positions: For each class that the stage knows, its position among the target's. A fold may lack a rare class.
        threshold: The probability from which the positive class is predicted.
        tables: What history steps read.
        baseline: The feature that is added to the stage's number.
        scale: The feature that multiplies the stage's number first.
        exposure: What multiplies the rate.
        non_negative: Whether a number below 0 becomes 0.
        mean_ratio: What multiplies the exponential of a logged target's score.
        added: Further columns of `predictions`.
    """

    features: Program
    stage: Stage
    target: Target
    positions: Sequence[int]
    threshold: float | None
    tables: Mapping[str, Any]
    baseline: str | None = None
    scale: str | None = None
    exposure: Expr | None = None
    non_negative: bool = False
    mean_ratio: float = 1.0
    calibration: Recalibration | None = None
    intervals: Intervals | None = None
    added: Mapping[str, Expr] = field(default_factory=dict)

    def simplified(self) -> Self:
        """The same predictor, in which a linear model's coefficients tell all.

        They include any calibration, and the one score of two classes is the log odds of the positive one.
        """
        if not isinstance(stage := self.stage, Linear) or not self.target.classes:
            return self
        weights, intercepts, positions = stage.weights, stage.intercepts, list(self.positions)
        if positions == [1, 0]:
            weights, intercepts, positions = -weights, -intercepts, [0, 1]
        if self.calibration is not None:
            slope, shifts = self.calibration.slope, self.calibration.intercepts[positions]
            weights = slope * weights
            intercepts = slope * intercepts + (np.diff(shifts) if len(weights) == 1 else shifts)
        return replace(self, stage=Linear(weights, intercepts, stage.link), positions=positions, calibration=None)

    @cached_property
    def scores(self) -> list[Expr]:
        """The stage's scores, before the link."""
        return self.stage.scores(self.features)

    @cached_property
    def responses(self) -> list[Expr]:
        """The number in the target's own units, or the probability of each of its classes."""
        return self.linked(self.scores)

    @cached_property
    def prediction(self) -> Expr:
        """The number, or the position of the predicted class."""
        if not self.target.classes:
            return self.responses[0]
        if self.threshold is not None:
            return (self.responses[1] >= self.threshold).retyped(Type.NUMBER)
        if isinstance(self.stage, Opaque) and self.estimator_decides:
            return lookup(self.stage.decision(self.features), self.positions)
        # A tie goes to the stage's first class, as in scikit-learn.
        return lookup(_first_largest([self.responses[position] for position in self.positions]), self.positions)

    @property
    def estimator_decides(self) -> bool:
        """Whether the class is what an opaque estimator's own `predict` says, which need not be the likeliest."""
        is_overruled = self.threshold is not None or self.calibration is not None
        return isinstance(self.stage, Opaque) and bool(self.target.classes) and not is_overruled

    @cached_property
    def error_unit(self) -> Expr:
        """What errors are divided by before intervals are learned from them."""
        return baseline_and_scale(self.features, None, self.scale)[1]

    @cached_property
    def gives_probabilities(self) -> bool:
        """Whether `responses` are probabilities, and not only a ranking."""
        is_ranking = isinstance(self.stage, Opaque) and self.stage.method != "predict_proba"
        return bool(self.target.classes) and not is_ranking

    @property
    def columns(self) -> dict[str, Expr]:
        """The columns of `predictions` by name. The engine's caller turns a class's position into its label."""
        columns = {"prediction": self.prediction}
        if self.gives_probabilities:
            columns |= {f"probability_{name}": x for name, x in zip(self.target.labels, self.responses, strict=True)}
        if self.intervals is not None:
            lower, upper = self.intervals.bounds(self.prediction, self.error_unit)
            if self.target.non_negative:
                lower = lower.clip(apply("least", self.prediction, 0))
            columns |= {"lower": lower, "upper": upper}
        return columns | dict(self.added)

    def linked(self, scores: Sequence[Expr]) -> list[Expr]:
        """The `responses` that follow from these scores."""
        link = LINKS[self.stage.link]
        if not self.target.classes:
            return [self._in_target_units(*link.inverse_expressions(scores))]
        if len(scores) == 1 and len(self.positions) == 2:
            # From the score and not as 1 - p, so that a probability near 0 keeps its digits.
            scores = [-scores[0] if self.stage.link == "logit" else 1 - scores[0], scores[0]]
        known = dict(zip(self.positions, link.inverse_expressions(scores), strict=True))
        probabilities = [known.get(position, literal(0)) for position in range(len(self.target.classes))]
        return probabilities if self.calibration is None else self.calibration.applied(probabilities)

    def _in_target_units(self, number: Expr) -> Expr:
        baseline, scale = baseline_and_scale(self.features, self.baseline, self.scale)
        if self.scale is not None:
            number = number * scale
        if self.baseline is not None:
            number = number + baseline
        number = self.target.inverse(number if self.mean_ratio == 1 else number + math.log(self.mean_ratio))
        if self.non_negative:
            number = number.clip(0)
        return number if self.exposure is None else number * self.exposure

    @cached_property
    def row_prediction(self) -> RowFunction:
        """`prediction` for one dict."""
        return compile_row(numbered([self.prediction]), self.tables)

    @cached_property
    def row_columns(self) -> tuple[list[str], RowFunction]:
        """The names of `columns`, and their values for one dict."""
        columns = self.columns
        return list(columns), compile_row(numbered(list(columns.values())), self.tables)

    @cached_property
    def row_responses(self) -> RowFunction:
        """`responses` for one dict."""
        return compile_row(numbered(self.responses), self.tables)


def _first_largest(values: Sequence[Expr]) -> Expr:
    """The position of the first value that is the largest."""
    if len(values) == 2:
        return (values[1] > values[0]).retyped(Type.NUMBER)
    largest = reduce(lambda first, second: apply("greatest", first, second), values)
    chosen = literal(np.nan)
    for position in reversed(range(len(values))):
        chosen = where(values[position] == largest, position, chosen)
    return chosen
