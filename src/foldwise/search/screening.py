"""Quick evidence that rows which share a bin also share a residual, from a few sums and no model fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from foldwise.program.binning import sums_by
from foldwise.program.values import Floats, Positions

PRIOR_ROWS = 10  # each bin's mean is shrunk by this many rows at zero
ERROR_MARGIN = 2  # standard errors taken off a gain before it counts


@dataclass(frozen=True)
class Evidence:
    """How well the other rows of its bin predict a row's residual."""

    gain: float  # about twice the fall in loss
    error: float  # the deviation of that gain where bins mean nothing

    @property
    def z_score(self) -> float:
        """The gain in standard errors."""
        return self.gain / self.error if self.error > 0 else 0.0

    @property
    def lower_bound(self) -> float:
        """The gain, less a margin for its error."""
        return self.gain - ERROR_MARGIN * self.error


class Residuals:
    """What a model leaves unexplained: each row's weighted negative gradient for each output, and its hessian."""

    def __init__(self, values: Floats, hessian: Floats) -> None:
        self.values, self.hessian = values, hessian
        self.squares = np.square(values).sum(axis=1)
        self.prior = PRIOR_ROWS * hessian.mean()
        self._fourths = np.square(self.squares)

    def evidence(self, bins: Positions) -> Evidence:
        """The evidence for bins, of which each row is in one."""
        return self._evidence(lambda values: sums_by(bins, values))

    def evidence_of_sets(self, members: sp.csc_matrix) -> Evidence:
        """The evidence for sets that may overlap, given as columns of 0 and 1."""
        return self._evidence(lambda values: values @ members)

    def reliability(self, bins: Positions) -> Floats:
        """For each row, the share of the variance of its bin's mean that is the bin's own effect, and not noise."""
        totals, noise = self.summed(bins), self.squares.sum() / self.hessian.sum()
        pairs = totals.squares - sums_by(bins, self.squares)
        weights = np.square(totals.hessian) - sums_by(bins, np.square(self.hessian))
        shrink = 1 / (totals.hessian + self.prior)
        signal = totals.hessian * max(pairs @ shrink / (weights @ shrink + 1e-300), 0)
        return (signal / (signal + noise + 1e-300))[bins]

    def trend(self, values: Floats) -> float:
        """The largest z-score, over the outputs, of a straight line in `values`."""
        products = self.values * self._centred(values)[:, None]
        return float((np.abs(products.sum(axis=0)) / (np.linalg.norm(products, axis=0) + 1e-300)).max())

    def beyond_bins(self, bins: Positions) -> "Residuals":
        """What the means of these bins leave."""
        totals = self.summed(bins)
        means = totals.values / (totals.hessian[:, None] + 1e-300)
        return Residuals(self.values - means[bins] * self.hessian[:, None], self.hessian)

    def beyond_line(self, values: Floats) -> "Residuals":
        """What a straight line in `values` leaves."""
        x = self._centred(values)
        slopes = x @ self.values / (x**2 @ self.hessian + 1e-300)
        return Residuals(self.values - np.outer(x * self.hessian, slopes), self.hessian)

    def summed(self, bins: Positions, count: int = 0) -> "Residuals":
        """The residuals with one row for each bin, so that the rows of a bin are no evidence for each other."""
        values = np.column_stack([sums_by(bins, column, count) for column in self.values.T])
        return Residuals(values, sums_by(bins, self.hessian, count))

    def _centred(self, values: Floats) -> Floats:
        scaled = values / (np.abs(values).max() or 1)
        return scaled - np.average(scaled, weights=self.hessian)

    def _evidence(self, total: Callable[[Floats], Floats]) -> Evidence:
        shrink = 1 / (total(self.hessian) + self.prior)
        own = total(self.squares)
        pairs = sum(np.square(total(column)) for column in self.values.T) - own
        variance = np.maximum(own * own - total(self._fourths), 0)
        return Evidence(float(pairs @ shrink), float(np.sqrt(2 * variance @ shrink**2 / self.values.shape[1])))


def binned(values: Floats | Positions, count: int) -> Positions:
    """Each row's bin, among about `count` of equal size. Nulls get the last."""
    edges = np.sort(values)[np.arange(1, count) * len(values) // count]
    # For so few edges, comparing with each is faster than a binary search.
    bins = (values > np.unique(edges)[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
    bins[np.isnan(values)] = count
    return bins


def crossed(first: Positions, second: Positions) -> Positions:
    """Each row's combination of two bins."""
    bins = first * (second.max() + 1) + second
    return bins if bins.max() < 4 * len(bins) else np.unique(bins, return_inverse=True)[1]
