"""`Forecast`: what `fw.forecast` returns, and the folder that it writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from foldwise.atomic import publishing
from foldwise.errors import FoldwiseError, for_commands, option
from foldwise.evaluate.result import as_text
from foldwise.forecasting import remarks
from foldwise.forecasting.forecaster import Forecaster
from foldwise.forecasting.panel import Panel
from foldwise.forecasting.selection import ChosenForecaster
from foldwise.io import Spelling, check_output, write_table
from foldwise.models.outputs import beside
from foldwise.program.operations import Type
from foldwise.program.times import Duration
from foldwise.store.archive import MODEL
from foldwise.workflow.model_file import save_with_spelling
from foldwise.workflow.options import File
from foldwise.workflow.run_folder import REPORT, SUMMARY

if TYPE_CHECKING:
    from foldwise.plots.chart import Chart

_FORECAST = "forecast.csv"
_TABLES = (_FORECAST, "backtest.csv", "scores_by_series.csv")


class Forecast:
    """Forecasts with their model and their backtest. In a notebook it shows its report.

    Attributes:
        model: The recommended `Forecaster`, fitted on all of the history.
        name: What that model is: "trees", or a simple forecast such as "seasonal naive".
        files: The names of the files that `save` last wrote.

    Examples:
        >>> rows = {"week": list(range(40)), "units": [1, 5, 9, 5] * 10}
        >>> result = fw.forecast(rows, "units", time="week", ahead=3)
        >>> result.name, result.to_frame()["prediction"].to_list()
        ('seasonal naive', [1.0, 5.0, 9.0])
    """

    def __init__(
        self, panel: Panel, choice: ChosenForecaster, objective: str, spelling: Spelling, inputs: Sequence[File]
    ) -> None:
        self.model = choice.model
        self.name = choice.name
        self.files: list[str] = []
        self._panel, self._choice, self._spelling, self._inputs = panel, choice, spelling, inputs
        self._frame = choice.model.forecast_panel(panel)
        self._notes = remarks.notes(panel, choice, objective, self._frame)

    def to_frame(self) -> pl.DataFrame:
        """The keys, the time, `prediction`, `lower` and `upper`, as forecast.csv holds them."""
        return self._frame

    def scores(self, by: str | None = None) -> pl.DataFrame:
        """The backtest's `mase`, `rmsse`, `wape` and `bias` of each forecast: overall, by "lead" or by "series"."""
        if by not in (None, "lead", "series"):
            raise FoldwiseError(f"Scores are given overall, by 'lead' or by 'series', not by {by!r}.")
        return self._choice.scores(by)

    def backtest(self) -> pl.DataFrame:
        """Each row of the backtest, with its `origin` and `lead`, what happened, and a column for each forecast."""
        panel, rows = self._panel, self._choice.rows
        names = [*panel.by, panel.time, panel.added_names["origin"], panel.added_names["lead"], panel.target]
        predictions = [pl.Series(name, x) for name, x in self._choice.errors.predictions.items()]
        return beside([rows[name] for name in names], predictions)

    def plot(self, series: int = 6) -> "Chart":
        """The history, backtests and forecast of the largest series."""
        from foldwise.plots.chart import chart_grid
        from foldwise.report.forecast import largest_series, series_plot

        chosen = largest_series(self._panel, series)
        charts = [series_plot(self._panel, self._choice, self._frame, number) for number in chosen]
        return charts[0] if len(charts) == 1 else chart_grid(f"Forecasts of {self._panel.target}", charts)

    def report(self) -> str:
        """The report, as one page of HTML that needs nothing else."""
        return self._report(self._notes)

    def save(self, folder: File) -> Self:
        """Writes forecast.csv, backtest.csv, scores_by_series.csv, model.fw and report.html."""
        check_forecast_folder(folder, self._inputs)
        with publishing(folder) as drafts:
            for name, table in zip(_TABLES, (self._frame, self.backtest(), self.scores("series")), strict=True):
                write_forecast_table(table, self.model, drafts / name)
            save_with_spelling(self.model, drafts / MODEL, self._spelling)
            (drafts / REPORT).write_text(self._report(for_commands(self._notes)), "utf-8")
        self.files = [*_TABLES, MODEL, REPORT]
        return self

    def findings(self) -> list[str]:
        """The lines that `foldwise forecast` prints: the series, the backtest's scores, the model and any cautions."""
        panel, choice = self._panel, self._choice
        scores = [remarks.about_backtest(choice), as_text(self.scores()), ""] if choice.rows.height else []
        return [remarks.about_series(panel, choice), "", *scores, *remarks.about_choice(choice), *self._notes]

    def _report(self, notes: list[str]) -> str:
        from foldwise.report.forecast import render_forecast

        return render_forecast(self._panel, self._choice, self._frame, notes)

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    def _repr_html_(self) -> str:
        from foldwise.report.templating import in_frame

        return in_frame(self.report())


def write_forecast_table(table: pl.DataFrame, model: Forecaster, path: File) -> None:
    """Writes a table in which periods of a day or longer go by their dates, without a midnight."""
    every = model.roles_.every
    if isinstance(every, str) and not Duration.of(every, Type.TIME).elapsed:
        times = [column for column in table if column.dtype == pl.Datetime("us")]
        table = table.with_columns(x.dt.date() for x in times if (x == x.dt.truncate("1d")).all())
    write_table(table, path)


def check_forecast_folder(folder: File, inputs: Sequence[File]) -> None:
    """Refuses a folder that cannot be written, or in which a forecast would replace more than an earlier forecast."""
    path = Path(folder).expanduser()
    with publishing(folder):
        pass
    if (path / SUMMARY).exists() or ((path / MODEL).exists() and not (path / _FORECAST).exists()):
        raise FoldwiseError(f"{folder} holds a model that is not a forecast's. Pass another " + option("out") + ".")
    for name in _TABLES:
        check_output(inputs, path / name)
