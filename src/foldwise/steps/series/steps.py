"""Lags and windows of a series, counted in periods of the calendar."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foldwise.engines.series.kernel import SeriesKernel
from foldwise.engines.series.measures import HALF_LIVES, MOST_PERIODS, PERIOD, SERIES_STATISTICS, PeriodMeasure
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.expression import Expr
from foldwise.program.limits import check_whole
from foldwise.program.moments import Moments
from foldwise.program.operations import NUMERIC
from foldwise.program.roles import Span
from foldwise.program.scope import Scope
from foldwise.program.selectors import numeric
from foldwise.program.step import Step
from foldwise.program.times import column_as_time
from foldwise.steps.history.pairing import Keys, Pairing, Values, listed_values
from foldwise.steps.series.periods import calendar_units


class SeriesLag(Step):
    """Adds a series' values from some periods before a row's time, as `<table>_<value>_lag_1`.

    A row sees the periods that were over at its time. A period that the series lacks gives null, never its neighbour.

    A table with two rows for one key in a period is refused, except in SQL, which cannot raise.

    Args:
        table: A name among the recipe's `tables`. It has at most one row for each key and period.
        by: The key: a column, several, or a dict from the rows' names to the table's. `[]` reads one series.
        every: The period, such as "1h", "1d", "1w" or "1mo", or a number if time is a sequence number. Periods start
            where the table's first one does.
        values: The table's numeric columns, or a dict of names and formulas of them. By default, all of those.
        lags: 1 is the latest period that was over, 2 the one before it, and so on.
        at: The rows' column that holds the date to forecast. It must not be in a period that was over.
        season: The periods in a season, such as 12. Only those a whole number of seasons before `at` then count, so
            lag 1 is the latest known period at that point of the season. Without `at`, the row's own period is meant.
        difference: Takes from each value that of so many periods earlier.
        prefix: Starts each name in place of the table's name.

    Examples:
        >>> import foldwise as fw
        >>> sales = fw.Table({"shop": ["a", "a", "a"], "week": [1, 2, 4], "sold": [5, 7, 9]}, time="week")
        >>> steps = [fw.SeriesLag("sales", "shop", 1, lags=[1, 2, 3]), fw.Drop("shop")]
        >>> recipe = fw.Recipe(steps, time="week", tables={"sales": sales})
        >>> recipe.fit({"shop": ["a"], "week": [5]}).transform_one({"shop": "a", "week": 5}).tolist()
        [9.0, nan, 7.0]
    """

    table: str
    by: Keys
    every: Span
    values: Values = None
    lags: int | Sequence[int] = 1
    at: str | None = None
    season: int = 1
    difference: int = 0
    prefix: str | None = None

    def check(self) -> None:
        _check_periods(self, "lags", listed_values(self.lags))

    async def fit(self, scope: Scope) -> None:
        await _add_measures(self, scope, {f"lag_{lag}": ("last", 1, int(lag) - 1) for lag in listed_values(self.lags)})


class SeriesWindow(Step):
    """Adds statistics of a series' latest periods before a row's time, as `<table>_<value>_mean_12`.

    A window of 12 covers 12 periods of the calendar, however many of them the series lacks. The other options are
    those of `SeriesLag`.

    With no values, "sum" and "count" are 0 and the others are null. A window costs time in proportion to its length, so
    for a long one on events use `Window`.

    Args:
        over: Numbers of periods. With `season`, numbers of seasons, of which one period each is read.
        stats: "mean", "sum", "count", "min", "max", "std", "median" and "mean_abs" skip gaps and nulls. "last" is the
            latest value that there is. "ewm" is a mean whose weights halve with each `over`, for eight halvings.
            "nonzero" is the share of values that are not 0, and "since_nonzero" the lag of the latest such value.
            A dict gives each statistic its own numbers of periods, in place of `over`.

    Examples:
        >>> import foldwise as fw
        >>> sales = fw.Table({"shop": ["a", "a", "a"], "week": [1, 2, 4], "sold": [5, 7, 9]}, time="week")
        >>> steps = [fw.SeriesWindow("sales", "shop", 1, over=3, stats=["mean", "count"]), fw.Drop("shop")]
        >>> recipe = fw.Recipe(steps, time="week", tables={"sales": sales})
        >>> recipe.fit({"shop": ["a"], "week": [5]}).transform_one({"shop": "a", "week": 5}).tolist()
        [8.0, 2.0]
    """

    table: str
    by: Keys
    every: Span
    values: Values = None
    over: int | Sequence[int] = (3, 12)
    stats: str | Sequence[str] | Mapping[str, int | Sequence[int]] = "mean"
    at: str | None = None
    season: int = 1
    difference: int = 0
    prefix: str | None = None

    def check(self) -> None:
        _check_periods(self, "over", [count for _, count in self._windows])
        for given, _ in self._windows:
            if given not in SERIES_STATISTICS:
                raise FoldwiseError(f"stats has no {given!r}.{did_you_mean(str(given), SERIES_STATISTICS)}")

    async def fit(self, scope: Scope) -> None:
        wanted = {
            f"{statistic}_{count}": (statistic, int(count) * (HALF_LIVES if statistic == "ewm" else 1), 0)
            for statistic, count in self._windows
        }
        await _add_measures(self, scope, wanted)

    @property
    def _windows(self) -> list[tuple[str, int]]:
        """Each statistic with each of its numbers of periods."""
        stats = self.stats if isinstance(self.stats, Mapping) else dict.fromkeys(listed_values(self.stats), self.over)
        return [(statistic, count) for statistic, over in stats.items() for count in listed_values(over)]


def series_stem(value: str, season: int, difference: int) -> str:
    """The middle of a series feature's name, such as `sold_diff_12_season_12`."""
    differenced = f"{value}_diff_{difference}" if difference else value
    return f"{differenced}_season_{season}" if season > 1 else differenced


