"""`foldwise sql`."""

from typing import Annotated

from typer import Option

from foldwise.cli.flags import ModelFile, importing
from foldwise.cli.terminal import show
from foldwise.workflow.options import LoadOptions


def sql_command(
    model: ModelFile,
    *,
    dialect: Annotated[
        str, Option(help="duckdb, postgres, sqlite, spark, databricks, bigquery or snowflake.", metavar="NAME")
    ] = "duckdb",
    source: Annotated[str, Option("--from", help="The table that holds the rows.", metavar="TABLE")] = "input",
    features: Annotated[bool, Option("--features", help="Select the features, not the prediction.")] = False,
    options: LoadOptions,
) -> None:
    """Print a model, or its features, as one SELECT."""
    with importing():
        from foldwise.workflow.predicting import saved_to_sql

    show(saved_to_sql(model, source, dialect, features, options))
