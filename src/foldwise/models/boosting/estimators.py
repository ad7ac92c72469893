"""The default trees as estimators in scikit-learn's style."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, column_or_1d

from foldwise.errors import FoldwiseError
from foldwise.models.boosting.binning import BINS_IN_A_BYTE
from foldwise.models.boosting.head_start import HeadStart, head_start
from foldwise.models.monotone import feature_directions
from foldwise.models.native import NativeEstimator, as_matrix, categories_in
from foldwise.models.splitter import Split
from foldwise.models.training import Training
from foldwise.models.trees import Trees
from foldwise.program.limits import check_whole
from foldwise.program.objectives import LINKS, Objective, default_objective, objective_named
from foldwise.program.program import Program
from foldwise.program.values import Floats

_MOST_LEAVES = 1024
_MOST_ROUNDS = 1_000_000
_VALIDATION_SHARE = 0.2
_UNVALIDATED_ROUNDS = 100  # where there are too few rows to stop early on
_FURTHER_ROUNDS = 0.2  # the share of rounds that is added when the validation rows join the training rows
_ALWAYS_REFITTED_ROWS = 2_000  # so few rows are quick to refit, and none can be spared

_SECONDS_ALLOWED = ContextVar[float | None]("seconds_allowed", default=None)


@contextmanager
def in_a_hurry(seconds: float = math.inf) -> Iterator[None]:
    """Within the block, trees that stop early also stop after these seconds, and are not refitted.

    They go on for a few rounds on all the rows instead, which nearly halves the work and makes them slightly worse.
    """
    token = _SECONDS_ALLOWED.set(seconds)
    try:
        yield
    finally:
        _SECONDS_ALLOWED.reset(token)


class BoostedTrees(NativeEstimator):
    """What `BoostedTreesRegressor` and `BoostedTreesClassifier` share."""

    head_start_: HeadStart

    def __init__(
        self,
        *,
        objective: str | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 1.0,
        max_features: float = 0.5,
        subsample: float = 0.8,
        random_thresholds: bool = False,
        head_start: float = 0.5,
        max_bins: int = 127,
        early_stopping: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.objective = objective
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.random_thresholds = random_thresholds
        self.head_start = head_start
        self.max_bins = max_bins
        self.early_stopping = early_stopping
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learns from a matrix, or from a frame, whose columns of text are categories."""
        self._check_settings()
        self.categories_ = categories_in(X)
        matrix, labels = as_matrix(X, self.categories_), column_or_1d(y)
        weights = None if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
        check_consistent_length(matrix, labels, weights)
        self.n_features_in_, self.head_start_ = matrix.shape[1], ()
        if weights is not None:
            if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
                raise FoldwiseError("Weights must be numbers that are not negative, and not all 0.")
            matrix, labels, weights = matrix[weights > 0], labels[weights > 0], weights[weights > 0]
        if isinstance(self, ClassifierMixin):
            self.classes_ = np.unique(labels)
        is_validation = np.random.default_rng(self.random_state).random(len(labels)) < _VALIDATION_SHARE
        split = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
        self._boost(matrix, labels, weights, self.objective, split if all(map(len, split)) else None, [])
        return self

    def fit_features(self, training: Training, monotone: Mapping[str, int] | None = None) -> Self:
        """Learns from a recipe's features, by its objective unless it has its own. Early stopping respects roles."""
        self._check_settings()
        self._remember(training)
        directions = feature_directions(training.directions(self, monotone), training.program) if monotone else []
        objective = self.objective or training.examples.outcome.objective_name
        self.head_start_ = () if monotone else head_start(training, objective, self.head_start)
        split = training.split if self.early_stopping else None
        may_hurry = training.recipe.time is None  # with a time, the validation rows are the most telling ones
        self._boost(training.matrix(self), training.y, training.weight, objective, split, directions, may_hurry)
        return self

    def as_stage(self, features: Program) -> Trees:
        classes = tuple(np.asarray(getattr(self, "classes_", ())).tolist())
        trees = Trees(self.ensemble_, self.link_, {}, classes, takes_nulls=True, head_start=self.head_start_)
        if not trees.is_sound(len(features.names)):
            raise FoldwiseError("The trees are damaged, or were trained on other features.")
        return trees

    def _boost(
        self,
        matrix: Floats,
        labels: Any,
        weights: Floats | None,
        objective_name: str | None,
        split: Split | None,
        directions: Sequence[int],
        may_hurry: bool = False,
    ) -> None:
        from foldwise.models.boosting.booster import Booster  # which imports Numba

        objective, y = self._objective_and_target(objective_name, labels)
        directions = list(directions) or [0] * matrix.shape[1]
        starts = [weight * matrix[:, column] for column, weight in self.head_start_]
        offsets = np.column_stack(starts) if starts else None
        booster = Booster(self, objective, matrix, y, weights, list(self.categories_), directions, offsets)
        rows, rounds, allowed = np.arange(len(y)), self.max_iter, _SECONDS_ALLOWED.get()
        if self.early_stopping and split is not None:
            booster.start(split[0])
            booster.add_while_better(*split, self.max_iter, math.inf if allowed is None else allowed)
            rounds = min(round(booster.rounds * (1 + _FURTHER_ROUNDS)), self.max_iter)
            if allowed is None or not may_hurry or len(y) <= _ALWAYS_REFITTED_ROWS:
                booster.start(rows)
        else:
            rounds = min(rounds, _UNVALIDATED_ROUNDS) if self.early_stopping else rounds
            booster.start(rows)
        booster.add(rows, rounds - booster.rounds)
        self.ensemble_, self.n_iter_ = booster.ensemble(), rounds
        self.link_ = next(name for name, link in LINKS.items() if link is objective.link)

    def _objective_and_target(self, name: str | None, labels: Any) -> tuple[Objective, Floats]:
        if not isinstance(self, ClassifierMixin):
            objective, y = objective_named(name or "squared"), np.asarray(labels, np.float64)[:, None]
            if not np.isfinite(y).all():
                raise FoldwiseError("The target holds NaN or infinity.")
            objective.check_least(y.min())
            return objective, y
        if name is not None:
            raise FoldwiseError("BoostedTreesClassifier takes no objective. It minimises log loss.")
        classes, positions = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise FoldwiseError("The target holds only one class.")
        indicators = (positions[:, None] == np.arange(len(classes))).astype(np.float64)
        if len(classes) == 2:
            return default_objective("binary"), indicators[:, 1:]
        return default_objective("multiclass"), indicators

    def _check_settings(self) -> None:
        check_whole("max_iter", self.max_iter, 1, _MOST_ROUNDS)
        check_whole("max_leaf_nodes", self.max_leaf_nodes, 2, _MOST_LEAVES)
        check_whole("max_depth", 1 if self.max_depth is None else self.max_depth, 1, _MOST_LEAVES)
        check_whole("min_samples_leaf", self.min_samples_leaf, 1, 2**31)
        check_whole("max_bins", self.max_bins, 2, BINS_IN_A_BYTE)
        for name in ("learning_rate", "max_features", "subsample"):
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) <= 1):
                raise FoldwiseError(f"{name} must be above 0 and at most 1, not {value!r}.")
        if not (isinstance(self.head_start, Real) and 0 <= self.head_start <= 1):
            raise FoldwiseError(f"head_start must be from 0 to 1, not {self.head_start!r}.")
        if not (isinstance(self.l2_regularization, Real) and self.l2_regularization >= 0):
            raise FoldwiseError(f"l2_regularization must not be negative, and it is {self.l2_regularization!r}.")


