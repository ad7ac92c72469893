"""Several numbers of a row summed up in a few: row-wise statistics and principal components."""

import sys
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from foldwise.errors import FoldwiseError, listed
from foldwise.program.builders import weighted_sum, where
from foldwise.program.expression import Expr, apply
from foldwise.program.limits import check_whole
from foldwise.program.moments import CrossProducts
from foldwise.program.operations import NUMERIC
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, numeric
from foldwise.program.step import Step
from foldwise.program.values import Floats
from foldwise.steps.conversion import chosen

MAX_PCA_COLUMNS = 2_000
_NOISE = 1e-14  # a component with less than this share of the first one's variance is rounding error


def _total(terms: Sequence[Expr]) -> Expr:
    return weighted_sum(terms, np.ones(len(terms)))


def _extreme(op: str, beaten_by_all: float) -> Callable[[Sequence[Expr], Expr], Expr]:
    return lambda xs, count: reduce(lambda a, b: apply(op, a, b), [x.fill_null(beaten_by_all) for x in xs])


_STATS: dict[str, Callable[[Sequence[Expr], Expr], Expr]] = {
    "mean": lambda xs, count: _total([x.fill_null(0) for x in xs]) / count,
    "sum": lambda xs, count: _total([x.fill_null(0) for x in xs]),
    "min": _extreme("least", sys.float_info.max),
    "max": _extreme("greatest", -sys.float_info.max),
}


class RowStats(Step):
    """Adds `<prefix>_<stat>` over each row's values in the columns. Nulls are skipped, and only nulls give null.

    Args:
        stats: Any of "mean", "sum", "min" and "max".

    Examples:
        >>> table = pl.DataFrame({"jan": [1, 5], "feb": [3, None]})
        >>> features = fw.Recipe([fw.RowStats(["jan", "feb"], "mean")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'jan': [1.0, 5.0], 'feb': [3.0, None], 'row_mean': [2.0, 5.0]}
    """

    columns: Columns
    stats: str | Sequence[str] = "mean"
    prefix: str = "row"

    async def fit(self, scope: Scope) -> None:
        stats = chosen("stats", self.stats, _STATS)
        if xs := list(scope.select(self.columns, NUMERIC).values()):
            count = len(xs) - _total([x.is_null() for x in xs])
            scope.add({f"{self.prefix}_{stat}": where(count > 0, _STATS[stat](xs, count), None) for stat in stats})


class PCA(Step):
    """Replaces the columns by their principal components, `<prefix>_1` first. It centres them, but does not scale.

    Rows with a null are not learned from, and give nulls.

    It takes up to 2,000 columns. `describe()` shows each component's loadings and its share of the variance.

    Args:
        components: How many to keep, or below 1 the share of the variance that they must explain.
        whiten: Gives each component a variance of 1.
        keep_original: Leaves the columns in place.

    Examples:
        >>> table = pl.DataFrame({"x": [0, 3, 6], "y": [0, 4, 8]})
        >>> features = fw.Recipe([fw.PCA(components=1)]).fit_transform(table)
        >>> features.select(pl.all().round(2)).to_dict(as_series=False)
        {'pc_1': [-5.0, 0.0, 5.0]}
    """

    columns: Columns = numeric()
    components: float = 2
    whiten: bool = False
    prefix: str = "pc"
    keep_original: bool = False

    async def fit(self, scope: Scope) -> None:
        columns = scope.select(self.columns, NUMERIC)
        check_whole("the number of columns", len(columns), 1, MAX_PCA_COLUMNS)
        if not 0 < self.components < 1:
            check_whole("components, unless a share below 1,", self.components, 1, len(columns))
        xs = tuple(columns.values())
        products = await CrossProducts(xs)
        if not products.count:
            raise FoldwiseError(f"every row has a null in one of {listed(columns)}. Impute them first")
        if not np.isfinite(products.centred).all():
            raise FoldwiseError(f"{listed(columns)} hold numbers too large to square; take their log first")
        variances, axes = _principal_axes(products.centred / max(products.count - 1, 1))
        shares = variances / (variances.sum() or 1)
        for number in range(self._count(shares)):
            name, axis = f"{self.prefix}_{number + 1}", axes[number]
            scope.note(name, explained=float(shares[number]), loadings=dict(zip(columns, axis.tolist(), strict=True)))
            if self.whiten:
                axis = axis / (np.sqrt(variances[number]) or np.inf)
            scope.add({name: weighted_sum(xs, axis, -products.means @ axis)})
        if not self.keep_original:
            scope.drop(columns)

    def _count(self, shares: Floats) -> int:
        if self.components >= 1:
            return int(self.components)
        return min(int(shares.cumsum().searchsorted(self.components)) + 1, int(np.count_nonzero(shares)) or 1)


def _principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Variances from the largest, and an axis in each row, signed so that its largest loading is positive."""
    variances, vectors = np.linalg.eigh(covariance)
    variances, axes = variances[::-1], vectors.T[::-1]
    # Two standardised columns load equally, and rounding error must not pick between them.
    largest = axes[np.arange(len(axes)), np.abs(axes).round(9).argmax(axis=1)]
    return np.where(variances > variances[0] * _NOISE, variances, 0.0), axes * np.sign(largest)[:, None]
