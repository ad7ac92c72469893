"""Backtests: forecasting the end of each series from several origins, and scoring that by MASE and WAPE."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from foldwise.forecasting.panel import Panel
from foldwise.forecasting.seasons import seasonal_differences
from foldwise.program.values import Floats, Positions

# By default, a backtest has enough origins to make this many forecasts of a series, within these limits.
_ENOUGH_FORECASTS = 200
_LEAST_ORIGINS = 3
_MOST_ORIGINS = 24
_MOST_HELD_BACK = 0.3  # the share of the usual series, or of all rows, that may come after the cutoff
_ENDED_EARLY = 0.1  # the share of series that may have ended too early to be tested


@dataclass(frozen=True, eq=False)
class Backtest:
    """Rows of (series, origin, lead) whose targets are known. No origin is before `cutoff`.

    One date divides all series, so a model fitted on `panel.before(cutoff)` has seen nothing from after any origin.
    """

    panel: Panel
    cutoff: int
    series: Positions
    origins: Positions
    leads: Positions

    @classmethod
    def of(cls, panel: Panel, ahead: int, count: int | None, most_rows: int, seed: int) -> Self:
        """The backtest of a panel from `count` origins a series. It has no rows if the series are too short.

        Origins are counted back from the end of each series, `ahead` apart if there is room.
        """
        series, room = np.flatnonzero(panel.ends), int(panel.usual_length * _MOST_HELD_BACK)
        count = count or int(np.clip(math.ceil(_ENOUGH_FORECASTS / len(series)), _LEAST_ORIGINS, _MOST_ORIGINS))
        # Without room for one whole forecast, shorter ones are tested.
        nearest, farthest = (ahead, min(ahead * count, room)) if ahead <= room else (1, room)
        distances = np.unique(np.linspace(farthest, nearest, count).round().astype(np.int64))

        cutoff = _cutoff(panel, farthest)

        series = series[panel.ends[series] - nearest >= cutoff]
        most_series = max(most_rows // (len(distances) * ahead), 1)
        series = np.sort(np.random.default_rng(seed).permutation(series)[:most_series])
        grid = np.meshgrid(series, distances[::-1], np.arange(1, min(ahead, room) + 1), indexing="ij")
        series, distances, leads = (axis.ravel() for axis in grid)
        origins = panel.ends[series] - distances

        has_history = (origins >= cutoff) & (origins > panel.starts[series])
        has_target = ~np.isnan(panel.values(series, origins + leads - 1))
        has_training_rows = panel.periods[panel.labelled].min() < cutoff
        usable = has_history & has_target & has_training_rows
        if not usable.any():
            cutoff = int(panel.ends.max())
        return cls(panel, cutoff, series[usable], origins[usable], leads[usable])

    def __len__(self) -> int:
        return len(self.series)

    def errors(self, predictions: Mapping[str, Floats], season: int) -> "ForecastErrors":
        """The errors of some forecasts of these rows."""
        first_origins = np.full(self.panel.keys.height, self.panel.ends.max())
        np.minimum.at(first_origins, self.series, self.origins)
        scales = seasonal_differences(self.panel, season, first_origins)[self.series]
        return ForecastErrors(
            self.series, self.panel.values(self.series, self.origins + self.leads - 1), scales, predictions
        )


def _cutoff(panel: Panel, farthest: int) -> int:
    """The first period that a backtest holds back, if its earliest origin is `farthest` from the end of a series.

    It is early enough to test most series in full, unless that would leave too few rows to train on.
    """
    ends = panel.ends[panel.ends > 0]
    to_test_most_series = np.quantile(ends, _ENDED_EARLY, method="higher") - farthest
    to_train_on_most_rows = np.quantile(panel.periods[panel.labelled], 1 - _MOST_HELD_BACK, method="lower")
    return int(min(max(to_test_most_series, to_train_on_most_rows), ends.max() - farthest))


@dataclass(frozen=True, eq=False)
class ForecastErrors:
    """Forecasts by name, beside what happened. `scales` has the denominator of MASE for each row's series, or NaN."""

    series: Positions
    actual: Floats
    scales: Floats
    predictions: Mapping[str, Floats]

    def scores(self, **groups: Positions) -> pl.DataFrame:
        """A row for each forecast and group. Every series counts equally in MASE and RMSSE, and by its size in WAPE.

        `bias` is how far the forecasts' total is above the actual one, as a share.
        """
        error, size = pl.col("error"), pl.col("size").sum()
        rows = pl.DataFrame({**groups, "series_number": self.series, "size": np.abs(self.actual), "scale": self.scales})
        by_series = (
            pl.concat(
                rows.lazy().with_columns(forecast=pl.lit(name), error=pl.Series(predicted - self.actual))
                for name, predicted in self.predictions.items()
            )
            .group_by("forecast", *groups, "series_number", maintain_order=True)
            .agg(
                size,
                error.sum(),
                absolute=error.abs().sum(),
                mase=(error.abs() / pl.col("scale")).mean().fill_nan(None),
                rmsse=((error / pl.col("scale")) ** 2).mean().sqrt().fill_nan(None),
            )
        )
        return (
            by_series.group_by("forecast", *groups, maintain_order=True)
            .agg(
                pl.col("mase", "rmsse").mean(),
                wape=pl.when(size > 0).then(pl.col("absolute").sum() / size),
                bias=pl.when(size > 0).then(error.sum() / size),
            )
            .collect()
        )

    def losses(self, objective: str) -> dict[str, Floats]:
        """For each forecast, one loss in which every series counts equally and one in which each counts by its size."""
        scaled = self.scores().select("rmsse" if objective == "squared" else "mase").to_series().fill_null(0)
        power = 2 if objective == "squared" else 1
        return {
            name: np.array([scaled_loss, np.mean(np.abs(predicted - self.actual) ** power) ** (1 / power)])
            for scaled_loss, (name, predicted) in zip(scaled, self.predictions.items(), strict=True)
        }


def best_forecast(losses: Mapping[str, Floats]) -> str:
    """The forecast whose two losses have the lowest product, so that the same share off either counts the same."""
    return min(losses, key=lambda name: (losses[name].prod(), losses[name].sum()))
