"""The `foldwise` command, and the list of its subcommands."""

from typing import Annotated

import typer

from foldwise import __version__
from foldwise.cli.commands import audit, finalize, fit, forecast, mlflow, monitor, onnx, predict, snapshots, sql
from foldwise.cli.flags import as_command

# In the order of --help. To add one, write a file in commands/.
COMMANDS = (
    fit.fit_command,
    finalize.finalize_command,
    forecast.forecast_command,
    predict.predict_command,
    predict.transform_command,
    predict.check_command,
    monitor.score_command,
    monitor.refit_command,
    monitor.diff_command,
    monitor.info_command,
    sql.sql_command,
    onnx.onnx_command,
    mlflow.mlflow_command,
    audit.audit_command,
    snapshots.snapshots_command,
)

# Plain help: Rich's would take longer to import than all the rest.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for function in COMMANDS:
    app.command(function.__name__.removesuffix("_command"))(as_command(function))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"foldwise {__version__}")
        raise typer.Exit


@app.callback()
def foldwise(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    """Leak-proof features and honest scores for tables. Start with: foldwise fit DATA --target COLUMN"""
