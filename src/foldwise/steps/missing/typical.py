"""The mean, median or most frequent value of a column within each group."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.totals import Groups, Totals, ratio
from foldwise.program.values import Floats, Plain, Positions, as_arrow, blank, take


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
    """The statistic that gives each group's median. Partitions are merged as counts of each value in each group."""

    group: Expr
    count: int
    x: Expr

    def of_all(self, rows: Rows) -> Floats:
        def arrange() -> tuple[Positions, Positions]:
            groups = rows.positions(self.group, null=self.count)
            places = np.empty(rows.height, np.intp)
            places[groups.argsort(kind="stable")] = np.arange(rows.height)
            return places, np.append(0, np.bincount(groups, minlength=self.count).cumsum())

        # Columns share one ordering of the rows, where `group_by` would hash the groups again for each.
        places, starts = rows.once(("places by group", self.group), arrange)
        values = blank((rows.height,))
        values[places] = rows.numbers(self.x)  # reading in order and scattering is twice as fast as the reverse
        by_group = pa.LargeListArray.from_arrays(starts, as_arrow(values))
        return pl.Series(by_group).list.median().to_numpy(writable=True)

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
        ranks = sizes.cumsum() - sizes + [(sizes - 1) // 2, sizes // 2]
        low, high = values.take(counts.cumsum().searchsorted(ranks, side="right"), mode="clip")
        return np.where(sizes > 0, low + (high - low) / 2, np.nan)


def _is_known(values: Plain) -> Plain:
    return as_arrow(values).is_valid().to_numpy(zero_copy_only=False)
