"""One sheet of a workbook as a frame: typed where the cells are, text where they are mixed."""

import logging
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from foldwise.errors import FoldwiseError, did_you_mean, listed, option
from foldwise.io.header import HEAD_ROWS, find_header
from foldwise.io.options import ReadOptions

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_LARGEST_EXACT_INTEGER = 2**53
_DATE_CELL = r"^\d{4}-\d\d-\d\d \d\d:"  # how the library writes one as text
# A number in a column is taken for a date if this share of the cells are dates, and it is this near to them.
_LEAST_DATE_SHARE = 0.25
_NEAR = timedelta(days=366)


def read_sheet(
    path: Path, options: ReadOptions, expected: Collection[str], notes: list[str]
) -> tuple[pl.DataFrame, dict[str, set[str]]]:
    """The sheet's table, and for each column of mixed cells the text that stands for its number cells."""
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of every empty column
    number_cells = {}
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet, text = _chosen_sheet(workbook, options.sheet)
        head = text.head(HEAD_ROWS + options.rows_above_data).rows()
        skipped, names = find_header(head, options, expected, notes)
        typed = _cells(workbook, sheet, skipped)
        text = text.slice(skipped)
        if any(column.dtype == pl.String and _numbers(column).count() for column in typed):
            numbers, dates = _cells(workbook, sheet, skipped, "float"), _cells(workbook, sheet, skipped, "datetime")
            text = pl.DataFrame(list(map(_in_full_precision, map(_with_serials_as_dates, text, dates), numbers)))
            # Asked for booleans, the library converts number cells and gives null for text cells.
            for name, cells, truths in zip(names, text, _cells(workbook, sheet, skipped, "boolean"), strict=True):
                if cells.count() > truths.count():
                    number_cells[name] = set(cells.filter(truths.is_not_null() & _numbers(cells).is_not_null()))
    except fastexcel.FastExcelError as error:
        raise FoldwiseError(f"It is not a readable workbook ({str(error).splitlines()[0]}).") from None
    columns = [_column(*cells).alias(name) for name, *cells in zip(names, typed, text, strict=True)]
    return pl.DataFrame(columns), number_cells


def sheet_names(path: Path) -> list[str]:
    """The sheets of a workbook, hidden ones too. A file that is no workbook has none."""
    import fastexcel

    try:
        return fastexcel.read_excel(path.read_bytes()).sheet_names
    except fastexcel.FastExcelError:
        return []


def _chosen_sheet(workbook: "ExcelReader", wanted: str | None) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the visible one that holds more than a column of notes."""
    names = workbook.sheet_names
    if wanted is not None and wanted not in names:
        raise FoldwiseError(f"It has no sheet named {wanted!r}.{did_you_mean(str(wanted), names)}")
    if wanted is not None or len(names) == 1:
        return wanted or names[0], _cells(workbook, wanted or names[0], dtypes="string")
    visible = [name for name in names if workbook.load_sheet(name, n_rows=0).visible == "visible"] or names
    sheets = {name: _cells(workbook, name, dtypes="string") for name in visible}
    with_rows = [name for name, cells in sheets.items() if cells.height > 1]
    tables = [name for name in with_rows if sheets[name].width > 1] or with_rows or visible[:1]
    if len(tables) > 1:
        raise FoldwiseError(
            f"It has a table on more than one sheet. Name one of {listed(tables)} with " + option("sheet") + "."
        )
    return tables[0], sheets[tables[0]]


def _cells(
    workbook: "ExcelReader",
    sheet: str,
    skipped: int = 0,
    dtypes: Literal["string", "float", "datetime", "boolean"] | None = None,
) -> pl.DataFrame:
    cells = workbook.load_sheet(sheet, header_row=None, skip_rows=skipped, schema_sample_rows=None, dtypes=dtypes)
    return cells.to_polars()


def _numbers(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def _with_serials_as_dates(text: pl.Series, as_dates: pl.Series) -> pl.Series:
    """The text with dates for numbers such as 45322, which a cell among dates shows once it has lost its format."""
    dated = as_dates.filter(text.str.contains(_DATE_CELL)).drop_nulls().sort()
    if dated.is_empty() or len(dated) < _LEAST_DATE_SHARE * text.count():
        return text
    is_serial = _numbers(text).is_not_null() & as_dates.is_between(dated[0] - _NEAR, dated[-1] + _NEAR)
    return as_dates.dt.to_string("%F %T").zip_with(is_serial.fill_null(False), text).alias(text.name)


def _in_full_precision(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The text with every digit of its numbers, which the library rounds to nine decimals in a mixed column."""
    return numbers.cast(pl.String).zip_with((_numbers(text) != numbers).fill_null(False), text).alias(text.name)


def _column(typed: pl.Series, text: pl.Series) -> pl.Series:
    """A column in its cells' own type, with whole numbers as integers, or as text if they have several types."""
    if typed.dtype in (pl.String, pl.Null):
        return text
    if typed.dtype.is_float() and ((typed == typed.round()) & (typed.abs() < _LARGEST_EXACT_INTEGER)).all():
        return typed.cast(pl.Int64)
    return typed.cast(pl.Datetime("us")) if typed.dtype == pl.Datetime else typed
