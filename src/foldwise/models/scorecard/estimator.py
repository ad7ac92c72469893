"""`ScorecardEstimator`: bins each feature, and gives each bin whole points or a relativity."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from foldwise.errors import FoldwiseError, option
from foldwise.models.native import NativeEstimator
from foldwise.models.scorecard.pruning import is_monotone, pruned
from foldwise.models.scorecard.regression import BinnedTerm, Estimate, Regression
from foldwise.models.scorecard.terms import terms_to_fit
from foldwise.models.scorecard.unused import with_only
from foldwise.models.training import Training
from foldwise.program.binning import sums_by
from foldwise.program.builders import weighted_sum
from foldwise.program.expression import Expr
from foldwise.program.limits import MAX_WIDTH, check_whole
from foldwise.program.objectives import LogLink, Poisson
from foldwise.program.program import Program
from foldwise.program.target import Target
from foldwise.program.values import Floats
from foldwise.recipe.recipe import Recipe
from foldwise.steps.binning.bins import Bins
from foldwise.steps.binning.evidence import SpecialValues, WeightOfEvidence
from foldwise.steps.binning.merging import TargetSummary

# These are in units of the log likelihood.
_PENALTY = 1.0  # a prior deviation of 1 in each coefficient, which holds back only bins with few events
_NO_PENALTY = 1e-7  # keeps the hessian invertible
_TOLERANCE = 0.1
_EXACT_TOLERANCE = 1e-10
_LARGEST_ERROR = 1.0  # an unpenalised coefficient that is less sure than this is not to be trusted
_POISSON_DISPERSIONS = (2 / 3, 3 / 2)  # within these, counts are taken to vary as Poisson's do


@dataclass(frozen=True, eq=False)
class CardColumn:
    """One feature on a card. Each array has an entry for each bin.

    Attributes:
        feature: Its position among the model's features.
        values: The points, or the logarithms of the relativities. The heaviest bin has 0.
        errors: Their standard errors.
        weights: The training rows' weight times their exposure.
        sums: The weighted sum of their target.
        evidence: The weight of evidence, which takes no account of other features.
    """

    feature: int
    bins: Bins
    values: Floats
    errors: Floats
    rows: Floats
    weights: Floats
    sums: Floats
    evidence: Floats


class ScorecardEstimator(NativeEstimator):
    """The estimator behind `fw.scorecard`: a scorecard for two classes, or a rating table under a log link.

    It bins each feature as `WeightOfEvidence` does, and fits a coefficient for each bin. Bins that then differ too
    little are merged, and features that add nothing are left out. A scorecard's probabilities follow from its whole
    points, and more points mean that the positive class is less likely.

    Args:
        base_score: The points at which the odds against the positive class are `base_odds` to 1.
        points_to_double: The further points that double those odds.
        max_columns: The most features on the card.
        max_bins: As in `WeightOfEvidence`, and so are `min_share`, `special` and `edges`.
        monotone: As in `WeightOfEvidence`. It holds for the points and the relativities too.

    Examples:
        >>> rows = {"age": [20] * 40 + [60] * 40, "late": [1, 1, 1, 0] * 10 + [1, 0, 0, 0] * 10}
        >>> model = fw.Model.of(fw.Recipe(), fw.ScorecardEstimator(base_odds=1)).fit(rows, "late")
        >>> model.predictions({"age": [20, 60]})["points"].to_list()
        [575.0, 626.0]
    """

    card_columns_: list[CardColumn]
    base_: float  # the points of a row in every heaviest bin, or the logarithm of its rate
    base_error_: float
    dispersion_: float
    is_penalised_: bool
    scaling_: tuple[float, float] | None  # a scorecard's points at even odds, and for each unit of log odds
    is_positive_last_: bool  # among the sorted classes

    def __init__(
        self,
        *,
        base_score: float = 600,
        base_odds: float = 50,
        points_to_double: float = 20,
        max_columns: int | None = None,
        max_bins: int = 8,
        min_share: float = 0.05,
        monotone: bool | Mapping[str, int] = False,
        special: SpecialValues = (),
        edges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.base_score = base_score
        self.base_odds = base_odds
        self.points_to_double = points_to_double
        self.max_columns = max_columns
        self.max_bins = max_bins
        self.min_share = min_share
        self.monotone = monotone
        self.special = special
        self.edges = edges

    def fit(self, X: Any, y: Any) -> Self:
        """Refuses, since only a `Model` knows the positive class, the objective and the exposure."""
        raise FoldwiseError("A scorecard is fitted with its recipe: use fw.scorecard, or fw.Model.of(recipe, this).")

    def fit_features(self, training: Training, monotone: Mapping[str, int] | None = None) -> Self:
        """Bins the features, and then fits and shortens the card in turn until it stays the same."""
        target = training.examples.outcome
        self._check(target)
        self._remember(training)
        y = training.examples.y if target.classes else training.y
        weights = np.ones(len(y)) if training.weight is None else training.weight
        # In units of the average row's weight, so that tests and errors count rows.
        regression = Regression(target.objective, y[:, None], weights / training.examples.weights.mean())
        summary = TargetSummary.of(target.objective, y, regression.weights)
        if not summary.variance:
            raise FoldwiseError("Every row has the same rate, which leaves a rating table nothing to learn.")
        try:
            terms = terms_to_fit(training.program, training.matrix(self), self._binning(monotone), regression, summary)
        except FoldwiseError as error:
            raise FoldwiseError("ScorecardEstimator: " + error.message) from None
        estimate = self._fit_terms(regression, terms, summary)
        self._record(estimate, summary, regression, training.examples.weights.mean())
        self.is_positive_last_ = not target.classes or bool(training.ranks[1])
        return self

    def narrow_recipe(self, recipe: Recipe, scale: str | None) -> Recipe:
        """Forgets the features that are not on the card, and returns a copy of the fitted recipe without them.

        The feature that the model names as its `scale` stays.
        """
        kept = [each.feature for each in self.card_columns_]
        if scale is not None and (at := recipe.fitted_.program.names.index(scale)) not in kept:
            kept.append(at)
        kept = kept or [0]  # a recipe must give something
        self.card_columns_ = [replace(each, feature=at) for at, each in enumerate(self.card_columns_)]
        self.categories_ = {new: self.categories_[at] for new, at in enumerate(kept) if at in self.categories_}
        self.n_features_in_ = len(kept)
        return with_only(recipe, kept)

    def as_stage(self, features: Program) -> "CardStage":
        return CardStage(self, "log" if self.scaling_ is None else "logit")

    def total(self, features: Program) -> Expr:
        """The base plus each feature's value: the points, or the logarithm of the rate."""
        columns = features.each_column()
        values = [each.bins.lookup(columns[each.feature], each.values) for each in self.card_columns_]
        return weighted_sum(values, np.ones(len(values)), self.base_)

    def added_columns(self, features: Program) -> dict[str, Expr]:
        """What a model's `predictions` gains."""
        return {} if self.scaling_ is None else {"points": self.total(features)}

    def _check(self, target: Target) -> None:
        if target.task == "multiclass":
            raise FoldwiseError("A scorecard tells one class from the rest. Name it with " + option("positive") + ".")
        if not (target.classes or isinstance(target.objective.link, LogLink)):
            raise FoldwiseError(
                "A rating table multiplies, so it needs " + option("objective") + ": poisson for counts, gamma for "
                "positive amounts, or tweedie for amounts that are often 0."
            )
        for name, least in (("base_score", -math.inf), ("base_odds", 0), ("points_to_double", 0)):
            if not (isinstance(value := getattr(self, name), Real) and least < float(value) < math.inf):
                raise FoldwiseError(
                    option(name) + f" must be a number{' above 0' if least == 0 else ''}, not {value!r}."
                )
        if self.max_columns is not None:
            check_whole("max_columns", self.max_columns, 1, MAX_WIDTH)

    def _binning(self, of_model: Mapping[str, int] | None) -> WeightOfEvidence:
        if of_model and self.monotone:
            raise FoldwiseError("the Model has monotone= too. Give it to only one of them")
        shared = {name: getattr(self, name) for name in ("max_bins", "min_share", "special", "edges")}
        binning = WeightOfEvidence(monotone=of_model or self.monotone, **shared)
        binning.check()
        return binning

    def _fit_terms(self, regression: Regression, terms: Sequence[BinnedTerm], summary: TargetSummary) -> Estimate:
        intercept, unit = summary.score.item(), summary.dispersion  # the loss that is one unit of log likelihood
        while True:
            estimate = regression.fit(intercept, terms, _PENALTY * unit, _TOLERANCE * unit)
            unit = max(_dispersion(regression, estimate), unit * _NO_PENALTY)
            intercept, terms = pruned(estimate, unit, self.max_columns)
            if sum(len(term.bins) for term in terms) == len(estimate.coefficients) - 1:
                break
        self.is_penalised_ = True
        if isinstance(regression.objective.link, LogLink):
            # A rating table is checked against other software, so it is the plain estimate wherever that is sound.
            exact = regression.fit(intercept, terms, _NO_PENALTY * unit, _EXACT_TOLERANCE * unit)
            if exact.covariance.diagonal().max() * unit < _LARGEST_ERROR**2 and is_monotone(exact):
                estimate, self.is_penalised_ = exact, False
        return estimate

    def _record(self, estimate: Estimate, summary: TargetSummary, regression: Regression, mean_weight: float) -> None:
        self.dispersion_, self.scaling_ = _dispersion(regression, estimate), None
        values, errors = estimate.coefficients, np.sqrt(estimate.covariance.diagonal() * self.dispersion_)
        if not isinstance(regression.objective.link, LogLink):
            factor = self.points_to_double / math.log(2)
            self.scaling_ = (offset := self.base_score - factor * math.log(self.base_odds), factor)
            values, errors = np.round(np.append(offset, np.zeros(len(values) - 1)) - factor * values), factor * errors
        self.base_, self.base_error_, self.card_columns_ = float(values[0]), float(errors[0]), []
        for term, span in zip(estimate.terms, estimate.spans, strict=True):
            rows = sums_by(term.codes, None, len(term.bins))
            sums = sums_by(term.codes, regression.y[:, 0] * regression.weights, len(term.bins))
            weights, evidence = np.multiply(term.weights, mean_weight), summary.evidence(term.weights, sums)
            totals = (rows, weights, sums * mean_weight, evidence)
            self.card_columns_.append(CardColumn(term.feature, term.bins, values[span], errors[span], *totals))


@dataclass(frozen=True, eq=False)
class CardStage:
    """A card as the last stage of a model's Program."""

    card: ScorecardEstimator
    link: str

    def scores(self, features: Program) -> list[Expr]:
        """The logarithm of the rate, or the log odds of the last class in sorted order."""
        if self.card.scaling_ is None:
            return [self.card.total(features)]
        offset, factor = self.card.scaling_
        return [(self.card.total(features) - offset) / (-factor if self.card.is_positive_last_ else factor)]


def _dispersion(regression: Regression, estimate: Estimate) -> float:
    least, most = _POISSON_DISPERSIONS
    is_poisson = isinstance(regression.objective, Poisson) and least < estimate.dispersion < most
    return 1.0 if is_poisson else float(estimate.dispersion)
