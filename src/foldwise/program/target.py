"""The one description of a target, and the target and the weights as supervised steps read them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, did_you_mean, listed, option
from foldwise.program.builders import locate, lookup
from foldwise.program.expression import Expr
from foldwise.program.limits import MAX_CLASSES
from foldwise.program.moments import Moments
from foldwise.program.node import walk
from foldwise.program.objectives import LogLink, Objective, default_objective, objective_named
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.polars_columns import holds_numbers
from foldwise.program.roles import Task
from foldwise.program.scope import Scope
from foldwise.program.totals import TooManyLevels, Totals
from foldwise.program.values import Floats, Positions, label

TargetTransform = Literal["log", "log1p"]
_TRANSFORMS = {"log": np.log, "log1p": np.log1p}


@dataclass(frozen=True)
class Target:
    """What is predicted: the task and the classes, or a number's objective, exposure and transform.

    Everywhere inside foldwise a class is its position in `classes`, where a binary target's positive class comes last.

    Attributes:
        objective_name: As in `Recipe(objective=)`, or None for the task's default.
        exposure: The column that the number is in proportion to. Steps and estimators learn the rate.
        non_negative: Whether it is a number that no training row has below 0.
    """

    task: Task
    classes: tuple[Any, ...] = ()
    pooled: bool = False  # the first class stands for every label but the positive one
    transform: TargetTransform | None = None
    objective_name: str | None = None
    exposure: str | None = None
    non_negative: bool = False

    @classmethod
    def of(
        cls,
        y: pl.Series,
        task: Task | None,
        positive: Any,
        transform: TargetTransform | None,
        has_classes: bool = False,
        objective: str | None = None,
        exposure: str | None = None,
    ) -> Self:
        """The target that these labels make. They hold no nulls. With `has_classes`, numbers are classes too."""
        distinct = y.unique().sort()
        if len(distinct) < 2:
            held = listed(distinct) or "nulls"
            raise FoldwiseError(f"The target holds only {held}, and one class or one sample leaves nothing to learn.")
        task, objective = stated_problem(task, objective, exposure)
        is_numeric = y.dtype.is_numeric() and not has_classes
        task = task or infer_task(is_numeric, has_two_values=len(distinct) == 2 or positive is not None)
        if positive is not None and task != "binary":
            raise FoldwiseError(f"A positive class belongs to a binary task, and this one is {task}.")
        if transform is not None and (task != "regression" or transform not in _TRANSFORMS):
            raise FoldwiseError(f"A target transform is one of {listed(_TRANSFORMS)}, and is only for regression.")
        if task == "regression":
            target = cls(task, transform=transform, objective_name=objective, exposure=exposure)
            if transform and (exposure or isinstance(target.objective.link, LogLink)):
                other = option("exposure") if exposure else option("objective", objective)
                raise FoldwiseError(
                    other + " works on the target as it is. Leave out " + option("target_transform") + "."
                )
            least = float(target.encode(distinct)[0])
            target.objective.check_least(least)
            return replace(target, non_negative=least >= 0)
        if len(distinct) > min(MAX_CLASSES, max(len(y) // 2, 10)):
            raise FoldwiseError(
                f"The target has {len(distinct):,} classes in {len(y):,} rows, such as {listed(distinct.head(3))}. "
                "Is it the right column, and should it hold numbers? A continuous target needs regression."
            )
        classes = tuple(distinct)
        if task == "multiclass" or (positive is None and len(classes) == 2):
            return cls("binary" if len(classes) == 2 else task, classes)
        if positive is None:
            raise FoldwiseError(f"The task is binary, but the target holds {listed(classes)}. Name the positive class.")
        chosen = _class_named(positive, classes)
        if len(classes) > 2:
            return cls(task, (f"not {label(chosen)}", label(chosen)), pooled=True)
        return cls(task, (*(other for other in classes if other != chosen), chosen))

    @property
    def labels(self) -> list[str]:
        """The classes as text."""
        return [label(value) for value in self.classes]

    @property
    def objective(self) -> Objective:
        """The loss that models and the search minimise."""
        return objective_named(self.objective_name) if self.objective_name else default_objective(self.task)

    def indicators(self, y: Floats) -> Floats:
        """Encoded labels as an objective takes them: one column, or for multiclass an indicator of each class."""
        if self.task == "multiclass":
            return (y[:, None] == np.arange(len(self.classes))).astype(np.float64)
        return y[:, None]

    def encode(self, y: pl.Series) -> Floats:
        """The position of each class, or each number as it is."""
        if not self.classes:
            if not holds_numbers(y):
                raise FoldwiseError(f"A regression target must hold numbers, but it holds values such as {y[0]!r}.")
            return y.cast(pl.Float64).to_numpy()
        known = {text: float(position) for position, text in enumerate(self.labels)}
        distinct = y.unique()
        if not self.pooled and (strangers := [value for value in distinct if label(value) not in known]):
            raise FoldwiseError(f"The target holds {listed(strangers)}, but the classes are {listed(self.classes)}.")
        return y.replace_strict(distinct, [known.get(label(value), 0.0) for value in distinct]).to_numpy()

    def forward(self, y: Floats) -> Floats:
        """The numbers that an estimator is trained on."""
        if self.transform is None:
            return y
        with np.errstate(all="ignore"):
            transformed = _TRANSFORMS[self.transform](y)
        if not np.isfinite(transformed).all():
            raise FoldwiseError(f"The target goes down to {y.min():g}, which has no {self.transform}.")
        return transformed

    def inverse(self, predicted: Expr) -> Expr:
        """An estimator's number in the target's own units."""
        if self.transform is None:
            return predicted
        return predicted.exp() - 1 if self.transform == "log1p" else predicted.exp()

    def decide(self, probabilities: Floats, threshold: float | None) -> Positions:
        """The position of each row's predicted class."""
        if threshold is None:
            return probabilities.argmax(axis=1)
        return (probabilities[:, 1] >= threshold).astype(np.intp)


