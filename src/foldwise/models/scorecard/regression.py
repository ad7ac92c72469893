"""A generalised linear model with a coefficient for each bin, fitted by Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from foldwise.program.binning import sums_by
from foldwise.program.objectives import LogLink, Objective
from foldwise.program.values import Floats, Positions
from foldwise.steps.binning.bins import Bins

_MAX_STEPS = 30
_MAX_HALVINGS = 20
_LONGEST_STEP = 5.0  # in any one coefficient; a pure bin would otherwise leap to where nothing curves


@dataclass(frozen=True, eq=False)
class BinnedTerm:
    """One feature in the regression.

    Attributes:
        feature: Its position among the features.
        codes: The bin of each training row.
        weights: The weight in each bin.
        is_fixed: The user gave its edges, so it stays, and its bins merge only to be monotone.
    """

    feature: int
    bins: Bins
    codes: NDArray[np.uint16]
    weights: Floats
    coefficients: Floats
    is_fixed: bool

    @property
    def reference(self) -> int:
        """The heaviest bin, whose coefficient is 0."""
        return int(self.weights.argmax())

    def merged(self, groups: Positions, coefficients: Floats) -> Self:
        """The term in which each bin has become the one numbered in `groups`."""
        codes, weights = groups.astype(np.uint16)[self.codes], sums_by(groups, self.weights)
        shared = np.bincount(groups, coefficients) / np.bincount(groups)
        return replace(self, bins=self.bins.merged(groups), codes=codes, weights=weights, coefficients=shared)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fitted regression. Its vectors hold the intercept, and then every bin of every term.

    Attributes:
        covariance: Of the coefficients, for a dispersion of 1.
        dispersion: Pearson's estimate.
    """

    terms: Sequence[BinnedTerm]
    coefficients: Floats
    covariance: Floats
    dispersion: float

    @property
    def spans(self) -> list[slice]:
        """Where each term's bins are in the vectors."""
        return _spans(self.terms)


@dataclass(frozen=True, eq=False)
class Regression:
    """The training rows' target and weights, and their loss."""

    objective: Objective
    y: Floats  # one column
    weights: Floats

    def fit(self, intercept: float, terms: Sequence[BinnedTerm], penalty: float, tolerance: float) -> Estimate:
        """Lowers the loss and a ridge penalty, from the given coefficients, until a step gains under `tolerance`."""
        design, shifts = _Design(terms, len(self.y)), [term.coefficients[term.reference] for term in terms]
        rebased = (term.coefficients - shift for term, shift in zip(terms, shifts, strict=True))
        coefficients = np.concatenate([[intercept + sum(shifts)], *rebased])
        penalties = np.append(0, np.full(len(coefficients) - 1, penalty))

        def loss_at(values: Floats) -> tuple[float, Floats]:
            scores = design.scores(values)
            return self.objective.loss(self.y, scores) @ self.weights + penalties @ values**2 / 2, scores

        def derivatives(y: Floats) -> tuple[Floats, Floats]:
            by_row = (of(y, scores)[:, 0] * self.weights for of in (self.objective.gradient, self.objective.hessian))
            gradient, hessian = design.derivatives(*by_row)
            return gradient + penalties * coefficients, design.inverse(hessian + np.diag(penalties))

        loss, scores = loss_at(coefficients)
        for _ in range(_MAX_STEPS):
            gradient, inverse = derivatives(self.y)
            step = inverse @ gradient
            if step @ gradient < tolerance:
                coefficients = coefficients - step
                break
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            for _ in range(_MAX_HALVINGS):
                lower, scores = loss_at(coefficients - step)
                if lower <= loss:
                    break
                step /= 2
            coefficients, loss = coefficients - step, lower
        if not isinstance(self.objective.link, LogLink):
            return Estimate(terms, coefficients, inverse, 1.0)
        # Errors come from the expected hessian, as is usual. For Gamma and Tweedie it is not the observed one.
        means = self.objective.link.inverse(scores)
        pearson = float(((self.y / means - 1) ** 2 * self.objective.hessian(means, scores))[:, 0] @ self.weights)
        return Estimate(terms, coefficients, derivatives(means)[1], pearson / max(len(means) - design.is_free.sum(), 1))


class _Design:
    """The matrix of indicators, as the positions of each row's ones. The coefficients of references are not free."""

    def __init__(self, terms: Sequence[BinnedTerm], rows: int) -> None:
        spans = _spans(terms)
        self.positions = np.zeros((rows, len(terms) + 1), np.uint16)
        self.is_free = np.ones(spans[-1].stop if spans else 1, bool)
        for column, (term, span) in enumerate(zip(terms, spans, strict=True), 1):
            self.positions[:, column] = term.codes + span.start
            self.is_free[span.start + term.reference] = False

    def scores(self, coefficients: Floats) -> Floats:
        from foldwise.models.scorecard.loops import add_scores  # here, so that loading a model imports no Numba

        add_scores(self.positions, coefficients, scores := np.zeros(len(self.positions)))
        return scores[:, None]

    def derivatives(self, gradients: Floats, hessians: Floats) -> tuple[Floats, Floats]:
        """Those of the coefficients, from those of each row's score."""
        from foldwise.models.scorecard.loops import add_derivatives

        gradient, hessian = np.zeros(size := len(self.is_free)), np.zeros((size, size))
        room = np.empty(self.positions.shape[1], np.uint16)
        add_derivatives(self.positions, self.is_free, gradients, hessians, gradient, hessian, room)
        return gradient, hessian + np.tril(hessian, -1).T

    def inverse(self, hessian: Floats) -> Floats:
        """The inverse among the free coefficients, and 0 elsewhere."""
        free, inverse = np.ix_(self.is_free, self.is_free), np.zeros_like(hessian)
        inverse[free] = np.linalg.inv(hessian[free])
        return inverse


def _spans(terms: Sequence[BinnedTerm]) -> list[slice]:
    ends = 1 + np.cumsum([len(term.weights) for term in terms], dtype=int)
    return [slice(end - len(term.weights), end) for term, end in zip(terms, ends.tolist(), strict=True)]
