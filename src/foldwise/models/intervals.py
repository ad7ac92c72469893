"""Prediction intervals as operations of a Program. `conformal` learns them."""

from dataclasses import dataclass
from numbers import Real

from foldwise.errors import FoldwiseError, option
from foldwise.program.expression import Expr
from foldwise.program.objectives import LINKS
from foldwise.program.tree_scores import tree_scores
from foldwise.program.trees import TreeEnsemble


@dataclass(frozen=True, eq=False)
class Intervals:
    """The bounds `prediction + low * spread` and `prediction + high * spread`.

    Attributes:
        features: What the trees read, after the prediction itself.
        trees: They give the logarithm of the spread. Without them it is 1.
    """

    low: float
    high: float
    features: tuple[Expr, ...] = ()
    trees: TreeEnsemble | None = None

    def bounds(self, prediction: Expr, scale: Expr) -> list[Expr]:
        """The lower and the upper bound, for errors that were measured in units of `scale`."""
        if self.trees is not None:
            scale = scale * LINKS["log"].inverse_expressions(tree_scores(self.trees, [prediction, *self.features]))[0]
        return [prediction + self.low * scale, prediction + self.high * scale]

    def is_sound(self) -> bool:
        """Whether a loaded object can be run."""
        return self.trees is None or (self.trees.is_sound() and self.trees.column_count == len(self.features) + 1)


def check_level(level: object) -> None:
    """Refuses a value of `interval=` that is not a share."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise FoldwiseError(option("interval") + f" is the share of rows to cover, such as 0.9, not {level!r}.")


def least_held_out(level: float) -> int:
    """How many held-out errors it takes for each bound of an interval of this level to be one of them."""
    return round(2 / (1 - level)) - 1
