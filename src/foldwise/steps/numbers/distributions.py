"""Reshaping a number's distribution: the Yeo-Johnson power transform and the quantile transform."""

import math
from typing import Literal

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import exprel, ndtri

from foldwise.program.builders import bucket, lookup, where
from foldwise.program.expression import Expr
from foldwise.program.limits import check_whole
from foldwise.program.moments import Moments
from foldwise.program.operations import NUMERIC
from foldwise.program.quantiles import Quantiles
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Outputs
from foldwise.program.totals import Totals
from foldwise.program.values import Floats
from foldwise.steps.conversion import MEASURES, Conversion
from foldwise.steps.numbers.scale import Scale

MAX_POWER = 5.0  # further out, a value just past the training range would explode
MAX_QUANTILES = 10_000
_POWER_DIGITS = 3
_SLICES = 1024
_STRAIGHT = 1e-4  # over a range of logs this narrow, every power is as good as a straight line


class YeoJohnson(Conversion):
    """Applies the Yeo-Johnson power from -5 to 5 that makes a column most nearly normal, then standardises it.

    The power is that of greatest likelihood, to three decimals. Beyond 5, a value just past the training range would
    explode.

    Args:
        keep_original: Leaves the column in place, and adds `<column>_power`.

    Examples:
        >>> table = pl.DataFrame({"income": [1, 10, 100]})
        >>> features = fw.Recipe([fw.YeoJohnson("income")]).fit_transform(table)
        >>> features.select(pl.all().round(2)).to_dict(as_series=False)
        {'income': [-1.2, -0.04, 1.25]}
    """

    columns: Columns = MEASURES
    accepts = NUMERIC
    suffix = "power"

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        spread = await Moments(x)
        low, high = (math.copysign(math.log1p(abs(end)), end) for end in (spread.min, spread.max))
        if not high - low > _STRAIGHT:
            return await Scale().fit_column(name, x, scope)
        logs = x.signed_log()
        points, weights = await _weighted_points(logs, low, high)
        # Measured from the training value nearest zero, so that years neither overflow nor round to one value.
        anchor = min(max(low, 0.0), high)
        power, mean, deviation = _maximum_likelihood(points, weights, anchor)
        scope.note(name, power=power)
        near, far = (power, power - 2) if anchor >= 0 else (power - 2, power)
        across_zero = _box_cox(logs, far) * math.exp(min(-near * anchor, 700)) - anchor * exprel(-near * anchor)
        return (where(x >= 0 if anchor >= 0 else x < 0, _box_cox(logs - anchor, near), across_zero) - mean) / deviation


def _box_cox(logs: Expr, rate: float) -> Expr:
    return ((logs * rate).exp() - 1) / rate if rate else logs


async def _weighted_points(logs: Expr, low: float, high: float) -> tuple[Floats, Floats]:
    """Weighted points that stand for all the rows: two for each thin slice, with that slice's mean and variance."""
    slot = ((logs - low) * (_SLICES / (high - low))).floor().clip(0, _SLICES - 1)
    measures = (await Totals((), logs, ("squares",), slot=slot, slots=_SLICES)).measures
    count, total, squares = (measures[name][measures["count"] > 0] for name in ("count", "sum", "squares"))
    mean, deviation = total / count, np.sqrt(squares / count)
    return np.concatenate([mean - deviation, mean + deviation]), np.tile(count / (2 * count.sum()), 2)


def _maximum_likelihood(logs: Floats, weights: Floats, anchor: float) -> tuple[float, float, float]:
    """The power of greatest normal likelihood, and the mean and deviation of the values that it gives."""
    distances, shift = logs - anchor, np.where(logs < 0, 2.0, 0.0)

    def moments(power: float) -> tuple[float, float]:
        transformed = distances * exprel((power - shift) * distances)
        mean = weights @ transformed
        return mean, np.sqrt(weights @ np.square(transformed - mean))

    def loss(power: float) -> float:
        return np.fmin(np.log(moments(power)[1]) - power * (weights @ distances), 1e100)

    with np.errstate(all="ignore"):
        best = minimize_scalar(loss, bounds=(-MAX_POWER, MAX_POWER), method="bounded", options={"xatol": 1e-5})
    # Rounded, so that the order in which rows were summed does not show in the result.
    power = round(float(best.x), _POWER_DIGITS)
    return power, *moments(power)


class Quantile(Conversion):
    """Replaces a number by the share of training values below it, interpolating between learned quantiles.

    Tied values get the middle of the shares that they span, and values past the training range get the end shares.

    Normal scores stop half a step short of the ends, which is at -3.29 and 3.29 by default.

    Args:
        quantiles: How many to learn.
        output: "uniform" gives the share, and "normal" the standard normal score of that share.
        keep_original: Leaves the column in place, and adds `<column>_quantile`.

    Examples:
        >>> table = pl.DataFrame({"income": [1, 10, 100]})
        >>> features = fw.Recipe([fw.Quantile("income", quantiles=3)]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'income': [0.0, 0.5, 1.0]}
    """

    columns: Columns = MEASURES
    quantiles: int = 1000
    output: Literal["uniform", "normal"] = "uniform"
    accepts = NUMERIC
    suffix = "quantile"

    def check(self) -> None:
        super().check()
        check_whole("quantiles", self.quantiles, 2, MAX_QUANTILES)

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        shares = np.linspace(0, 1, self.quantiles)
        cuts = np.nan_to_num(await Quantiles(x, tuple(shares.tolist())))
        edges, first, ties = np.unique(cuts, return_index=True, return_counts=True)
        scope.note(name, quantiles=edges)
        arriving, leaving = self._scores(shares[first]), self._scores(shares[first + ties - 1])
        # Piece 0 lies below the first edge, and piece n starts at edge n - 1. The outer two are flat.
        piece = bucket(x, edges)
        past = x - lookup(piece, np.append(edges[0], edges))
        slopes = np.concatenate([[0], (arriving[1:] - leaving[:-1]) / np.diff(edges), [0]])
        between = lookup(piece, np.append(arriving[0], leaving)) + past * lookup(piece, slopes)
        if len(edges) == len(cuts):
            return between
        middles = self._scores((shares[first] + shares[first + ties - 1]) / 2)
        return where(past == 0, lookup(piece, np.append(np.nan, middles)), between)

    def _scores(self, shares: Floats) -> Floats:
        margin = 0.5 / self.quantiles  # keeps the ends finite
        return shares if self.output == "uniform" else ndtri(shares.clip(margin, 1 - margin))
