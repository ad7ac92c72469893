"""The commands that apply a saved model to new rows: `predict`, `transform` and `check`."""

from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from foldwise.cli import FINDINGS
from foldwise.cli.flags import AsJson, DataFile, KeptColumns, ModelFile, OutFile, importing
from foldwise.cli.terminal import show, show_json
from foldwise.errors import for_commands
from foldwise.workflow.options import PredictOptions


def predict_command(
    model: ModelFile,
    data: DataFile,
    *,
    out: OutFile = "predictions.csv",
    reasons: Annotated[int, Option(help="Add each row's largest contributions.", metavar="N", min=0)] = 0,
    adverse: Annotated[bool, Option("--adverse", help="Only reasons that raise the prediction.")] = False,
    higher_is_better: Annotated[bool, Option("--higher-is-better", help="With --adverse: that lower it.")] = False,
    keep: KeptColumns = None,
    options: PredictOptions,
) -> None:
    """Write a prediction for each row of a table."""
    with importing():
        from foldwise.workflow.predicting_compiled import predict_compiled

    if reasons or adverse or higher_is_better or not predict_compiled(model, data, out, keep, options):
        with importing():
            from foldwise.workflow import predicting

        predicting.predict(model, data, out, reasons, keep, options, adverse=adverse, higher_is_better=higher_is_better)
    show(f"Wrote {out}.")


def transform_command(
    model: ModelFile,
    data: DataFile,
    *,
    out: OutFile = "features.parquet",
    keep: KeptColumns = None,
    options: PredictOptions,
) -> None:
    """Write the features of each row of a table."""
    with importing():
        from foldwise.workflow import predicting

    predicting.transform(model, data, out, keep, options)
    show(f"Wrote {out}.")


def check_command(model: ModelFile, data: DataFile, *, json: AsJson = False, options: PredictOptions) -> None:
    """Compare new rows with the training rows.

    Exits with 1 if a column, a computed feature or the prediction has shifted.
    """
    with importing():
        from foldwise.workflow import predicting

    drift = predicting.check_file(model, data, options)
    drift = replace(drift, summary=for_commands(drift.summary))
    if json:
        show_json({"summary": drift.summary, "shifts": drift.frame.to_dicts()})
    else:
        show(repr(drift))
    if drift.shifted:
        raise Exit(FINDINGS)
