"""Telling whether a column of times holds whole days, however it is stored.

pandas, CSV files and workbooks hold a date as its midnight. Such an event may have happened at any time of that day,
so it is not known until the day is over. Fit decides this once for the column, and later rows are read the same way.
"""

from dataclasses import dataclass
from datetime import time as time_of_day
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from foldwise.engines.history.events import Events
from foldwise.engines.history.gaps import EventGaps
from foldwise.program.builders import where
from foldwise.program.clock import DAY, moment_at
from foldwise.program.expression import Expr
from foldwise.program.moments import Moments
from foldwise.program.operations import Type
from foldwise.program.times import instant_at, local_clock, zone_of
from foldwise.program.totals import Totals
from foldwise.program.values import Floats

_LEAST_SHARE = 0.9  # of events at midnight; a few with a time of day do not make the others exact
_MIXED_SHARE = 0.1  # the same, where sample events, such as the older ones, are dated by day alone
_MIXED_RATIO = 2  # how many times as common as any other time of day midnight must then be
_QUARTER_HOUR = DAY / 96  # every zone's midnight falls on one
_LEAST_ROUND_SHARE = 0.005  # of a sample's distinct times, below which a scan is not worth making
_MOST_OFFSETS = 4  # from UTC, that one zone's midnights are expected to have
_LEAST_DAYS = 5  # distinct times that a zone must explain, if the column does not name it
_MIDNIGHT_TEXT = r"[T ]00:00(:00(\.0+)?)? ?[Z+-]"  # followed by its offset from UTC


@dataclass(frozen=True)
class Days:
    """The calendar on which a column's times are midnights."""

    zone: str | None  # None where they are the midnights of no single zone that is known
    mixed: bool = False  # only the midnights are days, and other times are exact

    def last_moment(self, time: Expr) -> Expr:
        """The end of each time's day, as a number."""
        number = time.retyped(Type.NUMBER)
        if self.zone is None:
            return number + (DAY - 1)
        local = local_clock(time, self.zone)
        end = instant_at((local // DAY + 1) * DAY, self.zone, local - number) - 1
        return where(local % DAY == 0, end, number) if self.mixed else end


def days_of(events: Events, column: Expr, time: Expr, rows_zone: str | None) -> Days | None:
    """How the column holds days, if it does. `time` is the column, parsed if it is text."""
    if time.type is Type.NUMBER:
        return None
    number = time.retyped(Type.NUMBER)
    sample = events.answer(EventGaps(number)).some
    if not len(sample) or np.mean(sample % _QUARTER_HOUR == 0) < _LEAST_ROUND_SHARE:
        return None

    def nearly_all(condition: Expr) -> bool:
        return events.answer(Moments(condition)).mean >= _LEAST_SHARE

    def mixed(zone: str) -> Days | None:
        times, counts = _times_of_day(events, local_clock(time, zone))
        midnights = counts[times == 0].sum()
        least = max(_MIXED_SHARE * counts.sum(), _MIXED_RATIO * counts[times > 0].max(initial=0), _LEAST_DAYS)
        return Days(zone, mixed=True) if midnights >= least else None

    if time.type is Type.TIME:
        return Days("UTC") if nearly_all(number % DAY == 0) else mixed("UTC")
    usual = _usual_times_of_day(events, number)
    if usual:
        for zone in dict.fromkeys([zone_of(time) or "UTC", "UTC", rows_zone or "UTC"]):
            if nearly_all(local_clock(time, zone) % DAY == 0):
                return Days(zone)
    # Local midnights that were converted to UTC still show their zone, by the dates on which they move.
    if usual > 1 and zone_of(time) in (None, "UTC") and (found := _zone_of_midnights(sample)):
        return Days(found)
    if column.type is Type.TEXT and nearly_all(column.count_matches(_MIDNIGHT_TEXT) > 0):
        return Days(None)
    return mixed(zone_of(time) or "UTC")


def _usual_times_of_day(events: Events, number: Expr) -> int:
    """How many times of day in UTC there are, if a few hold nearly every event. Otherwise 0."""
    times, counts = _times_of_day(events, number)
    commonest = np.sort(counts[times >= 0])[-_MOST_OFFSETS:]
    return len(commonest) if commonest.sum() >= _LEAST_SHARE * counts.sum() else 0


def _times_of_day(events: Events, number: Expr) -> tuple[Floats, Floats]:
    """Each round time of day with its number of events. All other times count as -1."""
    groups = events.answer(Totals((where(number % _QUARTER_HOUR != 0, -1, number % DAY),)))
    present = ~np.isnan(times := groups.levels.columns[0])
    return times[present], groups.count[present]


def _zone_of_midnights(times: Floats) -> str | None:
    """The first zone in which all of these instants are midnights, if there is one."""
    if len(times) < _LEAST_DAYS:
        return None
    moments = [moment_at(time, Type.INSTANT) for time in times.tolist()]
    for name in sorted(name for name in available_timezones() if "/" in name):
        zone = ZoneInfo(name)
        if all(moment.astimezone(zone).time() == time_of_day() for moment in moments):
            return name
    return None
