"""Merging a column's cells into the bins that say most about the target, from each cell's totals alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from foldwise.program.binning import sums_by
from foldwise.program.objectives import BinaryLogLoss, LogLink, Objective
from foldwise.program.totals import ratio, smoothed_means
from foldwise.program.values import Floats, Positions

FINE_CELLS = 50  # the most that are searched for cuts
# What a cut must add to the log likelihood. Without a direction there are more ways to follow noise.
_MONOTONE_PENALTY = 1.5
_FREE_PENALTY = 4.0
_TURNING_GAIN = 1.05  # bins rise and fall only if that gains this many times what monotone bins do
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class TargetSummary:
    """The target over all the rows that some bins are learned from.

    Attributes:
        weight: The number of rows, or their weight times their exposure.
        variance: The weighted squared deviation of the average row.
    """

    objective: Objective
    weight: float
    mean: float
    variance: float

    @classmethod
    def of(cls, objective: Objective, y: Floats, weights: Floats) -> Self:
        """The summary of rows in memory."""
        mean = float(np.average(y, weights=weights))
        return cls(objective, weights.sum(), mean, float((y - mean) ** 2 @ weights) / len(y) if np.ptp(y) else 0.0)

    @cached_property
    def score(self) -> Floats:
        """The mean on the scale of the link."""
        return self.objective.link.forward(np.array([self.mean]))

    @cached_property
    def hessian(self) -> float:
        """How much one unit of weight says about a score."""
        return float(self.objective.hessian(np.array([self.mean]), self.score)[0])

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate. A loss divided by it is a log likelihood, whatever the units of target and weight."""
        if isinstance(self.objective.link, LogLink):
            return self.variance * self.hessian / self.mean**2
        return self.variance / self.hessian

    def means(self, counts: Floats, sums: Floats) -> Floats:
        """The mean of each bin. One whose link would be infinite gets half an event's worth of the overall mean."""
        means = ratio(sums, counts, self.mean)
        if isinstance(self.objective, BinaryLogLoss):
            return np.where((means < _ROUNDING) | (means > 1 - _ROUNDING), self.smoothed(counts, sums, 0.5), means)
        if isinstance(self.objective.link, LogLink):
            return np.where(means < _ROUNDING * self.mean, self.smoothed(counts, sums, 0.5), means)
        return means

    def smoothed(self, counts: Floats, sums: Floats, events: float) -> Floats:
        """Means that start with as much of the overall mean as this many events tell."""
        return smoothed_means(sums, counts, self.mean, events * self.dispersion / self.hessian)

    def evidence(self, counts: Floats, sums: Floats) -> Floats:
        """How far each bin's mean is from the overall one, on the scale of the link."""
        return self.objective.link.forward(self.means(counts, sums)) - self.score

    def gains(self, counts: Floats, sums: Floats) -> Floats:
        """The log likelihood that each bin gains by having a mean of its own."""
        y, own = ratio(sums, counts, self.mean)[..., None], self.objective.link.forward(self.means(counts, sums))
        saved = self.objective.loss(y, self.score) - self.objective.loss(y, own[..., None])
        return counts * saved / self.dispersion


@dataclass(frozen=True)
class Merger:
    """Finds the bins of greatest likelihood, less a penalty for each, within these limits."""

    target: TargetSummary
    max_bins: int
    min_share: float

    def ranges(self, counts: Floats, sums: Floats, directions: Sequence[int]) -> tuple[Positions, int]:
        """The bin of each of a number's ascending cells, and which of the directions they follow. 0 is any."""
        run_counts, run_sums = (np.triu(x - x[:, None]) for x in (np.append(0, y.cumsum()) for y in (counts, sums)))
        least = max(self.min_share, _ROUNDING) * self.target.weight * (1 - _ROUNDING)
        gains = np.where(run_counts >= least, self.target.gains(run_counts, run_sums), -np.inf)
        gains[0, -1] = max(gains[0, -1], 0)  # one bin is always allowed
        gains[0] -= gains[0, -1]  # so that totals are measured from it
        means = self.target.means(run_counts, run_sums)
        found = {direction: self._best_cuts(gains, means, direction) for direction in directions}
        best = max(found, key=lambda direction: found[direction][0] / (1 if direction else _TURNING_GAIN))
        return np.searchsorted(found[best][1], np.arange(len(counts)), side="right"), best

    def levels(self, counts: Floats, sums: Floats) -> Positions:
        """The bin of each level, where levels of like means share one. Each level must have rows."""
        # Sorting by the target is itself a fit, of one number a level, so Akaike's criterion must allow it.
        if self.target.gains(counts, sums).sum() < len(counts) - 1:
            return np.zeros(len(counts), np.intp)
        # Rounded, so that equal means stay in the order of their levels however the sums were added up.
        order = np.argsort(self.target.smoothed(counts, sums, 2).astype(np.float32), kind="stable")
        cells = np.argsort(order)
        if len(counts) > FINE_CELLS:
            middles = counts[order].cumsum() - counts[order] / 2
            cells = (middles * FINE_CELLS / counts.sum()).astype(np.intp)[cells]
        return self.ranges(sums_by(cells, counts), sums_by(cells, sums), [1])[0][cells]

    def _best_cuts(self, gains: Floats, means: Floats, direction: int) -> tuple[float, list[int]]:
        """The penalised gain of the best bins, and the cells at which all but the first start."""
        from foldwise.steps.binning.loops import fill_best_gains  # here, so that loading a model imports no Numba

        best = np.full((min(self.max_bins, len(gains) - 1), *gains.shape), -np.inf)
        previous = np.zeros(best.shape, np.intp)
        fill_best_gains(gains, means, direction, best, previous)
        totals = best[:, :, -1] - np.arange(len(best))[:, None] * (_MONOTONE_PENALTY if direction else _FREE_PENALTY)
        cuts, start = divmod(int(totals.argmax()), len(gains))
        starts, end = [], len(gains) - 1
        for remaining in range(cuts, 0, -1):
            starts.append(start)
            start, end = int(previous[remaining, start, end]), start
        return float(totals.max()), starts[::-1]


def information_values(counts: Floats, positives: Floats, evidence: Floats) -> Floats:
    """Each bin's part of a column's information value: its share of positives less that of negatives, times its WoE."""
    negatives = counts - positives
    return (ratio(positives, positives.sum()) - ratio(negatives, negatives.sum())) * evidence
