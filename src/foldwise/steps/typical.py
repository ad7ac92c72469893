"""The mean, median or most frequent value of a column within each group."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.totals import Groups, Totals, ratio
from foldwise.program.values import Floats, Grouping, Levels, Plain, take

Typical = tuple[Levels, Plain]  # the groups that have a value, and that value


async def typical_by(keys: tuple[Expr, ...], x: Expr, strategy: str) -> Typical:
    if strategy == "median":
        return await GroupMedians(keys, x)
    if strategy == "mean":
        groups = await Totals(keys, x)
        groups = groups.take(np.flatnonzero(groups.count))
        return groups.levels, ratio(groups.measures["sum"][:, 0], groups.count)
    grouping, values, counts = _by_group(await Totals((*keys, x)))
    order = np.lexsort((-counts, grouping.codes))
    return grouping.levels, take(values, order[np.unique(grouping.codes[order], return_index=True)[1]])


class GroupMedians(Statistic[Typical]):
    """Partitions are merged as counts of each value in each group."""

    keys: tuple[Expr, ...]
    x: Expr

    def of_all(self, rows: Rows) -> Typical:
        grouping = rows.grouping(self.keys)
        table = pl.DataFrame({"group": grouping.codes, "x": rows.numbers(self.x)}, nan_to_null=True)
        groups, medians = table.group_by("group").median().drop_nulls().get_columns()
        levels = grouping.levels.take(groups.to_numpy())
        order = levels.order()
        return levels.take(order), medians.to_numpy()[order]

    def summarise(self, rows: Rows) -> Groups | None:
        return Totals((*self.keys, self.x)).summarise(rows)

    def merge(self, parts: Sequence[Groups | None]) -> Groups | None:
        return Totals((*self.keys, self.x)).merge(parts)

    def finish(self, summary: Groups | None) -> Typical | Exception:
        if summary is None:
            return FoldwiseError(f"{self.x.named} has too many values for a median by group out of memory. Use 'mean'")
        grouping, values, counts = _by_group(summary.take(summary.levels.order()))
        sizes = np.bincount(grouping.codes, counts)
        middle = sizes.cumsum() - (sizes + 1) / 2
        low, high = (values[counts.cumsum().searchsorted(rank(middle), side="right")] for rank in (np.floor, np.ceil))
        return grouping.levels, low + (high - low) / 2


def _by_group(pairs: Groups) -> tuple[Grouping, Plain, Floats]:
    """From counts by group and value, in order: each pair's group, value and count, where the value is not null."""
    known = pa.array(pairs.levels.columns[-1], from_pandas=True).is_valid().to_numpy(zero_copy_only=False)
    pairs = pairs.take(np.flatnonzero(known))
    *keys, values = pairs.levels.columns
    return Grouping.of(keys), values, pairs.count
