"""The target and the weights, as supervised steps read them."""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError, listed
from foldwise.program.builders import locate, lookup
from foldwise.program.expression import Expr
from foldwise.program.limits import MAX_CLASSES
from foldwise.program.moments import Moments
from foldwise.program.node import walk
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.roles import Task
from foldwise.program.scope import Scope
from foldwise.program.totals import TooManyLevels, Totals
from foldwise.program.values import label


@dataclass(frozen=True, eq=False)
class Target:
    task: Task
    value: Expr  # the number, or the position of the class among the sorted classes; null where unlabelled
    classes: tuple[str, ...] = ()

    @property
    def outcomes(self) -> dict[str, Expr]:
        """The target as numbers to predict, by name suffix: one, or for multiclass an indicator of each class."""
        if self.task != "multiclass":
            return {"": self.value}
        return {f"_{name}": self.value == position for position, name in enumerate(self.classes)}


async def target_of(scope: Scope) -> Target:
    """Unless `task=` says otherwise: two values are binary, other text is multiclass, other numbers are regression."""
    if scope.roles.target is None:
        raise FoldwiseError("this step requires y to be passed, but the target y is None")
    y, task = scope.state.role_columns[scope.roles.target], scope.roles.task
    numeric = y.type in NUMERIC
    if not numeric and (task == "regression" or y.type is not Type.TEXT):
        raise FoldwiseError(f"the target holds {y.type}, and a regression target must hold numbers")
    if task == "regression":
        return Target(task, y)
    if numeric and task != "multiclass":
        spread = await Moments(y)
        # Looking for a value between the extremes is cheaper than listing the values.
        if not spread.constant and (await Moments((y > spread.min) & (y < spread.max))).max == 0:
            return Target("binary", y == spread.max, (label(spread.min), label(spread.max)))
        if task is None:
            return Target("regression", y)
    try:
        found = await Totals((y,), limit=MAX_CLASSES + 1)
    except TooManyLevels:
        raise FoldwiseError(f"the target has more than {MAX_CLASSES:,} classes. Should it hold numbers?") from None
    levels = found.levels.take(np.flatnonzero([key is not None for key in found.levels.keys]))
    if not len(levels):
        raise FoldwiseError("the target holds only nulls")
    if task == "binary" and len(levels) > 2:
        raise FoldwiseError(f"task is 'binary', but the target holds {listed(levels.labels)}")
    position = lookup(locate(y, levels), [*range(len(levels)), np.nan])
    return Target(task or ("binary" if len(levels) <= 2 else "multiclass"), position, tuple(levels.labels))


def weight_of(scope: Scope) -> Expr | None:
    if scope.roles.weight is None:
        return None
    (weight,) = scope.select(scope.roles.weight, NUMERIC).values()
    return weight.require((weight >= 0).fill_null(False), "a weight must be a number that is not negative")


def refuse_labelled(name: str, x: Expr) -> None:
    """An out-of-fold value carries other folds' labels, which a second pass over the folds would hand back to them."""
    if any(node.op == "cross_fit" and node.params["supervised"] for node in walk([x])):
        raise FoldwiseError(f"column {name!r} was itself learned from the target, so cross-fitting it again would leak")
