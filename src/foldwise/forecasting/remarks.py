"""What a forecast says of itself, in the terminal and in its report."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.errors import listed, option
from foldwise.forecasting.features import NAIVE, SEASONAL_NAIVE
from foldwise.forecasting.panel import Panel
from foldwise.forecasting.selection import TREES, ChosenForecaster

_NOTABLE_BIAS = 0.1  # forecasts whose total falls short by this share get a note


def about_series(panel: Panel, choice: ChosenForecaster) -> str:
    """How many series there are, their period and their seasons."""
    first, last = panel.calendar.times(np.array([panel.periods[panel.labelled].min(), panel.ends.max() - 1]))
    seasons = " and ".join(map(str, choice.design.seasons))
    return (
        f"{panel.keys.height:,} series of {panel.target!r}, every {panel.calendar.every} from {_as_text(first)} to "
        f"{_as_text(last)}, with {f'a season of {seasons} periods' if seasons else 'no season'}."
    )


def about_backtest(choice: ChosenForecaster) -> str:
    """What the backtest covered."""
    backtest = choice.backtest
    distances = np.unique(backtest.panel.ends[backtest.series] - backtest.origins)
    (cutoff,) = backtest.panel.calendar.times(np.array([backtest.cutoff]))
    origins = "1 origin" if len(distances) == 1 else f"{len(distances)} origins"
    return (
        f"Backtest of {len(np.unique(backtest.series)):,} series from {origins}, "
        f"by models that saw nothing from {_as_text(cutoff)} on:"
    )


def about_choice(choice: ChosenForecaster) -> list[str]:
    """Which forecast is used, and how it reads each other column."""
    design = choice.design
    if choice.name != TREES:
        reason = "" if TREES not in choice.errors.predictions else " Trees did not do better."
        return [f"Using the simple forecast {choice.name!r}, which reads no other column.{reason}"]
    roles = {"Known in advance": design.known, "Static": design.static, "Known only afterwards": design.observed}
    lines = [f"{role}: {listed(names)}." for role, names in roles.items() if names]
    return [f"Using trees that correct the baseline {design.baseline!r}.", *lines]


def notes(panel: Panel, choice: ChosenForecaster, objective: str, forecasts: pl.DataFrame) -> list[str]:
    """What to know before relying on the forecast."""
    return [*_about_evidence(choice, objective), *_about_rows(panel, choice, forecasts)]


def _about_evidence(choice: ChosenForecaster, objective: str) -> Iterator[str]:
    backtest, ahead = choice.backtest, choice.model.roles_.ahead
    if not backtest:
        yield "The history is too short for a backtest, so the forecast is the last value, and has no intervals."
        return
    if choice.model.interval is None:
        yield f"The backtest has only {len(backtest)} errors, too few for intervals, so lower and upper are blank."
    if (tested := backtest.leads.max()) < ahead and not backtest.panel.is_closed(backtest.origins + ahead - 1).any():
        yield f"The backtest reaches only {tested} of the {ahead} periods ahead. Expect larger errors beyond that."
    bias = choice.scores().filter(pl.col("forecast") == choice.name)["bias"][0]
    if objective == "absolute" and choice.name not in (NAIVE, SEASONAL_NAIVE) and (bias or 0) < -_NOTABLE_BIAS:
        yield (
            f"The backtest's forecasts add up to {-bias:.0%} less than what happened. They are medians; "
            "for totals, forecast means with " + option("objective", "squared") + "."
        )


def _about_rows(panel: Panel, choice: ChosenForecaster, forecasts: pl.DataFrame) -> Iterator[str]:
    roles, has_values = choice.model.roles_, panel.ends > 0
    if early := np.count_nonzero(has_values & (panel.ends < panel.ends.max())):
        yield f"{early:,} series end before the last date. Each is forecast from its own end."
    if new := np.count_nonzero(~has_values):
        yield f"{new:,} series have no value yet, so their forecasts rest on the other series alone."
    if gaps := (panel.ends - panel.starts).sum() - len(panel.labelled):
        yield f"{gaps:,} periods inside the series have no value. They count as unknown, not as 0."
    if omitted := panel.keys.height * roles.ahead - forecasts.height:
        yield (
            f"{omitted:,} periods are not forecast: no series has a value at that time of the week"
            + (", or their series has no rows ahead." if roles.known else ".")
        )
    ahead = panel.frame.filter(has_values[panel.series] & (panel.periods >= panel.ends[panel.series]))
    given = [x.name for x in ahead if x.count() and x.name not in (*roles.by, roles.time, *roles.known)]
    if unused := [name for name in given if not panel.is_static(name)]:
        yield (
            f"The rows ahead have values for {listed(unused)}, which were not read. If such values are always known in "
            "advance, name the columns in " + option("known") + "."
        )


def _as_text(time: object) -> str:
    return str(time).removesuffix(" 00:00:00")
