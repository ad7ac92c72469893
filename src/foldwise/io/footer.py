"""The rows of a text file or a sheet that are not data: blank rows, and totals and notes below the table."""

import math
import re
from collections.abc import Collection, Iterable, Iterator

import polars as pl

from foldwise.errors import listed
from foldwise.io.header import filled, is_value

# A footer is looked for in this many last rows.
_FOOTER_ROWS = 100
# Labels have a few words. In a column of longer text, a sentence may be data.
_LABEL_WORDS = 4
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
_NOTE = re.compile(r"(foot)?(notes?|sources?)\b[^:]{0,5}:|[*†#©]+ ?\w+ |\(\d+ rows?\b", re.IGNORECASE)
_SENTENCE = re.compile(r"\w: \S|(\S+ ){3}.*\.$")


def blank_rows(batch: pl.DataFrame) -> pl.Series:
    """Whether each row holds nothing but spaces."""
    blank = pl.repeat(True, batch.height, eager=True)
    for column in batch:
        empty = column.is_null()
        if column.dtype == pl.String and (column < "!").any():  # a quick way to rule out leading spaces
            empty |= column.str.strip_chars_start() == ""
        blank &= empty
        if not blank.any():
            break
    return blank


def is_note(cells: list[str]) -> bool:
    """Whether a row's filled cells read as a remark, such as "Source: the census" or "* provisional figures"."""
    return bool(_NOTE.match(cells[0]) or (len(cells) == 1 and _SENTENCE.search(cells[0])))


def without_footer(
    batches: Iterable[pl.DataFrame], label_columns: Collection[str] | None, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The batches without a total and remarks below the last row of data. What is left out is told in `notes`.

    For new rows, `label_columns` are those that the model reads as labels, where "Total" may be a level.
    """
    held = None
    for batch in batches:
        if held is None or held.is_empty():
            held = batch
        elif batch.height < _FOOTER_ROWS:
            held = pl.concat([held, batch])
        else:
            yield held
            held = batch
    if held is not None:
        yield _trimmed(held, label_columns, notes) if held.width > 1 else held


def _trimmed(batch: pl.DataFrame, label_columns: Collection[str] | None, notes: list[str]) -> pl.DataFrame:
    """The last batch without the totals and remarks at its end."""
    end = batch.height
    dropped: list[str] = []
    for position in range(batch.height - 1, max(0, batch.height - _FOOTER_ROWS), -1):
        row = {name: str(cell).strip() for name, cell in batch.row(position, named=True).items() if cell is not None}
        row = {name: cell for name, cell in row.items() if cell}
        if not row:
            end = position if dropped else end
            continue
        above = batch.head(position)
        if not (_is_remark(row, above, label_columns) or _is_total(row, above, label_columns)):
            break
        end = position
        dropped.insert(0, next(iter(row.values()))[:40])
    if dropped:
        notes.append(f"Left out the total or notes below the table: {listed(dropped, 3)}.")
    return batch.head(end)


def _is_remark(row: dict[str, str], above: pl.DataFrame, label_columns: Collection[str] | None) -> bool:
    """Whether a row's filled cells are a remark, judged against the rows above it."""
    name, text = next(iter(row.items()))
    if len(row) > 1 and (len(row) == above.width or not _NOTE.match(text)):
        return False
    usual = filled(above[name].head(_FOOTER_ROWS).cast(pl.String).to_list())
    if not usual or text in usual:
        return False
    if is_note([text]):
        return _most([len(label.split()) <= _LABEL_WORDS and not is_note([label]) for label in usual])
    # A line with no mark of a note is one if it is much wordier than its column, unless it could be a new row.
    words = len(text.split())
    could_be_a_row = label_columns is not None and (name in label_columns or not _most(list(map(is_value, usual))))
    return not could_be_a_row and _most([words > 2 * len(label.split()) for label in usual])


def _most(truths: list[bool]) -> bool:
    return sum(truths) > len(truths) / 2


def _is_total(row: dict[str, str], above: pl.DataFrame, label_columns: Collection[str] | None) -> bool:
    """Whether the row is what a spreadsheet would have summed: "Total", then nothing but numbers."""
    (name, label), *others = row.items()
    if above.height < 2 or not _TOTAL.fullmatch(label) or any(re.match(r"[^\W\d]", cell) for _, cell in others):
        return False
    column = above[name].cast(pl.String)
    if (column == label).any():
        return False
    if label_columns is None or _most(list(map(is_value, filled(column.head(_FOOTER_ROWS).to_list())))):
        return name not in (label_columns or ())
    # Among the labels of new rows, it takes more proof: it lacks a value, and a number in it is its column's sum.
    return len(row) < above.width and any(_is_sum(cell, above[other]) for other, cell in others)


def _is_sum(cell: str, column: pl.Series) -> bool:
    total = pl.Series([cell]).cast(pl.Float64, strict=False)[0]
    values = column.cast(pl.String).cast(pl.Float64, strict=False)
    return bool(total) and (values != 0).sum() > 1 and math.isclose(total, values.sum())
