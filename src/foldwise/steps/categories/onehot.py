"""An indicator column for each level."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np

from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.binning import commonest
from foldwise.program.builders import locate, lookup, scatter
from foldwise.program.expression import Expr
from foldwise.program.limits import MAX_LEVELS, check_whole, check_width
from foldwise.program.names import all_unused
from foldwise.program.operations import Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, categorical
from foldwise.program.step import ColumnStep, Outputs
from foldwise.program.totals import Groups, Totals
from foldwise.program.values import label


class OneHot(ColumnStep):
    """Replaces a column by `<column>_<level>` indicators, in order of level. Null is the level "missing".

    Args:
        unknown: For an unseen level, "other" sets the column `<column>_other`, "ignore" gives zeros and "error" raises.
        min_count: Levels with fewer rows, or below 1 with a smaller share of the rows, are pooled into "other".
        max_levels: Only this many of the most frequent levels get columns; the rest are pooled. Ties go by value.
        drop: The reference level, which gets no column: "first", a level, or a dict of levels by column.

    Examples:
        >>> table = pl.DataFrame({"size": ["S", "L"]})
        >>> features = fw.Recipe([fw.OneHot("size")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'size_L': [0, 1], 'size_S': [1, 0], 'size_other': [0, 0]}
    """

    columns: Columns = categorical()
    unknown: Literal["other", "ignore", "error"] = "other"
    min_count: float = 0
    max_levels: int | None = None
    drop: Any = None

    def check(self) -> None:
        super().check()
        check_pooling(self.min_count, self.max_levels)

    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        groups = await Totals((x,))
        own = frequent(groups, self.min_count, self.max_levels)
        check_width(len(own))
        labels = groups.levels.take(own).labels
        if x.type is Type.BOOLEAN:
            labels = [{"0": "false", "1": "true"}.get(text, text) for text in labels]
        pooled = len(groups.levels) - len(own)
        column = np.full(len(groups.levels) + 1, np.nan)
        if (reference := self._reference(name, x, labels)) is not None:
            scope.note(name, reference=labels.pop(reference))
            dropped, own = own[reference], np.delete(own, reference)
        if pooled or self.unknown == "other":
            column[: None if self.unknown == "other" else -1] = len(labels)
            labels.append("other")
        if reference is not None:
            column[dropped] = np.nan
        column[own] = np.arange(len(own))
        scope.note(name, levels=len(groups.levels), **({"pooled": pooled} if pooled else {}))
        position = locate(x, groups.levels)
        if self.unknown == "error":
            rule = "with unknown='error' it may hold only levels seen in training"
            position = position.require(position < len(groups.levels), rule, shown=x, step=scope.step)
        names = all_unused([f"{name}_{text}" for text in labels])
        return dict(zip(names, scatter(len(names), [(lookup(position, column), 1)]).picks(), strict=True))

    def _reference(self, name: str, x: Expr, labels: list[str]) -> int | None:
        level = self.drop.get(name) if isinstance(self.drop, Mapping) else self.drop
        if level is None or not labels:
            return None
        if isinstance(self.drop, str) and level == "first":
            return 0
        level = x.as_level(level)
        if label(level) not in labels:
            raise FoldwiseError(f"column {name!r} has no level {level!r} to drop.{did_you_mean(label(level), labels)}")
        return labels.index(label(level))


def check_pooling(min_count: float, max_levels: int | None) -> None:
    """Refuses bad options for pooling rare levels."""
    if not isinstance(min_count, Real) or not float(min_count) >= 0:
        raise FoldwiseError(f"min_count must be a number that is not negative, not {min_count!r}")
    if max_levels is not None:
        check_whole("max_levels", max_levels, 1, MAX_LEVELS)


def frequent(groups: Groups, min_count: float, max_levels: int | None) -> Any:
    """The positions, in order, of the levels that are common enough to stand alone."""
    counts = groups.count
    common = np.flatnonzero(counts >= (min_count * counts.sum() if min_count < 1 else min_count))
    if max_levels is None or len(common) <= max_levels:
        return common
    return np.sort(common[commonest(counts[common], max_levels)])
