"""Putting numbers on a common scale."""

import math
from typing import Literal

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.moments import Moments
from foldwise.program.operations import NUMERIC
from foldwise.program.quantiles import Quantiles
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, numeric
from foldwise.program.step import ColumnStep, Outputs


class Scale(ColumnStep):
    """Gives `(x - center) / scale`. A constant column becomes 0, and nulls stay null.

    Args:
        method: "standard" uses the mean and the population deviation, "minmax" the minimum and the range, and "robust"
            the median and the interquartile range. Where that scale is 0, it is taken as 1.

    Examples:
        >>> table = pl.DataFrame({"age": [20, 40]})
        >>> features = fw.Recipe([fw.Scale("age")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'age': [-1.0, 1.0]}
    """

    columns: Columns = numeric()
    method: Literal["standard", "minmax", "robust"] = "standard"
    accepts = NUMERIC

    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        if self.method == "robust":
            lower, center, upper = (await Quantiles(x, (0.25, 0.5, 0.75))).tolist()
            scale = upper - lower
        else:
            spread = await Moments(x)
            center, scale = (
                (spread.mean, spread.deviation) if self.method == "standard" else (spread.min, spread.max - spread.min)
            )
        if math.isinf(scale) or math.isinf(center):
            raise FoldwiseError(f"column {name!r} holds numbers too large to square; take their log first")
        center, scale = 0.0 if math.isnan(center) else center, scale if scale > 0 else 1.0
        scope.note(name, center=center, scale=scale)
        return scope.scaled(x, center, scale)
