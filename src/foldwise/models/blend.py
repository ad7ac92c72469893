"""`Blend`: a weighted mean of linear models and trees, which is one Program like any other model."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from foldwise.engines.threads import over_rows
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.models.defaults import fit_default
from foldwise.models.linear import Linear, is_linear
from foldwise.models.native import NativeEstimator
from foldwise.models.predictor import Stage
from foldwise.models.training import Training
from foldwise.program.builders import weighted_sum
from foldwise.program.expression import Expr
from foldwise.program.objectives import LINKS
from foldwise.program.program import Program
from foldwise.program.sharing import with_shared_nodes
from foldwise.program.values import Floats
from foldwise.steps.branches import SEPARATOR

Member = tuple[str, Any, float]  # a branch, an estimator and a weight
FeatureRange = tuple[int, int]  # where a branch's features start and end


class Blend(NativeEstimator):
    """The weighted mean of several models' predictions, or of their probabilities. `fit` builds one as a candidate.

    Args:
        members: For each, the name of a branch of the recipe's `Branches`, an estimator and a weight. The estimator is
            "linear", "trees", a linear model of scikit-learn's, or foldwise's boosted trees.

    Examples:
        >>> import foldwise as fw
        >>> recipe = fw.Recipe([fw.Branches({"scaled": [fw.Scale()], "raw": []})])
        >>> blend = fw.Blend([("scaled", "linear", 0.7), ("raw", "trees", 0.3)])
        >>> rows = {"hours": list(range(40)), "passed": ["no"] * 20 + ["yes"] * 20}
        >>> fw.Model.of(recipe, blend).fit(rows, "passed").predict_one({"hours": 35})
        'yes'
    """

    estimators_: list[Any]
    columns_: list[FeatureRange]

    def __init__(self, members: Sequence[Member] = ()) -> None:
        self.members = members

    def fit(self, X: Any, y: Any) -> Self:
        """Refuses, since only a `Model` knows which features belong to which branch."""
        raise FoldwiseError("A Blend is fitted with its recipe, as in fw.Model.of(recipe, blend).fit(X, y).")

    def fit_features(self, training: Training, monotone: Mapping[str, int] | None = None) -> Self:
        """Fits each member on its branch, and merges what the branches compute alike."""
        self._check_members()
        self._remember(training)
        self.columns_ = [_columns_of(branch, training.program.names) for branch, _, _ in self.members]
        parts = {branch: _branch_of(training, branch) for branch, _, _ in self.members}

        def fit_member(member: Member) -> Any:
            branch, estimator, _ = member
            if isinstance(estimator, str):
                return fit_default(estimator, parts[branch], monotone)
            return parts[branch].fit(clone(estimator), monotone)

        if any(isinstance(estimator, str) for _, estimator, _ in self.members):
            self.estimators_ = list(map(fit_member, self.members))  # their tuning changes global warning filters
        else:
            for branch, estimator, _ in self.members:
                parts[branch].matrix(estimator)  # built here, so that the threads only read
            self.estimators_ = over_rows(fit_member, self.members, len(training.y))
        fitted = training.recipe.fitted_
        training.recipe.fitted_ = replace(fitted, program=with_shared_nodes(fitted.program))
        return self

    def of_fitted(self, estimators: Sequence[Any], features: Program) -> Self:
        """A fitted copy, from members that were each fitted apart on their branch of these features."""
        blend = copy.copy(self)
        blend.estimators_, blend.n_features_in_, blend.categories_ = list(estimators), len(features.names), {}
        blend.columns_ = [_columns_of(branch, features.names) for branch, _, _ in self.members]
        if hasattr(estimators[0], "classes_"):
            blend.classes_ = estimators[0].classes_
        return blend

    def as_stage(self, features: Program) -> "BlendStage":
        self._check_members()
        weights = np.array([weight for _, _, weight in self.members], np.float64)
        stages = [
            Linear.of(estimator) if is_linear(estimator) else estimator.as_stage(_part(features, columns))
            for estimator, columns in zip(self.estimators_, self.columns_, strict=True)
        ]
        return BlendStage(stages, self.columns_, weights / weights.sum())

    def _check_members(self) -> None:
        if not (self.members and all(isinstance(each, list | tuple) and len(each) == 3 for each in self.members)):
            raise FoldwiseError("A Blend takes a list of (branch, estimator, weight).")
        for branch, estimator, weight in self.members:
            if not (isinstance(weight, Real) and 0 < float(weight) < np.inf):
                raise FoldwiseError(f"The weight of {branch!r} in the Blend must be above 0, not {weight!r}.")
            if not (isinstance(estimator, str) or can_blend(estimator)):
                raise FoldwiseError(
                    f"A Blend holds linear models and foldwise's boosted trees, not a {type(estimator).__name__}."
                )


@dataclass(frozen=True, eq=False)
class BlendStage:
    """Each member's stage on its own features, then its link, then the weighted sum."""

    stages: Sequence[Stage]
    columns: Sequence[FeatureRange]
    weights: Floats
    link: str = "identity"

    def scores(self, features: Program) -> list[Expr]:
        """The mean number, or the mean probability of the second class, or of each of more than two."""
        responses = [
            LINKS[stage.link].inverse_expressions(stage.scores(_part(features, columns)))
            for stage, columns in zip(self.stages, self.columns, strict=True)
        ]
        return [weighted_sum(by_member, self.weights) for by_member in zip(*responses, strict=True)]


def can_blend(estimator: Any) -> bool:
    """Whether the estimator can be a member of a `Blend`."""
    return is_linear(estimator) or (isinstance(estimator, NativeEstimator) and not isinstance(estimator, Blend))


def _branch_of(training: Training, branch: str) -> Training:
    """The same rows with one branch's features, under their own names."""
    features = _part(training.program, _columns_of(branch, training.program.names))
    names = tuple(name.removeprefix(branch + SEPARATOR) for name in features.names)
    return training.with_features(Program(names, features.outputs))


def _columns_of(branch: str, names: Sequence[str]) -> FeatureRange:
    positions = [position for position, name in enumerate(names) if name.startswith(branch + SEPARATOR)]
    if not positions:
        known = dict.fromkeys(name.partition(SEPARATOR)[0] for name in names if SEPARATOR in name)
        raise FoldwiseError(
            f"The recipe gives the Blend no features of branch {branch!r}.{did_you_mean(branch, known)}"
        )
    if positions[-1] - positions[0] >= len(positions):
        raise FoldwiseError(f"A later step has moved the features of branch {branch!r} apart. Put Branches last.")
    return positions[0], positions[-1] + 1


def _part(features: Program, columns: FeatureRange) -> Program:
    """The program of some neighbouring features."""
    start, end = columns
    values = [
        value
        for first, last, output in features.layout
        if first < end and start < last
        for value in output.each_column()[max(start - first, 0) : end - first]
    ]
    return Program.of(dict(zip(features.names[start:end], values, strict=True)))
