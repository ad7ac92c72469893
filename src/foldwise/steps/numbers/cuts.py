"""Cut points that share a number's rows evenly, even where one value fills many of them."""

import numpy as np

from foldwise.program.builders import where
from foldwise.program.expression import Expr
from foldwise.program.moments import Moments
from foldwise.program.quantiles import Quantiles
from foldwise.program.statistic import both
from foldwise.program.values import Floats


async def quantile_cuts(x: Expr, ranges: int, closed_left: bool = True) -> Floats:
    """The ascending edges between at most `ranges` ranges of about equal counts.

    A value that fills more than one range's share gets a range to itself, and the other ranges are shared out between
    the values below and above it.
    """
    if ranges < 2:
        return np.empty(0)
    cuts = await Quantiles(x, tuple(np.linspace(0, 1, ranges + 1).tolist()))
    tied = cuts[1:][cuts[1:] == cuts[:-1]]
    if not len(tied):
        return cuts[1:-1][np.isfinite(cuts[1:-1])]
    common = float(tied[len(tied) // 2])
    lower, upper = where(x < common, x, None), where(x > common, x, None)
    below, above = await both(Moments(lower), Moments(upper))
    if not below.count and not above.count:
        return np.empty(0)
    ranges_below = round((ranges - 1) * below.count / (below.count + above.count))
    if below.count and above.count and ranges > 2:
        ranges_below = min(max(ranges_below, 1), ranges - 2)
    ranges_above = ranges - 1 - ranges_below
    cuts_below, cuts_above = await both(
        quantile_cuts(lower, ranges_below, closed_left), quantile_cuts(upper, ranges_above, closed_left)
    )
    start, end = (common, above.min) if closed_left else (below.max, common)
    around = [edge for edge, used in ((start, ranges_below), (end, ranges_above)) if used]
    return np.unique([*cuts_below, *around, *cuts_above])
