"""CSV and TSV as batches of text. Polars reads clean files; the standard library reads what Polars refuses."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.errors import FoldwiseError, option
from foldwise.io.footer import blank_rows, is_note
from foldwise.io.header import HEAD_ROWS, filled, find_header, is_value, lacks_a_first_name
from foldwise.io.options import ReadOptions
from foldwise.io.paths import compression_of, is_utf8, open_text, plain_suffix
from foldwise.program.text_types import are_plain_numbers

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;,|"
_LONGEST_FIELD = 64 * 2**20
_BATCH_CELLS = 2_000_000
_LEAST_BATCH_ROWS = 2_000
_COUNTED_BYTES = 2**18
_EMPTY_AS_NULL = pl.all().replace("", None)  # a program that quotes every field quotes the missing ones too
# Single quotes are the file's quotes if they wrap a field in this share of its lines.
_QUOTED_SHARE = 0.1
# Fewer short rows than this are damage, not a program's habit of leaving out empty last fields.
_HABIT_SHARE = 0.01


def batch_rows(width: int) -> int:
    """How many rows of a table this wide to hold at once."""
    return max(_LEAST_BATCH_ROWS, _BATCH_CELLS // max(width, 1))


@dataclass(frozen=True)
class DelimitedFile:
    """A text table whose layout has been found from its first lines."""

    path: Path
    encoding: str
    separator: str
    quote: str
    names: list[str]
    lines_before_data: int
    suits_polars: bool

    @classmethod
    def inspect(cls, path: Path, options: ReadOptions, expected: Collection[str], notes: list[str]) -> "DelimitedFile":
        """Finds the separator, the quotes and the header."""
        csv.field_size_limit(_LONGEST_FIELD)
        with open_text(path, options.encoding) as text:
            lines = list(islice(text, HEAD_ROWS + options.rows_above_data))
        if lines and "\0" in lines[0]:
            raise FoldwiseError(
                "It is not a text table. Give it the suffix of its format, or name its encoding, as in "
                + option("encoding", "utf-16")
                + "."
            )
        if lines and re.match(r"\s*<(\?xml|!doctype|html|table|meta|head)", lines[0], re.IGNORECASE):
            raise FoldwiseError("It holds HTML or XML, not a table. Open it in a spreadsheet and save it as .xlsx.")
        quote = _likeliest_quote(lines)
        separator = options.separator or _likeliest_separator(lines, quote, path)
        reader = _rows(lines, separator, quote)
        rows = [(row, reader.line_num) for row in reader]
        cells = [row for row, _ in rows]
        if options.header_row is None and lacks_a_first_name(cells):
            cells[0].insert(0, "")
        skipped, names = find_header(cells, options, expected, notes)
        suits_polars = (
            is_utf8(options.encoding)
            and compression_of(path) in (None, ".gz", ".zst")
            and separator != " "
            and not any(line.endswith("\r") or f"{separator} {quote}" in line for line in lines)
        )
        lines_before_data = rows[skipped - 1][1] if skipped else 0
        return cls(path, options.encoding, separator, quote, names, lines_before_data, suits_polars)

    @property
    def header(self) -> pl.DataFrame:
        """The columns, with no rows."""
        return self._schema.to_frame()

    def batches(self) -> Iterator[pl.DataFrame]:
        """Every row. A line of bare separators is a row of nulls, and so is an empty line if there is one column."""
        yield self.header
        rows_read = 0
        if self.suits_polars:
            try:
                may_be_short = False
                for batch in self._fast_batches():
                    rows_read += batch.height
                    may_be_short |= batch[:, -1].has_nulls()
                    yield batch.select(_EMPTY_AS_NULL)
                # Polars fills a short row with nulls, which would hide a lost field or a file cut short.
                if not may_be_short or self._has_every_separator() or not self._has_short_line():
                    return
            except (pl.exceptions.ComputeError, pl.exceptions.SchemaError, pl.exceptions.NoDataError):
                pass
        with open_text(self.path, self.encoding) as text:
            rows = islice(self._checked_rows(text), rows_read, None)
            while chunk := list(islice(rows, batch_rows(len(self.names)))):
                yield pl.DataFrame(chunk, schema=self._schema, orient="row").select(_EMPTY_AS_NULL)

    @property
    def _schema(self) -> pl.Schema:
        return pl.Schema(dict.fromkeys(self.names, pl.String))

    def _fast_batches(self) -> Iterator[pl.DataFrame]:
        scan = pl.scan_csv(
            self.path,
            has_header=False,
            separator=self.separator,
            quote_char=self.quote,
            skip_lines=self.lines_before_data,
            schema=self._schema,
            glob=False,
        )
        are_empty_lines = None
        for batch in scan.collect_batches(chunk_size=batch_rows(len(self.names))):
            if batch.width > 1 and (blank := blank_rows(batch)).any():
                are_empty_lines = self._are_blank_rows_empty_lines() if are_empty_lines is None else are_empty_lines
                batch = batch.filter(~blank) if are_empty_lines else batch
            yield batch

    def _are_blank_rows_empty_lines(self) -> bool:
        """Polars gives nulls both for an empty line, which is no row, and for bare separators, which are one."""
        line = pl.col("line")
        is_blank = line.str.strip_chars(f" \t\r{self.separator}{self.quote}") == ""
        has_separator = line.str.contains(self.separator, literal=True)
        has_empty, has_bare = self._has_line(is_blank & ~has_separator), self._has_line(is_blank & has_separator)
        if has_empty and has_bare:
            raise pl.exceptions.ComputeError("left to the standard library")
        return has_empty

    def _has_every_separator(self) -> bool:
        """A quick proof that no line is short, unless a field spans lines. Polars has shown that none is long."""
        if compression_of(self.path):
            return False
        lacking = 0
        with self.path.open("rb") as file:
            list(islice(file, self.lines_before_data))
            while block := file.read(_COUNTED_BYTES) + file.readline():
                codes = np.frombuffer(block, np.uint8)
                is_quoted, ends_line = _between_quotes(codes, self.quote), codes == ord("\n")
                if not ends_line[-1] or (ends_line & is_quoted).any():
                    return False
                lines = int(np.count_nonzero(ends_line))
                separators = int(np.count_nonzero((codes == ord(self.separator)) & ~is_quoted))
                lacking += lines * (len(self.names) - 1) - separators
        return lacking == 0

    def _has_short_line(self) -> bool:
        line = pl.col("line")
        unquoted = line.str.replace_all(f"{self.quote}[^{self.quote}]*{self.quote}", "")
        short = unquoted.str.count_matches(self.separator, literal=True) < len(self.names) - 1
        return self._has_line(short & line.str.contains(r"\S"))

    def _has_line(self, condition: pl.Expr) -> bool:
        lines = pl.scan_lines(self.path, name="line", glob=False).slice(self.lines_before_data)
        return bool(lines.select(condition.any()).collect(engine="streaming").item())

    def _checked_rows(self, text: IO[str]) -> Iterator[list[str]]:
        """Rows of the header's width. Short ones are filled out, if leaving out empty last fields is a habit."""
        width = len(self.names)
        reader = _rows(islice(text, self.lines_before_data, None), self.separator, self.quote, strict=True)
        line, rows, short_rows = self.lines_before_data + 1, 0, 0
        first_short = remark = None
        try:
            for row in reader:
                if len(row) != width or remark:
                    cells = filled(row)
                    if remark and cells and not is_note(cells):
                        raise remark  # only the end of the table may have remarks
                    if cells and is_note(cells) and len(row) < width:
                        remark = remark or self._wrong_width(row, line)
                    elif filled(row[width:]) or (cells and len(row) < width and _has_lost_a_field(row, width)):
                        raise self._wrong_width(row, line)
                    elif cells and len(row) < width:
                        short_rows += 1
                        first_short = first_short or self._wrong_width(row, line)
                if len(row) > 1 or width == 1 or filled(row):
                    rows += 1
                    yield row if len(row) == width else [*row, *[""] * width][:width]
                line = self.lines_before_data + reader.line_num + 1
        except csv.Error as error:
            raise FoldwiseError(f"The row that starts on line {line} has a misplaced quote ({error}).") from None
        if first_short and short_rows < max(2, _HABIT_SHARE * rows):
            raise first_short

    def _wrong_width(self, row: list[str], line: int) -> FoldwiseError:
        return FoldwiseError(
            f"Line {line} has {len(row)} fields where the header has {len(self.names)}: "
            f"{self.separator.join(row)[:60]!r}. Mend the line, or check "
            + option("separator")
            + " and "
            + option("header_row")
            + "."
        )


