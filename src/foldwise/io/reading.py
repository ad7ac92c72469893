"""Reading a whole table from a file, a folder, a pattern or a database, and typing its columns."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from foldwise.errors import FoldwiseError, listed
from foldwise.io.addresses import SourceName
from foldwise.io.batches import Part, RawFile, blaming, open_raw, parts_of
from foldwise.io.footer import blank_rows
from foldwise.io.inference import describe_types, infer_types, without_row_names
from foldwise.io.names import refuse_patterns
from foldwise.io.options import DEFAULTS, ReadOptions, Spelling

notices = logging.getLogger("foldwise.files")


@dataclass(frozen=True)
class SourceTable:
    """A table as it was read.

    Attributes:
        frame: Its rows.
        spelling: How it wrote its values, which helps to read the next file in the same way.
        left_out: A sentence for the rows and for each column that were not data.
        retyped: A sentence for each column that was read as other than plain numbers or text.
    """

    frame: pl.DataFrame
    spelling: Spelling
    left_out: list[str]
    retyped: list[str]

    @property
    def notes(self) -> list[str]:
        """All that the reader did which the user may not expect."""
        return [*self.left_out, *self.retyped]

    def log_left_out(self) -> None:
        """Logs a warning for whatever was not data."""
        for note in self.left_out:
            notices.warning(note)


def read(
    source: SourceName,
    *,
    from_: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    missing: str | float | Sequence[str | float] = (),
    text: str | Sequence[str] = (),
    header_row: int | None = None,
    data_row: int | None = None,
    encoding: str = "utf-8",
) -> pl.DataFrame:
    """Reads a table as the commands do, with numbers and dates parsed however the file writes them.

    Args:
        source: A CSV, Parquet, JSON, Excel, DuckDB or SQLite file, a folder, a pattern, or a `postgresql://` URL.
        from_: A table's name or a query, for a database.
        sheet: The sheet of a workbook that has tables on several.
        separator: The character between fields, or "tab" or "space".
        decimal: "." or ",", where `1,234` could be either.
        date_format: A strftime format such as "%d/%m/%Y", for the columns that it fits.
        missing: Values that mean missing, such as "unknown" or -999.
        text: Columns to keep exactly as written.
        header_row: The header's row, counting from 1, or 0 if there is none.
        data_row: The first row of data, where the header takes several.
        encoding: That of a text file which is not UTF-8.

    Raises:
        FoldwiseError: The file is ambiguous or damaged. The message names the place and the option that settles it.

    Examples:
        >>> import pathlib, tempfile
        >>> import foldwise as fw
        >>> path = pathlib.Path(tempfile.mkdtemp(), "sales.csv")
        >>> _ = path.write_text("day;price\\n25.01.2024;1.234,50\\n")
        >>> fw.read(path).row(0)
        (datetime.datetime(2024, 1, 25, 0, 0), 1234.5)
    """
    options = ReadOptions(
        separator=separator,
        decimal=decimal,
        date_format=date_format,
        missing=[str(missing)] if isinstance(missing, str | int | float) else list(map(str, missing)),
        text=[text] if isinstance(text, str) else list(text),
        header_row=header_row,
        sheet=sheet,
        encoding=encoding,
        data_row=data_row,
        from_=from_,
    )
    return read_table(source, options)


def read_table(source: SourceName, options: ReadOptions = DEFAULTS) -> pl.DataFrame:
    """The whole table. What was left out of it is logged as a warning."""
    return read_with_spelling(source, options)[0]


def read_with_spelling(source: SourceName, options: ReadOptions = DEFAULTS) -> tuple[pl.DataFrame, Spelling]:
    """The whole table and how it was written. What was left out of it is logged as a warning."""
    table = read_source(source, options)
    table.log_left_out()
    return table.frame, table.spelling


def read_source(source: SourceName, options: ReadOptions = DEFAULTS) -> SourceTable:
    """The whole table, with each column's type inferred from all its values, and an account of what was done."""
    parts = parts_of(source, options)
    left_out: list[str] = []
    frame, raw, number_cells = _read_parts(source, parts, options, left_out)
    with blaming(source):
        refuse_patterns(frame.columns)
        frame = without_row_names(frame, options, left_out)
        if options.reinterprets or not all(part.is_typed for part in parts):
            typed, spelling = infer_types(frame, raw.separator, options, number_cells)
        else:
            keys = infer_types(frame.select(list(raw.partition_keys)), None, options, {})[0]
            typed, spelling = frame.with_columns(keys.get_columns()), Spelling()
    return SourceTable(typed, spelling, list(dict.fromkeys(left_out)), describe_types(frame, typed, spelling))


def _read_parts(
    source: SourceName, parts: list[Part], options: ReadOptions, left_out: list[str]
) -> tuple[pl.DataFrame, RawFile, dict[str, set[str]]]:
    """The rows of all parts before any text is parsed, the last part, and the `number_cells` of them all."""
    batches: list[pl.DataFrame] = []
    number_cells: dict[str, set[str]] = defaultdict(set)
    for part in parts:
        with blaming(part):
            raw = open_raw(part, options, batches[0].columns if batches else (), left_out)
            own = list(raw.batches)
            if raw.is_grid and own[0].width > 1:
                own = _without_blank_rows(own, left_out)
            if part is parts[0]:
                names = {name for batch in own for name in batch.columns}
            elif differing := sorted(names ^ {name for batch in own for name in batch.columns}):
                raise FoldwiseError(f"Its columns differ from those of {parts[0]}: {listed(differing)}.")
        batches += own
        for name, cells in raw.number_cells.items():
            number_cells[name] |= cells
    with blaming(source):
        frame = pl.concat(batches, how="diagonal_relaxed")
        if frame.is_empty():
            raise FoldwiseError("It has no rows of data.")
    for batch in batches:  # numbers that another file's text has just turned into text
        for column in batch.select(pl.selectors.float()):
            if frame.schema[column.name] == pl.String:
                number_cells[column.name].update(column.drop_nulls().cast(pl.String))
    return frame, raw, number_cells


def _without_blank_rows(batches: list[pl.DataFrame], notes: list[str]) -> list[pl.DataFrame]:
    """The batches without blank rows, which in a sheet and in what it exports are only spacing."""
    blanks = list(map(blank_rows, batches))
    if not (count := sum(int(blank.sum()) for blank in blanks)):
        return batches
    notes.append(f"Left out {count:,} blank {'row' if count == 1 else 'rows'}.")
    return [batch.filter(~blank) for batch, blank in zip(batches, blanks, strict=True)]


def digest_of(source: SourceName, options: ReadOptions = DEFAULTS) -> str:
    """The SHA-256 of a source's files, or of the rows that it selects from a database, whatever their order."""
    digest = hashlib.sha256()
    for part in parts_of(source, options):
        with blaming(part):
            if isinstance(part.location, Path):
                digest.update("".join(f"{key}={value}/" for key, value in part.partition.items()).encode())
                with part.location.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
            else:
                rows = pl.concat(part.location.batches({}), how="vertical_relaxed")
                lines = rows.with_columns(pl.selectors.binary().bin.encode("hex")).write_ndjson().encode()
                digest.update(b"\n".join(sorted(lines.splitlines())))
    return digest.hexdigest()
