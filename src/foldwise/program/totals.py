"""Counts, sums and spreads by key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError, listed
from foldwise.program.binning import sums_by
from foldwise.program.expression import Expr
from foldwise.program.limits import MAX_CELLS, MAX_LEVELS
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Floats, Grouping, Levels, Positions, concatenate


class TooManyLevels(FoldwiseError):
    """A key has more levels than the statistic's limit. A step may catch this and choose another treatment."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Totals by level. Each of `measures` has a row for each level, sorted with null last, and a column a slot."""

    levels: Levels
    measures: dict[str, Floats]

    @property
    def count(self) -> Floats:
        """The number (or weight) of rows for each level, over all slots."""
        return self.measures["count"].sum(axis=1)

    def take(self, rows: Positions) -> "Groups":
        """The totals of the levels at these positions."""
        return Groups(self.levels.take(rows), {name: table.take(rows, axis=0) for name, table in self.measures.items()})


class Totals(Statistic[Groups]):
    """The statistic that gives `Groups`: the "count" of rows for each level of the keys.

    With a `value`, it also measures the "sum", and any `extras` of "squares" (centred), "min" and "max".

    `slot`, a whole number below `slots`, splits each level further, by fold or class say. A row whose value or slot is
    null is not counted, though its key is still listed. With no keys there is one level.
    """

    keys: tuple[Expr, ...]
    value: Expr | None = None
    extras: tuple[str, ...] = ()
    weight: Expr | None = None
    slot: Expr | None = None
    slots: int = 1
    limit: int = MAX_LEVELS

    def summarise(self, rows: Rows) -> Groups | None:
        if self.value is None and self.weight is None and self.slot is None:
            levels, counts = rows.counts(self.keys)
            (counted,) = counts.nonzero()
            if len(counted) > self._most:
                return None
            groups = Groups(levels, {"count": counts[:, None]})
            return groups if len(counted) == len(counts) else groups.take(counted)
        grouping = rows.grouping(self.keys)
        occurring = grouping.occurring
        if len(occurring) > self._most:
            return None
        # Rows that do not count go to one spare slot, which is cheaper than filtering them out.
        width = self.slots + 1
        cells = np.multiply(grouping.codes, width, dtype=np.intp)
        if self.slot is not None:
            cells += rows.positions(self.slot, null=self.slots)
        values = None if self.value is None else rows.numbers(self.value)
        if values is not None and (missing := np.isnan(values)).any():
            cells[missing] = self.slots
            values = np.where(missing, 0.0, values)
        weights = None if self.weight is None else rows.numbers(self.weight)
        measures = self._measure(cells, len(grouping.levels) * width, values, weights)
        tables = {name: measure.reshape(-1, width)[:, : self.slots] for name, measure in measures.items()}
        groups = Groups(grouping.levels, tables)
        return groups if len(occurring) == len(grouping.levels) else groups.take(occurring)

    def _measure(self, cells: Positions, size: int, values: Floats | None, weights: Floats | None) -> dict[str, Floats]:
        def total(terms: Floats) -> Floats:
            return sums_by(cells, terms if weights is None else terms * weights, size)

        measures = {"count": sums_by(cells, weights, size)}
        if values is not None:
            measures["sum"] = total(values)
            if "squares" in self.extras:
                measures["squares"] = total(np.square(values - ratio(measures["sum"], measures["count"]).take(cells)))
            for name in _EXTREMES.keys() & self.extras:
                measures[name] = np.full(size, np.nan)
                _EXTREMES[name].at(measures[name], cells, values)
        return measures

    def merge(self, parts: Sequence[Groups | None]) -> Groups | None:
        tables = [part for part in parts if part is not None]
        if len(tables) < len(parts):
            return None
        keys = [concatenate(column) for column in zip(*(part.levels.columns for part in tables), strict=True)]
        grouping = Grouping.of(keys, len(tables))
        if len(grouping.levels) > self._most:
            return None
        stacked = {name: np.concatenate([part.measures[name] for part in tables]) for name in tables[0].measures}
        cells = (grouping.codes.astype(np.intp)[:, None] * self.slots + np.arange(self.slots)).ravel()
        merged: dict[str, Floats] = {}
        for name, table in stacked.items():
            if name == "squares":
                means = ratio(merged["sum"], merged["count"])[grouping.codes]
                table = table + stacked["count"] * np.square(ratio(stacked["sum"], stacked["count"]) - means)
            merged[name] = np.full((len(grouping.levels), self.slots), np.nan if name in _EXTREMES else 0.0)
            _EXTREMES.get(name, np.add).at(merged[name].ravel(), cells, table.ravel())
        return Groups(grouping.levels, merged)

    def finish(self, summary: Groups | None) -> Groups | Exception:
        if summary is None:
            columns = listed(dict.fromkeys(name for key in self.keys for name in key.sources))
            return TooManyLevels(
                f"{columns} has more than {self._most:,} levels, the limit here. Use Hash, or drop it."
            )
        return summary.take(summary.levels.order())

    @property
    def _most(self) -> int:
        return min(self.limit, MAX_CELLS // self.slots)


_EXTREMES: dict[str, np.ufunc] = {"min": np.fmin, "max": np.fmax}


def ratio(total: Floats, count: Floats, empty: float | Floats = 0.0) -> Floats:
    """`total / count`, or `empty` where nothing was counted."""
    return np.divide(total, count, out=np.full(np.broadcast(total, count).shape, empty), where=count > 0)


def smoothed_means(sums: Floats, counts: Floats, prior: float | Floats, smoothing: float | Floats) -> Floats:
    """Means that each start with `smoothing` rows at the `prior`. With neither rows nor smoothing, it is the prior."""
    return ratio(sums + smoothing * prior, counts + smoothing, empty=prior)
