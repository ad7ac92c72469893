"""From a log of transactions or readings to one row for each series and period."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, option
from foldwise.forecasting.calendar import Calendar, period_name
from foldwise.forecasting.panel import checked_columns, series_numbers
from foldwise.program.roles import Span
from foldwise.program.values import Positions

Aggregation = Literal["sum", "mean"]

_MOST_ROWS = 200_000_000  # of the result, which has a row for each series and period
# The last period counts as cut short if it falls silent earlier than this share of the others do.
_USUAL_SHARE = 0.95


def aggregated(
    frame: pl.DataFrame, target: str, time: str, by: Sequence[str], every: Span | None, how: Aggregation
) -> pl.DataFrame:
    """The keys, each period's start, and its sum or mean. A last period that seems cut short is left out.

    A series' sum is 0 in each period without a row, from its first to the table's last. A mean has a gap there.
    """
    frame = checked_columns(frame, target, time, by)
    frame = frame.filter(frame[target].is_not_null())
    times = frame[time]
    calendar, is_regular = _calendar_for(times, every)
    series, periods = series_numbers(frame, by), calendar.periods(times)
    end = periods.max() + 1
    if not is_regular and _is_cut_short(times, periods, calendar):
        end -= 1
    kept = np.flatnonzero(periods < end)
    _, firsts, series = np.unique(series[kept], return_index=True, return_inverse=True)
    first_rows, periods = kept[firsts], periods[kept]

    starts = np.full(len(first_rows), end)
    np.minimum.at(starts, series, periods)
    lengths = end - starts
    if (height := lengths.sum()) > _MOST_ROWS:
        raise FoldwiseError(
            f"That makes {height:,} periods, over the limit of {_MOST_ROWS:,}. Lengthen " + option("every") + "."
        )
    offsets = np.cumsum(lengths) - lengths - starts  # from a series' periods to its rows
    places = offsets[series] + periods
    values = np.bincount(places, frame[target].to_numpy()[kept], height).astype(np.float64)
    if how == "mean":
        counts = np.bincount(places, minlength=height)
        values = values / np.where(counts > 0, counts, np.nan)
    keys = [frame[name].gather(np.repeat(first_rows, lengths)) for name in by]
    row_times = calendar.times(np.arange(height) - np.repeat(offsets, lengths))
    return pl.DataFrame([*keys, row_times, pl.Series(target, values, nan_to_null=True)])


def _calendar_for(times: pl.Series, every: Span | None) -> tuple[Calendar, bool]:
    """A calendar, and whether the times lie on it. If not, it starts at a midnight, a Monday or a month's first."""
    try:
        return Calendar.of(times, every), True
    except FoldwiseError:
        if every is None:
            raise
    period, first = period_name(every, times), times.bottom_k(1)
    return Calendar(period, first if isinstance(period, int) else first.dt.truncate(period)), False


def _is_cut_short(times: pl.Series, periods: Positions, calendar: Calendar) -> bool:
    """Whether the table ends earlier in its last period than nearly all the others do."""
    moments, last = times.to_physical().to_numpy(), periods.max()
    latest = np.full(last + 1, moments.min())
    np.maximum.at(latest, periods, moments)
    occurring = np.flatnonzero(np.bincount(periods))
    silences = calendar.times(occurring + 1).to_physical().to_numpy() - latest[occurring]
    return len(silences) > 1 and bool(silences[-1] > np.quantile(silences[:-1], _USUAL_SHARE))
