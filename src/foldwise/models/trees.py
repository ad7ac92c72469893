"""Imported trees as a model's last stage, used only if they predict as the estimator does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import get_tags

from foldwise.models.boosters import categories_of
from foldwise.models.given import given_features, numbered, run_given, substituted
from foldwise.models.linear import terms_of
from foldwise.models.opaque import Opaque
from foldwise.program.builders import category, from_input, weighted_sum
from foldwise.program.expression import Expr
from foldwise.program.node import Input
from foldwise.program.objectives import LINKS
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.tree_scores import tree_scores
from foldwise.program.trees import TreeEnsemble
from foldwise.program.values import Floats

VERIFIED_ROWS = 128
_TOLERANCE = 1e-4  # as a share of the largest prediction; XGBoost adds its leaves in float32
_LARGEST_FLOAT32 = 3e38
_FEATURE = from_input(Input("feature", Type.NUMBER))


@dataclass(frozen=True, eq=False)
class Trees:
    """A forest or boosted trees as plain data, which predicts without the library that trained it.

    Attributes:
        encoders: For each feature that is split by category, its category's number as an expression of one input.
        classes: The estimator's labels, in the order of its probabilities; none for a regressor.
        takes_nulls: If not, a row with a null feature has no score, as the estimator would refuse it.
        head_start: If given, for each score the position of a feature that is added to it, and that feature's weight.
    """

    ensemble: TreeEnsemble
    link: str
    encoders: dict[int, Expr]
    classes: tuple[Any, ...]
    takes_nulls: bool
    head_start: tuple[tuple[int, float], ...] = ()

    @classmethod
    def of(cls, own: Opaque, features: Program, rows: Floats | None = None) -> Self | None:
        """The estimator's trees, or None if it has none or they predict otherwise for these rows of features.

        Without rows, as for a pipeline that scikit-learn fitted, some are made up from the trees' thresholds.
        """
        from foldwise.models.importers import import_trees

        imported = import_trees(own.estimator, sparse=own.layout == "sparse") if features.numeric else None
        if imported is None or imported.ensemble.column_count != len(features.names):
            return None
        labels = categories_of(features)
        encoders = {
            column: encode(category(_FEATURE, labels[column]) if column in labels else _FEATURE)
            for column, encode in imported.encoders.items()
        }
        takes_nulls = get_tags(own.estimator).input_tags.allow_nan
        trees = cls(imported.ensemble, imported.link, encoders, own.classes, takes_nulls)
        rows = _rows_at_splits(trees.ensemble, labels) if rows is None else rows
        return trees if trees._agrees_with(own, given_features(rows, features), len(rows)) else None

    def scores(self, features: Program) -> list[Expr]:
        """The scores before the link."""
        terms = [term for output in features.outputs for term in terms_of(output)]
        columns = list(terms)
        for column, encoder in self.encoders.items():
            (columns[column],) = substituted([encoder], {_FEATURE: terms[column]})
        scores = tree_scores(self.ensemble, columns)
        for output, (column, weight) in enumerate(self.head_start):
            scores[output] += weight * terms[column]
        if self.takes_nulls:
            return scores
        zero_or_null = weighted_sum(terms, np.zeros(len(terms)))
        return [score + zero_or_null for score in scores]

    def is_sound(self, width: int) -> bool:
        """Whether a loaded object can be run on this many features."""
        return (
            self.ensemble.is_sound()
            and self.ensemble.column_count == width
            and self.link in LINKS
            and len(self.ensemble.baseline) == (len(self.classes) if len(self.classes) > 2 else 1)
            and all(0 <= column < width and isinstance(x, Expr) for column, x in self.encoders.items())
            and len(self.head_start) in (0, len(self.ensemble.baseline))
            and all(0 <= column < width and isinstance(weight, float) for column, weight in self.head_start)
        )

    def _agrees_with(self, own: Opaque, features: Program, height: int) -> bool:
        found = run_given(numbered(LINKS[self.link].inverse_expressions(self.scores(features))), height)
        # Of two classes, the trees score only the second.
        expected = run_given(numbered(own.scores(features)), height)[:, -found.shape[1] :]
        return bool(np.abs(found - expected).max() <= _TOLERANCE * np.abs(expected).max())


def _rows_at_splits(ensemble: TreeEnsemble, labels: dict[int, tuple[str, ...]]) -> Floats:
    random = np.random.default_rng(0)
    rows = np.zeros((VERIFIED_ROWS, ensemble.column_count))
    for column in np.unique(ensemble.columns[ensemble.columns >= 0]):
        thresholds = ensemble.thresholds[ensemble.columns == column]
        if len(usable := thresholds[np.abs(thresholds) < _LARGEST_FLOAT32]):
            rows[:, column] = random.choice([*usable, usable.max() + 1], VERIFIED_ROWS)
    for column, names in labels.items():
        rows[:, column] = random.integers(len(names), size=VERIFIED_ROWS) if names else np.nan
    return rows
