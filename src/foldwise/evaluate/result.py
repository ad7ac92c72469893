"""What every evaluation returns: a sentence and a table, for terminals, notebooks and further work."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl

Records = list[dict[str, Any]]  # a table as plain data; a number that is undefined is None

_MOST_PLACES = 6
_SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 60
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A finding: a sentence that says it, and a table that holds it."""

    summary: str
    frame: pl.DataFrame

    most_shown_rows: ClassVar[int] = _SHOWN_ROWS

    def to_frame(self) -> pl.DataFrame:
        """The whole table."""
        return self.frame

    def shown(self) -> pl.DataFrame:
        """The part of the table that people read."""
        return self.frame

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.summary, as_text(self.shown(), self.most_shown_rows)]))

    def _repr_html_(self) -> str:
        frame, most = self.shown(), self.most_shown_rows
        sides = ["right" if dtype.is_numeric() else "left" for dtype in frame.dtypes]
        table = html_table(_cells(frame, most), sides) if frame.height else ""
        before, after = (html.escape(text).replace("\n", "<br>") for text in (self.summary, _rest(frame, most)))
        return f"<p>{before}</p>{table}{after and f'<p>{after}</p>'}"


def html_table(rows: Sequence[Sequence[str]], sides: Sequence[str]) -> str:
    """Rows of text, of which the first is the heading, as a table. Each column is aligned "left" or "right"."""

    def row(cells: Sequence[str], tag: str) -> str:
        pairs = zip(cells, sides, strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for cell, side in pairs)

    body = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in rows[1:])
    return f"<table><tr>{row(rows[0], 'th')}</tr>{body}</table>"


def as_text(frame: pl.DataFrame, most: int = _SHOWN_ROWS) -> str:
    """The first rows of a table, in aligned columns."""
    if frame.is_empty():
        return ""
    rows = _cells(frame, most)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if dtype.is_numeric() else str.ljust for dtype in frame.dtypes]
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip() for row in rows
    ]
    return "\n".join(filter(None, [*lines, _rest(frame, most)]))


def formatted(value: Any, digits: int = 4) -> str:
    """So many significant digits, or a whole number where that is longer."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"
    text = _CONTROL.sub(" ", ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value))
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


def formatted_probability(value: float, digits: int = 3) -> str:
    """So many significant digits, or as many more as keep a probability just under 1 from reading as 1."""
    spellings = (f"{value:.{count}g}" for count in range(digits, 18))
    return next(text for text in spellings if text != "1" or value == 1)


def rounded(value: float | None, error: float | None) -> str:
    """A number to the place of its error's second digit, so that it claims no more precision than it has."""
    if value is None or error is None or not (math.isfinite(value) and 10**-_MOST_PLACES <= error < 1e15):
        return formatted(value)
    return f"{value:z,.{max(1 - math.floor(math.log10(error)), 0)}f}"


def with_error(score: float, error: float) -> str:
    """A score and its error, both to the second significant digit of the error."""
    if not 10**-_MOST_PLACES <= error < 1e15:
        return f"{formatted(score)} ± {error:.2g}"
    return f"{rounded(score, error)} ± {rounded(error, error)}"


def _cells(frame: pl.DataFrame, most: int) -> list[list[str]]:
    columns = [[formatted(column.name), *_aligned(column)] for column in frame.head(most)]
    return [list(row) for row in zip(*columns, strict=True)]


def _aligned(column: pl.Series) -> list[str]:
    """A column of numbers shares its decimal places, unless that would hide the smaller ones."""
    sizes = sorted(abs(x) for x in column if x and math.isfinite(x)) if column.dtype.is_float() else []
    if not sizes or not 1e-3 <= sizes[-1] < 1e15 or sizes[-1] > max(1, 50 * sizes[0]):
        return list(map(formatted, column))
    places = min(max(3 - math.floor(math.log10(sizes[-1])), 0), 4)
    return [f"{x:z,.{places}f}" if x is not None and math.isfinite(x) else formatted(x) for x in column]


def _rest(frame: pl.DataFrame, most: int) -> str:
    return f"... and {frame.height - most:,} more rows in to_frame()" if frame.height > most else ""
