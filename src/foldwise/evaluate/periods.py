"""Rows cut into periods of time."""

import math
import re
from contextlib import suppress
from datetime import timedelta

import polars as pl

from foldwise.errors import FoldwiseError, option

_MOST_PERIODS = 20  # by default, so that all of them are shown
_PERIOD_LIMIT = 5_000  # that `every` may make, since each has a bootstrap of its own
_LEAST_MEAN_ROWS = 100  # in a period, by default
_CALENDAR = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}

Every = str | float | timedelta


def period_starts(times: pl.Series, every: Every | None = None) -> pl.Series:
    """The start of each row's period. By default, periods are the shortest that are few and hold enough rows."""
    if every is None:
        most = min(max(len(times) // _LEAST_MEAN_ROWS, 2), _MOST_PERIODS)
        for length in _lengths(times):
            if (starts := _truncated(times, length)).drop_nulls().n_unique() <= most:
                break
    elif (count := (starts := _truncated(times, every)).n_unique()) > _PERIOD_LIMIT:
        raise FoldwiseError(option("every", every) + f" makes {count:,} periods, past the limit of {_PERIOD_LIMIT:,}.")
    return starts.dt.date() if starts.dtype == pl.Datetime and (starts.dt.truncate("1d") == starts).all() else starts


def _lengths(times: pl.Series) -> list[Every]:
    """Round lengths of a period, shortest first."""
    if not times.dtype.is_numeric():
        return [*_CALENDAR.values(), "10y"]
    numbers = times.cast(pl.Float64).drop_nans().drop_nulls().to_numpy()
    extent = numbers.max() - numbers.min() if len(numbers) else 0
    unit = 10.0 ** math.floor(math.log10(extent / _MOST_PERIODS)) if 0 < extent < math.inf else 1.0
    if times.dtype.is_integer():
        unit = max(unit, 1)
    return [unit * factor for factor in (1, 2, 5, 10, 20, 50, 100)]


def _truncated(times: pl.Series, every: Every) -> pl.Series:
    if times.dtype.is_numeric():
        if not (isinstance(every, int | float) and every > 0):
            raise FoldwiseError(option("every") + f" must be a number above 0, since {times.name!r} holds numbers.")
        length = int(every) if float(every).is_integer() else every
        return times // length * length
    span = every if isinstance(every, timedelta) else _CALENDAR.get(str(every), str(every))
    is_positive = span > timedelta(0) if isinstance(span, timedelta) else re.match("[1-9]", span)
    if is_positive:
        with suppress(pl.exceptions.PolarsError):
            return times.dt.truncate(span)
    raise FoldwiseError(option("every") + f" takes a span such as 1mo, 1w or 1d, not {every!r}.")