def _between_quotes(codes: NDArray[np.uint8], quote: str) -> NDArray[np.bool_]:
    """Whether each byte is in a quoted field."""
    run_lengths = np.diff(np.flatnonzero(codes == ord(quote)), prepend=0, append=len(codes))
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)


def _has_lost_a_field(row: list[str], width: int) -> bool:
    """A program that leaves out empty last fields leaves out all of them, and writes more than a heading."""
    return not row[-1].strip() or (len(row) == 1 and width > 2)


def _rows(lines: Iterable[str], separator: str, quote: str, strict: bool = False) -> "Reader":
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict)


def _likeliest_quote(lines: list[str]) -> str:
    def count_lines(quote: str) -> int:
        field = re.compile(rf"(^|[{_SEPARATORS}]) *{quote}[^{quote}]*{quote} *([{_SEPARATORS}\r\n]|$)")
        return sum(bool(field.search(line)) for line in lines)

    return "'" if count_lines("'") > _QUOTED_SHARE * len(lines) and not count_lines('"') else '"'


def _likeliest_separator(lines: list[str], quote: str, path: Path) -> str:
    """The one that splits the most lines evenly. Decimal commas lose, because they do not split the header."""

    def evenness(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in _rows(lines, separator, quote) if any(row)]
        commonest = Counter(width for width in widths if width > 1).most_common(1)
        # A header that stays whole means one column, whose values happen to hold the separator.
        if not commonest or (widths[0] == 1 and commonest[0][1] <= len(widths) / 2):
            return 0, 0
        return commonest[0][1], commonest[0][0]

    best = max(_SEPARATORS, key=evenness)
    if evenness(best)[0]:
        return best
    # One column of names or dates splits at spaces too, so spaces need more proof.
    rows = [row for row in _rows(lines, " ", quote) if row]
    if rows and len(rows[0]) > 1 and (len(set(map(len, rows))) == 1 or lacks_a_first_name(rows)):
        data = [cell for row in rows[1:] for cell in row]
        if plain_suffix(path) not in (".csv", ".tsv") and any(map(is_value, data)):
            return " "
        if len(rows[0]) > 2 and are_plain_numbers(pl.Series(data, dtype=pl.String)):
            return " "
    return "\t" if plain_suffix(path) in (".tsv", ".tab") else ","
