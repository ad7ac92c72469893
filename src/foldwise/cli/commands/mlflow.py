"""`foldwise mlflow`."""

from typing import Annotated

from typer import Option

from foldwise.cli.flags import ModelFile, importing
from foldwise.cli.terminal import show
from foldwise.workflow.options import LoadOptions


def mlflow_command(
    model: ModelFile,
    *,
    out: Annotated[str, Option(help="The folder to write.", metavar="FOLDER")] = "mlflow-model",
    options: LoadOptions,
) -> None:
    """Write a model as an MLflow model that holds no pickle."""
    with importing():
        from foldwise.mlflow import save_model
        from foldwise.workflow.predicting import SavedModel

    save_model(SavedModel.load(model, options).model, out)
    show(f"Wrote {out}.")
