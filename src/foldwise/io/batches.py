"""Any one file or database table as batches of rows, with its values as it holds them."""

import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.io.addresses import SourceName, is_database_url, without_password
from foldwise.io.databases import FROM, DatabaseTable
from foldwise.io.delimited import DelimitedFile, batch_rows
from foldwise.io.excel import read_sheet
from foldwise.io.footer import without_footer
from foldwise.io.names import renames
from foldwise.io.options import ReadOptions
from foldwise.io.paths import files_of, format_of, open_text, partition_of, split_table_name

_JSON_BATCH_BYTES = 16 * 2**20
_DAMAGE = (pl.exceptions.PolarsError, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Part:
    """One file of a source, or its database table. `partition` holds the values of its `key=value` folders."""

    location: Path | DatabaseTable
    format: str
    partition: dict[str, str | None] = field(default_factory=dict)

    def __str__(self) -> str:
        return str(self.location)

    @property
    def is_typed(self) -> bool:
        """Whether its columns have declared types, so that text in it is meant as text."""
        return self.format in ("parquet", "duckdb", "postgres")


@dataclass(frozen=True)
class RawFile:
    """A part's rows before any text is parsed.

    Attributes:
        header: Its columns with no rows, if their names and types are known without reading any.
        number_cells: By column, the text that stands for cells which were stored as numbers. It is never parsed.
        is_grid: Whether it is a text table or a sheet, where not every row need be data.
    """

    batches: Iterator[pl.DataFrame]
    header: pl.DataFrame | None
    separator: str | None
    number_cells: dict[str, set[str]]
    is_grid: bool
    partition_keys: Collection[str]


def parts_of(source: SourceName, options: ReadOptions) -> list[Part]:
    """What a source names, in the order in which it is read."""
    address, table = split_table_name(source)
    selection = table or options.from_
    if is_database_url(address):
        if not re.match(r"postgres(ql)?(\+\w+)?://", address):
            raise FoldwiseError(
                f"Cannot read {without_password(address)}: of URLs, only postgresql:// is read. Give a file's path."
            )
        return [Part(DatabaseTable("postgres", address, selection), "postgres")]
    parts = []
    for path in files_of(address):
        with blaming(path):
            format = format_of(path)
        location = DatabaseTable(format, str(path), selection) if format in ("duckdb", "sqlite") else path
        if selection is not None and location is path:
            raise FoldwiseError(f"{path} is not a database, so it has no table to name. Leave out " + FROM + ".")
        parts.append(Part(location, format, partition_of(path, address)))
    return parts


@contextmanager
def blaming(source: SourceName | Part) -> Iterator[None]:
    """Names the source in each error from reading it."""
    name = without_password(str(source))
    try:
        yield
    except FoldwiseError as error:
        raise FoldwiseError(f"{name}: " + error.message) from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise FoldwiseError(f"{name}: It cannot be read ({cause}).") from error


def open_raw(
    part: Part,
    options: ReadOptions,
    expected: Collection[str],
    notes: list[str],
    only: Collection[str] | None = None,
    label_columns: Collection[str] | None = None,
) -> RawFile:
    """Opens a part as at least one batch, with its columns renamed to the `expected` spelling.

    Columns that are not in `only` may be left out.

    Rows that are not data are told in `notes`. For `label_columns`, see `without_footer`.
    """
    location, header, separator = part.location, None, None
    number_cells: dict[str, set[str]] = {}
    if isinstance(location, DatabaseTable):
        batches = location.batches(number_cells)
    elif part.format == "parquet":
        batches = _parquet_batches(location, expected, None if part.partition else only)
    elif part.format == "json":
        batches = _json_batches(location, options.encoding, number_cells)
    elif part.format == "excel":
        sheet, number_cells = read_sheet(location, options, expected, notes)
        batches = iter([sheet])
    else:
        file = DelimitedFile.inspect(location, options, expected, notes)
        batches, header, separator = file.batches(), file.header, file.separator

    def named(batch: pl.DataFrame) -> pl.DataFrame:
        keys = {key: pl.lit(value, pl.String) for key, value in part.partition.items() if key not in batch.columns}
        batch = batch.with_columns(**keys) if keys else batch
        new_names = renames(batch.columns, expected)
        number_cells.update({new: number_cells[old] for old, new in new_names.items() if old in number_cells})
        return batch.rename(new_names)

    batches = map(named, batches)
    if is_grid := part.format in ("excel", "delimited"):
        batches = without_footer(batches, label_columns, notes)
    header = None if header is None else named(header)
    return RawFile(batches, header, separator, number_cells, is_grid, part.partition.keys())


def _parquet_batches(path: Path, expected: Collection[str], only: Collection[str] | None) -> Iterator[pl.DataFrame]:
    scan = pl.scan_parquet(path, glob=False)
    scan = scan.rename(renames(scan.collect_schema().names(), expected))
    if only:
        scan = scan.select(pl.selectors.by_name(only, require_all=False))
    batch = None
    for batch in scan.collect_batches(chunk_size=batch_rows(len(scan.collect_schema()))):
        yield batch
    if batch is None:
        yield scan.clear().collect()


def _json_batches(path: Path, encoding: str, number_cells: dict[str, set[str]]) -> Iterator[pl.DataFrame]:
    with open_text(path, encoding) as text:
        lines = text.readlines(_JSON_BATCH_BYTES)
        start = next(filter(None, map(str.strip, lines)), None)
        if start is None:
            raise FoldwiseError("It is empty.")
        if start.startswith("["):
            records = "".join(lines) + text.read()
            yield _noting_numbers(pl.read_json(io.StringIO(records), infer_schema_length=None), records, number_cells)
            return
        lines_read = 0
        while lines:
            if records := "\n".join(filter(None, map(str.strip, lines))):
                yield _noting_numbers(_parse_json_lines(records, lines, lines_read), records, number_cells)
            lines_read += len(lines)
            lines = text.readlines(_JSON_BATCH_BYTES)


def _noting_numbers(batch: pl.DataFrame, records: str, number_cells: dict[str, set[str]]) -> pl.DataFrame:
    """Polars makes text of the numbers in a column that also has text. Those written without quotes are noted."""
    fractions = {
        column.name: column.filter(column.str.contains(r"^-?\d+\.\d+$"))
        for column in batch.select(pl.selectors.string())
    }
    if any(map(len, fractions.values())):
        quoted = pl.Series([records]).str.extract_all(r'"-?\d+\.\d+"')[0].str.strip_chars('"')
        for name, values in fractions.items():
            number_cells.setdefault(name, set()).update(values.filter(~values.is_in(quoted.implode())))
    return batch


def _parse_json_lines(records: str, lines: list[str], lines_before: int) -> pl.DataFrame:
    try:
        return pl.read_ndjson(records.encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        numbered = enumerate(lines, lines_before + 1)
        standard = "\n".join(_standard_json(line, number) for number, line in numbered if line.strip())
        return pl.read_ndjson(standard.encode(), infer_schema_length=None)


def _standard_json(line: str, number: int) -> str:
    """Python writes NaN and Infinity, which JSON lacks. As text, they are read as they would be from CSV."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line, parse_constant=str), dict):
            return json.dumps(record)
    raise FoldwiseError(f"Line {number} is not one JSON object: {line.strip()[:60]!r}.")
