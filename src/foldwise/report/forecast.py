"""The report of a forecast: its backtest beside the naive forecasts, and plots of some series."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from foldwise.forecasting import remarks
from foldwise.forecasting.features import NAIVE, SEASONAL_NAIVE
from foldwise.forecasting.panel import Panel
from foldwise.forecasting.selection import ChosenForecaster
from foldwise.plots.chart import Chart, Tone
from foldwise.plots.kinds import LabelledValue, Series, row_chart, series_chart
from foldwise.program.values import Positions
from foldwise.report.templating import render_template

_LARGEST = 6  # series that are plotted for their size
_WORST = 2  # series that are plotted for their errors
_LISTED = 20  # series in the table of scores
_FIRST_ROWS = 12  # of the forecast
_SHOWN_BACKTESTS = 3  # in a plot, or more if they are short
_LEAST_HISTORY = 24  # periods that are drawn before the first backtest
_MOST_HISTORY = 400  # periods
_TONES: dict[str, Tone] = {NAIVE: "quiet", SEASONAL_NAIVE: "caution"}


def render_forecast(panel: Panel, choice: ChosenForecaster, forecasts: pl.DataFrame, notes: Sequence[str]) -> str:
    """The report, as one page of HTML that needs nothing else."""
    scores = choice.scores().to_dicts()
    metric = "mase" if any(row["mase"] is not None for row in scores) else "wape"
    by_series = choice.errors.scores(series=choice.backtest.series)
    own = by_series.filter(pl.col("forecast") == choice.name).sort(metric, descending=True, nulls_last=True)
    largest = largest_series(panel, _LARGEST)
    worst = [number for number in own["series"][:_WORST] if number not in largest]
    has_several_leads = choice.backtest.leads.max(initial=0) > 1
    times_as_text = pl.selectors.temporal().cast(pl.String).str.replace(r"\.0+\b", "")
    return render_template(
        "forecast.html",
        target=panel.target,
        ahead=choice.model.roles_.ahead,
        interval=choice.model.interval,
        about_series=remarks.about_series(panel, choice),
        about_backtest=remarks.about_backtest(choice).removesuffix(":") + "." if scores else "",
        about_model=remarks.about_choice(choice),
        notes=notes,
        scores=scores,
        own=next((row for row in scores if row["forecast"] == choice.name), None),
        metric=metric,
        comparison=_comparison_chart(scores, choice.name, metric) if scores else None,
        by_lead=[_lead_chart(choice, name) for name in ("mase", "wape")] if has_several_leads else [],
        largest=[series_plot(panel, choice, forecasts, number) for number in largest],
        worst=[series_plot(panel, choice, forecasts, number) for number in worst],
        by_series=_series_table(panel, by_series, own["series"][:_LISTED], metric) if panel.by else [],
        first_rows=forecasts.head(_FIRST_ROWS).with_columns(times_as_text).to_dicts(),
    )


def largest_series(panel: Panel, count: int) -> list[int]:
    """The numbers of the series with the largest totals."""
    totals = np.bincount(panel.series, np.abs(np.nan_to_num(panel.y)), panel.keys.height)
    return np.argsort(-totals, kind="stable")[:count].tolist()


def series_plot(panel: Panel, choice: ChosenForecaster, forecasts: pl.DataFrame, number: int) -> Chart:
    """One series' recent history, its latest backtests, and its forecast with the interval."""
    backtest, end, ahead = choice.backtest, panel.ends[number], choice.model.roles_.ahead
    tested = np.flatnonzero(backtest.series == number)
    origins = _latest_origins(np.unique(backtest.origins[tested]), ahead)
    before = np.clip(2 * choice.design.season, max(_LEAST_HISTORY, ahead), _MOST_HISTORY)
    periods = np.arange(max(origins.min(initial=end) - before, panel.starts[number]), end)
    values = panel.values(np.full(len(periods), number), periods)
    is_open = ~panel.is_closed(periods)
    periods, values = periods[is_open], values[is_open]
    style: Literal["line", "dots"] = "line" if ahead > 1 else "dots"
    lines = [Series(_local_times(panel.calendar.times(periods)), values.tolist(), "history", tone="ink")]
    for origin in origins:
        rows = tested[backtest.origins[tested] == origin]
        times, predicted = choice.rows[panel.time].gather(rows), choice.errors.predictions[choice.name][rows]
        lines.append(Series(_local_times(times), predicted.tolist(), "backtest", style, "caution"))
    key = panel.keys.row(number) if panel.by else ()
    for name, value in zip(panel.by, key, strict=True):
        forecasts = forecasts.filter(forecasts[name] == value)
    predicted, low, high = (column.to_list() for column in forecasts.get_columns()[-3:])
    band = (low, high) if choice.model.interval else (None, None)
    lines.append(Series(_local_times(forecasts[panel.time]), predicted, "forecast", style, "accent", *band))
    return series_chart(_series_name(panel, number), [line for line in lines if line.x], y_title=panel.target)


def _latest_origins(origins: Positions, ahead: int) -> Positions:
    """The latest few origins whose forecasts do not overlap."""
    shown: list[int] = []
    for origin in origins[::-1]:
        if not shown or origin + ahead <= shown[-1]:
            shown.append(origin)
    return np.array(shown[: max(_SHOWN_BACKTESTS, _LEAST_HISTORY // ahead)], np.int64)


def _series_name(panel: Panel, number: int) -> str:
    return " · ".join(str(column[number]) for column in panel.keys) or panel.target


def _local_times(times: pl.Series) -> list[float]:
    """Times as the series' own clocks show them."""
    return (times.dt.replace_time_zone(None) if times.dtype == pl.Datetime else times).to_list()


def _comparison_chart(scores: list[dict[str, float]], chosen: str, metric: str) -> Chart:
    rows = [
        LabelledValue(
            name, value, "" if value is None else f"{value:.3f}", tone="accent" if name == chosen else "quiet"
        )
        for name, value in ((str(row["forecast"]), row[metric]) for row in reversed(scores))
    ]
    return row_chart(f"{metric.upper()} in the backtest", rows, bars=True)


def _lead_chart(choice: ChosenForecaster, metric: str) -> Chart:
    scores = choice.scores("lead").sort("lead").partition_by("forecast", as_dict=True)
    lines = [
        Series(
            rows["lead"].to_list(), rows[metric].to_list(), name, tone="accent" if name == choice.name else _TONES[name]
        )
        for (name,), rows in scores.items()
        if name == choice.name or name in _TONES
    ]
    return series_chart(f"{metric.upper()} by lead", lines, "periods ahead", percent="y" if metric == "wape" else "")


def _series_table(panel: Panel, by_series: pl.DataFrame, numbers: pl.Series, metric: str) -> list[dict[str, object]]:
    """For each of these series, its score under every forecast."""
    rows: dict[int, dict[str, object]] = {number: {"series": _series_name(panel, number)} for number in numbers}
    for row in by_series.filter(pl.col("series").is_in(numbers.implode())).iter_rows(named=True):
        rows[row["series"]][row["forecast"]] = row[metric]
    return list(rows.values())
