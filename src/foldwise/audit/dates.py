"""Dates that lie after the row's own time, or whose distance from another date gives the label."""

import calendar
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np
import polars as pl

from foldwise.audit.audited_table import MOST_CLASSES, AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import LEAST_SIGNIFICANCE, best_cuts

_MOST_DATES = 12  # since every pair is tried
_MOST_ASSEMBLED = 12  # dates that are put together from a year, a month and a day
_LEAST_LATE_SHARE = 0.01  # of a column's dates, that must come after their row's time
_LEAST_ROWS = 30  # that have both dates
# The balanced errors with which a gap between dates gives the class exactly, and roughly.
_EXACT_ERROR = 0.02
_NOISY_ERROR = 0.1
_MONTHS = {
    name.lower(): number for names in (calendar.month_name, calendar.month_abbr) for number, name in enumerate(names)
}

_FIX = "Drop it if it records something that happened later. A date fixed in advance, such as a due date, can stay."


def future_dates(audited: AuditedTable) -> Iterator[Finding]:
    """Finds dates that come after a row's time, or whose distance from another gives the class."""
    columns = [column for column in audited.features if column.is_date]
    if audited.time and (time := audited.columns[audited.time]).is_date:
        for column in columns:
            yield from _after_the_row(audited, column, time)
    columns = columns[:_MOST_DATES]
    for first, second in combinations(columns, 2):
        if evidence := _gap_gives_label(audited, first, second)[0]:
            yield Finding((first.name, second.name), "future date", "suspect", evidence, _FIX)
    if not columns:
        return
    for assembled, column in product(islice(_assembled_dates(audited), _MOST_ASSEMBLED), columns):
        if evidence := _gap_gives_label(audited, column, assembled)[0]:
            yield Finding((column.name,), "future date", "suspect", evidence, _FIX)


def _after_the_row(audited: AuditedTable, column: Column, time: Column) -> Iterator[Finding]:
    # A time kept only to the day cannot say what came later on that day.
    late = (np.floor(column.values) if time.step == 1 else column.values) > time.values
    if late.sum() < _LEAST_LATE_SHARE * max(column.present.sum(), 1):
        return
    row = late.argmax()
    evidence = (
        f"It is later than {time.name} in {late.sum():,} of {len(late):,} rows, such as {column.show(row)} "
        f"against {time.show(row)}."
    )
    gap, exact = _gap_gives_label(audited, column, time)
    yield Finding((column.name,), "future date", "leak" if exact else "suspect", f"{evidence} {gap}".strip(), _FIX)


def _gap_gives_label(audited: AuditedTable, column: Column, other: Column) -> tuple[str, bool]:
    """Evidence that the days between two dates give the class, or "", and whether they give it exactly."""
    rows = column.present & other.present
    if not audited.has_classes or audited.target.levels > MOST_CLASSES or rows.sum() < _LEAST_ROWS:
        return "", False
    cuts, found = best_cuts((column.values - other.values)[rows], audited.target.codes[rows])
    if found.significance < LEAST_SIGNIFICANCE or found.balanced_error > _NOISY_ERROR:
        return "", False
    places = ", ".join(f"{cut:.4g}" for cut in cuts[:5])
    evidence = f"{column.name} minus {other.name}, cut just above {places} days, gives the target in {found}."
    return evidence, found.balanced_error <= _EXACT_ERROR


def _assembled_dates(audited: AuditedTable) -> Iterator[Column]:
    """Dates that the table spreads over a year, a month and a day column, recognised by their values."""

    def spans(column: Column, lowest: range, highest: range) -> bool:
        values = column.values[column.present]
        return len(values) > 0 and column.step == 1 and values.min() in lowest and values.max() in highest

    numbers = [column for column in audited.columns.values() if column.is_number]
    named = [_month_numbers(column) for column in audited.features if column.is_text and column.levels <= 12]
    years = [column for column in numbers if spans(column, range(1900, 2100), range(1900, 2100))]
    months = [column for column in named + numbers if spans(column, range(1, 13), range(3, 13))]
    days = [column for column in numbers if spans(column, range(1, 2), range(28, 32))]
    for year, month, day in product(years, months, days):
        rows = year.present & month.present & day.present
        first = np.where(rows, (year.values - 1970) * 12 + month.values - 1, 0).astype("datetime64[M]")
        days_since_1970 = first.astype("datetime64[D]").astype(int) + np.where(rows, day.values - 1, np.nan)
        name = f"the date in {year.name}, {month.name} and {day.name}"
        yield Column(pl.Series(name, days_since_1970))


def _month_numbers(column: Column) -> Column:
    return Column(column.series.str.to_lowercase().replace_strict(_MONTHS, default=None, return_dtype=pl.Int64))
