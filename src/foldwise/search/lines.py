"""A quick model with one straight line for each number, against which `auto` judges curves and clipping."""

from collections.abc import Mapping, Sequence

import numpy as np

from foldwise.program.values import Floats, Positions
from foldwise.search.labelled import LabelledSample
from foldwise.steps.additive.newton import linearised, newton_steps

_PENALTY = 1.0  # on standardised numbers; it keeps the slopes finite where classes are separable


class StraightLines:
    """A generalised linear model of the numbers, fitted to all the labelled rows."""

    def __init__(self, numbers: Mapping[str, Floats], labelled: LabelledSample) -> None:
        self.names, self._labelled = list(numbers), labelled
        self._scales = {name: _centre_and_scale(values) for name, values in numbers.items()}
        standardised = (self._standardised(name, values) for name, values in numbers.items())
        self._design = design = np.stack([*standardised, np.ones(labelled.height)])
        penalties = np.diag([_PENALTY] * len(numbers) + [1e-9])
        scores = labelled.baseline
        for _ in range(newton_steps(labelled.objective)):
            self._response, hessian = linearised(labelled.objective, labelled.y, scores)
            self._weighted = design * (hessian * labelled.weights)
            self._gram, self._totals = self._weighted @ design.T + penalties, self._weighted @ self._response
            proposed = design.T @ np.linalg.solve(self._gram, self._totals)
            scores = scores + labelled.step_length(scores, proposed) * (proposed - scores)
        self.residuals = labelled.residuals(scores)

    def held_out_losses(self, rows: Positions, name: str, rivals: Sequence[Floats]) -> list[float]:
        """The loss on `rows` of the model of the other rows, with each of `rivals` as their values of one number."""
        design, weighted, labelled = self._design[:, rows], self._weighted[:, rows], self._labelled
        coefficients = np.linalg.solve(self._gram - weighted @ design.T, self._totals - weighted @ self._response[rows])
        losses = []
        for values in rivals:
            design[self.names.index(name)] = self._standardised(name, values)
            with np.errstate(over="ignore", invalid="ignore"):  # a wild value loses with an infinite loss
                loss = labelled.objective.loss(labelled.y[rows], design.T @ coefficients)
            losses.append(float(labelled.weights[rows] @ loss))
        return losses

    def _standardised(self, name: str, values: Floats) -> Floats:
        centre, scale = self._scales[name]
        return (values - centre) / scale


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    unit = np.abs(values).max() or 1  # so that no square overflows
    scaled = values / unit
    return scaled.mean() * unit, scaled.std() * unit or 1
