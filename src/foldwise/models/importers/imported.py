"""What an importer gives, and the conversions that several libraries need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from foldwise.program.expression import Expr
from foldwise.program.program import Program
from foldwise.program.tree_scores import tree_scores
from foldwise.program.trees import TreeEnsemble
from foldwise.program.values import Floats

LinkName = Literal["identity", "logit", "softmax", "log"]


@dataclass(frozen=True)
class ImportedTrees:
    """An estimator's trees, and the link from their scores to its predictions.

    There is one score for a regressor, one for the second of two classes, and otherwise one for each class. A
    classifier whose link is "identity", such as a random forest, has probabilities for scores.

    Attributes:
        ensemble: The trees, with a column for each of the estimator's features.
        link: The function of the prediction that the scores are.
        encoders: For each column that is split by category, how the library turns the feature into a category's number.
    """

    ensemble: TreeEnsemble
    link: LinkName
    encoders: Mapping[int, Callable[[Expr], Expr]] = field(default_factory=dict)

    def raw_scores(self, features: Program) -> list[Expr]:
        """The scores before the link, from the program whose outputs the estimator was trained on."""
        columns = features.each_column()
        for column, encode in self.encoders.items():
            columns[column] = encode(columns[column])
        return tree_scores(self.ensemble, columns)


def no_null_ranges(width: int) -> Floats:
    """The `null_ranges` of columns in which only a null is null."""
    return np.full((width, 2), np.nan)


def float32_at_most(thresholds: ArrayLike) -> Floats:
    """The largest float64 x for which `float32(x) <= threshold`."""
    exact = np.asarray(thresholds, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = exact.astype(np.float32)
        below = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        above = np.nextafter(below, np.float32(np.inf))
        # Rounding treats infinity as the power of two that follows the largest float32.
        halfway = sum(side.astype(np.float64).clip(-(2.0**128), 2.0**128) for side in (below, above)) / np.float64(2)
        largest = np.where(halfway.astype(np.float32) <= below, halfway, np.nextafter(halfway, -np.inf))
    return np.where(np.isposinf(exact), np.inf, largest)


def float32_below(thresholds: ArrayLike) -> Floats:
    """The largest float64 x for which `float32(x) < threshold`, where the thresholds are float32."""
    with np.errstate(over="ignore"):
        return float32_at_most(np.nextafter(np.asarray(thresholds, np.float32), np.float32(-np.inf)))
