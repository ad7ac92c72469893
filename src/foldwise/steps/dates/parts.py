"""Dates as numbers: their parts, their cycles, and the gaps between them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from datetime import date
from typing import Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import lookup
from foldwise.program.clock import DAY
from foldwise.program.expression import Expr, literal
from foldwise.program.limits import check_whole
from foldwise.program.moments import Moments
from foldwise.program.operations import NUMERIC, Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, temporal
from foldwise.program.statistic import both
from foldwise.program.step import ColumnStep, Outputs, Step
from foldwise.steps.conversion import Conversion, chosen
from foldwise.steps.dates.clocks import calendar, read_clock, read_dates, units_since_1970, wall_clock

_LENGTHS = {"weeks": 7 * DAY, "days": DAY, "hours": DAY / 24, "minutes": 60e6, "seconds": 1e6}
_FRIDAY = 5
MAX_HARMONICS = 1_000


def _weekday(clock: Expr) -> Expr:
    return (units_since_1970(clock) + 3) % 7 + 1  # 1970 began on a Thursday


def _month_end(clock: Expr, days_later: int = 0) -> Expr:
    return calendar(clock, "day", days_later + 1) == 1


def _payday(clock: Expr, paydays: Sequence[int]) -> Expr:
    def due(days_later: int) -> Expr:
        day = calendar(clock, "day", days_later)
        cut_short = _month_end(clock, days_later) & (day < max(paydays))
        return functools.reduce(operator.or_, [day == payday for payday in paydays], cut_short)

    weekday = _weekday(clock)
    return (weekday <= _FRIDAY) & due(0) | (weekday == _FRIDAY) & (due(1) | due(2))


PARTS: dict[str, Callable[[Expr], Expr]] = {
    **{part: functools.partial(calendar, part=part) for part in ("year", "month", "week", "day", "day_of_year")},
    "quarter": lambda clock: (calendar(clock, "month") + 2) // 3,
    "weekday": _weekday,
    "hour": lambda clock: units_since_1970(clock, _LENGTHS["hours"]) % 24,
    "minute": lambda clock: units_since_1970(clock, _LENGTHS["minutes"]) % 60,
    "second": lambda clock: units_since_1970(clock, _LENGTHS["seconds"]) % 60,
    "time_of_day": lambda clock: clock.retyped(Type.NUMBER) % DAY / _LENGTHS["hours"],
    "epoch_days": lambda clock: clock.retyped(Type.NUMBER) / DAY,
    "weekend": lambda clock: _weekday(clock) > _FRIDAY,
    "month_start": lambda clock: calendar(clock, "day") == 1,
    "month_end": _month_end,
    "quarter_end": lambda clock: _month_end(clock) & (calendar(clock, "month") % 3 == 0),
}
PERIODS = {
    "quarter": 4, "month": 12, "week": 53, "day": 31, "day_of_year": 366, "weekday": 7,
    "hour": 24, "minute": 60, "second": 60, "time_of_day": 24,
}  # fmt: skip


class ParseDates(ColumnStep):
    """Reads text as dates in one format, fixed at fit. Text that does not fit it raises; blanks are null.

    If day and month could be either way round, `fit` raises and offers both. A month, such as "2024-01", is its first
    day.

    A two-digit year is one of the hundred from 1950, or from earlier if the training dates are old enough to be
    birthdays. The century is in doubt, and `fit` raises, if a date is more than ten years ahead, or if a later year
    than this one stands beside dates of the last century. A format such as "%d/%m/%y from 1925" settles it.

    Args:
        format: The date's format, such as "%d/%m/%Y", or "iso". A time and a UTC offset may follow in any value. By
            default it is the one format that fits the training values. With a format, numbers such as 20240131 parse.

    Examples:
        >>> table = pl.DataFrame({"born": ["25/04/1990"]})
        >>> features = fw.Recipe([fw.ParseDates("born")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'born': [datetime.datetime(1990, 4, 25, 0, 0)]}
    """

    columns: Columns
    format: str | None = None

    async def fit_column(self, name: str, x: Expr, scope: Scope) -> Outputs:
        return await read_dates(name, x, scope, self.format)


class DateParts(Conversion):
    """Replaces a date, or text that spells one, by `<column>_<part>` for each part.

    Equal instants give equal features, in whatever zone they arrive. Text with UTC offsets is read in UTC, unless
    `zone` gives a name or an offset such as "+05:30". A column with no zone is read as it stands, and refuses `zone`.

    The cyclic parts have these periods: quarter 4, month 12, week 53, day 31, day_of_year 366, weekday 7, hour and
    time_of_day 24, and minute and second 60.

    Args:
        parts: Any of year, quarter, month, week (ISO), day, day_of_year, weekday (Monday is 1), hour, minute, second,
            time_of_day (in hours), epoch_days, weekend, month_start, month_end, quarter_end and payday. Without this
            and `cyclic`: year, month, day and weekday, and hour if training has times of day.
        cyclic: Parts to give as `<column>_<part>_sin` and `_cos`, so that 23:00 lies next to 00:00.
        zone: Whose clocks to read a zoned time on. By default, the zone that the column had at fit.
        paydays: Days of the month. One past its end means its last day; one on a weekend moves to the Friday before.
        keep_original: Leaves the column in place.

    Examples:
        >>> table = pl.DataFrame({"day": ["2024-02-29"]})
        >>> features = fw.Recipe([fw.DateParts("day", ["month", "weekday"])]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'day_month': [2.0], 'day_weekday': [4.0]}
    """

    columns: Columns = temporal()
    parts: str | Sequence[str] | None = None
    cyclic: str | Sequence[str] = ()
    zone: str | None = None
    paydays: Sequence[int] = (15, 31)

    def check(self) -> None:
        if np.ndim(self.paydays) != 1 or not len(self.paydays) or not set(self.paydays) <= set(range(1, 32)):
            raise FoldwiseError(f"paydays must list days of the month, from 1 to 31, not {self.paydays!r}")

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        clock = await read_clock(name, x, scope, self.zone)
        outputs = {}
        for part in await self._parts(clock):
            outputs[f"{name}_{part}"] = _payday(clock, self.paydays) if part == "payday" else PARTS[part](clock)
        for part in chosen("cyclic", self.cyclic, PERIODS) if self.cyclic else ():
            outputs |= _sine_and_cosine(
                f"{name}_{part}", PARTS[part](clock), PERIODS[part], whole=part != "time_of_day"
            )
        return outputs

    async def _parts(self, clock: Expr) -> list[str]:
        if self.parts is not None or self.cyclic:
            return chosen("parts", self.parts, [*PARTS, "payday"]) if self.parts else []
        timed = (await Moments(PARTS["time_of_day"](clock))).max > 0
        return ["year", "month", "day", "weekday", *(["hour"] if timed else [])]


class Cyclic(Conversion):
    """Replaces a number that wraps round, such as an hour or a bearing, by `<column>_sin` and `<column>_cos`.

    Args:
        period: The length of one turn, such as 24 or 360.
        harmonics: With 2, `<column>_2_sin` and `<column>_2_cos` go round twice a period, and so on.
        keep_original: Leaves the column in place.

    Examples:
        >>> table = pl.DataFrame({"hour": [0, 6]})
        >>> features = fw.Recipe([fw.Cyclic("hour", period=24)]).fit_transform(table)
        >>> features.select(pl.all().round(2)).to_dict(as_series=False)
        {'hour_sin': [0.0, 1.0], 'hour_cos': [1.0, 0.0]}
    """

    columns: Columns
    period: float
    harmonics: int = 1
    accepts = NUMERIC

    def check(self) -> None:
        if not isinstance(self.period, int | float | np.number) or not 0 < self.period < math.inf:
            raise FoldwiseError(f"period must be a number above zero, not {self.period!r}")
        check_whole("harmonics", self.harmonics, 1, MAX_HARMONICS)

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        outputs: dict[str, Expr] = {}
        for turns in range(1, self.harmonics + 1):
            outputs |= _sine_and_cosine(name if turns == 1 else f"{name}_{turns}", x, self.period / turns)
        return outputs


class DateGap(Step):
    """Adds `<unit>_<start>_to_<end>`, the time from one date to another. It is negative if the end comes first.

    Someone born on 29 February is a year older on 1 March in other years.

    Args:
        start: A column of dates or of text that spells them, or a fixed date.
        end: The same. Beside a time with no zone, a zoned one counts as its clocks read.
        unit: "years" and "months" are whole, as an age is. "weeks", "days", "hours", "minutes" and "seconds" have
            fractions.

    Examples:
        >>> table = pl.DataFrame({"sent": ["2024-02-27"], "paid": ["2024-03-01"]})
        >>> features = fw.Recipe([fw.DateGap("sent", "paid")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'sent': ['2024-02-27'], 'paid': ['2024-03-01'], 'days_sent_to_paid': [3.0]}
    """

    start: str | date
    end: str | date
    unit: Literal["years", "months", "weeks", "days", "hours", "minutes", "seconds"] = "days"

    async def fit(self, scope: Scope) -> None:
        start, end = await both(_moment(self.start, scope), _moment(self.end, scope))
        if self.unit in _LENGTHS:
            if start.type is not end.type:
                start, end = wall_clock(start), wall_clock(end)
            gap = (end.retyped(Type.NUMBER) - start.retyped(Type.NUMBER)) / _LENGTHS[self.unit]
        else:
            days = _on_even_calendar(wall_clock(end)) - _on_even_calendar(wall_clock(start))
            gap = days // (31 if self.unit == "months" else 12 * 31)
        scope.add({f"{self.unit}_{self.start}_to_{self.end}": gap})


async def _moment(given: str | date, scope: Scope) -> Expr:
    if isinstance(given, str):
        return await read_dates(given, scope.column(given), scope)
    if not isinstance(given, date):
        raise FoldwiseError(f"start and end must each be a column's name or a date, not {given!r}")
    return literal(given)


def _on_even_calendar(clock: Expr) -> Expr:
    """The day's number if every month had 31 days, where anniversaries are a fixed distance apart."""
    return (calendar(clock, "year") * 12 + calendar(clock, "month")) * 31 + calendar(clock, "day")


def _sine_and_cosine(stem: str, x: Expr, period: float, whole: bool = False) -> dict[str, Expr]:
    """The two columns of a cycle. Whole numbers up to the period are looked up, which is quicker than a sine."""
    step = 2 * math.pi / period
    if whole:
        angles = np.arange(period + 1) * step
        return {f"{stem}_sin": lookup(x, np.sin(angles)), f"{stem}_cos": lookup(x, np.cos(angles))}
    return {f"{stem}_sin": (x * step).sin(), f"{stem}_cos": (x * step).cos()}
