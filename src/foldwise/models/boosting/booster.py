"""Gradient boosting: each round adds a tree for each score, fitted to the slopes of any objective."""

import math
import time
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from foldwise.models.boosting.binning import Binning
from foldwise.models.boosting.grower import BinnedTree, Grower
from foldwise.models.boosting.loops import Limits
from foldwise.models.importers.imported import no_null_ranges
from foldwise.program.objectives import LogLink, Objective, QuantileLoss, SquaredError
from foldwise.program.trees import TreeEnsemble
from foldwise.program.values import Floats, Positions

if TYPE_CHECKING:
    from foldwise.models.boosting.estimators import BoostedTrees

_CHECK_EVERY = 5  # rounds between looks at the validation rows
_PATIENCE = 30  # rounds without a gain, and a tenth of those before them, after which it stops
_LEAST_GAIN = 1e-4  # as a share of the loss
_LARGEST_STEP = 4.0  # in log odds or logarithms, where a tiny hessian would make Newton's step wild


class Booster:
    """Boosts on some of a matrix's rows, and keeps the scores of all of them up to date.

    `y` has a column for each score, and `directions` is 1 or -1 for a feature with a monotone constraint. The
    scores start from `offsets`, plus a constant.
    """

    def __init__(
        self,
        settings: "BoostedTrees",
        objective: Objective,
        matrix: Floats,
        y: Floats,
        weights: Floats | None,
        categorical: list[int],
        directions: list[int],
        offsets: Floats | None = None,
    ) -> None:
        self._settings, self._objective, self._y = settings, objective, np.asfortranarray(y)
        self._offsets = np.zeros(y.shape) if offsets is None else offsets
        self._weights = None if weights is None else weights / weights.mean()
        self._binning = Binning.of(matrix, categorical, settings.max_bins)
        # Under a log link the hessian has the target's unit, which the penalty must not depend on.
        constant = objective.baseline(y, weights)
        unit = objective.hessian(np.exp(constant), constant).item() if isinstance(objective.link, LogLink) else 1.0
        leaves = int(max(min(settings.max_leaf_nodes, len(y) // settings.min_samples_leaf), 2))
        depth, l2 = int(settings.max_depth or leaves), float(settings.l2_regularization * unit)
        limits = Limits(leaves, depth, int(settings.min_samples_leaf), l2, bool(settings.random_thresholds))
        self._grower = Grower(matrix, self._binning, np.array(directions, np.int8), limits)
        self._slopes = np.empty((2, len(y)))

    @property
    def rounds(self) -> int:
        """How many rounds it holds."""
        return len(self._trees) // self._y.shape[1]

    def start(self, rows: Positions) -> None:
        """Forgets any trees, and centres the offsets on the best constant for these rows."""
        weights = self._weights_of(rows)
        self._baseline = self._objective.baseline(self._y[rows], weights) - np.average(self._offsets[rows], 0, weights)
        self._scores = np.asfortranarray(self._offsets + self._baseline)
        self._trees: list[BinnedTree] = []
        self._random = np.random.default_rng(self._settings.random_state)

    def add(self, rows: Positions, rounds: int) -> None:
        """Adds this many rounds, trained on these rows."""
        candidates, width = rows.astype(np.uint32), len(self._binning.edges)
        feature_count = math.ceil(self._settings.max_features * width)
        for _ in range(rounds):
            gradients = self._objective.gradient(self._y, self._scores)
            hessians = self._objective.hessian(self._y, self._scores)
            for output in range(self._y.shape[1]):
                self._slopes[0], self._slopes[1] = gradients[:, output], hessians[:, output]
                if self._weights is not None:
                    self._slopes *= self._weights
                features = np.sort(self._random.permutation(width)[:feature_count]).astype(np.uint32)
                is_drawn = self._random.random(len(rows), np.float32) < self._settings.subsample
                self._add_tree(features, candidates.compress(is_drawn), output)

    def add_while_better(self, train: Positions, validation: Positions, most: int, seconds: float) -> None:
        """Adds rounds until the validation rows' loss stops falling, and keeps those up to its lowest point."""
        y, weights = self._y[validation], self._weights_of(validation)
        best_loss, best_rounds, best_scores = math.inf, 0, self._scores
        deadline = math.inf
        while self.rounds < min(most, 1.1 * best_rounds + _PATIENCE):
            self.add(train, min(_CHECK_EVERY, most - self.rounds))
            loss = np.average(self._objective.loss(y, self._scores[validation]), weights=weights)
            if not best_rounds or loss < best_loss * (1 - _LEAST_GAIN):
                best_loss, best_rounds, best_scores = loss, self.rounds, self._scores.copy(order="F")
            deadline = min(deadline, time.monotonic() + seconds)  # from after the first rounds, which may compile
            if time.monotonic() > deadline:
                break
        self._scores = best_scores
        del self._trees[best_rounds * self._y.shape[1] :]

    def ensemble(self) -> TreeEnsemble:
        """The trees as an operation takes them."""
        trees = [tree.on_values(self._binning) for tree in self._trees]
        return TreeEnsemble.of(trees, self._baseline, no_null_ranges(len(self._binning.edges)))

    def _add_tree(self, features: NDArray[np.uint32], rows: NDArray[np.uint32], output: int) -> None:
        steps, bounds = self._grower.grow(features, rows, self._slopes, self._random)
        if isinstance(self._objective, QuantileLoss):
            steps = self._leaf_quantiles(self._objective.quantile, rows, bounds)
        elif not isinstance(self._objective, SquaredError):
            steps = steps.clip(-_LARGEST_STEP, _LARGEST_STEP)
        steps *= self._settings.learning_rate
        self._scores[:, output] += steps.take(self._grower.leaves)
        self._trees.append(self._grower.tree(steps, output))

    def _leaf_quantiles(self, quantile: float, rows: NDArray[np.uint32], bounds: Floats) -> Floats:
        """Each leaf's quantile of the errors, since a loss of straight lines has no Newton step."""
        errors, leaves = (self._y[:, 0] - self._scores[:, 0])[rows], self._grower.leaves[rows]
        steps, weights = np.zeros(len(bounds)), self._weights_of(rows)
        # Growing left each leaf's rows side by side.
        starts = np.flatnonzero(np.diff(leaves, prepend=len(bounds)))
        for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
            steps[leaves[start]] = _quantile(
                errors[start:end], quantile, None if weights is None else weights[start:end]
            )
        # The bounds are in the gradient's unit. Scaled alike, they still keep the leaves in order.
        unit = np.abs(errors).sum() / max(len(rows), 1) * 2
        return steps.clip(*(bounds.T * unit)) if unit else steps

    def _weights_of(self, rows: Positions | NDArray[np.uint32]) -> Floats | None:
        return None if self._weights is None else self._weights[rows]


def _quantile(values: Floats, share: float, weights: Floats | None) -> float:
    """As `np.quantile`, whose own overhead is most of its cost on a leaf's few rows."""
    if weights is not None:
        order = values.argsort()
        reached = weights[order].cumsum()
        return values[order[reached.searchsorted(share * reached[-1])]]
    position = share * (len(values) - 1)
    below, above = math.floor(position), math.ceil(position)
    values = np.partition(values, (below, above))
    return values[below] + (position - below) * (values[above] - values[below])
