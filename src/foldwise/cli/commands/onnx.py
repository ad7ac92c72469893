"""`foldwise onnx`."""

from typing import Annotated

from typer import Option

from foldwise.cli.flags import ModelFile, importing
from foldwise.cli.terminal import show
from foldwise.workflow.options import LoadOptions


def onnx_command(
    model: ModelFile,
    *,
    out: Annotated[str, Option(help="The file to write.", metavar="FILE")] = "model.onnx",
    features: Annotated[bool, Option("--features", help="Compute the features, not the prediction.")] = False,
    options: LoadOptions,
) -> None:
    """Write a model as an ONNX graph, from raw columns to prediction."""
    with importing():
        from foldwise.workflow.predicting import write_onnx

    write_onnx(model, out, features, options)
    show(f"Wrote {out}.")
