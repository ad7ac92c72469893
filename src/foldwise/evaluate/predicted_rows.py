"""Labelled rows that a fitted model has not met, with its scores on them and their bootstrap errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from foldwise.evaluate.metrics import Metric, metrics_of
from foldwise.models.examples import Examples
from foldwise.models.model import Model
from foldwise.program.values import Floats, Positions

_RESAMPLES = 100


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Labelled rows with what one model predicts for them."""

    model: Model
    examples: Examples
    values: Floats
    decided: Floats | None

    @classmethod
    def of(cls, model: Model, frame: pl.DataFrame, y: Any, weight: str | None) -> Self:
        """The model's predictions for the labelled rows. A class that it never met has a probability of 0."""
        examples = Examples.of(frame, y, model.outcome, weight=weight, new_classes=True)
        values = model.predict_raw(examples.frame)
        if classes := examples.outcome.classes:
            values = np.pad(values, [(0, 0), (0, len(classes) - values.shape[1])])
        return cls(model, examples, values, model.predict_positions(examples.frame))

    def take(self, rows: Positions) -> Self:
        """The rows at these positions."""
        decided = None if self.decided is None else self.decided[rows]
        return replace(self, examples=self.examples.take(rows), values=self.values[rows], decided=decided)

    def score(self, metric: Metric, repeats: Floats | None = None) -> float:
        """The score, with each row counted so many times."""
        examples = self.examples if repeats is None else replace(self.examples, weight=self.examples.weights * repeats)
        return metric(examples, self.values, self.model.threshold, self.decided)

    def scores(self) -> dict[str, float]:
        """The score by every metric that suits the target and the model."""
        return {
            name: self.score(metric)
            for name, metric in metrics_of(self.model.outcome).items()
            if metric.reads != "probabilities" or self.model.gives_probabilities
        }


def bootstrap_scores(predicted: Sequence[PredictedRows], metric: Metric, units: Positions) -> Floats:
    """A row of the models' scores for each resample of whole units, which are numbered from 0.

    All the models see the same resamples. One on which a score is undefined is left out.
    """
    random = np.random.default_rng(0)
    resamples = (random.poisson(size=units.max() + 1).astype(np.float64)[units] for _ in range(_RESAMPLES))
    scores = np.array([[each.score(metric, repeats) for each in predicted] for repeats in resamples])
    return scores[np.isfinite(scores).all(axis=1)]
