"""Public holidays, as a table with an entry for each day of a range of years."""

import functools
import warnings
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.program.builders import lookup
from foldwise.program.clock import EPOCH
from foldwise.program.expression import Expr
from foldwise.program.moments import Moments
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns
from foldwise.program.step import Outputs
from foldwise.steps.conversion import Conversion
from foldwise.steps.dates.clocks import calendar, read_clock, units_since_1970

SPARE_YEARS = 10


class Holidays(Conversion):
    """Replaces a date by `<column>_holiday`, `<column>_days_to_holiday` and `<column>_days_since_holiday`.

    Both counts are 0 on a holiday. A day off that stands in for a weekend holiday is one too.

    `fit` copies the calendar from the `holidays` package, so a saved recipe does not change when that package does.

    Args:
        country: An ISO 3166 code, such as "US".
        region: The code of a state or province, such as "CA", for its own holidays as well.
        years: The first and last year of the table; a date outside raises. By default, ten years either side of the
            training dates, as far as the country's calendar is known.
        zone: Whose clocks to read a zoned time on. By default, the zone that the column had at fit.
        keep_original: Leaves the column in place.

    Examples:
        >>> table = pl.DataFrame({"day": ["2024-07-01"]})
        >>> features = fw.Recipe([fw.Holidays("day", "US")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'day_holiday': [0.0], 'day_days_to_holiday': [3.0], 'day_days_since_holiday': [12.0]}
    """

    columns: Columns
    country: str
    region: str | None = None
    years: tuple[int, int] | None = None
    zone: str | None = None

    def check(self) -> None:
        known, years = self._known_years(), self.years
        if years is None:
            return
        if not (np.shape(years) == (2,) and set(years) <= set(known) and years[0] <= years[1]):
            raise FoldwiseError(f"years must be a first and a last year from {known[0]} to {known[-1]}, not {years!r}")
        for year in years:
            if gap := _year(self.country, self.region, year).gap:
                raise FoldwiseError(f"the calendar of {self.country} is incomplete in {year}: {gap}")

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        clock = await read_clock(name, x, scope, self.zone)
        first, last = map(int, self.years or await self._years_around(clock))
        scope.note(name, years=[first, last])
        days = np.arange(_day_number(date(first, 1, 1)), _day_number(date(last + 1, 1, 1)))
        found = [day for year in range(first - 1, last + 2) for day in _year(self.country, self.region, year).days]
        holidays = np.unique([-np.inf, *found, np.inf])
        position = units_since_1970(clock) - days[0]
        rule = f"it should lie in the years {first} to {last}, which the table of holidays covers (see years=)"
        position = position.require(position.is_between(0, len(days) - 1), rule, shown=x, step=scope.step)
        days_to = lookup(position, holidays[holidays.searchsorted(days)] - days)
        days_since = lookup(position, days - holidays[holidays.searchsorted(days, side="right") - 1])
        return {
            f"{name}_holiday": days_to.fill_null(days_since) == 0,
            f"{name}_days_to_holiday": days_to,
            f"{name}_days_since_holiday": days_since,
        }

    async def _years_around(self, clock: Expr) -> tuple[int, int]:
        years, seen = list(self._known_years()), await Moments(calendar(clock, "year"))
        if seen.count:
            years = [year for year in years if seen.min - SPARE_YEARS <= year <= seen.max + SPARE_YEARS]
        if not (complete := [year for year in years if not _year(self.country, self.region, year).gap]):
            raise FoldwiseError(f"no holidays of {self.country} are known near the year {seen.min:.0f}")
        return complete[0], complete[-1]

    def _known_years(self) -> range:
        known = _calendar(self.country, self.region)
        return range(known.start_year, known.end_year + 1)


def _calendar(country: str, region: str | None, year: int | None = None) -> Any:
    import holidays

    try:
        return holidays.country_holidays(str(country).upper(), subdiv=region, years=year)
    except NotImplementedError:
        place = f"country {country!r}" + (f" with region {region!r}" if region else "")
        raise FoldwiseError(f"no holidays are known for {place}. Give ISO 3166 codes, such as 'US' and 'CA'") from None


class _Year(NamedTuple):
    days: list[int]
    gap: str | None  # the package's warning, where it lacks a year's movable feasts


@functools.cache
def _year(country: str, region: str | None, year: int) -> _Year:
    with warnings.catch_warnings(record=True, action="always") as caught:
        days = [_day_number(day) for day in _calendar(country, region, year)]
    return _Year(days, next((str(x.message) for x in caught or () if x.category is UserWarning), None))


def _day_number(day: date) -> int:
    return (day - EPOCH.date()).days
