"""One candidate's cross-validation, and what its out-of-fold predictions can tell."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.evaluate import curves, decisions, mistakes
from foldwise.evaluate.folds import Fold
from foldwise.evaluate.metrics import Metric, metrics_of
from foldwise.evaluate.permutation import By, Importance, importance_of
from foldwise.evaluate.result import Result, with_error
from foldwise.models.blend import Blend
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.models.profile import codes_of
from foldwise.program.values import Floats
from foldwise.recipe.recipe import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """One candidate's cross-validation: its folds, its scores, and what its out-of-fold predictions show.

    Everything here comes from rows that the model behind each prediction never saw.
    """

    name: str
    model: Model  # unfitted
    settings: dict[str, Any]  # from the grid of `tune`, or a blend's weight for each candidate
    metric: Metric
    scores: Floats  # by fold
    examples: Examples
    held_out: Sequence[Examples]
    folds: Sequence[Fold]

    @classmethod
    def of(
        cls,
        name: str,
        model: Model,
        examples: Examples,
        held_out: Sequence[Examples],
        folds: Sequence[Fold],
        metric: Metric,
        settings: dict[str, Any],
    ) -> Self:
        """Scores each fold's predictions on its held-out rows."""
        check_scorable(folds[0].model, metric)
        scores = np.array(
            [metric(x, fold.predicted, model.threshold, fold.decided) for x, fold in zip(held_out, folds, strict=True)]
        )
        if np.isfinite(scores).sum() < min(2, len(folds)):
            raise FoldwiseError(f"The folds hold too few rows, or too few of each class, to measure {metric.name}.")
        score, error = mean_and_error(scores)
        frame = pl.DataFrame({"fold": range(1, len(folds) + 1), "rows": map(len, held_out), metric.name: scores})
        summary = f"{name}: {metric.name} {with_error(score, error)}, estimating {estimates(model.recipe)}."
        return cls(summary, frame, name, model, settings, metric, scores, examples, held_out, folds)

    @property
    def score(self) -> float:
        """The mean score over the folds."""
        return mean_and_error(self.scores)[0]

    @property
    def error(self) -> float:
        """The standard error of `score`."""
        return mean_and_error(self.scores)[1]

    @property
    def seconds(self) -> float:
        """The time that all the folds took."""
        return sum(fold.seconds for fold in self.folds)

    @property
    def width(self) -> int:
        """The mean number of features."""
        return round(np.mean([len(fold.model.recipe.fitted_.program.names) for fold in self.folds]))

    @property
    def is_linear(self) -> bool:
        """Whether the candidate is a linear model."""
        return self.folds[0].model.linear is not None

    @property
    def complexity(self) -> tuple[bool, bool, int]:
        """A key that sorts linear models before trees and those before blends, and then by the number of features."""
        return isinstance(self.model.estimator, Blend), not self.is_linear, self.width

    @cached_property
    def columns(self) -> list[str]:
        """The input columns that the features read."""
        return list(dict.fromkeys(name for fold in self.folds for name in fold.model.columns))

    @cached_property
    def codes(self) -> set[str]:
        """Those of the columns whose numbers are treated as categories."""
        return codes_of(self.folds[-1].model.recipe.fitted_.program)

    def fit(self, threshold: str | float | None = None) -> Model:
        """The model fitted on all the rows, with a decision threshold learned by `threshold`'s rule if one is given."""
        model = copy.copy(self.model)
        model._fit_examples(self.examples, self.out_of_fold)
        if threshold is not None:
            held_out, predicted = self.out_of_fold
            predicted = predicted if model.calibration_ is None else model.calibration_.of_array(predicted)
            model.threshold = decisions.threshold(held_out, predicted, threshold).value
        return model

    def metrics(self) -> dict[str, float]:
        """The mean over the folds of every metric that suits the task."""
        pairs = [
            (x, fold.predicted, self.model.threshold, fold.decided)
            for x, fold in zip(self.held_out, self.folds, strict=True)
        ]
        return {
            name: mean_and_error(np.array([metric(*pair) for pair in pairs]))[0]
            for name, metric in metrics_of(self.examples.outcome).items()
            if metric.reads != "probabilities" or self.folds[0].model.gives_probabilities
        }

    def importance(
        self, by: By = "group", groups: Mapping[str, Sequence[str]] | None = None, repeats: int = 5, seed: int = 0
    ) -> Importance:
        """How much worse the folds' scores get when something is shuffled, as `fw.importance` measures it."""
        pairs = [(fold.model, rows) for fold, rows in zip(self.folds, self.held_out, strict=True)]
        return importance_of(pairs, self.metric, by, groups, repeats, seed)

    def calibration(self, bins: int = 10) -> curves.Calibration:
        """Predicted against observed, in ranges of the prediction."""
        return decisions.calibration(*self._pooled, bins)

    def lift(self, bins: int = 10) -> curves.Lift:
        """How many positives the highest-scored tenth of the rows holds, then the highest two tenths, and so on."""
        return decisions.lift(*self._pooled, bins)

    def threshold(self, rule: str | float) -> decisions.Threshold:
        """The probability that meets "top:10%", "recall:0.8", "precision:0.9" or "f1", or a number as it is."""
        return decisions.threshold(*self._pooled, rule)

    def roc(self) -> curves.Roc:
        """The ROC and precision-recall curves."""
        return curves.roc(*self._pooled)

    def confusion(self, threshold: str | float | None = None) -> curves.Confusion:
        """Actual against predicted classes, at the model's own threshold or at the one that this rule gives."""
        cut = self.model.threshold if threshold is None else self.threshold(threshold).value
        return curves.confusion(*self._pooled, cut)

    def worst_rows(self, count: int = 10) -> Result:
        """The rows with the largest errors, with their columns."""
        return mistakes.worst_rows(*self._pooled, count)

    def segments(self, count: int = 10) -> mistakes.Segments:
        """The ranges and levels of single columns where errors are largest, beyond chance."""
        return mistakes.segments(*self._pooled, self.columns, count)

    def shape(self, column: str) -> mistakes.Shape:
        """The observed and the predicted target across the ranges or levels of a column."""
        return mistakes.shape(*self._pooled, column)

    def predictions(self) -> pl.DataFrame:
        """Each validated row's position in X, its label and its out-of-fold prediction."""
        return mistakes.predictions(*self._pooled)

    @cached_property
    def out_of_fold(self) -> tuple[Examples, Floats]:
        """The validated rows in their own order, each with the prediction of the model that never saw it."""
        rows = np.searchsorted(self.examples.rows, np.concatenate([part.rows for part in self.held_out]))
        order = np.argsort(rows, kind="stable")
        return self.examples.take(rows[order]), np.concatenate([fold.predicted for fold in self.folds])[order]

    @cached_property
    def _pooled(self) -> tuple[Examples, Floats]:
        pooled, predicted = self.out_of_fold
        frame = pooled.frame.with_columns(pooled.frame[name].cast(pl.String) for name in self.codes)
        return replace(pooled, frame=frame), predicted


def mean_and_error(by_fold: Floats, widened: bool = True) -> tuple[float, float]:
    """The mean of the folds' scores, and its standard error.

    The error is `widened` because folds share most of their training rows (Nadeau and Bengio).
    """
    known = by_fold[np.isfinite(by_fold)]
    if len(known) < 2:
        return float(known[0]) if len(known) else np.nan, 0.0
    overlap = 1 / (len(by_fold) - 1) if widened else 0
    return float(known.mean()), float(known.std(ddof=1) * np.sqrt(1 / len(known) + overlap))


def check_scorable(model: Model, metric: Metric) -> None:
    """Refuses a metric that needs probabilities, for a model that gives none."""
    if metric.reads == "probabilities" and not model.gives_probabilities:
        raise FoldwiseError(f"{metric.name} needs probabilities, which {type(model.estimator).__name__} does not give.")


def estimates(recipe: Recipe) -> str:
    """The rows that a score made with the recipe's roles speaks for."""
    if recipe.time is None:
        return f"rows with a new {recipe.group!r}" if recipe.group else "new rows like those in the table"
    if recipe.group:
        return f"future rows with a new {recipe.group!r}"
    return "future rows, of the same people or things as well as new ones"