def _check_periods(step: SeriesLag | SeriesWindow, option: str, counts: Sequence[int]) -> None:
    if not counts:
        raise FoldwiseError("it is asked for no feature")
    for count in counts:
        check_whole(option, count, 1, MOST_PERIODS)
    check_whole("season", step.season, 1, MOST_PERIODS)
    check_whole("difference", step.difference, 0, MOST_PERIODS)


async def _add_measures(step: SeriesLag | SeriesWindow, scope: Scope, wanted: dict[str, tuple[str, int, int]]) -> None:
    """Adds, for each value and each ending of a name, a statistic of a count of periods after skipping some."""
    pairing = await Pairing.of(scope, step.table, step.by)
    formulas = pairing.formulas(numeric() if step.values is None else step.values)
    if not formulas:
        raise FoldwiseError(f"there are no numbers to take from table {pairing.name!r}")
    # A row that names the period of its label is shown only earlier ones.
    query = await pairing.query(formulas.values(), None, ordered=False, check_labels=step.at is None)
    for name, value in zip(formulas, query.values, strict=True):
        if value.type not in NUMERIC:
            raise FoldwiseError(f"{name!r} holds {value.type}, but a series holds numbers")

    units, length = calendar_units(query.time, step.every, pairing.zone)
    first = pairing.events.once(("first", units), lambda: pairing.events.answer(Moments(units)).min)
    phase = 0.0 if np.isnan(first) else first % length

    def period(time: Expr) -> Expr:
        return (calendar_units(time, step.every, pairing.zone)[0] - phase) // length

    moment = pairing.arguments[-1]
    current = period(moment)
    target = current if step.at is None else await _target_period(step.at, scope, moment, period)
    # The latest period that was over and lies a whole number of seasons before the target.
    latest = target - ((target - current) // step.season + 1) * step.season if step.season > 1 else current - 1
    if step.at is not None:
        latest = latest.require(
            target >= current, "its period was already over at the row's time", scope.column(step.at), scope.step
        )

    stems = [f"{step.prefix or step.table}_{series_stem(name, step.season, step.difference)}" for name in formulas]
    measures = {
        f"{stem}_{ending}": PeriodMeasure(statistic, column, count, skip)
        for column, stem in enumerate(stems, PERIOD + 1)
        for ending, (statistic, count, skip) in wanted.items()
    }
    query = replace(query, values=(period(query.time), *query.values))
    kernel = SeriesKernel(
        *pairing.kernel_fields(query), tuple(measures.values()), int(step.season), int(step.difference)
    )
    block = kernel(*pairing.arguments, latest, step=scope.step, width=len(measures))
    scope.add(dict(zip(measures, block.picks(), strict=True)))


async def _target_period(name: str, scope: Scope, moment: Expr, period: Callable[[Expr], Expr]) -> Expr:
    target = await column_as_time(name, scope)
    if target.type is not moment.type:
        raise FoldwiseError(f"column {name!r} holds {target.type}, but the rows' time holds {moment.type}")
    return period(target)
