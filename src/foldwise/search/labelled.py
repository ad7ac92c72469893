"""The labelled rows that a search works on, and the splits by which it judges a feature."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.program.folds import Folds, folds_of, identity
from foldwise.program.objectives import LogLink, Objective
from foldwise.program.roles import Task
from foldwise.program.scope import Scope
from foldwise.program.statistic import both
from foldwise.program.target import target_of, weight_of
from foldwise.program.values import Floats, Positions
from foldwise.search.screening import Residuals
from foldwise.steps.additive.newton import linearised

_SEARCHED_CLASSES = 8  # rarer classes are searched as one
_SKEWED = 0.5
_SHORTEST_STEP = 1e-3
_OVERSHOT = 0.98  # a loss may rise a little for the sake of the penalty
_TIME_SPLITS = 4
_UNSCORED_TIME = 0.4  # the earliest share of the time blocks is only learned from


@dataclass(frozen=True, eq=False)
class LabelledSample:
    """The sample's rows that have a label and a weight. They are sorted into `parts`, which a split takes whole."""

    task: Task
    objective: Objective
    rows: Positions  # in the sample
    y: Floats  # a column for each output; a regression target is scaled
    weights: Floats  # of mean 1
    split: Positions  # the split that scores each row, or -1
    parts: list[slice]
    trains: Floats  # 1 where the split (row) learns from the part (column); a last row learns from all
    groups: Positions  # rows of one group are one piece of evidence
    skewed: bool = False  # a regression target that is never negative and has a long tail, as prices and counts do

    @property
    def height(self) -> int:
        """The number of rows."""
        return len(self.rows)

    @property
    def scored_weights(self) -> Floats:
        """The weights, with 0 for rows that no split scores."""
        return self.weights * (self.split >= 0)

    @property
    def baseline(self) -> Floats:
        """The best constant scores, for each row."""
        return np.broadcast_to(self.objective.baseline(self.y, self.weights), self.y.shape)

    def residuals(self, scores: Floats) -> Residuals:
        """What these scores leave unexplained."""
        _, hessian = linearised(self.objective, self.y, scores)
        return Residuals(-self.objective.gradient(self.y, scores) * self.weights[:, None], hessian * self.weights)

    def step_length(self, scores: Floats, proposed: Floats) -> float:
        """How far to go from these scores towards those of a Newton step: 1, or halved while that lowers the loss.

        Where a class is rare the hessian is small, and full steps overshoot by more each time.
        """

        def loss(length: float) -> float:
            return float(self.weights @ self.objective.loss(self.y, scores + length * (proposed - scores)))

        length = 1.0
        while length > _SHORTEST_STEP and loss(length / 2) < _OVERSHOT * loss(length):
            length /= 2
        return length

    def improvement(self, before: Floats, after: Floats) -> tuple[float, float]:
        """By what share the loss of the scored rows fell between two sets of scores, and in standard errors."""
        old, new = (self.scored_weights * self.objective.loss(self.y, scores) for scores in (before, after))
        falls = np.bincount(self.groups, old - new)
        error = falls.std() * np.sqrt(len(falls))
        return float(falls.sum() / (old.sum() + 1e-300)), float(falls.sum() / (error + 1e-300))


async def labelled_sample(scope: Scope, sample: Batch) -> LabelledSample | None:
    """The sample's labelled rows, or None if there is no target or it does not vary."""
    if scope.roles.target is None:
        return None
    target, folds = await both(target_of(scope), folds_of(scope))
    weight, values = weight_of(scope), sample.numbers(target.value)
    weights = np.ones(sample.height) if weight is None else sample.numbers(weight)
    rows = np.flatnonzero(~np.isnan(values) & (weights > 0))
    if len(rows) < 2 or np.ptp(values[rows]) == 0:
        return None
    view, cell = (sample.numbers(x).astype(np.intp) for x in (folds.training_view, folds.cell))
    split_of_view = _splits(folds, scope)
    learns = np.stack([folds.visible[split_of_view == split].min(axis=0) for split in range(split_of_view.max() + 1)])
    trains, part_of_cell = np.unique(learns, axis=1, return_inverse=True)
    rows = rows[np.argsort(part_of_cell[cell[rows]], kind="stable")]
    ends = np.searchsorted(part_of_cell[cell[rows]], range(trains.shape[1] + 1)).tolist()
    y, skewed = target.indicators(values[rows]), False
    if target.task == "regression":
        y = y / np.abs(y).max()
        if isinstance(target.objective.link, LogLink):
            y = y / y.mean()
        else:
            y = (y - y.mean()) / y.std()
            skewed = bool(values[rows].min() >= 0 and np.mean(y**3) > _SKEWED)
    elif y.shape[1] > _SEARCHED_CLASSES:
        common = y[:, np.argsort(-y.sum(axis=0), kind="stable")[: _SEARCHED_CLASSES - 1]]
        y = np.column_stack([common, 1 - common.sum(axis=1)])
    group = scope.roles.group
    return LabelledSample(
        target.task,
        target.objective,
        rows,
        y,
        weights[rows] / weights[rows].mean(),
        split_of_view[view[rows]],
        [slice(*span) for span in pairwise(ends)],
        np.vstack([trains, np.ones(trains.shape[1])]),
        np.unique(sample.numbers(identity(scope, group))[rows] if group else rows, return_inverse=True)[1],
        skewed,
    )


def _splits(folds: Folds, scope: Scope) -> Positions:
    """The split that scores the rows of each view, or -1. A split learns only from cells that all its views see."""
    split = np.full(len(folds.visible), -1)
    training = len(folds.visible) - (folds.serving_views if scope.roles.time is None or scope.roles.group else 0)
    if scope.roles.time is None:
        split[:training] = np.arange(training)
        return split
    block, fold = np.divmod(np.arange(training), training // folds.serving_views)
    lateness = (block / folds.serving_views - _UNSCORED_TIME) / (1 - _UNSCORED_TIME)
    chosen = fold if scope.roles.group else np.floor(lateness * _TIME_SPLITS)
    split[:training][lateness >= 0] = np.unique(chosen[lateness >= 0], return_inverse=True)[1]
    return split
