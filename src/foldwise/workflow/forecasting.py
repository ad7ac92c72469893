"""`forecast`, stage by stage: read the series, backtest, fit, forecast, publish."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from foldwise.errors import FoldwiseError, listed, option
from foldwise.forecasting.forecaster import Forecaster, SeriesRoles
from foldwise.forecasting.panel import Panel
from foldwise.forecasting.selection import choose_forecaster
from foldwise.io import Spelling, check_output
from foldwise.models.intervals import check_level
from foldwise.program.limits import check_whole
from foldwise.program.polars_columns import without
from foldwise.steps.history.pairing import listed_values
from foldwise.workflow.arguments import column_for, columns_for, is_file, span
from foldwise.workflow.forecast_options import ForecastOptions
from foldwise.workflow.forecast_run import Forecast, check_forecast_folder, write_forecast_table
from foldwise.workflow.options import File, FileOptions, keywords_of
from foldwise.workflow.progress import Progress
from foldwise.workflow.reading import cleaned_table, read_input

_MOST_AHEAD = 10_000
_MOST_BACKTESTS = 1_000
_LONGEST_SEASON = 100_000


@keywords_of(ForecastOptions)
def forecast(options: ForecastOptions) -> Forecast:
    """Forecasts each series `ahead` periods from its end, with intervals and a backtest, as `foldwise forecast` does.

    `data` is a frame or a path, with a row for each series and period. Each flag of the command is a keyword. Columns
    that are not named in `known` are read only up to the origin of a forecast. Nothing is printed, and nothing is
    written unless `out` names a folder.

    Examples:
        >>> result = fw.forecast("examples/sales.csv", "units", time="week", by=["store", "item"], ahead=8)
        >>> result.to_frame().columns
        ['store', 'item', 'week', 'prediction', 'lower', 'upper']
    """
    return forecast_series(options, Progress())


def forecast_series(options: ForecastOptions, progress: Progress) -> Forecast:
    """Runs the stages of a forecast, and tells `progress` of the slow one."""
    seasons = _checked_seasons(options)
    _check_options(options)
    inputs = [source for source in (options.data, options.future) if is_file(source)]
    if options.out is not None:
        check_forecast_folder(options.out, inputs)
    panel, roles, spelling = _read_panel(options)
    roles.future_rows(panel)  # so that a missing price is reported before the slow work
    with progress.working("Backtesting and fitting"):
        choice = choose_forecaster(
            panel,
            roles,
            seasons=seasons,
            objective=options.objective,
            origins=options.backtests,
            interval=options.interval,
            seed=options.seed,
        )
    result = Forecast(panel, choice, options.objective, spelling, inputs)
    return result if options.out is None else result.save(options.out)


def forecast_again(model: Forecaster, spelling: Spelling, data: File, out: File, options: FileOptions) -> None:
    """Writes a saved forecaster's forecast from a file of newer history."""
    check_output(data, out)
    history = _cleaned(read_input(data, options.for_reader()).frame, spelling, model.roles_.by)
    write_forecast_table(model.forecast(history), model, out)


def _cleaned(frame: pl.DataFrame, spelling: Spelling, by: Sequence[str]) -> pl.DataFrame:
    """The frame with its missing markers and spellings tidied. Keys stay as written, so that forecasts join to them."""
    return cleaned_table(frame, replace(spelling, verbatim=[*spelling.verbatim, *by]))


def _read_panel(options: ForecastOptions) -> tuple[Panel, SeriesRoles, Spelling]:
    table = read_input(options.data, options.for_reader())
    by, spelling = columns_for("by", options.by, table.frame.columns), table.spelling
    frame = _cleaned(table.frame, spelling, by)
    target, time = (column_for(name, getattr(options, name), frame.columns) for name in ("target", "time"))
    known, dropped = (columns_for(name, getattr(options, name), frame.columns) for name in ("known", "drop"))
    for name, given, taken in (("known", known, [target, time, *by]), ("drop", dropped, [target, time, *by, *known])):
        if clashing := [column for column in given if column in taken]:
            raise FoldwiseError(option(name) + f": {listed(clashing)} already has another role.")
    if timed := [name for name in known if frame[name].dtype.is_temporal() or frame[name].dtype.is_nested()]:
        raise FoldwiseError(option("known") + f" takes numbers, flags and categories, which {listed(timed)} is not.")
    every = span(options.every)
    roles = SeriesRoles(
        target, time, tuple(by), options.ahead, every, options.aggregate, tuple(known), where=options.where
    )
    future = None
    if options.future is not None:
        future = _cleaned(read_input(options.future, options.for_related_tables()).frame, spelling, by)
    frame, future = roles.select_rows(frame, future)
    return roles.panel(without(frame, set(dropped)), future), roles, spelling


def _check_options(options: ForecastOptions) -> None:
    check_whole("ahead", options.ahead, 1, _MOST_AHEAD)
    check_whole("seed", options.seed, 0, 2**32 - 1)
    if options.backtests is not None:
        check_whole("backtests", options.backtests, 1, _MOST_BACKTESTS)
    check_level(options.interval)
    if options.future is not None and not options.known:
        raise FoldwiseError(
            option("future") + " gives columns that are known in advance. Name them in " + option("known") + "."
        )
    if options.aggregate and options.known:
        raise FoldwiseError(
            option("known") + " cannot go with " + option("aggregate") + ": a period without rows would have no value, "
            "which gives its target away. Make a table with a row for each period first."
        )


def _checked_seasons(options: ForecastOptions) -> tuple[int, ...] | None:
    """The seasons that were given, shortest first, or None if they are to be told from the data."""
    given = listed_values(options.season)
    for season in given:
        check_whole("season", season, 1, _LONGEST_SEASON)
    return tuple(sorted({int(season) for season in given} - {1})) if given else None
