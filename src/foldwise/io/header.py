"""Finding the header in the first rows of a grid of cells, and giving each column one name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import TypeAlias

from foldwise.errors import FoldwiseError, listed, option
from foldwise.io.names import UNNAMED, name_key, refuse_patterns
from foldwise.io.options import ReadOptions
from foldwise.program.markers import MARKERS

Row: TypeAlias = Sequence[str | None]

# How far down a file the header is looked for.
HEAD_ROWS = 100
# Survey tools write at most a question and an id below the names.
_MOST_EXTRA_ROWS = 2
# Below a header row, a column of numbers may still have a few slips.
_VALUE_SHARE = 0.9
_WORD = re.compile(r"[^\W\d]{3}")
_YEARS = range(1900, 2100)  # which may be the names of columns
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*")
# A value may also carry a sign, a currency or a unit, and may be a slip such as "<5".
_STARTS_AS_VALUE = re.compile(r"\W{0,3}\d|[-+]?inf", re.IGNORECASE)


def filled(row: Row) -> list[str]:
    """The cells that are not blank, without outer spaces."""
    return list(filter(None, map(str.strip, filter(None, row))))


def find_header(
    rows: Sequence[Row], options: ReadOptions, expected: Collection[str], notes: list[str]
) -> tuple[int, list[str]]:
    """How many rows come before the data, and the column names. A header of several rows is told in `notes`."""
    if not any(map(filled, rows)):
        raise FoldwiseError("It is empty.")
    if options.header_row == 0:
        return (options.data_row or 1) - 1, [f"x{position}" for position in range(max(map(len, rows)))]
    header_row = options.header_row or 1 + _likeliest_header(rows, {name_key(name) for name in expected})
    if header_row > len(rows):
        raise FoldwiseError(option("header_row", header_row) + f" is too far down: it has {len(rows)} rows.")
    cells = [[(cell or "").strip() for cell in row] for row in rows]
    if options.data_row is None:
        last = header_row + _count_extra_rows(cells[header_row:], options.missing)
    elif not header_row < options.data_row <= len(rows) + 1:
        raise FoldwiseError(option("data_row") + f" must name a row below the header, which is row {header_row}.")
    else:
        last = options.data_row - 1
    if last > header_row and options.data_row is None:
        notes.append(
            f"Read rows {header_row} to {last} as the header. If the data starts sooner, pass "
            + option("data_row", header_row + 1)
            + "."
        )
    names = cells[header_row - 1]
    if last > header_row:
        names = _joined(names, cells[header_row])
    elif header_row > 1 and _repeated(names):
        names = _joined(cells[header_row - 2], names, are_lower_names=True)
    if repeated := _repeated(names):
        raise FoldwiseError(
            f"Row {header_row} names more than one column {repeated[0]!r}. Rename them, or give the header's row with "
            + option("header_row")
            + " and, if it takes two rows, the first row of data with "
            + option("data_row")
            + "."
        )
    names = [name or f"{UNNAMED}{position}" for position, name in enumerate(names, 1)]
    refuse_patterns(names)
    return last, names


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if name and count > 1]


def _joined(upper: list[str], lower: list[str], are_lower_names: bool = False) -> list[str]:
    """One name a column from two rows, where a label in the upper row may span the columns to its right."""
    width = len(lower if are_lower_names else upper)
    upper, lower = ([*row, *[""] * width][:width] for row in (upper, lower))
    repeated_above, repeated_below = set(_repeated(upper)), set(_repeated(lower))
    names, group = [], ""
    for position, (above, below) in enumerate(zip(upper, lower, strict=True)):
        group = above or group
        spans = position + 1 < width and not upper[position + 1] and lower[position + 1]
        if are_lower_names and below and below not in repeated_below:
            names.append(below)
        elif not below or (above and above not in repeated_above and not spans and not are_lower_names):
            names.append(above)
        else:
            names.append(f"{group} {below}".strip())
    return names


def _count_extra_rows(rows: list[list[str]], missing: Collection[str]) -> int:
    """How many of the rows below the names still belong to the header, as units or a survey's questions do."""
    markers = {"", *MARKERS, *missing}
    for count in range(min(_MOST_EXTRA_ROWS, len(rows) - 1), 0, -1):
        if all(_is_unlike(row, rows[count:], markers) for row in rows[:count]):
            return count
    return 0


