"""`foldwise forecast`."""

from typing import Annotated

from typer import Option

from foldwise.cli.flags import DataFile, importing
from foldwise.cli.terminal import Terminal, show
from foldwise.workflow.forecast_options import ForecastOptions


def forecast_command(
    data: DataFile,
    *,
    out: Annotated[str, Option(help="The folder to write.", metavar="FOLDER")] = "run",
    options: ForecastOptions,
) -> None:
    """Forecast series several periods ahead, after a backtest.

    Writes forecast.csv, backtest.csv, scores_by_series.csv, model.fw and report.html.
    """
    with importing():
        from foldwise.workflow.forecasting import forecast_series

    result = forecast_series(options, Terminal())
    show(*result.findings(), "")
    show(f"Wrote {', '.join(result.files)} in {out}. From newer history: foldwise predict {out} HISTORY")
