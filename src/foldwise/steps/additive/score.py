"""The score of a penalised linear model, as one cross-fitted feature."""

import copy
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from foldwise.engines import assemble
from foldwise.errors import FoldwiseError
from foldwise.program.builders import entries_of, lookup, weighted_sum
from foldwise.program.expression import Expr, literal
from foldwise.program.folds import cross_fit, folds_of
from foldwise.program.gram import weighted_gram
from foldwise.program.objectives import LINKS, LogLink, Objective
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.statistic import both
from foldwise.program.step import Step
from foldwise.program.target import refuse_labelled, target_of, weight_of
from foldwise.program.values import Floats
from foldwise.steps.additive.newton import step_hessian
from foldwise.steps.sampled_rows import sampled_rows
from foldwise.steps.selection.choose import Keep

MAX_ROWS = 50_000
MAX_SCORED_CLASSES = 20
_ITERATIONS = 25
_EXACT_COLUMNS = 800  # the fullest columns are preconditioned together, and the rest one by one
_TYPICAL_HESSIAN = 0.15  # of log loss
_INTERCEPT = 100.0  # so large that its penalty is negligible


class AdditiveScore(Step):
    """Adds the score of a ridge or logistic regression, which gives trees the smooth sums that they learn slowly.

    A training row is scored by a model of other folds only. The models learn from at most 50,000 sampled rows.
    A multiclass target, of at most 20 classes, gives `<into>_<class>` for each.

    Args:
        steps: They turn `columns` into the model's features, which are used here and nowhere else. Nulls count as 0.
        penalty: As `alpha` of scikit-learn's Ridge, or 1 / `C` of its LogisticRegression.
        log: For regression, also adds `<into>_log`, fitted to the target's signed log, in which effects multiply.

    Examples:
        >>> import foldwise as fw
        >>> x = list(range(100))
        >>> recipe = fw.Recipe([fw.AdditiveScore("x")]).fit({"x": x}, [2 * value + 1 for value in x])
        >>> round(recipe.transform({"x": [10]})["score"][0])
        21
    """

    columns: Columns = everything()
    steps: Sequence[Step] = ()
    penalty: float = 1.0
    log: bool = False
    into: str = "score"

    def check(self) -> None:
        if not 0 < self.penalty < np.inf:
            raise FoldwiseError(f"penalty must be a number above zero, not {self.penalty!r}")

    async def fit(self, scope: Scope) -> None:
        target, folds = await both(target_of(scope), folds_of(scope))
        if len(target.classes) > MAX_SCORED_CLASSES:
            count = len(target.classes)
            raise FoldwiseError(f"the target has {count:,} classes, past the limit of {MAX_SCORED_CLASSES}")
        features, rows = await self._features(scope), await sampled_rows(scope, MAX_ROWS)
        values, weight = rows.numbers(target.value), weight_of(scope)
        weights = ~np.isnan(values) * (1.0 if weight is None else rows.numbers(weight))
        if target.exposure and weights.any():  # so that the penalty means the same in days as in years
            weights = weights / weights[weights > 0].mean()
        outcomes, suffixes = target.indicators(np.nan_to_num(values)), list(target.outcomes)
        if self.log and not target.classes and not isinstance(target.objective.link, LogLink):
            logs = np.sign(outcomes) * np.log1p(np.abs(outcomes))
            outcomes, suffixes = np.hstack([outcomes, logs]), ["", "_log"]
        by_view = folds.visible.T[rows.numbers(folds.cell).astype(np.intp)] * weights[:, None]
        design = assemble.sparse(features, rows)
        design.data[np.isnan(design.data)] = 0
        coefficients = fit_views(design, outcomes, by_view, target.objective, self.penalty)
        for suffix, table in zip(suffixes, np.moveaxis(coefficients, 2, 0), strict=True):
            serving = _dot(features, table[:, -folds.serving_views :], folds.serving_view)
            training = _dot(features, table, folds.training_view)
            scope.add({self.into + suffix: cross_fit(training, serving, supervised=True, outcome=suffix)})

    async def _features(self, scope: Scope) -> Program:
        names, inner = list(scope.select(self.columns)), copy.copy(scope)
        await inner.run([Keep(names), *self.steps])
        features = Program.of(inner.state.features)
        features.check_numeric()
        for start, _, output in features.layout:
            refuse_labelled(features.names[start], output)
        return features


