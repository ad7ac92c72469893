"""Centred moments of one column, and cross-products of several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Floats, plain


@dataclass(frozen=True)
class Spread:
    """The values that are not null. With none, the mean, minimum and maximum are NaN."""

    count: int
    nulls: int
    mean: float = math.nan
    squares: float = 0.0  # the sum of squared distances from the mean
    min: float = math.nan
    max: float = math.nan

    @property
    def constant(self) -> bool:
        return not self.min < self.max

    @property
    def deviation(self) -> float:
        """The population standard deviation, exactly 0 for a constant column."""
        return 0.0 if self.constant else math.sqrt(self.squares / self.count)


class Moments(Statistic[Spread]):
    x: Expr
    piecewise = True

    def summarise(self, rows: Rows) -> Spread:
        values = rows.numbers(self.x)
        if len(values) and np.isnan(low := values.min()):
            values = values[~np.isnan(values)]
            low = values.min(initial=math.inf)
        if not len(values):
            return Spread(0, rows.height)
        high = values.max()
        mean = low if low == high else values.mean()
        centred = values - mean
        squares = np.einsum("i,i", centred, centred)
        return Spread(len(values), rows.height - len(values), *map(float, (mean, squares, low, high)))

    def merge(self, parts: Sequence[Spread]) -> Spread:
        count, nulls = sum(part.count for part in parts), sum(part.nulls for part in parts)
        filled = [part for part in parts if part.count]
        if not filled:
            return Spread(0, nulls)
        first = filled[0].mean
        mean = first + sum(part.count * (part.mean - first) for part in filled) / count
        squares = sum(part.squares + part.count * (part.mean - mean) * (part.mean - mean) for part in filled)
        return Spread(count, nulls, mean, squares, min(part.min for part in filled), max(part.max for part in filled))


@dataclass(frozen=True, eq=False)
class Products:
    count: float
    means: Floats
    centred: Floats  # the sums of products of distances from the means

    @property
    def covariance(self) -> Floats:
        return self.centred / max(self.count, 1)


class CrossProducts(Statistic[Products]):
    """Over the rows where no column is null. A weight of 0 or null leaves a row out."""

    columns: tuple[Expr, ...]
    weight: Expr | None = None
    piecewise = True

    def summarise(self, rows: Rows) -> Products:
        matrix = np.array([plain(value) for value in rows.values(self.columns)]).reshape(len(self.columns), rows.height)
        weights = np.ones(rows.height) if self.weight is None else rows.numbers(self.weight)
        used = ~np.isnan(matrix).any(axis=0) & (weights > 0)
        if not used.all():
            matrix, weights = matrix[:, used], weights[used]
        count = float(weights.sum())
        # Measuring from the first row keeps a constant column's products at exactly 0.
        origin = matrix[:, 0].copy() if count else np.zeros(len(matrix))
        matrix -= origin[:, None]
        shift = matrix @ weights / (count or 1)
        matrix -= shift[:, None]
        if self.weight is not None:
            matrix *= np.sqrt(weights)
        return Products(count, origin + shift, matrix @ matrix.T)

    def merge(self, parts: Sequence[Products]) -> Products:
        filled = [part for part in parts if part.count] or [parts[0]]
        counts = np.array([part.count for part in filled])
        shifts = np.array([part.means for part in filled]) - filled[0].means
        shift = counts @ shifts / (counts.sum() or 1)
        between = (shifts - shift).T * counts @ (shifts - shift)
        return Products(float(counts.sum()), filled[0].means + shift, sum(part.centred for part in filled) + between)
