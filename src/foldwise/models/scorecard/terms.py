"""From a recipe's features to the binned terms that a card's regression starts with."""

from collections import defaultdict

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.models.boosters import categories_of
from foldwise.models.scorecard.regression import BinnedTerm, Regression
from foldwise.program.binning import sums_by
from foldwise.program.names import portable
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.values import Floats, Levels, Positions, encode, label
from foldwise.steps.binning.evidence import WeightOfEvidence
from foldwise.steps.binning.merging import TargetSummary

MAX_CARD_BINS = 3_000  # each merge costs the square of their number


def feature_names(features: Program) -> list[str]:
    """Each feature's name, spelled as in the table where only the rules for outputs have changed it."""
    inputs = [column.name for column in features.inputs]
    original = dict(zip(portable(inputs), inputs, strict=True))
    return [name if name in inputs else original.get(name, name) for name in features.names]


def terms_to_fit(
    features: Program, matrix: Floats, binning: WeightOfEvidence, regression: Regression, target: TargetSummary
) -> list[BinnedTerm]:
    """A term for each feature that has several bins. They are those that the step would learn from all these rows."""
    labels = categories_of(features)
    labels |= {at: (label(False), label(True)) for at, type in enumerate(features.types) if type is Type.BOOLEAN}
    columns = features.each_column()
    weighted, terms = regression.y[:, 0] * regression.weights, []
    for at, rules in enumerate(binning.rules(dict(zip(feature_names(features), columns, strict=True))).values()):
        values, codes = _distinct(matrix[:, at], labels.get(at))
        order = values.order()
        cells = rules.cells(values.take(order), sums_by(codes, None, len(values))[order])
        cell_of_value = cells.cells_of(values)
        by_value = (sums_by(codes, of, len(values)) for of in (regression.weights, weighted))
        counts, sums = (sums_by(cell_of_value, totals, len(cells)) for totals in by_value)
        if len(bins := rules.bins(cells, target, counts, sums)) > 1:
            codes, weights = bins.bin_of_cell[cell_of_value].astype(np.uint16)[codes], bins.totals(counts)
            bins = bins.of_codes(labels[at]) if at in labels else bins
            terms.append(BinnedTerm(at, bins, codes, weights, np.zeros(len(bins)), is_fixed=rules.edges is not None))
    if (count := sum(len(term.bins) for term in terms)) > MAX_CARD_BINS:
        raise FoldwiseError(f"it starts from at most {MAX_CARD_BINS:,} bins, not {count:,}. Put fw.SelectBest first")
    return _without_repeated_bins(terms, weighted, target)


def _without_repeated_bins(terms: list[BinnedTerm], weighted: Floats, target: TargetSummary) -> list[BinnedTerm]:
    """Where levels of several columns hold the very same rows, only the strongest column keeps that bin.

    Otherwise the points for having no phone might go to the level "no phone" of a column about voicemail.
    """

    def strength(term: BinnedTerm) -> float:
        return target.gains(term.weights, sums_by(term.codes, weighted, len(term.weights))).sum()

    by_weight: defaultdict[float, list[tuple[BinnedTerm, int]]] = defaultdict(list)
    result = {term.feature: term for term in terms}
    for term in sorted((term for term in terms if term.bins.edges is None), key=strength, reverse=True):
        repeated = []
        for number, weight in enumerate(term.weights[: term.bins.ordinary]):
            if any(np.array_equal(term.codes == number, other.codes == at) for other, at in by_weight[weight]):
                repeated.append(number)
            by_weight[weight].append((term, number))
        if repeated:
            groups = np.arange(len(term.weights))
            own = np.delete(groups[: term.bins.ordinary], repeated)
            groups[repeated] = own[term.weights[own].argmax()] if len(own) else 0
            result[term.feature] = term.merged(np.unique(groups, return_inverse=True)[1], term.coefficients)
    return list(result.values())


def _distinct(column: Floats, labels: tuple[str, ...] | None) -> tuple[Levels, Positions]:
    """A feature's values, and each row's position among them."""
    if labels is not None:
        return Levels.of([*labels, None]), np.fmin(column, len(labels)).astype(np.intp)
    coded = encode(column)
    return Levels((coded.levels,)), coded.codes.astype(np.intp)
