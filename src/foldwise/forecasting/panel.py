"""`Panel`: a table of series, checked and put in order, from which rows of (series, origin, lead) are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, did_you_mean, listed, option
from foldwise.forecasting.calendar import Calendar, count_missing, parsed_times
from foldwise.program.names import unused
from foldwise.program.polars_columns import holds_numbers
from foldwise.program.roles import Span
from foldwise.program.values import Floats, Plain, Positions
from foldwise.tables.table import Table

HISTORY = "history"  # the name of the table that a forecaster's steps read
ADDED_COLUMNS = ("origin", "lead", "label_time")
_LEAST_WEEKS_TO_FIND_CLOSURES = 4  # in fewer, a day of the week may lack values by chance


@dataclass(frozen=True, eq=False)
class Panel:
    """One or many series on one calendar. Periods are numbers, and an origin is the first period that is not known.

    Attributes:
        frame: The rows by series and then by time. Those without a target are gaps, or hold values known in advance.
        keys: A row for each series.
        series: For each row of `frame`, its row of `keys`.
        periods: For each row of `frame`, the number of its period.
    """

    frame: pl.DataFrame
    target: str
    time: str
    by: tuple[str, ...]
    calendar: Calendar
    keys: pl.DataFrame
    series: Positions
    periods: Positions

    @classmethod
    def of(cls, frame: pl.DataFrame, target: str, time: str, by: Sequence[str], every: Span | None = None) -> Self:
        """The panel in a table. Refuses a missing key or time, irregular times, and two rows for one period."""
        frame = checked_columns(frame, target, time, by)
        calendar = Calendar.of(frame[time], every)
        series, periods = series_numbers(frame, by), calendar.periods(frame[time])
        codes = series * (periods.max() + 1) + periods
        if (np.diff(codes) <= 0).any():
            order = np.argsort(codes, kind="stable")
            frame, series, periods = frame[order], series[order], periods[order]
            if len(repeats := np.flatnonzero(np.diff(codes[order]) == 0)):
                raise _repeated_times_error(frame[repeats], time, by)
        steps = np.diff(periods)[np.diff(series) == 0]
        if every is None and len(steps) and steps.min() > 1:
            raise FoldwiseError(
                f"The times in {time!r} are irregular: together they come every {calendar.every}, but no series does. "
                "To put all on one calendar, pass " + option("every") + " and " + option("aggregate") + "."
            )
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        keys = pl.DataFrame([frame[name].gather(starts) for name in by]) if by else pl.DataFrame(height=1)
        return cls(frame, target, time, tuple(by), calendar, keys, series, periods)

    def before(self, period: int) -> Self:
        """The panel as it stood at this origin."""
        kept = self.periods < period
        return replace(self, frame=self.frame.filter(kept), series=self.series[kept], periods=self.periods[kept])

    @cached_property
    def y(self) -> Floats:
        """Each row's target, or NaN."""
        return self.frame[self.target].to_numpy()

    @cached_property
    def labelled(self) -> Positions:
        """The rows that have a target."""
        return np.flatnonzero(~np.isnan(self.y))

    @cached_property
    def starts(self) -> Positions:
        """Each series' first period with a target, or 0 if it has none."""
        is_first = np.diff(self.series[self.labelled], prepend=-1) > 0
        return self._periods_by_series(self.labelled[is_first])

    @cached_property
    def ends(self) -> Positions:
        """Each series' period after its last target, or 0 if it has none."""
        is_last = np.diff(self.series[self.labelled], append=self.keys.height) > 0
        return self._periods_by_series(self.labelled[is_last], offset=1)

    @cached_property
    def usual_length(self) -> int:
        """The median number of periods that a series spans."""
        return int(np.median((self.ends - self.starts)[self.ends > 0])) if len(self.labelled) else 0

    @cached_property
    def tables(self) -> dict[str, Table]:
        """What a forecaster's steps read. A period is known once it is over, and no origin is too late for it."""
        delay = 0 if isinstance(self.calendar.every, int) else "0s"
        return {HISTORY: Table(self.frame, time=self.time, delay=delay, stale_after=None)}

    @cached_property
    def added_names(self) -> dict[str, str]:
        """What `rows` calls its origin, lead and label time: those words, unless a column has taken them."""
        return {name: unused(name, set(self.frame.columns)) for name in ADDED_COLUMNS}

    def find(self, series: Positions, periods: Positions) -> Positions:
        """The row of each series and period, or -1 where there is none."""
        span = max(self.periods.max(initial=0), periods.max(initial=0)) + 2
        codes, wanted = self.series * span + self.periods, series * span + np.maximum(periods, -1)
        found = np.minimum(np.searchsorted(codes, wanted), len(codes) - 1)
        return np.where(codes[found] == wanted, found, -1)

    def values(self, series: Positions, periods: Positions) -> Floats:
        """The target of each series and period, or NaN."""
        return np.append(self.y, np.nan)[self.find(series, periods)]

    def rows(
        self, series: Positions, origins: Positions, leads: Positions, known: Sequence[str], static: Sequence[str]
    ) -> pl.DataFrame:
        """Rows to train on or to forecast: the keys, the time, what is known of it in advance, and the target if any.

        Lead 1 is the origin's own period. A label becomes known when its period is over.
        """
        periods = origins + leads - 1
        found = pl.Series(self.find(series, periods)).replace(-1, None)
        firsts = np.searchsorted(self.series, series)
        return pl.DataFrame(
            [
                *(column.gather(series) for column in self.keys),
                self.calendar.times(periods),
                self.calendar.times(origins).alias(self.added_names["origin"]),
                pl.Series(self.added_names["lead"], leads),
                self.calendar.times(periods + 1).alias(self.added_names["label_time"]),
                *(self.frame[name].gather(firsts) for name in static),
                *(self.frame[name].gather(found) for name in (*known, self.target)),
            ]
        )

    def is_static(self, name: str) -> bool:
        """Whether a column never changes within a series, as far as targets are known."""
        column, series = self.frame[name].gather(self.labelled), self.series[self.labelled]
        is_unchanged, is_first = column.eq_missing(column.shift(1)).to_numpy(), np.diff(series, prepend=-1) > 0
        return bool((is_unchanged | is_first).all())

    def is_closed(self, periods: Positions) -> Plain:
        """Whether each period falls at a time of the week at which no series ever has a value, such as a Sunday."""
        week = self.calendar.periods_a_week
        if week is None or self.usual_length < _LEAST_WEEKS_TO_FIND_CLOSURES * week:
            return np.zeros(len(periods), bool)
        return np.bincount(self.periods[self.labelled] % week, minlength=week)[periods % week] == 0

    def _periods_by_series(self, rows: Positions, offset: int = 0) -> Positions:
        """For each series, the period of its one row among these, plus the offset. It is 0 if there is none."""
        periods = np.zeros(self.keys.height, np.int64)
        periods[self.series[rows]] = self.periods[rows] + offset
        return periods


