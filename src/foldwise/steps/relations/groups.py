"""What other training rows with the same key are like: how many they are, and statistics of their values."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import locate, lookup, where
from foldwise.program.expression import Expr
from foldwise.program.folds import Folds, cross_fit, folds_of
from foldwise.program.operations import NUMERIC, SCALAR
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, categorical
from foldwise.program.statistic import gather
from foldwise.program.step import Outputs, Step
from foldwise.program.target import refuse_labelled
from foldwise.program.totals import Groups, Totals, ratio
from foldwise.program.values import ByLevel, Floats
from foldwise.steps.conversion import Conversion, chosen

_CANCELLED = 1e-12  # a sum of squares that shrinks below this share of itself is only rounding error


async def _folds_if_needed(scope: Scope) -> Folds | None:
    """Leaving out the row itself is enough, unless it must not see later rows or those of its own group."""
    roles = scope.roles
    return None if roles.time is None and roles.group is None else await folds_of(scope, supervised=False)


def _totals(keys: tuple[Expr, ...], x: Expr | None, extras: tuple[str, ...], folds: Folds | None) -> Totals:
    return Totals(keys, x, extras) if folds is None else Totals(keys, x, extras, slot=folds.cell, slots=folds.cells)


def _with_unseen(table: Floats, value: float = np.nan) -> Floats:
    return np.concatenate([table, np.full((1, *table.shape[1:]), value)])


class Frequency(Conversion):
    """Replaces a level by how often it occurs among the training rows. Null is a level, and an unseen level gets 0.

    A training row does not count itself. With `time=` only earlier blocks count, and with `group=` only other groups.

    Counts from other groups are scaled up to the whole table.

    Args:
        output: The "share" of the rows, or their "count".
        keep_original: Leaves the column in place, and adds `<column>_frequency`.

    Examples:
        >>> table = pl.DataFrame({"city": ["Graz", "Graz", "Lyon"]})
        >>> features = fw.Recipe([fw.Frequency("city", output="count")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'city': [1.0, 1.0, 0.0]}
    """

    columns: Columns = categorical()
    output: Literal["share", "count"] = "share"
    suffix = "frequency"

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        refuse_labelled(name, x)
        folds = await _folds_if_needed(scope)
        groups = await _totals((x,), None, (), folds)
        scope.note(name, count=ByLevel(groups.levels, groups.count))
        position, counts = locate(x, groups.levels), _with_unseen(groups.measures["count"], 0)
        if folds is None:
            views = (np.maximum(counts[:, 0] - 1, 0), counts.sum() - 1), (counts[:, 0], counts.sum())
            training, serving = (count if self.output == "count" else count / max(rows, 1) for count, rows in views)
            return cross_fit(lookup(position, training), lookup(position, serving), supervised=False)
        counts = folds.by_view(counts)
        rows = counts.sum(axis=0)
        if self.output == "share":
            counts = ratio(counts, rows)
        elif scope.roles.time is None:
            counts = counts * ratio(rows[-1], rows)  # a fold sees only part of the rows that later ones will
        return folds.lookup(position, counts, supervised=False)


_GroupMeasure = Callable[[str], Expr]
_STATS: dict[str, Callable[[Expr, _GroupMeasure], Expr]] = {
    "mean": lambda x, of_group: of_group("mean"),
    "std": lambda x, of_group: of_group("variance").sqrt(),
    "min": lambda x, of_group: of_group("min"),
    "max": lambda x, of_group: of_group("max"),
    "difference": lambda x, of_group: x - of_group("mean"),
    "ratio": lambda x, of_group: x / of_group("mean"),
    "zscore": lambda x, of_group: (x - of_group("mean")) / of_group("variance").sqrt(),
}


class GroupStats(Step):
    """Adds `<column>_<stat>_by_<key>`: a statistic of the training rows with the same key, frozen at fit.

    A training row leaves itself out. With `time=` only earlier blocks count, and with `group=` only other groups. Null
    values are skipped, a null key is a group, and where no rows are left the result is null.

    A later row sees every training row of its key, or with `time=` the blocks before its own time. The target, and
    columns learned from it, are refused: use `TargetEncode` for those.

    Args:
        by: The key: one column or several.
        stats: Any of "mean", "std" (the sample deviation), "min" and "max"; and, for the row's own value against its
            group's mean, "difference", "ratio" and "zscore".

    Examples:
        >>> table = pl.DataFrame({"price": [1, 2, 6], "shop": ["a", "a", "a"]})
        >>> features = fw.Recipe([fw.GroupStats("price", by="shop")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'price': [1.0, 2.0, 6.0], 'shop': ['a', 'a', 'a'], 'price_mean_by_shop': [4.0, 3.5, 1.5]}
    """

    columns: Columns
    by: Columns
    stats: str | Sequence[str] = "mean"

    async def fit(self, scope: Scope) -> None:
        stats = chosen("stats", self.stats, _STATS)
        keys = scope.select(self.by, SCALAR)
        columns = {name: x for name, x in scope.select(self.columns, NUMERIC).items() if name not in keys}
        if not keys:
            raise FoldwiseError(f"by={self.by!r} selects no column")
        for name, x in (keys | columns).items():
            refuse_labelled(name, x)
        folds = await _folds_if_needed(scope)
        results = await gather(_measures(x, tuple(keys.values()), stats, folds) for x in columns.values())
        for (name, x), (groups, measures) in zip(columns.items(), results, strict=True):
            means = ratio(groups.measures["sum"].sum(axis=1), groups.count, empty=np.nan)
            scope.note(name, mean=ByLevel(groups.levels, means))
            scope.add({f"{name}_{stat}_by_{'_'.join(keys)}": _STATS[stat](x, measures.__getitem__) for stat in stats})


async def _measures(
    x: Expr, keys: tuple[Expr, ...], stats: Sequence[str], folds: Folds | None
) -> tuple[Groups, dict[str, Expr]]:
    extremes = tuple(stat for stat in ("min", "max") if stat in stats)
    extras = ("squares", "min", "max") if {"std", "zscore"} & set(stats) else extremes
    groups = await _totals(keys, x, extras, folds)
    position = locate(keys, groups.levels)
    tables = _by_view(groups, np.ones((1, 1)) if folds is None else folds.visible)
    if folds is not None:
        return groups, {name: folds.lookup(position, table, supervised=False) for name, table in tables.items()}
    whole = {name: lookup(position, table[:, 0]) for name, table in tables.items()}
    others = _without_row(x, whole)
    runners_up = await gather(_without_row_extreme(x, keys, groups, stat, whole[stat]) for stat in extremes)
    if "variance" in others:
        for extreme in (whole["min"], whole["max"]):
            others["variance"] = await _without_outlier(x, keys, groups, extreme, others["variance"])
    others |= zip(extremes, runners_up, strict=True)
    return groups, {name: cross_fit(value, whole[name], supervised=False) for name, value in others.items()}


def _by_view(groups: Groups, visible: Floats) -> dict[str, Floats]:
    """Each measure with a row for each level, then one for unseen levels, and a column for each view."""
    cells = groups.measures
    count, total = cells["count"] @ visible.T, cells["sum"] @ visible.T
    tables = {"count": count, "sum": total, "mean": ratio(total, count, empty=np.nan)}
    views = [np.flatnonzero(view) for view in visible]
    for name, extreme in (("min", np.fmin), ("max", np.fmax)):
        if name in cells:
            tables[name] = np.stack([extreme.reduce(cells[name][:, view], 1, initial=np.nan) for view in views], 1)
    if "squares" in cells:
        means = ratio(cells["sum"], cells["count"])
        between = [
            (cells["count"][:, view] * np.square(means[:, view] - mean[:, None])).sum(axis=1)
            for view, mean in zip(views, tables["mean"].T, strict=True)
        ]
        squares = cells["squares"] @ visible.T + np.stack(between, 1)
        tables["squares"] = np.where(tables["min"] < tables["max"], squares, 0.0)
        tables["variance"] = ratio(tables["squares"], count - 1, empty=np.nan)
    return {name: _with_unseen(table) for name, table in tables.items()}


def _without_row(x: Expr, whole: dict[str, Expr]) -> dict[str, Expr]:
    """The mean and variance of the group's other rows. A row whose value is null was never counted."""
    others = whole["count"] - 1
    mean = (whole["sum"] - x) / others
    measures = {"mean": mean}
    if "squares" in whole:
        squares = whole["squares"] - (x - whole["mean"]) * (x - mean)
        measures["variance"] = where(squares <= whole["squares"] * _CANCELLED, 0, squares) / (others - 1)
    return {name: where(x.is_null(), whole[name], value) for name, value in measures.items()}


async def _without_outlier(x: Expr, keys: tuple[Expr, ...], groups: Groups, extreme: Expr, variance: Expr) -> Expr:
    """Subtracting a group's one extreme value can cancel all the spread of the rest, so that is measured afresh."""
    rest = await Totals(keys, where(x == extreme, None, x), ("squares", "min", "max"))
    position = locate(keys, groups.levels)
    is_alone = lookup(position, _with_unseen((groups.count - rest.count == 1).astype(float), 0)) == 1
    return where(
        (x == extreme) & is_alone, lookup(position, _by_view(rest, np.ones((1, 1)))["variance"][:, 0]), variance
    )


async def _without_row_extreme(x: Expr, keys: tuple[Expr, ...], groups: Groups, stat: str, extreme: Expr) -> Expr:
    """The row that alone holds its group's extreme gets the runner-up, which takes a second pass."""
    rest = await Totals(keys, where(x == extreme, None, x), (stat,))
    tied = groups.count - rest.count > 1
    runner_up = np.where(tied, groups.measures[stat][:, 0], rest.measures[stat][:, 0])
    return where(x == extreme, lookup(locate(keys, groups.levels), _with_unseen(runner_up)), extreme)
