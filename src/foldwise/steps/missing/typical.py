"""The mean, median or most frequent value of a column within each group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.totals import Groups, Totals, ratio
from foldwise.program.values import Floats, Plain, Positions, as_arrow, take

_FEW_CELLS = 10_000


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
        values, medians = rows.numbers(self.x), np.empty(self.count)
        for shelf in rows.once(("shelves", self.group), lambda: _shelves(rows.positions(self.group, null=self.count))):
            table = values.take(shelf.rows)
            table.put(shelf.padding, np.nan)
            table.sort()  # nulls last
            sizes = (table == table).sum(axis=1)
            starts = np.arange(0, table.size, table.shape[1])
            medians[shelf.groups] = _halfway(
                table.take(starts + np.maximum(sizes - 1, 0) // 2), table.take(starts + sizes // 2)
            )
        return medians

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
        middles = values.take(counts.cumsum().searchsorted(ranks, side="right"), mode="clip")
        return np.where(sizes > 0, _halfway(*middles), np.nan)


class _Shelf(NamedTuple):
    """Groups of like size as the lines of one table, which a single call can sort."""

    groups: Positions
    rows: Positions
    padding: Positions  # the cells past each group's end


def _shelves(group_of_row: Positions) -> list[_Shelf]:
    order, sizes = np.argsort(group_of_row, kind="stable"), np.bincount(group_of_row)
    starts, (_, magnitudes) = sizes.cumsum() - sizes, np.frexp(sizes)
    if len(sizes) * sizes.max() <= max(2 * len(order), _FEW_CELLS):
        magnitudes[:] = 0
    shelves = []
    for magnitude in np.unique(magnitudes):
        groups = np.flatnonzero(magnitudes == magnitude)
        places = np.arange(sizes[groups].max())
        rows = order.take(starts[groups, None] + places, mode="clip")
        shelves.append(_Shelf(groups, rows, np.flatnonzero(places >= sizes[groups, None])))
    return shelves


def _is_known(values: Plain) -> Plain:
    return as_arrow(values).is_valid().to_numpy(zero_copy_only=False)


def _halfway(low: Floats, high: Floats) -> Floats:
    return low + (high - low) / 2