def fit_views(design: sp.csr_matrix, outcomes: Floats, weights: Floats, objective: Objective, penalty: float) -> Floats:
    """Coefficients by column (the intercept last), view and outcome. `weights` has a column for each view.

    All views descend at once, by preconditioned conjugate gradients. They share only the preconditioner, which holds
    no labels, so a row of weight 0 has no effect at all on a view.
    """
    design = sp.hstack([design, np.full((design.shape[0], 1), _INTERCEPT)], format="csr")
    transposed, weights = design.T.tocsr(), weights[:, :, None]
    has_classes = objective.link in (LINKS["logit"], LINKS["softmax"])
    coefficients = np.zeros((design.shape[1], weights.shape[1], outcomes.shape[1]))
    penalties = np.full(coefficients.shape[1:], float(penalty))
    for view, view_weights in enumerate(weights[:, :, 0].T):
        if view_weights.any() and not has_classes:
            coefficients[-1, view] = objective.baseline(outcomes, view_weights) / _INTERCEPT
            penalties[view] *= objective.typical_hessian(outcomes, view_weights)
    hessian = weights.max(axis=(1, 2)) * (_TYPICAL_HESSIAN if has_classes else 1)
    precondition = _Preconditioner(design, hessian, penalty)
    y, scores = outcomes[:, None], _times(design, coefficients)
    axes = (0, 2) if objective.link is LINKS["softmax"] else (0,)  # other outputs are separate problems

    def quotient(above: Floats, below: Floats) -> Floats:
        return above.sum(axis=axes, keepdims=True) / (below.sum(axis=axes, keepdims=True) + 1e-300)

    direction, earlier = np.zeros_like(coefficients), None
    for _ in range(_ITERATIONS):
        shrinkage = penalties * coefficients
        shrinkage[-1] = 0
        gradient = _times(transposed, objective.gradient(y, scores) * weights) + shrinkage
        step = precondition(gradient)
        if earlier is not None:
            direction *= np.maximum(quotient(step * (gradient - earlier[0]), earlier[0] * earlier[1]), 0)
        direction -= step
        earlier, change = (gradient, step), _times(design, direction)
        curvature = weights * change**2 * step_hessian(objective, y, scores, weights)
        length = -quotient(gradient * direction, penalties * direction**2 + curvature.sum(axis=0) / len(direction))
        coefficients += length * direction
        scores += length * change
    coefficients[-1] *= _INTERCEPT
    return coefficients


class _Preconditioner:
    """The inverse of the hessian of the fullest columns, and of the diagonal of the rest."""

    def __init__(self, design: sp.csr_matrix, hessian: Floats, penalty: float) -> None:
        self.fullest = np.argsort(-design.getnnz(axis=0), kind="stable")[:_EXACT_COLUMNS]
        self.diagonal = hessian @ design.power(2) + penalty
        gram = weighted_gram(design[:, self.fullest], hessian)
        self.inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))

    def __call__(self, gradient: Floats) -> Floats:
        step = gradient / self.diagonal[:, None, None]
        step[self.fullest] = _times(self.inverse, gradient[self.fullest])
        return step


def _times(matrix: sp.csr_matrix | Floats, stacked: Floats) -> Floats:
    return (matrix @ stacked.reshape(len(stacked), -1)).reshape(-1, *stacked.shape[1:])


def _dot(features: Program, table: Floats, view: Expr | None) -> Expr:
    """The features times each row's column of the table, whose last row is the intercept."""

    def weight(row: int) -> Expr:
        return literal(table[row, 0]) if view is None else lookup(view, table[row])

    terms = [weight(-1)]
    for start, end, output in features.layout:
        if output.op == "scatter":
            weights = table[start:end, 0] if view is None else table[start:end]
            terms += [lookup(position, weights, view) * value for position, value in entries_of(output)]
        else:
            columns = output.picks() if output.type is Type.BLOCK else [output.retyped(Type.NUMBER)]
            terms += [weight(start + offset) * column for offset, column in enumerate(columns)]
    return weighted_sum([term.fill_null(0) for term in terms], np.ones(len(terms)))
