"""Filling missing values with one value for each column."""

import math
from typing import Any, Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr, literal, moment_at
from foldwise.program.moments import Moments
from foldwise.program.operations import ORDERED, TEMPORAL, Type
from foldwise.program.quantiles import Quantiles
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.statistic import both
from foldwise.program.step import ColumnStep, Outputs
from foldwise.program.totals import Totals


class Impute(ColumnStep):
    """Fills nulls with a learned or given value.

    Args:
        strategy: "auto" is "constant" if a value is given, else the median of numbers and times and the most frequent
            text or boolean. Ties go to the smallest value. A column with no values gets the constant.
        value: For "constant". By default 0 for numbers and "missing" for text.
        indicator: Adds `<column>_missing`: True for columns that had nulls in training, "all" for every column.
    """

    columns: Columns = everything()
    strategy: Literal["auto", "mean", "median", "most_frequent", "constant"] = "auto"
    value: Any = None
    indicator: Literal[False, True, "all"] = False

    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        learned, flagged = await both(self._learn(name, x), self._flagged(x))
        if learned is None or (isinstance(learned, float) and math.isnan(learned)):
            fill = literal(self.value) if self.value is not None else _default(x)
        else:
            fill = Expr("literal", Type.NUMBER if x.type is Type.BOOLEAN and learned % 1 else x.type, value=learned)
        shown = fill.params["value"]
        scope.note(
            name, fill=moment_at(shown, x.type).isoformat() if x.type in TEMPORAL and shown is not None else shown
        )
        return {name: x.fill_null(fill), **({f"{name}_missing": x.is_null()} if flagged else {})}

    async def _learn(self, name: str, x: Expr) -> Any:
        strategy = self.strategy
        if strategy == "auto":
            typical = "median" if x.type in ORDERED - {Type.BOOLEAN} else "most_frequent"
            strategy = typical if self.value is None else "constant"  # type: ignore[assignment]
        if strategy == "constant":
            return None
        if strategy == "most_frequent":
            groups = await Totals((x,))
            counts = groups.count
            counts[-1] *= groups.levels.take(np.array([len(counts) - 1])).keys[0] is not None
            return groups.levels.take(counts.argmax(keepdims=True)).keys[0]
        if x.type not in ORDERED:
            raise FoldwiseError(f"column {name!r} holds {x.type}, which has no {strategy}; use 'most_frequent'")
        return (await Moments(x)).mean if strategy == "mean" else float((await Quantiles(x, (0.5,)))[0])

    async def _flagged(self, x: Expr) -> bool:
        return self.indicator == "all" or (self.indicator is True and (await Moments(x.is_null())).max == 1)


def _default(x: Expr) -> Expr:
    return literal("missing") if x.type is Type.TEXT else Expr("literal", x.type, value=0.0)
