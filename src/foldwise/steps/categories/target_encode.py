"""Replacing a level by what other rows with that level say about the target."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import locate, where
from foldwise.program.expression import Expr
from foldwise.program.folds import Folds, folds_of
from foldwise.program.limits import MAX_LEVELS, check_whole
from foldwise.program.moments import Moments
from foldwise.program.objectives import LINKS
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, categorical
from foldwise.program.statistic import both
from foldwise.program.step import ColumnStep, Outputs
from foldwise.program.target import TargetColumn, refuse_labelled, target_of, weight_of
from foldwise.program.totals import Totals, ratio, smoothed_means
from foldwise.program.values import ByLevel, Floats, Levels
from foldwise.steps.categories.onehot import frequent

_LEARNED_SMOOTHING = (1.0, 1000.0)
_NUDGE = 1e-3


class TargetEncode(ColumnStep):
    """Replaces a level by its smoothed mean target, `(sum + smoothing * prior) / (count + smoothing)`.

    A training row gets values from other folds only, the prior included. Unseen levels get the prior, and null is a
    level. A binary target gives the rate of its last class in sorted order; a multiclass one gives `<column>_<class>`
    for each class. With the recipe's `exposure`, the mean is a rate: the target's sum over the exposure's.

    Args:
        smoothing: How many rows' worth of the prior each level starts with. "auto" estimates it for each fold, as the
            target's variance within levels over its variance between them.
        keep_original: Leaves the column in place, and names the encoding `<column>_target`.
        skip_frequent: This many of the most frequent levels share one value. Use it beside `OneHot(max_levels=...)`:
            from both an indicator and an encoding of one level, a linear model can work out a fold's labels.
        link: Gives the mean on the scale of a linear model's score: the log odds of a class, or the logarithm under a
            Poisson, Gamma or Tweedie objective.

    Examples:
        >>> table = pl.DataFrame({"town": ["Ayr", "Bath"] * 10, "price": [1.0, 3.0, 3.0, 5.0] * 5})
        >>> recipe = fw.Recipe([fw.TargetEncode("town", smoothing=10)]).fit(table, "price")
        >>> recipe.transform({"town": ["Ayr", "Bath", "Cork"]})["town"].to_list()
        [2.5, 3.5, 3.0]
    """

    columns: Columns = categorical()
    smoothing: float | Literal["auto"] = "auto"
    keep_original: bool = False
    skip_frequent: int = 0
    link: bool = False

    def check(self) -> None:
        if self.smoothing != "auto" and not (isinstance(self.smoothing, Real) and 0 <= float(self.smoothing) < np.inf):
            raise FoldwiseError(f"smoothing must be 'auto' or a number that is not negative, not {self.smoothing!r}")
        check_whole("skip_frequent", self.skip_frequent, 0, MAX_LEVELS)

    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        refuse_labelled(name, x)
        target, folds = await both(target_of(scope), folds_of(scope))
        weight = weight_of(scope)
        measure = _of_classes if target.classes else _of_numbers
        key = await _without_frequent(x, self.skip_frequent) if self.skip_frequent else x
        (levels, outcomes), unit = await both(measure(key, target, folds, weight), _mean_weight(weight))
        position = locate(key, levels)
        stem = f"{name}_target" if self.keep_original else name
        outputs = {name: x} if self.keep_original else {}
        for suffix, outcome in zip(target.outcomes, outcomes, strict=True):
            prior = ratio(outcome.sums.sum(axis=0), outcome.counts.sum(axis=0), empty=outcome.neutral)
            smoothing = (
                outcome.smoothing(prior, unit) if self.smoothing == "auto" else np.full_like(prior, self.smoothing)
            )
            table = np.vstack([smoothed_means(outcome.sums, outcome.counts, prior, smoothing), prior])
            if len(levels) == 1 and folds.serving_view is None:
                # With no levels to tell apart, all that the folds' values could tell is each fold's own labels.
                table[:, outcome.counts[0] > 0] = table[:, -1:]
            if self.link:
                table = _linked(table, prior, target)
            outputs[stem + suffix] = folds.lookup(position, table)
            encoding = ByLevel(levels, table[:-1, -1].copy())
            scope.note(stem + suffix, prior=float(prior[-1]), smoothing=float(smoothing[-1]), encoding=encoding)
        return outputs


@dataclass(frozen=True, eq=False)
class _Outcome:
    """One number to predict, summed with a row for each level and a column for each view."""

    counts: Floats
    sums: Floats
    squares: Floats  # about each view's mean, over all levels
    neutral: float  # the prior of a view with no labels

    def smoothing(self, prior: Floats, unit: float) -> Floats:
        """The one-way analysis of variance estimate, with weights in units of their mean."""
        rows, levels = self.counts.sum(axis=0) / unit, np.count_nonzero(self.counts, axis=0)
        excess = self.sums - self.counts * prior
        between = np.einsum("lv,lv->v", excess, excess / np.maximum(self.counts, 1e-300)) / unit
        within = ratio(np.maximum(self.squares / unit - between, 0), rows - levels, empty=np.inf)
        spread_of_sizes = rows - ratio(np.einsum("lv,lv->v", self.counts, self.counts) / unit**2, rows)
        with np.errstate(invalid="ignore"):
            signal = ratio(between - (levels - 1) * within, spread_of_sizes)
        return unit * np.clip(ratio(within, signal, empty=np.inf), *_LEARNED_SMOOTHING)


def _linked(means: Floats, prior: Floats, target: TargetColumn) -> Floats:
    """The means through the target's link. Those at the edge of its range are moved a little towards the prior."""
    link = LINKS["logit"] if target.classes else target.objective.link
    if link is LINKS["identity"]:
        return means
    is_usable = (prior > 0) & (prior < 1) if target.classes else prior > 0
    return np.where(is_usable, link.forward(means + _NUDGE * (prior - means)), 0)


