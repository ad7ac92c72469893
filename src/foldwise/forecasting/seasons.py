"""Which seasons some series follow, and how much each series changes from one season to the next."""

import math

import numpy as np

from foldwise.forecasting.panel import Panel
from foldwise.program.values import Floats, Positions

_MOST_SERIES = 200  # whose autocorrelations are averaged
_MOST_PERIODS = 2_000  # from the end of each
_LEAST_CYCLES = 3  # that a season must complete to be found
_LEAST_CORRELATION = 0.15  # needed however long the series are
_CLEAR_CORRELATION = 0.65  # enough however short the series are
_STANDARD_ERRORS = 3.5  # by which a correlation between those two limits must exceed 0
# A season's multiples correlate about as well as it does, so the first lag this near the best is taken.
_NEAR_BEST_SHARE = 0.75


def seasons_of(panel: Panel, length: int) -> tuple[int, ...]:
    """The calendar's seasons that fit into series of this length. If it has none, one that the values show."""
    if not panel.calendar.seasons:
        return _by_autocorrelation(panel)
    # A second season is only worth its features if a model can learn from some rows that have them.
    return tuple(season for rank, season in enumerate(panel.calendar.seasons) if length >= (1 + rank / 2) * season)


def seasonal_differences(panel: Panel, season: int, origins: Positions | None = None) -> Floats:
    """Each series' mean absolute change over a season before its origin, which is the denominator of MASE.

    A series too short for that gives its change over one period, and one that never changes gives NaN.
    """
    rows = panel.labelled
    if origins is not None:
        rows = rows[panel.periods[rows] < origins[panel.series[rows]]]
    means = np.full(panel.keys.height, np.nan)
    for lag in (season, 1):
        rows = rows[np.isnan(means[panel.series[rows]])]
        changes = np.abs(panel.y[rows] - panel.values(panel.series[rows], panel.periods[rows] - lag))
        is_known = ~np.isnan(changes)
        series, changes = panel.series[rows][is_known], changes[is_known]
        totals, counts = (np.bincount(series, weights, len(means)) for weights in (changes, None))
        means = np.where(totals > 0, totals / np.maximum(counts, 1), means)
    return means


def _by_autocorrelation(panel: Panel) -> tuple[int, ...]:
    """The first lag at which the changes of the series, pooled, have a clear peak of autocorrelation."""
    length = min(panel.usual_length, _MOST_PERIODS)
    if length < 2 * _LEAST_CYCLES + 1:
        return ()
    series = np.flatnonzero(panel.ends)
    series = series[:: math.ceil(len(series) / _MOST_SERIES)]
    periods = panel.ends[series, None] + np.arange(-length, 0)
    changes = np.diff(panel.values(np.repeat(series, length), periods.ravel()).reshape(-1, length))
    is_known = ~np.isnan(changes)
    changes = np.nan_to_num(changes)
    means = changes.sum(axis=1, keepdims=True) / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    changes = np.where(is_known, changes - means, 0)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(changes, 2 * length)) ** 2)[:, : length // _LEAST_CYCLES + 2]
    covariances = covariances[covariances[:, 0] > 0]
    if not len(covariances):
        return ()
    correlations = (covariances / covariances[:, :1]).mean(axis=0)
    inner = correlations[2:-1]  # from lag 2, the shortest season
    peaks = np.where((inner > correlations[1:-2]) & (inner >= correlations[3:]), inner, 0)
    # Differencing makes neighbouring changes correlate, which widens the error of the other lags.
    chance = _STANDARD_ERRORS * np.sqrt((1 + 2 * correlations[1] ** 2) / is_known.sum())
    if peaks.max() < np.clip(chance, _LEAST_CORRELATION, _CLEAR_CORRELATION):
        return ()
    return (int(np.argmax(peaks >= _NEAR_BEST_SHARE * peaks.max())) + 2,)
