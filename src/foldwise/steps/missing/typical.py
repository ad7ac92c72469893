"""The mean, median or most frequent value of a column within each group."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.totals import Groups, Totals, ratio
from foldwise.program.values import Floats, Plain, Positions, take

_ROWS_WORTH_A_CALL = 50  # with groups this large, sorting each on its own beats one sort by two keys


async def typical_by(group: Expr, count: int, x: Expr, strategy: str) -> Plain:
    """A value for each group, null where it has none. Groups are numbered below `count`, and all occur."""
    if strategy == "median":
        return await GroupMedians(group, count, x)
    if strategy == "mean":
        totals = await Totals((group,), x)
        return ratio(totals.measures["sum"][:, 0], totals.count, empty=np.nan)
    pairs = await Totals((group, x))
    groups, values = pairs.levels.columns
    order = np.lexsort((-pairs.count * _is_known(values), groups))
    return take(values, order[groups.searchsorted(np.arange(count))])


class GroupMedians(Statistic[Floats]):
    """Partitions are merged as counts of each value in each group."""

    group: Expr
    count: int
    x: Expr

    def of_all(self, rows: Rows) -> Floats:
        groups, values = rows.positions(self.group, null=self.count), rows.numbers(self.x)
        if self.count * _ROWS_WORTH_A_CALL > len(values):
            known = np.flatnonzero(~np.isnan(values))
            order = known.take(np.argsort(values.take(known)))
            groups = groups.take(order)
            sizes = np.bincount(groups, minlength=self.count)
            return _halfway(values.take(order), np.argsort(groups, kind="stable")[_middle_ranks(sizes)], sizes)
        order = np.argsort(groups, kind="stable")
        starts = groups.searchsorted(np.arange(self.count, dtype=groups.dtype), sorter=order)
        values = values.take(order)
        for start, end in pairwise([*starts.tolist(), len(values)]):
            values[start:end].sort()  # nulls last
        sizes = np.add.reduceat(values == values, starts, dtype=np.intp)
        return _halfway(values, _middle_ranks(sizes, starts), sizes)

    def summarise(self, rows: Rows) -> Groups | None:
        return Totals((self.group, self.x)).summarise(rows)

    def merge(self, parts: Sequence[Groups | None]) -> Groups | None:
        return Totals((self.group, self.x)).merge(parts)

    def finish(self, summary: Groups | None) -> Floats | Exception:
        if summary is None:
            return FoldwiseError(f"{self.x.named} has too many values for a median by group out of memory. Use 'mean'")
        pairs = summary.take(summary.levels.order())
        groups, values = pairs.levels.columns
        counts = pairs.count * _is_known(values)
        sizes = np.bincount(groups.astype(np.intp), counts, self.count).astype(np.intp)
        return _halfway(values, counts.cumsum().searchsorted(_middle_ranks(sizes), side="right"), sizes)


def _is_known(values: Plain) -> Plain:
    return pa.array(values, from_pandas=True).is_valid().to_numpy(zero_copy_only=False)


def _middle_ranks(sizes: Positions, starts: Positions | None = None) -> Positions:
    """Of the two middle values of each group that has any, counting through all groups in order."""
    return np.add(sizes.cumsum() - sizes if starts is None else starts, [(sizes - 1) // 2, sizes // 2])[:, sizes > 0]


def _halfway(values: Floats, middles: Positions, sizes: Positions) -> Floats:
    medians, (low, high) = np.full(len(sizes), np.nan), values[middles]
    medians[sizes > 0] = low + (high - low) / 2
    return medians
