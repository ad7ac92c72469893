"""What a model has to beat: the best constant, and the mean within the bins of one column."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from foldwise.evaluate.column_bins import ColumnBins
from foldwise.models.examples import Examples
from foldwise.models.splitter import Split
from foldwise.program.binning import sums_by
from foldwise.program.objectives import QuantileLoss
from foldwise.program.row_samples import random_rows
from foldwise.program.totals import smoothed_means
from foldwise.program.values import Floats, Positions

_SMOOTHING = 5.0
_RANGES = 32  # the most bins of a number
_LEVELS = 5_000  # the most levels that get a bin of their own
_CHOOSING_ROWS = 20_000


def constant(examples: Examples, splits: Sequence[Split]) -> list[Floats]:
    """Each fold's predictions from one constant, or with an exposure one rate."""
    one_bin = np.zeros(len(examples), np.intp)
    return [_predict(examples, one_bin, split) for split in splits]


def best_column(examples: Examples, splits: Sequence[Split], names: Sequence[str]) -> tuple[str, list[Floats]]:
    """The name of the column that alone predicts best, and each fold's predictions from its bins' means.

    Each fold chooses its own column by its training labels. The name is that of the one most often chosen.
    """
    sampled = random_rows(len(examples), _CHOOSING_ROWS)
    sample = examples.take(sampled)
    parts = [np.flatnonzero(np.isin(sampled, train)) for train, _ in splits]
    outcomes = [(_outcomes(sample, rows), _weights(sample, rows)) for rows in parts]
    errors = [
        [_left_out_error(codes[rows], *outcome) for rows, outcome in zip(parts, outcomes, strict=True)]
        for codes in (ColumnBins.of(sample.frame[name], _RANGES, _LEVELS).codes for name in names)
    ]
    chosen = [names[position] for position in np.argmin(errors, axis=0)]
    bins = {name: ColumnBins.of(examples.frame[name], _RANGES, _LEVELS) for name in set(chosen)}
    predicted = [_predict(examples, bins[name].codes, split) for name, split in zip(chosen, splits, strict=True)]
    return Counter(chosen).most_common(1)[0][0], predicted


def _predict(examples: Examples, codes: Positions, split: Split) -> Floats:
    train, test = split
    outcomes, weight = _outcomes(examples, train), _weights(examples, train)
    means = smoothed_means(*_totals(codes[train], outcomes, weight, int(codes.max()) + 1), _SMOOTHING)
    if examples.outcome.classes:
        return means.T[codes[test]]
    rates, objective = means[0, codes[test]], examples.outcome.objective
    if isinstance(objective, QuantileLoss):
        rates = rates + objective.baseline((outcomes - means[:, codes[train]]).T, weight)
    return rates * examples.exposures[test]


def _left_out_error(codes: Positions, outcomes: Floats, weight: Floats) -> float:
    """The squared error of predicting each row by the mean of the others in its bin."""
    sums, counts, prior = _totals(codes, outcomes, weight)
    predicted = smoothed_means(sums[:, codes] - outcomes * weight, counts[codes] - weight, prior, _SMOOTHING)
    return float((((outcomes - predicted) ** 2) @ weight).sum())


def _totals(codes: Positions, outcomes: Floats, weight: Floats, size: int = 0) -> tuple[Floats, Floats, Floats]:
    """Each outcome's sum in each bin, each bin's weight, and each outcome's mean over all the rows."""
    sums = np.array([sums_by(codes, outcome * weight, size) for outcome in outcomes])
    return sums, sums_by(codes, weight, size), sums.sum(axis=1, keepdims=True) / max(len(weight), 1)


def _outcomes(examples: Examples, rows: Positions) -> Floats:
    """A row for each class's indicator, or one for the number per unit of exposure."""
    y, classes = (examples.y / examples.exposures)[None, rows], len(examples.outcome.classes)
    return (y == np.arange(classes)[:, None]).astype(np.float64) if classes else y


def _weights(examples: Examples, rows: Positions) -> Floats:
    """The weights times the exposures, scaled to a mean of 1."""
    weight = (examples.weights * examples.exposures)[rows]
    return weight / weight.mean() if weight.any() else weight + 1