def _class_named(wanted: Any, classes: tuple[Any, ...]) -> Any:
    by_label = {label(value): value for value in classes}
    by_label = {text.casefold(): value for text, value in by_label.items()} | by_label
    for spelling in (label(wanted), label(wanted).casefold()):
        if spelling in by_label:
            return by_label[spelling]
    raise FoldwiseError(f"The target has no class {wanted!r}.{did_you_mean(label(wanted), map(label, classes))}")


def stated_problem(task: Task | None, objective: str | None, exposure: str | None) -> tuple[Task | None, str | None]:
    """The task and the objective that these options imply. An exposure alone implies a Poisson objective."""
    if objective is None and exposure is None:
        return task, None
    if task not in (None, "regression"):
        given = option("objective" if objective else "exposure")
        raise FoldwiseError(given + f" is for a target of numbers, and this task is {task}.")
    objective = "poisson" if objective is None else objective
    objective_named(objective)
    return "regression", objective


def infer_task(is_numeric: bool, has_two_values: bool) -> Task:
    """Two values are binary, other numbers are regression, and other text or categories are multiclass."""
    if has_two_values:
        return "binary"
    return "regression" if is_numeric else "multiclass"


@dataclass(frozen=True, eq=False, kw_only=True)
class TargetColumn(Target):
    """A target with each training row's label, for a supervised step. Its classes are text."""

    value: Expr  # the number (for each unit of any exposure), or the position of the class; null where unlabelled

    @property
    def outcomes(self) -> dict[str, Expr]:
        """The target as numbers to predict, by name suffix: one, or for multiclass an indicator of each class."""
        if self.task != "multiclass":
            return {"": self.value}
        return {f"_{name}": self.value == position for position, name in enumerate(self.classes)}


async def target_of(scope: Scope) -> TargetColumn:
    """The target of the rows being fitted. Its task is the recipe's, or else as `infer_task` says."""
    if scope.roles.target is None:
        raise FoldwiseError("this step requires y to be passed, but the target y is None")
    y, task = scope.state.role_columns[scope.roles.target], scope.roles.task
    numeric = y.type in NUMERIC
    if not numeric and (task == "regression" or y.type is not Type.TEXT):
        raise FoldwiseError(f"the target holds {y.type}, and a regression target must hold numbers")
    if task == "regression":
        return await _number_target(scope, y)
    if numeric and task != "multiclass":
        spread = await Moments(y)
        # Looking for a value between the extremes is cheaper than listing the values.
        if not spread.constant and (await Moments((y > spread.min) & (y < spread.max))).max == 0:
            return TargetColumn("binary", (label(spread.min), label(spread.max)), value=y == spread.max)
        if task is None:
            return TargetColumn(infer_task(numeric, has_two_values=False), value=y)
    try:
        found = await Totals((y,), limit=MAX_CLASSES + 1)
    except TooManyLevels:
        raise FoldwiseError(f"the target has more than {MAX_CLASSES:,} classes. Should it hold numbers?") from None
    levels = found.levels.take(np.flatnonzero([key is not None for key in found.levels.keys]))
    if not len(levels):
        raise FoldwiseError("the target holds only nulls")
    if task == "binary" and len(levels) > 2:
        raise FoldwiseError(f"task is 'binary', but the target holds {listed(levels.labels)}")
    order = y.params["column"].order if y.op == "input" and not numeric else None
    if order:  # a categorical arrives as text, in which 10 would sort before 2
        levels = levels.take(np.argsort([order.index(text) for text in levels.labels]))
    position = lookup(locate(y, levels), [*range(len(levels)), np.nan])
    return TargetColumn(task or infer_task(numeric, len(levels) <= 2), tuple(levels.labels), value=position)


async def _number_target(scope: Scope, y: Expr) -> TargetColumn:
    roles, exposure = scope.roles, _exposure_of(scope)
    rate = y if exposure is None else y / exposure
    target = TargetColumn("regression", objective_name=roles.objective, exposure=roles.exposure, value=rate)
    if isinstance(target.objective.link, LogLink):
        target.objective.check_least((await Moments(y)).min)
    return target


def weight_of(scope: Scope) -> Expr | None:
    """Each row's weight times its exposure, if it has either. A rate so weighted gives the same fit as an offset."""
    exposure = _exposure_of(scope)
    if scope.roles.weight is None:
        return exposure
    (weight,) = scope.select(scope.roles.weight, NUMERIC).values()
    weight = weight.require((weight >= 0).fill_null(False), "a weight must be a number that is not negative")
    return weight if exposure is None else weight * exposure


def _exposure_of(scope: Scope) -> Expr | None:
    if scope.roles.exposure is None:
        return None
    return checked_exposure(*scope.select(scope.roles.exposure, NUMERIC).values())


def checked_exposure(exposure: Expr) -> Expr:
    """The exposure, which raises for a row where it is null or negative."""
    return exposure.require((exposure >= 0).fill_null(False), "an exposure must be a number that is not negative")


def refuse_labelled(name: str, x: Expr) -> None:
    """An out-of-fold value carries other folds' labels, which a second pass over the folds would hand back to them."""
    if any(node.op == "cross_fit" and node.params["supervised"] for node in walk([x])):
        raise FoldwiseError(f"column {name!r} was itself learned from the target, so cross-fitting it again would leak")
