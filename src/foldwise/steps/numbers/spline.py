"""B-splines: smooth, local bumps that let a linear model follow a curve."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import bucket, lookup, scatter
from foldwise.program.expression import Expr
from foldwise.program.limits import check_whole
from foldwise.program.moments import Moments
from foldwise.program.operations import NUMERIC
from foldwise.program.quantiles import Quantiles
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Outputs
from foldwise.program.values import Floats
from foldwise.steps.conversion import MEASURES, Conversion
from foldwise.steps.numbers.cuts import quantile_cuts

MAX_KNOTS = 10_000
MAX_DEGREE = 20


class Spline(Conversion):
    """Replaces a number by `knots + degree - 1` columns `<column>_spline_<n>` that sum to 1. A null gives zeros.

    Learned knots are placed as the edges of `Bin` are. The limits are 10,000 knots and a degree of 20.

    Args:
        knots: How many to learn, both ends included, or their ascending places.
        degree: 0 gives steps, 1 straight pieces, 3 cubic ones. A row has `degree + 1` entries that are not zero.
        strategy: Learned knots stand at even "quantile"s, or at "uniform" distances.
        extrapolation: Past the end knots the columns stay "constant", or go on along a "linear" tangent.
        period: Joins the ends, as 24 does for hours, and gives `knots - 1` columns. Knots are then spread evenly from 0
            to the period, or if given must span it.
        keep_original: Leaves the column in place.

    Examples:
        >>> table = pl.DataFrame({"age": [20, 30, 60]})
        >>> features = fw.Recipe([fw.Spline("age", knots=[20, 60], degree=1)]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'age_spline_0': [1.0, 0.75, 0.0], 'age_spline_1': [0.0, 0.25, 1.0]}
    """

    columns: Columns = MEASURES
    knots: int | Sequence[float] = 5
    degree: int = 3
    strategy: Literal["quantile", "uniform"] = "quantile"
    extrapolation: Literal["constant", "linear"] = "constant"
    period: float | None = None
    accepts = NUMERIC

    def check(self) -> None:
        super().check()
        check_whole("degree", self.degree, 0, MAX_DEGREE)
        given = np.asarray(self.knots)
        count = len(given) if given.ndim else self.knots
        check_whole("the number of knots", count, 2 if self.period is None else self.degree + 2, MAX_KNOTS)
        if given.ndim and not (given.dtype.kind in "iuf" and np.isfinite(given).all() and (np.diff(given) > 0).all()):
            raise FoldwiseError(f"knots must be ascending numbers, unlike {given.tolist()}")
        if self.period is not None and not 0 < self.period < np.inf:
            raise FoldwiseError(f"period must be above 0, not {self.period}")
        if self.period is not None and given.ndim and not np.isclose(np.ptp(given), self.period):
            raise FoldwiseError(f"the knots must span the period of {self.period}, but span {np.ptp(given)}")

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        knots = np.array(self.knots, dtype=np.float64) if np.ndim(self.knots) else await self._learn(x, self.knots)
        scope.note(name, knots=knots)
        first, last, degree = knots[0], knots[-1], self.degree
        if self.period is None:
            inside, width = x.clip(first, last), len(knots) + degree - 1
            reach = np.arange(1, degree + 1)
            before, after = first - (knots[1] - first) * reach[::-1], last + (last - knots[-2]) * reach
        else:
            inside, width = (x - first) % self.period + first, len(knots) - 1
            before, after = knots[-degree - 1 : -1] - self.period, knots[1 : degree + 1] + self.period
        beyond = x - inside if self.extrapolation == "linear" and self.period is None else None
        interval = bucket(inside, knots[1:-1])
        values = _basis(inside, interval, np.concatenate([before, knots, after]), degree, beyond)
        places = [interval + offset if offset else interval for offset in range(degree + 1)]
        block = scatter(width, zip([place % width for place in places] if self.period else places, values, strict=True))
        return {f"{name}_spline_{number}": column for number, column in enumerate(block.picks())}

    async def _learn(self, x: Expr, count: Any) -> Floats:
        if self.period is not None:
            return np.linspace(0, self.period, count)
        if self.strategy == "quantile":
            knots = await Quantiles(x, tuple(step / (count - 1) for step in range(count)))
            if (knots[1:] == knots[:-1]).any():
                knots = np.array([knots[0], *await quantile_cuts(x, count - 1), knots[-1]])
        else:
            spread = await Moments(x)
            knots = np.linspace(spread.min, spread.max, count)
        if knots[0] < knots[-1]:
            return np.unique(knots)
        only = np.nan_to_num(knots[0])
        return np.array([only, only + max(abs(only), 1)])


def _basis(x: Expr, interval: Expr, knots: Floats, degree: int, beyond: Expr | None) -> list[Any]:
    """The splines that are not zero on each row's interval, by de Boor's recurrence over the padded knots.

    Each round splits every value between two neighbours, by where x lies in that value's span of knots.
    """
    intervals = len(knots) - 2 * degree - 1
    from_offset = [knots[offset : offset + intervals] for offset in range(2 * degree + 1)]
    starts = {offset: lookup(interval, from_offset[offset]) for offset in range(1, degree + 1)}
    values: list[Any] = [1]
    for order in range(1, degree + 1):
        if order == degree and beyond is not None:
            x = x + beyond * degree  # the last round is linear in x, with a slope of the tangent's over the degree
        split: list[Any] = []
        carried = None
        for offset, value in enumerate(values, start=degree - order + 1):
            upper = (x - starts[offset]) / lookup(interval, from_offset[offset + order] - from_offset[offset])
            upper = upper * value if order > 1 else upper
            split.append(value - upper if carried is None else value - upper + carried)
            carried = upper
        values = [*split, carried]
    return values
