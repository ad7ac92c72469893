"""Quick evidence that rows which share a cell also share a residual, from a few `bincount` calls and no model fit."""

from dataclasses import dataclass

import numpy as np

from foldwise.program.values import Floats, Positions

PRIOR_ROWS = 10  # each cell's mean is shrunk by this many rows at zero
DOUBT = 2  # standard errors taken off a gain before it counts
_EDGE_SAMPLE = 500


@dataclass(frozen=True)
class Evidence:
    gain: float  # about the fall in loss, were each row predicted from the others in its cell
    error: float  # the deviation of that gain where cells mean nothing

    @property
    def certainty(self) -> float:
        return self.gain / self.error if self.error > 0 else 0.0

    @property
    def promise(self) -> float:
        return self.gain - DOUBT * self.error


class Residuals:
    """What a model leaves unexplained, with a column for each outcome, and the curvature of each row's loss."""

    def __init__(self, values: Floats, curvature: Floats) -> None:
        self.values, self.curvature = values, curvature
        self.squares = np.square(values).sum(axis=1)
        self.prior = PRIOR_ROWS * curvature.mean()
        self._fourths = np.square(self.squares)

    def evidence(self, cells: Positions) -> Evidence:
        shrink = 1 / (np.bincount(cells, self.curvature) + self.prior)
        own = np.bincount(cells, self.squares)
        pairs = sum(np.square(np.bincount(cells, column)) for column in self.values.T) - own
        variance = np.maximum(own * own - np.bincount(cells, self._fourths), 0)
        return Evidence(float(pairs @ shrink), float(np.sqrt(2 * variance @ shrink**2 / self.values.shape[1])))

    def within(self, cells: Positions) -> "Residuals":
        """What the means of these cells leave."""
        means = np.column_stack([np.bincount(cells, column) for column in self.values.T])
        means = means / (np.bincount(cells, self.curvature)[:, None] + 1e-300)
        return Residuals(self.values - means[cells] * self.curvature[:, None], self.curvature)


def binned(values: Floats | Positions, count: int) -> Positions:
    """Cells of about equal size. Nulls get the last."""
    some = np.sort(values[:: len(values) // _EDGE_SAMPLE + 1])
    return np.searchsorted(some[np.arange(1, count) * len(some) // count], values)


def crossed(first: Positions, second: Positions) -> Positions:
    cells = first * (second.max() + 1) + second
    return cells if cells.max() < 4 * len(cells) else np.unique(cells, return_inverse=True)[1]