class BoostedTreesRegressor(RegressorMixin, BoostedTrees):
    """Gradient-boosted trees that predict a number. They take nulls and categories, and are the default "trees".

    The options that `HistGradientBoostingRegressor` also has mean what they do there.

    Args:
        objective: As in `Recipe`, such as "poisson" or "quantile:0.9". By default the recipe's, or squared error.
        max_iter: The number of rounds, or with `early_stopping` the most.
        max_features: The share of the features that each tree may use.
        subsample: The share of the rows that each tree is grown on.
        random_thresholds: Tries one random threshold a feature in each leaf, which smooths the fit on small tables.
        head_start: In a `Model` whose recipe has an `AdditiveScore`, as `discover`'s does, the share of that score from
            which boosting starts. The trees then learn the rest, and predictions follow the score's smooth trends.
            There is none with a time, a monotone constraint, a baseline or a scale.
        early_stopping: Chooses the number of rounds on a fifth of the rows, and then fits on all of them.

    Examples:
        >>> import foldwise as fw
        >>> trees = fw.BoostedTreesRegressor(min_samples_leaf=5).fit([[x] for x in range(40)], [1] * 20 + [3] * 20)
        >>> trees.predict([[0], [39]]).round(1).tolist()
        [1.0, 3.0]
    """


class BoostedTreesClassifier(ClassifierMixin, BoostedTrees):
    """Gradient-boosted trees that predict a class, with the options of `BoostedTreesRegressor` but for `objective`.

    Examples:
        >>> import foldwise as fw
        >>> rows = {"hours": list(range(40)), "passed": ["no"] * 20 + ["yes"] * 20}
        >>> model = fw.Model.of(fw.Recipe([]), fw.BoostedTreesClassifier(min_samples_leaf=5)).fit(rows, "passed")
        >>> model.predict_one({"hours": 35})
        'yes'
    """
