"""Filling missing values with one value for each column, or for each group of rows."""

import math
from typing import Any, Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import locate, lookup, lookup_text
from foldwise.program.clock import moment_at
from foldwise.program.expression import Expr, literal
from foldwise.program.moments import Moments
from foldwise.program.operations import ORDERED, SCALAR, TEMPORAL, Type
from foldwise.program.quantiles import Quantiles
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, everything
from foldwise.program.statistic import gather
from foldwise.program.step import ColumnStep, Outputs
from foldwise.program.totals import Totals
from foldwise.program.values import ByLevel
from foldwise.steps.missing.typical import typical_by


class Impute(ColumnStep):
    """Fills nulls with a learned or given value.

    Every selected column can be filled later, even if it had no nulls in training. With `by`, a null key is a group. On
    a LazyFrame or Spark, a median by group takes up to 2,000,000 distinct pairs of group and value.

    Args:
        strategy: "mean", "median", "most_frequent" or "constant". "auto" is "constant" if a value is given, else the
            median of numbers and times and the most frequent text or boolean. Ties go to the smallest value. A column
            with no values gets the constant.
        value: For "constant". By default 0 for numbers and "missing" for text.
        indicator: Adds `<column>_missing`: True for columns that had nulls in training, "all" for every column.
        by: Learns a value for each group of these columns. An unseen or empty group gets the overall one.

    Examples:
        >>> table = pl.DataFrame({"age": [20, None, 40]})
        >>> features = fw.Recipe([fw.Impute("age", indicator=True)]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'age': [20.0, 30.0, 40.0], 'age_missing': [0.0, 1.0, 0.0]}
    """

    columns: Columns = everything()
    strategy: Literal["auto", "mean", "median", "most_frequent", "constant"] = "auto"
    value: Any = None
    indicator: Literal[False, True, "all"] = False
    by: Columns | None = None

    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        strategy = self._strategy(name, x)
        requests = _learn(x, strategy), self._filled_by_group(name, x, strategy, scope), self._flagged(x)
        learned, filled, flagged = await gather[Any](requests)
        if learned is None or (isinstance(learned, float) and math.isnan(learned)):
            fill = literal(self.value) if self.value is not None else _default(x)
        else:
            fill = Expr("literal", Type.NUMBER if x.type is Type.BOOLEAN and learned % 1 else x.type, value=learned)
        shown = fill.params["value"]
        scope.note(
            name, fill=moment_at(shown, x.type).isoformat() if x.type in TEMPORAL and shown is not None else shown
        )
        return {name: filled.fill_null(fill), **({f"{name}_missing": x.is_null()} if flagged else {})}

    def _strategy(self, name: str, x: Expr) -> str:
        if self.strategy == "auto":
            typical = "median" if x.type in ORDERED - {Type.BOOLEAN} else "most_frequent"
            return typical if self.value is None else "constant"
        if self.strategy in ("mean", "median") and x.type not in ORDERED:
            raise FoldwiseError(f"column {name!r} holds {x.type}, which has no {self.strategy}; use 'most_frequent'")
        return self.strategy

    async def _filled_by_group(self, name: str, x: Expr, strategy: str, scope: Scope) -> Expr:
        if self.by is None:
            return x
        if strategy == "constant":
            raise FoldwiseError("a constant is the same in every group: leave out by=, or name another strategy")
        if not (keys := tuple(key for by, key in scope.select(self.by, SCALAR).items() if by != name)):
            return x
        groups = (await Totals(keys)).levels
        group = locate(keys, groups)
        values = await typical_by(group, len(groups), x, strategy)
        if x.type is Type.TEXT:
            return x.fill_null(lookup_text(group, [*values.to_pylist(), None]))
        if x.type not in TEMPORAL:
            scope.note(name, by_group=ByLevel(groups, values))
        fill = lookup(group, np.append(values, np.nan))
        fractional = x.type is Type.BOOLEAN and (values % 1 > 0).any()
        return x.fill_null(fill if fractional else fill.retyped(x.type or Type.NUMBER))

    async def _flagged(self, x: Expr) -> bool:
        return self.indicator == "all" or (self.indicator is True and (await Moments(x.is_null())).max == 1)


async def _learn(x: Expr, strategy: str) -> Any:
    if strategy == "constant":
        return None
    if strategy == "most_frequent":
        groups = await Totals((x,))
        counts = groups.count
        if groups.levels.take(np.array([len(counts) - 1])).keys[0] is None:  # null sorts last
            counts[-1] = 0
        return groups.levels.take(np.array([counts.argmax()])).keys[0]
    return (await Moments(x)).mean if strategy == "mean" else float((await Quantiles(x, (0.5,)))[0])


def _default(x: Expr) -> Expr:
    return literal("missing") if x.type is Type.TEXT else Expr("literal", x.type, value=0.0)
