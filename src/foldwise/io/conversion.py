"""Turning one file's columns into given kinds, batch after batch, by one reading of its numbers and dates."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import polars as pl

from foldwise.engines.threads import over_rows
from foldwise.errors import FoldwiseError
from foldwise.io.date_parser import DateParser
from foldwise.io.file_text import FileText
from foldwise.io.number_parser import NumberParser
from foldwise.io.options import ExpectedSchema, Kind, ReadOptions

_Converted = TypeVar("_Converted")
_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}


class Converter:
    """Parses a file's columns of text as numbers, booleans and times.

    A column's decimal mark and date format come from the options, else its own values, else the file's other
    columns, else the training file. Once chosen they hold for the whole file, and `file.spelling` records them.
    """

    def __init__(
        self,
        first_batch: pl.DataFrame,
        separator: str | None,
        options: ReadOptions,
        like: ExpectedSchema | None,
        number_cells: Mapping[str, Collection[str]],
    ) -> None:
        self.file = FileText(first_batch, separator, options, like, number_cells)
        self.numbers = NumberParser(self.file)
        self.dates = DateParser(self.file)

    def convert_all(self, columns: list[pl.Series], kinds: Mapping[str, Kind]) -> list[pl.Series]:
        """The next batch's columns, each converted to its kind."""
        converted = each_column(lambda column: self._convert(column, kinds.get(column.name, "unchanged")), columns)
        self.file.rows_before += len(columns[0]) if columns else 0
        return converted

    def _convert(self, column: pl.Series, kind: Kind) -> pl.Series:
        if kind == "number":
            return self._to_numbers(column)
        if kind == "boolean":
            return column if column.dtype == pl.Boolean else self.booleans(_text(column))
        if kind == "time":
            if column.dtype in (pl.Date, pl.Datetime):
                return column.cast(pl.Datetime("us", getattr(column.dtype, "time_zone", None)))
            return self.dates.parse(_text(column))
        return self.file.without_markers(_text(column)) if kind == "text" else column

    def _to_numbers(self, column: pl.Series) -> pl.Series:
        if column.dtype in (pl.Duration, pl.Time):
            return column  # the engine reads these as seconds
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            floats = column.cast(pl.Float64)
            self.numbers.check_scale(floats, floats, None)
        else:
            _, floats = self.numbers.parse(_text(column))
        return self.file.without_markers(floats)

    def booleans(self, text: pl.Series) -> pl.Series:
        """The text parsed as booleans."""
        text = self.file.present(text)
        truth = text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
        if truth.null_count() > text.null_count():
            self.file.refuse(text, truth.is_null() & text.is_not_null(), "true or false")
        return truth


def each_column(function: Callable[[pl.Series], _Converted], columns: list[pl.Series]) -> list[_Converted]:
    """The function's result for each column. Long columns go to threads, as Polars works without Python's lock."""
    return over_rows(function, columns, len(columns[0]) if columns else 0)


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        raise FoldwiseError(f"Column {column.name!r} holds {column.dtype} values, unlike in the training data.")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)
