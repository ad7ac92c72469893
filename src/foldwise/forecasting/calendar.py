"""The regular times of some series: telling their period, numbering them, and giving the times of later periods."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import polars as pl

from foldwise.engines.batch import Batch
from foldwise.engines.frames import open_frame
from foldwise.errors import FoldwiseError, option
from foldwise.program.builders import from_input
from foldwise.program.clock import DAY
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.polars_columns import holds_text
from foldwise.program.roles import Span
from foldwise.program.times import Duration
from foldwise.program.values import Floats, Positions, plain
from foldwise.recipe.recipe import Recipe
from foldwise.steps.dates.parts import ParseDates
from foldwise.steps.series.periods import calendar_units

_MOST_PERIODS = 20_000_000  # from the first time to the last
_SHORT_UNITS = {"h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1_000}  # in microseconds
_CYCLES = {"minute": 60e6, "hour": DAY / 24, "day": DAY, "week": 7 * DAY}  # in microseconds
_LEAST_SHARE_OF_STEPS = 0.3  # that are one period long; times with more gaps than that are irregular
_DATE_CODES = {8: "%Y%m%d", 6: "%Y%m"}  # by their digits
_IRREGULAR = "To add up or average each period's rows, pass " + option("every") + " and " + option("aggregate") + "."


@dataclass(frozen=True, eq=False)
class Calendar:
    """Periods of equal length on the calendar, numbered from the one at `first`.

    Attributes:
        every: The period, such as "1mo", or a whole number where time is a sequence.
        first: The time of period 0, as a column of one value.
        month_end: Whether each period goes by the last day of a month.
    """

    every: str | int
    first: pl.Series
    month_end: bool = False

    @classmethod
    def of(cls, times: pl.Series, every: Span | None = None) -> Self:
        """The calendar that these times lie on, whose period is told from them unless it is given."""
        distinct = times.unique().sort()
        every = _inferred_period(distinct) if every is None else period_name(every, times)
        is_monthly = isinstance(every, str) and Duration.of(every, Type.TIME).months > 0
        calendar = cls(every, distinct[:1], is_monthly and bool((distinct == distinct.dt.month_end()).all()))
        if len(stray := distinct.filter(distinct != calendar.times(calendar.periods(distinct)))):
            raise FoldwiseError(
                f"The times in {times.name!r} are irregular: {stray[0]} is not a whole number of periods of {every} "
                f"after {distinct[0]}. " + _IRREGULAR
            )
        return calendar

    def periods(self, times: pl.Series) -> Positions:
        """The number of the period that each time is in."""
        units, length = _units(pl.concat([self.first, times.cast(self.first.dtype)]), self.every)
        periods = ((units[1:] - units[0]) // length).astype(np.int64)
        if periods.max(initial=0) > _MOST_PERIODS:
            raise FoldwiseError(
                f"The times in {times.name!r} span over {_MOST_PERIODS:,} periods of {self.every}. " + _IRREGULAR
            )
        return periods

    def times(self, periods: Positions) -> pl.Series:
        """The time that each period goes by, in the type of the series' own times."""
        if isinstance(self.every, int):
            return pl.Series(self.first.name, self.first[0] + periods * self.every)
        distinct, places = np.unique(periods, return_inverse=True)
        duration = Duration.of(self.every, Type.TIME)
        sizes = {"mo": duration.months, "d": duration.days, "us": duration.elapsed}
        unit, size = next((unit, size) for unit, size in sizes.items() if size)  # a period has only one
        offsets = pl.Series(distinct * int(size)).cast(pl.String) + unit
        times = self.first.gather(np.zeros(len(distinct), np.intp)).dt.offset_by(offsets)
        return (times.dt.month_end() if self.month_end else times).gather(places)

    @property
    def periods_a_week(self) -> int | None:
        """How many periods make a week, if a whole number of them do."""
        count = 0.0 if isinstance(self.every, int) else _CYCLES["week"] / Duration.of(self.every, Type.TIME).length
        return int(count) if count > 1 and count % 1 == 0 else None

    @property
    def seasons(self) -> tuple[int, ...]:
        """The periods in each cycle that such series usually follow, shortest first: 24 and 168 for hours."""
        if isinstance(self.every, int):
            return ()
        duration = Duration.of(self.every, Type.TIME)
        if duration.months:
            return (int(12 // duration.months),) if duration.months < 12 and 12 % duration.months == 0 else ()
        if duration.days:  # 52 weeks, so that a year ago is the same day of the week
            cycles = (7, 364) if duration.days == 1 else (364,)
            return tuple(
                int(days // duration.days) for days in cycles if days > duration.days and not days % duration.days
            )
        lengths = [length / duration.elapsed for length in _CYCLES.values()]
        whole = [int(length) for length in lengths if length > 1 and length % 1 == 0]
        return tuple(whole[-2:] if duration.elapsed >= _CYCLES["minute"] else whole[:2])


def parsed_times(column: pl.Series) -> pl.Series:
    """A column as dates, times or whole numbers. Text is parsed, and so are numbers such as 202401 and 20240131."""
    if holds_text(column):
        column = Recipe([ParseDates(column.name)], output="polars").fit_transform(column.to_frame()).to_series()
        if column.dtype == pl.Datetime(time_zone=None) and (column == column.dt.truncate("1d")).all():
            column = column.dt.date()
    if missing := count_missing(column):
        raise FoldwiseError(f"Every row needs a time, but {column.name!r} is missing in {missing:,} of them.")
    if column.dtype in (pl.Date, pl.Datetime):
        return column if column.dtype == pl.Date else column.dt.cast_time_unit("us")
    unusable = column.filter(column % 1 != 0) if column.dtype.is_numeric() else column
    if len(unusable):
        raise FoldwiseError(
            f"Column {column.name!r} should hold dates, times or whole numbers, but holds {unusable[0]!r}."
        )
    return _with_codes_as_dates(column.cast(pl.Int64))


def _with_codes_as_dates(column: pl.Series) -> pl.Series:
    """Whole numbers as dates if they all spell one, as 202401 and 20240131 do. Otherwise the numbers."""
    digits = column.unique().cast(pl.String)
    if format := _DATE_CODES.get(len(digits[0])):
        years = digits.str.slice(0, 4).cast(pl.Int64)
        if years.is_between(1900, 2100).all() and not digits.str.to_date(format, strict=False).has_nulls():
            return column.cast(pl.String).str.to_date(format)
    return column


def count_missing(column: pl.Series) -> int:
    """How many values are null or NaN."""
    return (column.fill_nan(None) if column.dtype.is_float() else column).null_count()


def period_name(every: Span, times: pl.Series) -> str | int:
    """A period as `Calendar` keeps it, after checking that it suits the times."""
    clock = Type.NUMBER if times.dtype.is_numeric() else Type.TIME
    try:
        _, length = _units(times[:1], every)
    except FoldwiseError as error:
        raise FoldwiseError(option("every") + f": {error}.") from None
    duration = Duration.of(every, clock)
    if length % 1 or (duration.elapsed and (times.dtype == pl.Date or (clock is Type.TIME and length % 1000))):
        raise FoldwiseError(option("every") + f": {every!r} is finer than the times in {times.name!r}.")
    if isinstance(every, timedelta):
        return _name_of_days(int(length)) if duration.days else _name_of_elapsed(int(length))
    return every if isinstance(every, str) else int(every)


def _inferred_period(distinct: pl.Series) -> str | int:
    """The shortest step between the times, in the coarsest unit in which they are all whole."""
    if len(distinct) < 2:
        raise FoldwiseError(f"Column {distinct.name!r} holds a single time, which is too little to forecast from.")
    if distinct.dtype.is_numeric():
        return _shortest_step(distinct, 1)
    if distinct.dtype != pl.Date and distinct.dt.time().n_unique() > 1:
        return _name_of_elapsed(_shortest_step(distinct, "1ms"))
    day, is_month_end = distinct.dt.day(), distinct == distinct.dt.month_end()
    # A month that is too short for the usual day, such as the 30th, goes by its last.
    if ((day == day.max()) | (is_month_end & (day < day.max()))).all():
        return _name_of_months(_shortest_step(distinct, "1mo"))
    return _name_of_days(_shortest_step(distinct, "1d"))


def _shortest_step(distinct: pl.Series, unit: Span) -> int:
    """The period in this unit. It must be the shortest step between the times, the commonest, and divide the rest."""
    steps = np.diff(_units(distinct, unit)[0])
    lengths, counts = np.unique(steps, return_counts=True)
    shortest, usual = lengths[0], lengths[counts.argmax()]
    if shortest != usual or counts[0] < _LEAST_SHARE_OF_STEPS * len(steps) or (lengths % shortest).any():
        place = int(np.argmax(steps % usual != 0 if (lengths % usual).any() else steps != usual))
        raise FoldwiseError(
            f"The times in {distinct.name!r} are irregular, as from {distinct[place]} to {distinct[place + 1]}. "
            + _IRREGULAR
        )
    return int(shortest)


def _name_of_months(months: int) -> str:
    if months % 12 == 0:
        return f"{months // 12}y"
    return "1q" if months == 3 else f"{months}mo"


def _name_of_days(days: int) -> str:
    return f"{days}d" if days % 7 else f"{days // 7}w"


def _name_of_elapsed(micros: int) -> str:
    units = (f"{micros // size}{unit}" for unit, size in _SHORT_UNITS.items() if micros % size == 0)
    return next(units, f"{micros / 1000}ms")


def _units(times: pl.Series, every: Span) -> tuple[Floats, float]:
    """The times in the period's unit, such as months, and its length in that unit, as the series steps count them."""
    zone = getattr(times.dtype, "time_zone", None)
    temporal_type = Type.INSTANT if zone else Type.TIME
    kind = Type.NUMBER if times.dtype.is_numeric() else temporal_type
    units, length = calendar_units(from_input(Input("time", kind, zone)), every, zone)
    return plain(Batch.of(open_frame(times.to_frame("time")), {}).values([units])[0]), length
