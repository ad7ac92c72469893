"""Writing a table: streamed, whole or not at all, and with no text that a spreadsheet would run."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import polars as pl

from foldwise.atomic import replacing
from foldwise.errors import FoldwiseError, listed
from foldwise.io.addresses import SourceName, is_database_url, without_password
from foldwise.io.excel import sheet_names
from foldwise.io.paths import compression_of, files_of, plain_suffix
from foldwise.io.scanning import scan_errors

_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_COMPRESSIONS: dict[str | None, Literal["uncompressed", "gzip", "zstd"]] = {
    None: "uncompressed",
    ".gz": "gzip",
    ".zst": "zstd",
}
# Text that a spreadsheet would run as a formula, unless it is only a signed number or a sign.
_FORMULA_START = r"^(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
_HARMLESS = r"^\s*([-+][\d.,]*\d([eE][-+]?\d+)?%?|[-+])$"
_EXCEL_ROWS = 1_048_575  # that a sheet holds below its header
_EXCEL_COLUMNS = 16_384
_EXCEL_CHARACTERS = 32_767  # in one cell
_EXCEL_DIGITS = 15  # of a number
_EXCEL_LARGEST_INTEGER = 10**_EXCEL_DIGITS
# Excel has no dates before 1900, and counts a 29 February in that year.
_EXCEL_FIRST_DAY = datetime(1900, 3, 1)


def check_output(inputs: SourceName | Iterable[SourceName | None], out: SourceName) -> None:
    """Refuses a name that cannot or must not be written, so that a command can say so before it starts work.

    `inputs` are all the sources that must survive. One that is None or no longer exists is passed over.
    """
    _check_name(out)
    target = Path(out).expanduser()
    if not target.exists():
        return
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    for source in filter(None, sources):
        files = []
        with suppress(FoldwiseError):
            files = files_of(source)
        if any(map(target.samefile, files)):
            raise FoldwiseError(f"{out} is also an input, and writing it would lose those rows. Name another output.")


def _check_name(path: SourceName) -> None:
    if is_database_url(path):
        raise FoldwiseError(f"Cannot write to {without_password(path)}: databases are only read. Name a file.")
    suffix, compression = plain_suffix(Path(path)), compression_of(Path(path))
    is_text = suffix in _TEXT_SUFFIXES and compression in _COMPRESSIONS
    if not is_text and (compression or suffix not in (".parquet", ".pq", ".xlsx")):
        raise FoldwiseError(
            f"Cannot tell how to write {path}. End its name with .csv, .tsv or .jsonl (each may add .gz or .zst), "
            ".parquet or .xlsx."
        )
    existing = Path(path).expanduser()
    if suffix == ".xlsx" and existing.is_file() and len(sheets := sheet_names(existing)) > 1:
        raise FoldwiseError(f"Writing {path} would lose its sheets {listed(sheets)}. Name another output.")


def write_table(table: pl.DataFrame | pl.LazyFrame, path: SourceName) -> None:
    """Writes the format that the name ends with. After any failure, an earlier file of that name is as it was."""
    _check_name(path)
    rows, suffix = table.lazy(), plain_suffix(Path(path))
    compression = _COMPRESSIONS[compression_of(Path(path))]
    _check_types(rows.collect_schema(), suffix)
    with replacing(path) as draft, _plain_errors(), scan_errors():
        if suffix == ".xlsx":
            _write_sheets({"Sheet1": _for_sheet(rows)}, draft)
        elif suffix in (".csv", ".tsv"):
            separator = "," if suffix == ".csv" else "\t"
            _without_formulas(rows).sink_csv(draft, separator=separator, compression=compression, check_extension=False)
        elif suffix in _TEXT_SUFFIXES:
            rows.sink_ndjson(draft, compression=compression, check_extension=False)
        else:
            rows.sink_parquet(draft)


def write_workbook(sheets: Mapping[str, pl.DataFrame], path: SourceName) -> None:
    """Writes small tables as the named sheets of a workbook, for people to read. It replaces an earlier one whole."""
    with replacing(path) as draft:
        _write_sheets({name: _for_sheet(frame.lazy()) for name, frame in sheets.items()}, draft, for_reading=True)


def _check_types(schema: pl.Schema, suffix: str) -> None:
    for name, dtype in schema.items():
        fits_a_cell = not dtype.is_nested() or suffix in (".jsonl", ".ndjson")
        if suffix not in (".parquet", ".pq") and (dtype == pl.Binary or not fits_a_cell):
            raise FoldwiseError(f"Column {name!r} holds {dtype}, which {suffix} cannot. Write .parquet.")


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Tells a full disk from a damaged input file, both of which Polars reports as a fault in Parquet."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        message = str(error).partition("\n")[0]
        _, is_from_disk, cause = message.partition("underlying IO error: ")
        if is_from_disk:
            raise OSError(cause) from error
        if message.startswith("parquet:"):
            raise FoldwiseError(f"An input file is damaged ({message}).") from error
        raise


def _without_formulas(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Puts an apostrophe before any text, headers included, that a spreadsheet would take for a formula."""
    names = rows.collect_schema().names()
    headers = pl.select(_as_inert_text(pl.lit(pl.Series(names, dtype=pl.String)))).to_series()
    texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    rows = rows.with_columns(_as_inert_text(texts.cast(pl.String)).name.keep())
    rows = rows.with_columns(pl.selectors.duration().dt.total_microseconds() / 1e6)
    return rows.rename(dict(zip(names, headers, strict=True)))