def checked_columns(frame: pl.DataFrame, target: str, time: str, by: Sequence[str]) -> pl.DataFrame:
    """The frame with its target as floats and its times parsed, if every row has a time and a key."""
    for name in (roles := [target, time, *by]):
        if name not in frame.columns:
            raise FoldwiseError(f"There is no column {name!r}.{did_you_mean(name, frame.columns)}")
        if roles.count(name) > 1:
            raise FoldwiseError(f"Column {name!r} can be only one of the target, the time and a series' key.")
    values = frame[target]
    if values.null_count() < len(values) and not holds_numbers(values):
        raise FoldwiseError(f"Only numbers can be forecast, but {target!r} holds {values.drop_nulls()[0]!r}.")
    values = values.cast(pl.Float64).fill_nan(None)
    if values.null_count() == len(values):
        raise FoldwiseError(f"Column {target!r} holds no values to forecast from.")
    if values.is_infinite().any():
        raise FoldwiseError(f"Column {target!r} holds infinite values. Correct them, or leave them blank.")
    for name in by:
        if frame[name].dtype.is_nested():
            raise FoldwiseError(f"Column {name!r} holds {frame[name].dtype}, which cannot name a series.")
        if missing := count_missing(frame[name]):
            raise FoldwiseError(f"Column {name!r} names the series, but is missing in {missing:,} rows.")
    return frame.with_columns(values, parsed_times(frame[time]))


def series_numbers(frame: pl.DataFrame, by: Sequence[str]) -> Positions:
    """Each row's series, numbered from 0 in the order of the keys."""
    numbers = np.zeros(frame.height, np.int64)
    for name in by:
        levels = frame[name].unique().sort()
        ranks = frame[name].replace_strict(levels, np.arange(len(levels)), return_dtype=pl.Int64).to_numpy()
        numbers = ranks if name == by[0] else np.unique(numbers * len(levels) + ranks, return_inverse=True)[1]
    return numbers


def _repeated_times_error(repeats: pl.DataFrame, time: str, by: Sequence[str]) -> FoldwiseError:
    series = f" for {listed(repeats[name][0] for name in by)}" if by else ""
    return FoldwiseError(
        f"A series has one row a time, but {repeats.height:,} rows repeat one, such as {repeats[time][0]}{series}. "
        + ("If more columns tell series apart, add them to " if by else "Name the columns that tell series apart in ")
        + option("by")
        + ". To add the rows up, pass "
        + option("aggregate", "sum")
        + "."
    )
