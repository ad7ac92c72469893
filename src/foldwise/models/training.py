"""A recipe fitted on some examples, whose features any number of estimators can then train on."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.utils import InputTags, get_tags

from foldwise.errors import FoldwiseError
from foldwise.models import boosters
from foldwise.models.examples import Examples
from foldwise.models.given import numbered
from foldwise.models.opaque import naming_nulls
from foldwise.models.relative import baseline_and_scale
from foldwise.models.splitter import Split, splitter
from foldwise.program.expression import Expr
from foldwise.program.objectives import LogLink
from foldwise.program.program import Program, width_of
from foldwise.program.row_samples import spaced_rows
from foldwise.program.values import Floats, Positions
from foldwise.recipe.recipe import Recipe
from foldwise.recipe.target_copies import refuse_copies

_SPARSE_BELOW = 0.3  # the share of a matrix that is filled
_ALWAYS_DENSE_ENTRIES = 20_000  # a smaller matrix gains nothing by being sparse
_SPARSE_KERNEL_WIDTH = 500  # wider blocks are counts of words or hashes
_WEIGHT_VECTOR = "\x00weight"  # the first character keeps it apart from real columns


class Training:
    """A fitted recipe with the out-of-fold features of its examples.

    Attributes:
        y: Each row's number after any transform or exposure, or the rank of its class in sorted order.
        weight: Each row's weight times its exposure, if it has either.
        ranks: That rank for each of the target's classes.
        is_relative: Whether `y` is measured from a baseline or in units of a scale.
    """

    is_relative = False

    def __init__(self, recipe: Recipe, examples: Examples) -> None:
        classes = examples.outcome.classes
        if classes and examples.y.min() == examples.y.max():
            only = classes[int(examples.y[0])]
            raise FoldwiseError(f"All {len(examples):,} rows to train on are {only!r}. The other classes are too rare.")
        self.examples = examples
        self.ranks = np.argsort(np.argsort(classes))
        self.y = self.ranks[examples.for_estimator()] if classes else examples.for_estimator()
        self.weight = examples.weight
        if examples.outcome.exposure:
            self.y, self.weight = self.y / examples.exposures, examples.weights * examples.exposures
        self.recipe = copy.copy(recipe)
        self._fit_recipe()
        if not self.program.names:
            raise FoldwiseError("The recipe leaves no features to train on.")
        self.program.check_numeric()
        self._matrices: dict[str, Any] = {}

    def _fit_recipe(self) -> None:
        """The inferred task and a vector of weights hold for this fit only."""
        recipe, (X, y) = self.recipe, self.examples.for_recipe()
        stated = recipe.task, recipe.weight
        recipe.task = self.examples.outcome.task
        if self.examples.has_weight_vector:
            X, recipe.weight = X.with_columns(pl.Series(_WEIGHT_VECTOR, self.examples.weight)), _WEIGHT_VECTOR
        self._source, self.program = recipe._fit(X, y)
        refuse_copies(self.examples.copies, self.program)
        recipe.task, recipe.weight = stated
        if self.examples.has_weight_vector:
            inputs = tuple(column for column in recipe.fitted_.inputs if column.name != _WEIGHT_VECTOR)
            recipe.fitted_ = replace(recipe.fitted_, inputs=inputs)

    def relative_to(self, baseline: str | None, scale: str | None) -> Self:
        """The same features, with `(y - baseline) / scale` to train on. Each is the name of a feature, or None."""
        if baseline is None and scale is None:
            return self
        target = self.examples.outcome
        if target.classes or target.transform:
            raise FoldwiseError("baseline= and scale= are for a target of numbers that has no transform.")
        if baseline is not None and isinstance(target.objective.link, LogLink):
            raise FoldwiseError(
                f"The objective {target.objective_name!r} multiplies, so give it scale=, not baseline=."
            )
        baselines, scales = self._source.run(numbered(baseline_and_scale(self.program, baseline, scale)), "numpy", []).T
        relative = copy.copy(self)
        relative.y, relative.is_relative = (self.y - baselines) / scales, True
        return relative

    def with_features(self, program: Program) -> Self:
        """The same rows with only some of the features, as one member of a blend sees them."""
        part = copy.copy(self)
        part.program, part._matrices = program, {}
        return part

    @cached_property
    def split(self) -> Split | None:
        """Rows to train on and rows to validate on, which respect the roles; None if there are too few."""
        try:
            *_, (train, validation) = splitter(self.recipe).split(self.examples.frame)
        except FoldwiseError:
            return None
        if self.examples.outcome.classes:
            validation = validation[np.isin(self.y[validation], self.y[train])]
        return (train, validation) if len(validation) and np.ptp(self.y[train]) else None

    @property
    def gives_frames(self) -> bool:
        """Whether the recipe's `transform` gives a frame for rows like these, and not a matrix."""
        return self.recipe.output not in ("numpy", "sparse") and bool(self.recipe.output or not self.examples.is_array)

    def layout(self, estimator: Any) -> str:
        """The matrix that suits the estimator: "numpy" or "sparse"."""
        width = len(self.program.names)
        is_worthwhile = _entries(self.program) < _SPARSE_BELOW * width and width * len(self.y) > _ALWAYS_DENSE_ENTRIES
        # XGBoost would read each 0 of a sparse matrix as missing.
        is_possible = input_tags(estimator).sparse and not _holds_xgboost(estimator)
        return "sparse" if is_worthwhile and is_possible and not boosters.categories_of(self.program) else "numpy"

    def matrix(self, estimator: Any) -> Any:
        """The out-of-fold features, in the form that suits the estimator."""
        layout = self.layout(estimator)
        if layout not in self._matrices:
            self._matrices[layout] = self._source.run(self.program, layout, [])
        return self._matrices[layout]

    def sample(self, estimator: Any, count: int) -> Floats:
        """The dense features of at most this many rows, evenly spaced."""
        rows = self.matrix(estimator)[spaced_rows(len(self.y), count)]
        return rows.toarray() if sp.issparse(rows) else rows

    def labels(self, estimator: Any) -> tuple[Any, ...]:
        """What the estimator calls each of the target's classes: where it can, their own labels, as in scikit-learn."""
        classes = self.examples.outcome.classes
        if classes and _parameters(estimator).get("scale_pos_weight") not in (None, 1):
            return tuple(range(len(classes)))  # that option weights class 1, which must be the positive one
        has_fractions = any(isinstance(label, float) and not label.is_integer() for label in classes)
        takes_labels = hasattr(estimator, "__sklearn_tags__") and not _holds_xgboost(estimator)
        return classes if takes_labels and not has_fractions else tuple(self.ranks.tolist())

    def directions(self, estimator: Any, monotone: Mapping[str, int] | None) -> dict[str, int]:
        """Constraints on the positive class as constraints on the estimator's second class."""
        labels = self.labels(estimator)
        if monotone and len(labels) > 2:
            raise FoldwiseError("monotone= needs a number or two classes to predict, and the target has more.")
        sign = -1 if labels and labels[0] > labels[1] else 1
        return {name: sign * direction for name, direction in (monotone or {}).items()}

    def fit(self, estimator: Any, monotone: Mapping[str, int] | None = None) -> Any:
        """Fits an estimator in place. A booster that is set to stop early does so on rows that it does not train on."""
        if hasattr(estimator, "fit_features"):  # foldwise's own
            return estimator.fit_features(self, monotone)
        X, weight, labels = self.matrix(estimator), self.weight, self.labels(estimator)
        y = np.array(labels)[self.examples.for_estimator()] if labels else self.y
        options = boosters.fit_arguments(estimator, self.program)
        if self.examples.outcome.objective_name and boosters.has_default_loss(estimator):
            estimator.set_params(**boosters.loss_options(estimator, self.examples.outcome.objective))
        has_roles = any([self.recipe.time, self.recipe.group, self.recipe.id])
        if boosters.stops_early(estimator, len(y), has_roles):
            if self.split is None:
                raise FoldwiseError(f"There are too few rows for {type(estimator).__name__} to stop early.")
            (X, y, weight), validation = (part_of(X, y, weight, rows) for rows in self.split)
            options |= boosters.validation_arguments(estimator, *validation)
        if weight is not None:
            if not _takes_weights(estimator):
                raise FoldwiseError(f"The rows have weights, which {type(estimator).__name__} cannot use.")
            options["sample_weight"] = weight
        directions = self.directions(estimator, monotone)
        with boosters.configured(estimator, self.program, directions), naming_nulls(X, self.program, estimator):
            estimator.fit(X, y, **options)
        return estimator


