"""Times and spans of time, as steps read them."""

import re
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from foldwise.errors import FoldwiseError, Message
from foldwise.program.builders import where
from foldwise.program.clock import DAY, MICROSECOND
from foldwise.program.date_formats import ISO, infer_format, parse_times
from foldwise.program.expression import Expr, apply
from foldwise.program.matching_rows import MatchingRows
from foldwise.program.node import inputs_of
from foldwise.program.operations import NUMERIC, TEMPORAL, Type
from foldwise.program.roles import Span
from foldwise.program.scope import Scope
from foldwise.program.totals import Totals

_MEAN_MONTH = 30.436875 * DAY  # over the 400 years in which the calendar repeats
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_UNITS = {"w": 7 * DAY, "d": DAY, "h": DAY / 24, "m": 60e6, "s": 1e6, "ms": 1e3}
_ZONE_TRIAL = 100  # values that decide whether a column has UTC offsets; one that differs raises anyway
_PART = re.compile(r"(\d+(?:\.\d+)?)(mo|ms|[yqwdhms])")
_DAYS_TO_1970 = 719_468  # from 1 March of the year 0


@dataclass(frozen=True)
class Duration:
    """A span in three parts, because months differ in length, and so do days where clocks change."""

    months: float = 0
    days: float = 0
    elapsed: float = 0  # microseconds, or units of a clock that is a plain number

    @classmethod
    def of(cls, span: Span, clock: Type | None) -> "Duration":
        """Reads a span such as "3mo", "30d" or "1h30m", or a number if the clock is a plain number."""
        if isinstance(span, str | timedelta) == (clock in NUMERIC) and span != 0:
            expected = "a number" if clock in NUMERIC else "a duration such as '30d'"
            raise FoldwiseError(f"the time column holds {clock}, so a horizon or span must be {expected}, not {span!r}")
        if isinstance(span, str):
            return cls._parsed(span)
        length = span / MICROSECOND if isinstance(span, timedelta) else float(span)
        if length < 0:
            raise FoldwiseError(f"{span!r} is negative, which would reach into the future")
        return cls(days=length / DAY) if isinstance(span, timedelta) and length % DAY == 0 else cls(elapsed=length)

    @classmethod
    def _parsed(cls, span: str) -> "Duration":
        if not span or _PART.sub("", span):
            raise FoldwiseError(
                f"{span!r} is not a duration. Use y, q, mo (months), w, d, h, m (minutes), s or ms, "
                "as in '3mo', '30d' or '1h30m'"
            )
        parts = [(float(number), unit) for number, unit in _PART.findall(span)]
        months = sum(number * _MONTHS[unit] for number, unit in parts if unit in _MONTHS)
        if months % 1:
            raise FoldwiseError(f"{span!r} is not a whole number of months. Write it in days")
        dated = sum(number * _UNITS[unit] for number, unit in parts if unit in ("w", "d"))
        timed = sum(number * _UNITS[unit] for number, unit in parts if unit in ("h", "m", "s", "ms"))
        return cls(months, dated // DAY, dated % DAY + timed)

    @property
    def length(self) -> float:
        """How long it usually lasts."""
        return self.months * _MEAN_MONTH + self.days * DAY + self.elapsed

    @property
    def longest(self) -> float:
        """A length that it never exceeds, on any calendar."""
        return (self.months * 31 + self.days + 1) * DAY + self.elapsed

    def varies(self, zone: str | None) -> bool:
        """Whether its length depends on the date, on this zone's calendar."""
        clocks_change = zone not in (None, "UTC") and not str(zone).startswith(("+", "-"))
        return bool(self.months or (self.days and clocks_change))


def span_length(span: Span, clock: Type | None) -> float:
    """A span's usual length: in microseconds or, for a clock that is a plain number, the number itself."""
    return Duration.of(span, clock).length


def shifted(time: Expr, span: Span, back: bool = False, zone: str | None = None) -> Expr:
    """The time a span later, or earlier, as a number.

    Months and days follow the calendar of the zone, which by default is the column's. A date that a month lacks
    becomes that month's last.
    """
    duration, sign = Duration.of(span, time.type), -1 if back else 1
    number, zone = time.retyped(Type.NUMBER), zone or zone_of(time)
    if not duration.varies(zone):
        return number + sign * duration.length if duration.length else number
    local = local_clock(time, zone)
    moved = _months_later(local, sign * duration.months) if duration.months else local
    moved = instant_at(moved + sign * duration.days * DAY, zone, local - number)
    return moved + sign * duration.elapsed if duration.elapsed else moved


def zone_of(time: Expr) -> str | None:
    """The zone that a column of zoned times had at fit, if it named one."""
    zones = (column.zone for column in inputs_of([time]) if column.zone)
    return next(zones, None) if time.type is Type.INSTANT else None


def local_clock(time: Expr, zone: str | None) -> Expr:
    """What clocks in the zone show at a time, as a number."""
    if zone in (None, "UTC"):
        return time.retyped(Type.NUMBER)
    return apply("local_time", time.retyped(Type.INSTANT), zone=zone).retyped(Type.NUMBER)


def instant_at(local: Expr, zone: str | None, guessed_offset: Expr | float = 0.0) -> Expr:
    """The inverse of `local_clock`. A reading that the clocks skipped gives an instant after the change."""
    if zone in (None, "UTC"):
        return local
    first = local - guessed_offset
    second = local - (local_clock(first, zone) - first)
    return where(local_clock(second, zone) == local, second, apply("greatest", first, second))


def _months_later(local: Expr, months: float) -> Expr:
    year, month, day = (apply("date_part", local.retyped(Type.TIME), part=part) for part in ("year", "month", "day"))
    target = year * 12 + month + (months - 3)
    return (apply("least", _first_day(target) + day, _first_day(target + 1)) - 1) * DAY + local % DAY


def _first_day(month: Expr) -> Expr:
    """Days from 1970 to a month, which is counted from March of the year 0 so that a leap day ends its year."""
    year = month // 12
    leap_days = year // 4 - year // 100 + year // 400
    return year * 365 + leap_days + ((month - year * 12) * 153 + 2) // 5 - _DAYS_TO_1970


async def as_time(name: str, x: Expr, scope: Scope, format: str | None = None) -> Expr:
    """A time as it is, or text read in one format fixed now. Text that does not fit that format raises."""
    time, format = await parsed_time(name, x, scope.step, format)
    if format is not None:
        scope.note(name, format=format)
    return time


async def parsed_time(name: str, x: Expr, step: str, format: str | None = None) -> tuple[Expr, str | None]:
    """`as_time` outside a recipe. It also gives the format in which text was read."""
    if x.type in TEMPORAL:
        return x, None
    if x.type is not Type.TEXT:
        raise FoldwiseError(f"column {name!r} should hold dates, but holds {x.type}")
    text = where(x.strip() == "", None, x)
    if format is None:
        spellings = pl.Series(name, (await Totals((text,))).levels.columns[0]).drop_nulls()
        remedy = f"Put fw.ParseDates({name!r}, format=...) first, with one of"
        format = infer_format(spellings, remedy=remedy, least_share=0.5) if len(spellings) else ISO
        if format is None:
            raise FoldwiseError(f"column {name!r} should hold dates, but holds text such as {spellings[0]!r}")
    else:
        (some,) = await MatchingRows((text,), text.is_not_null(), _ZONE_TRIAL)
        spellings = pl.Series(name, some)
    zoned = getattr(parse_times(spellings.head(_ZONE_TRIAL), format).dtype, "time_zone", None)
    time = apply("parse_time", text, format=format, type=Type.INSTANT if zoned else Type.TIME)
    rule = f"it should be a date in the format {format}, {'with' if zoned else 'without'} a UTC offset"
    return time.require(text.is_null() | time.is_not_null(), rule, shown=x, step=step), format


async def column_as_time(name: str, scope: Scope) -> Expr:
    """A column of dates, times or sequence numbers, by name. Text is read as dates."""
    column = scope.column(name)
    return column if column.type is Type.NUMBER else await as_time(name, column, scope)


async def time_of(scope: Scope) -> Expr:
    """The time of each row: a date, a time or a sequence number. A row without one raises."""
    name = scope.roles.time
    if name is None:
        raise FoldwiseError("this step needs to know each row's time: pass " + Message("time= to the recipe", "--time"))
    time = await column_as_time(name, scope)
    return time.require(time.is_not_null(), "every row needs a time")


async def label_time_of(scope: Scope) -> Expr:
    """When each row's label becomes known, as a number: its time plus the horizon, or its own label time if later."""
    time, name = await time_of(scope), scope.roles.label_time
    earliest = shifted(time, scope.roles.horizon or 0)
    if name is None:
        return earliest
    own = await column_as_time(name, scope)
    if own.type is not time.type:
        raise FoldwiseError(f"the label time {name!r} holds {own.type}, but the rows' time holds {time.type}")
    own = own.require(own.is_not_null(), "every training row needs a label time")
    return apply("greatest", earliest, own.retyped(Type.NUMBER))