async def _of_classes(
    x: Expr, target: TargetColumn, folds: Folds, weight: Expr | None
) -> tuple[Levels, list[_Outcome]]:
    classes = max(len(target.classes), 2)
    groups = await Totals(
        (x,), weight=weight, slot=target.value * folds.cells + folds.cell, slots=classes * folds.cells
    )
    by_class = [folds.by_view(cells) for cells in np.split(groups.measures["count"], classes, axis=1)]
    counts = sum(by_class[1:], by_class[0])
    rows = counts.sum(axis=0)
    outcomes = []
    for sums in by_class[: len(target.classes)] if target.task == "multiclass" else by_class[1:]:
        positives = sums.sum(axis=0)
        outcomes.append(_Outcome(counts, sums, positives * (1 - ratio(positives, rows)), 1 / classes))
    return groups.levels, outcomes


async def _of_numbers(
    x: Expr, target: TargetColumn, folds: Folds, weight: Expr | None
) -> tuple[Levels, list[_Outcome]]:
    groups, overall = await both(
        Totals((x,), target.value, weight=weight, slot=folds.cell, slots=folds.cells),
        Totals((), target.value, ("squares",), weight, folds.cell, folds.cells),
    )
    count, total, squares = (overall.measures[name][0] for name in ("count", "sum", "squares"))
    offsets = ratio(total, count) - ratio(folds.by_view(total), folds.by_view(count))[:, None]
    by_view = np.where(folds.visible > 0, squares + count * offsets**2, 0).sum(axis=1)
    counts, sums = (folds.by_view(groups.measures[name]) for name in ("count", "sum"))
    return groups.levels, [_Outcome(counts, sums, by_view, 0.0)]


async def _without_frequent(x: Expr, count: int) -> Expr:
    groups = await Totals((x,))
    skipped = groups.levels.take(frequent(groups, 0, count))
    return where(locate(x, skipped) < len(skipped), None, x)


async def _mean_weight(weight: Expr | None) -> float:
    return 1.0 if weight is None else (await Moments(weight)).mean or 1.0