def part_of(X: Any, y: Any, weight: Floats | None, rows: Positions) -> tuple[Any, Any, Floats | None]:
    """Some rows of the features, the target and the weights."""
    return X[rows], y[rows], None if weight is None else weight[rows]


def input_tags(estimator: Any) -> InputTags:
    """What the estimator says that it takes."""
    return get_tags(estimator).input_tags if hasattr(estimator, "__sklearn_tags__") else InputTags(allow_nan=True)


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _holds_xgboost(estimator: Any) -> bool:
    return any(boosters.library_of(part) == "xgboost" for part in [estimator, *_parameters(estimator).values()])


def _takes_weights(estimator: Any) -> bool:
    """Voting, stacking and searches hand their keywords on to their estimators. A pipeline does not."""
    parameters = inspect.signature(estimator.fit).parameters
    hands_on = any(x.kind is x.VAR_KEYWORD for x in parameters.values()) and not hasattr(estimator, "steps")
    return "sample_weight" in parameters or hands_on


def _entries(program: Program) -> int:
    """About how many features of a row are not zero."""
    return sum(map(_entries_of, program.outputs))


def _entries_of(output: Expr) -> int:
    if output.op == "scatter":
        return len(output.args) // 2  # a position and a value for each
    return 1 if width_of(output) > _SPARSE_KERNEL_WIDTH else width_of(output)
