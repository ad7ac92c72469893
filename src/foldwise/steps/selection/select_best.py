"""Keeping the columns that say most about the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr, literal
from foldwise.program.limits import MAX_CELLS, MAX_WIDTH, check_whole
from foldwise.program.operations import NUMERIC
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, numeric
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.step import Step
from foldwise.program.target import target_of, weight_of
from foldwise.program.totals import Totals, ratio
from foldwise.program.values import Floats
from foldwise.steps.selection.matrices import Matrices, in_blocks, with_data

_ROUNDING = 1e-11  # variation below this share of a value is only rounding error
_DENSE_CLASSES = 16


class SelectBest(Step):
    """Keeps the k selected columns that are most related to the target, and all that were not selected.

    The score ranks columns as an F test does: the squared correlation with a number, or the share of a column's
    variance that lies between classes. A null counts as the column's mean, and ties go to the earlier column.

    It judges each column alone and linearly, so it misses a U-shaped effect and keeps near-copies: put `DropRedundant`
    first. Rows without a label are left out, and weights apply. `describe()` shows the scores.

    Examples:
        >>> table = pl.DataFrame({"size": [1, 2, 3], "noise": [5, 1, 4], "price": [10.5, 21.0, 29.5]})
        >>> features = fw.Recipe([fw.SelectBest(k=1)]).fit_transform(table, "price")
        >>> features.to_dict(as_series=False)
        {'size': [1.0, 2.0, 3.0]}
    """

    columns: Columns = numeric()
    k: int = 10

    def check(self) -> None:
        check_whole("k", self.k, 1, MAX_WIDTH)

    async def fit(self, scope: Scope) -> None:
        columns, target = scope.select(self.columns, NUMERIC), await target_of(scope)
        if len(columns) <= self.k:
            return
        if len(columns) * len(target.classes) > MAX_CELLS:
            raise FoldwiseError(f"columns times classes is past the limit of {MAX_CELLS:,}. Select fewer columns")
        y, weight = target.value, weight_of(scope)
        if not target.classes:
            overall = await Totals((), y, weight=weight)
            y = y - ratio(overall.measures["sum"][0], overall.count)[0]
        scores = await Relevance(in_blocks(columns), y, len(target.classes), literal(1) if weight is None else weight)
        names = list(columns)
        if np.isnan(scores).any():
            name = names[np.isnan(scores).argmax()]
            raise FoldwiseError(
                f"column {name!r} or the target holds numbers too large to square; take their log first"
            )
        # Rounded, so that columns that tie in exact arithmetic do so however the rows were partitioned.
        best = np.argsort(-scores.astype(np.float32), kind="stable")[: self.k]
        for position in best:
            scope.note(names[position], score=float(scores[position]))
        scope.drop(columns.keys() - {names[position] for position in best})


@dataclass(frozen=True, eq=False)
class _Sums:
    """Weighted sums with a row for each column, over its values that are not null. An outcome is y or a class."""

    counts: Floats
    means: Floats
    squares: Floats  # centred
    outcomes: Floats
    products: Floats  # of the centred column and each outcome
    norms: Floats  # each outcome's sum of squares, over all rows


class Relevance(Statistic[Floats]):
    """The statistic that gives the share of each column's variance that the target explains."""

    blocks: tuple[Expr, ...]
    y: Expr  # a centred number, or a class's position
    classes: int
    weight: Expr
    piecewise = True

    @np.errstate(all="ignore")
    def summarise(self, rows: Rows) -> _Sums:
        y, table = rows.numbers(self.y), Matrices.of(rows, self.blocks)
        weights, y = np.where(np.isnan(y), 0, rows.numbers(self.weight)), np.nan_to_num(y)
        outcomes: Any = (weights * y)[:, None]
        if self.classes:
            outcomes = sp.csr_array((weights, y.astype(np.intp), np.arange(len(y) + 1)), shape=(len(y), self.classes))
            outcomes = outcomes.toarray() if self.classes <= _DENSE_CLASSES else outcomes
        totals = np.ones(len(y)) @ outcomes
        sums = _of_dense(table.dense, weights, outcomes, totals)
        if table.sparse is not None:
            sums = tuple(map(table.joined, sums, _of_sparse(table.sparse, weights, outcomes, totals)))
        counts, means, squares, seen, products = sums
        return _Sums(counts, means, squares, seen, products, totals if self.classes else y @ outcomes)

    @np.errstate(all="ignore")
    def merge(self, parts: Sequence[_Sums]) -> _Sums:
        def total(field: str) -> Any:
            return sum(getattr(part, field) for part in parts)

        means = ratio(np.sum([part.counts * part.means for part in parts], axis=0), total("counts"))
        squares = total("squares") + sum(part.counts * np.square(part.means - means) for part in parts)
        products = total("products") + sum((part.means - means)[:, None] * part.outcomes for part in parts)
        return _Sums(total("counts"), means, squares, total("outcomes"), products, total("norms"))

    @np.errstate(all="ignore")
    def finish(self, summary: _Sums) -> Floats:
        varies = summary.squares > summary.counts * np.square(_ROUNDING * summary.means)
        explained = ratio(np.square(summary.products), summary.norms).sum(axis=1)
        overflowed = ~np.isfinite(summary.squares + explained + summary.norms.sum())
        return np.where(overflowed, np.nan, ratio(explained, np.where(varies, summary.squares, 0)))


def _of_dense(matrix: Floats, weights: Floats, outcomes: Any, totals: Floats) -> tuple[Floats, ...]:
    counts, seen, sums = np.full(len(matrix), weights.sum()), np.tile(totals, (len(matrix), 1)), matrix @ weights
    gaps = {column: np.flatnonzero(np.isnan(matrix[column])) for column in np.flatnonzero(np.isnan(sums))}
    for column, missing in gaps.items():
        known = weights.copy()
        known[missing] = matrix[column, missing] = 0
        counts[column], sums[column], seen[column] = known.sum(), matrix[column] @ known, (known > 0) @ outcomes
    means = ratio(sums, counts)
    matrix -= means[:, None]
    for column, missing in gaps.items():
        matrix[column, missing] = 0
    products = matrix @ outcomes
    return counts, means, np.square(matrix, out=matrix) @ weights, seen, products


def _of_sparse(sparse: sp.csc_matrix, weights: Floats, outcomes: Any, totals: Floats) -> tuple[Floats, ...]:
    """Centring would fill the zeros in, so it is done to the sums. Here a null counts as 0."""
    matrix = with_data(sparse, np.nan_to_num(sparse.data))
    counts = np.full(matrix.shape[0], weights.sum())
    means, raw = ratio(matrix @ weights, counts), with_data(sparse, np.square(matrix.data)) @ weights
    squares = raw - counts * np.square(means)
    products = np.asarray(matrix @ outcomes - np.outer(means, totals))
    return counts, means, np.where(squares > _ROUNDING * raw, squares, 0), np.tile(totals, (len(means), 1)), products