def _is_unlike(row: list[str], data: list[list[str]], markers: set[str]) -> bool:
    """Whether no cell of the row could be data, and some clearly are not."""
    words_above_values: list[str] = []
    unseen: list[str] = []
    lacks_a_value = False
    for cell, column in zip(row, zip_longest(*data, fillvalue=""), strict=False):
        below = [value for value in column if value not in markers]
        holds_values = sum(bool(_STARTS_AS_VALUE.match(value)) for value in below) > _VALUE_SHARE * len(below)
        if cell in markers:
            lacks_a_value |= holds_values and len(below) == len(column)
        elif cell in below or (_STARTS_AS_VALUE.match(cell) and not _has_words_alone(cell, below)):
            return False
        else:
            (words_above_values if holds_values else unseen).append(cell)
    if words_above_values:
        # Beside a name, one word such as "unknown" is more likely a slip in the data than a unit.
        return len(set(words_above_values)) > 1 or (not unseen and len(row) > 1)
    # With only labels to go by: no id, and one word such as "Response" in several columns and nowhere below.
    return lacks_a_value and not row[0] and bool(_repeated(unseen))


def _has_words_alone(cell: str, below: list[str]) -> bool:
    """Whether the cell has a word, as "1/min" and "1. How old?" do, above values that have none."""
    return bool(_WORD.search(cell)) and not any(map(_WORD.search, below))


def lacks_a_first_name(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names every column but the first, as R does when it writes the rows' names."""
    header, *data = [row for row in rows if row] or [[]]
    if len(header) < 2 or len(data) < 2 or any(len(row) != len(header) + 1 for row in data):
        return False
    names, *columns = zip(*data, strict=True)
    # Otherwise the second row is the header, below a title with a comma in it.
    starts_with_data = any(is_value(first) or first in rest for first, *rest in columns)
    return starts_with_data and len(set(names)) == len(names) and any(columns[-1]) and not any(map(is_value, header))


def _likeliest_header(rows: Sequence[Row], expected: set[str]) -> int:
    """The position of the first row that holds most of the expected names, or else of the first wide one."""
    for position, row in enumerate(rows):
        if expected and len(expected.intersection(map(name_key, filled(row)))) > len(expected) / 2:
            return position
    position = _first_wide_row(rows)
    if position + 1 < len(rows) and _looks_like_data(rows[position], rows[position + 1]):
        raise FoldwiseError(
            f"Row {position + 1} looks like data, not column names: {listed(filled(rows[position]), 4)}. "
            "Give the header's row with "
            + option("header_row")
            + ", or pass "
            + option("header_row", 0)
            + " if there is none."
        )
    return position


def _first_wide_row(rows: Sequence[Row]) -> int:
    """The position of the first row that is about as wide as the table, which passes over titles and notes."""
    counts = [len(filled(row)) for row in rows]
    # The second widest, so that one overlong row does not make the header look like a title.
    width = sorted(counts)[-2] if sum(map(bool, counts)) > 3 else max(counts)
    wide_enough = [
        position
        for position, (row, count) in enumerate(zip(rows, counts, strict=True))
        if count >= width or count > max(2, width / 2) or (count == width - 1 > 0 and not row[0])
    ]
    for position in wide_enough[:-1]:
        # A note that stands apart is not the header if it is narrower than the table, or is a label such as "Date:".
        stands_apart = counts[position + 1] == 0
        if not stands_apart or (counts[position] >= width and not filled(rows[position])[0].endswith(":")):
            return position
    return wide_enough[-1]


def _looks_like_data(row: Row, below: Row) -> bool:
    """Whether the row has a value wherever the next one does. Years, and numbers that count up, may be names."""
    above_values = [(cell or "").strip() for cell, under in zip(row, below, strict=False) if is_value(under)]
    above_values = [cell for cell in above_values if cell not in MARKERS]
    values = [cell for cell in above_values if is_value(cell)]
    numbered = [int(cell) for cell in values if cell.isdecimal()]
    counts_up = len(values) > 1 and numbered and numbered == list(range(numbered[0], numbered[0] + len(values)))
    are_years = len(numbered) == len(values) and all(year in _YEARS for year in numbered)
    return bool(values) and len(values) == len(list(filter(None, above_values))) and not (counts_up or are_years)


def is_value(cell: str | None) -> bool:
    """Whether the cell looks like a number, a date or a time."""
    return bool(_VALUE.fullmatch((cell or "").strip()))