def _as_inert_text(text: pl.Expr) -> pl.Expr:
    dangerous = text.str.contains(_FORMULA_START) & ~text.str.contains(_HARMLESS)
    return pl.when(dangerous).then("'" + text).otherwise(text)


def _for_sheet(rows: pl.LazyFrame) -> pl.DataFrame:
    """The rows as a sheet can hold them. Raises if there are too many."""
    schema = rows.collect_schema()
    if len(schema) > _EXCEL_COLUMNS:
        raise FoldwiseError(f"A sheet holds {_EXCEL_COLUMNS:,} columns, not {len(schema):,}. Write .parquet or .csv.")
    frame = rows.head(_EXCEL_ROWS + 1).collect(engine="streaming")
    if frame.height > _EXCEL_ROWS:
        raise FoldwiseError(f"A sheet holds {_EXCEL_ROWS:,} rows, and there are more. Write .parquet or .csv.")
    return pl.DataFrame([_for_excel(column) for column in frame])


def _write_sheets(sheets: Mapping[str, pl.DataFrame], draft: Path, for_reading: bool = False) -> None:
    import xlsxwriter

    settings = {
        "constant_memory": not for_reading,  # which would leave no cells to fit the widths to
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    try:
        with xlsxwriter.Workbook(draft, settings) as workbook:
            for name, frame in sheets.items():
                sheet = workbook.add_worksheet(name)
                _fill(sheet, [frame.columns], 0)
                _fill(sheet, frame.iter_rows(), 1)
                if for_reading:
                    sheet.set_row(0, None, workbook.add_format({"bold": True}))
                    sheet.freeze_panes(1, 0)
                    sheet.autofit()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _fill(sheet: Any, rows: Iterable[Iterable[Any]], first: int) -> None:
    for number, row in enumerate(rows, first):
        for position, cell in enumerate(row):
            # The general `write` would make "{=...}" a formula, whatever the workbook's settings.
            (sheet.write_string if isinstance(cell, str) else sheet.write)(number, position, cell)


def _for_excel(column: pl.Series) -> pl.Series:
    """The column as it is, or as text where a sheet's own numbers and dates would lose part of it."""
    if column.dtype == pl.String and (column.str.len_chars() > _EXCEL_CHARACTERS).any():
        raise FoldwiseError(f"Column {column.name!r} has text longer than a cell holds. Write .parquet or .csv.")
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _EXCEL_LARGEST_INTEGER).any():
        return column.cast(pl.String)  # a sheet would round a long id to 15 digits
    if column.dtype.is_decimal():
        digits = column.cast(pl.String).str.replace(r"(\.\d*?)0+$", "$1").str.replace_all(r"^[-0.]+|\.", "")
        return column.cast(pl.String) if (digits.str.len_chars() > _EXCEL_DIGITS).any() else column
    if getattr(column.dtype, "time_zone", None):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z")
    if column.dtype in (pl.Date, pl.Datetime) and (column.cast(pl.Datetime("us")) < _EXCEL_FIRST_DAY).any():
        return column.dt.to_string("iso")
    return column.fill_nan(None) if column.dtype.is_float() else column
