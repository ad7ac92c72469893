"""`foldwise fit`."""

from typing import Annotated

from typer import Option

from foldwise.cli.flags import DataFile, importing
from foldwise.cli.terminal import Terminal, show
from foldwise.workflow.options import FitOptions


def fit_command(
    data: DataFile,
    *,
    out: Annotated[str, Option(help="The folder to write.", metavar="FOLDER")] = "run",
    options: FitOptions,
) -> None:
    """Audit a table, compare models, and save the one to use.

    Test rows are locked away first. Writes model.fw, recipe.py, summary.json and report.html.
    """
    with importing():
        from foldwise.workflow.fitting import fit_run

    run = fit_run(options, Terminal())
    show("", *run.findings(), "")
    show(f"Wrote {', '.join(run.files)} in {out}. When you have settled on a model: foldwise finalize {out}")
