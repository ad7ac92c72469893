"""Reading the table that a job was given, and its test table, from files or from frames."""

from dataclasses import dataclass, replace

import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.io import ReadOptions, Spelling, files_of, is_database_url, read_like, read_source
from foldwise.io.paths import format_of
from foldwise.recipe.cleaned import cleaned
from foldwise.workflow.arguments import columns_for, is_file
from foldwise.workflow.options import Data


@dataclass(frozen=True, eq=False)
class InputTable:
    """A table as it was read. `notes` says which columns or rows the reader left out or retyped."""

    frame: pl.DataFrame
    spelling: Spelling
    notes: list[str]


def read_input(data: Data, options: ReadOptions, target: str | None = None) -> InputTable:
    """The whole table. A frame keeps its types."""
    if is_file(data):
        table = read_source(data, options)
        table.log_left_out()
        return InputTable(table.frame, table.spelling, table.notes)
    frame = to_polars(data, target)
    verbatim = columns_for("text", options.text, frame.columns)
    return InputTable(frame, Spelling(markers=list(options.missing), verbatim=verbatim), [])


def read_test(data: Data, like: pl.DataFrame, spelling: Spelling, options: ReadOptions, target: str) -> pl.DataFrame:
    """A table of test rows, read as the training table was."""
    return read_like(data, like, spelling, for_test(data, options)) if is_file(data) else to_polars(data, target)


def for_test(data: Data, options: ReadOptions) -> ReadOptions:
    """The training table's options for its test rows, which may be a plain file where that table is in a database."""
    return options if is_database(data) else replace(options, from_=None)


def is_database(data: Data) -> bool:
    """Whether it names a server, or a DuckDB or SQLite file."""
    return is_database_url(data) or (is_file(data) and format_of(files_of(data)[0]) in ("duckdb", "sqlite"))


def cleaned_table(frame: pl.DataFrame, spelling: Spelling) -> pl.DataFrame:
    """The frame as `Clean` leaves it, for what reads a table outside any model."""

    names = [name for name in frame.columns if name not in spelling.verbatim]
    return cleaned(frame, spelling.markers, names) if names else frame
