"""Deciding, from a whole training file, what each column of text really holds."""

import re
from collections.abc import Collection, Mapping
from functools import partial

import polars as pl

from foldwise.errors import listed, option
from foldwise.io import numbers
from foldwise.io.conversion import Converter, each_column
from foldwise.io.file_text import MOSTLY
from foldwise.io.header import is_value
from foldwise.io.names import UNNAMED, match_column
from foldwise.io.options import ReadOptions, Spelling
from foldwise.program.date_formats import ISO
from foldwise.program.text_types import are_plain_numbers, has_code_digits

_SAMPLE_VALUES = 1_000  # distinct ones, enough to turn most columns of words away
_SLIP_SHARE = 0.01  # of the rows; so few words among numbers are slips, however many kinds there are
_LEAST_CODES = 3  # values such as "A12" that make a column of numbers one of codes
# A few values such as "4K" and "8K" are labels. More than this are numbers.
_MOST_LABELS = 10
# What pandas names an index that has no name, in Parquet and in a CSV file that it has read and written again.
_INDEX_NAME = re.compile(rf"__index_level_\d+__|Unnamed: 0|{UNNAMED}1")
_CODE = r"^[\w./-]*(\p{L}[\w./-]*\d|\d[\w./-]*\p{L})[\w./-]*$"


def infer_types(
    raw: pl.DataFrame, separator: str | None, options: ReadOptions, number_cells: Mapping[str, Collection[str]]
) -> tuple[pl.DataFrame, Spelling]:
    """The table with its text parsed as numbers, dates and booleans where it spells them, and how it spelt them."""
    verbatim = [match_column(name, raw.columns) for name in options.text]
    converter = Converter(raw.drop(verbatim), separator, options, None, number_cells)
    converter.file.spelling.verbatim = verbatim
    texts = [column for column in raw if column.dtype == pl.String and column.name not in verbatim]
    typed = each_column(partial(_parsed, converter), texts)
    table = raw.with_columns(*typed, *(raw[name].cast(pl.String) for name in verbatim))
    marked = (column for column in table.drop(verbatim) if column.dtype.is_numeric() or column.dtype == pl.String)
    return table.with_columns(list(map(converter.file.without_markers, marked))), converter.file.spelling


def without_row_names(raw: pl.DataFrame, options: ReadOptions, notes: list[str]) -> pl.DataFrame:
    """The table without unnamed columns that are empty, or are the index that pandas and R write."""
    wanted = {match_column(name, raw.columns) for name in options.text}
    columns = [column for column in raw if column.name not in wanted]
    empty = [column.name for column in columns if column.name.startswith(UNNAMED) and not column.count()]
    indexes = [column.name for column in columns if column.name not in empty and _is_index(column)]
    if len(empty) + len(indexes) == raw.width:
        return raw
    for name in indexes:
        notes.append(f"Left out {name!r}, which only names the rows. To keep it, pass " + option("text", [name]) + ".")
    return raw.drop(*empty, *indexes)


def _is_index(column: pl.Series) -> bool:
    """Whether a column only names the rows. An index of dates does more, since it says when each row happened."""
    if not _INDEX_NAME.fullmatch(column.name) or column.dtype.is_temporal() or column.dtype.is_nested():
        return False
    text = column.cast(pl.String)
    if not column.name.startswith(UNNAMED) or not text.cast(pl.Int64, strict=False).has_nulls():
        return not is_value(text[0]) or are_plain_numbers(text)
    return not is_value(text[0]) and text.n_unique() == len(text)  # the names that R gives rows


def describe_types(raw: pl.DataFrame, typed: pl.DataFrame, spelling: Spelling) -> list[str]:
    """A sentence for each way in which text was read as more than plain numbers, ISO dates or labels."""
    columns_by_reading: dict[str, list[str]] = {}
    for name, dtype in typed.schema.items():
        if raw.schema[name] != pl.String or name in spelling.verbatim:
            continue
        if dtype.is_temporal() and (format := spelling.date_formats.get(name, ISO)) != ISO:
            reading = f"dates ({format})"
        elif dtype == pl.String and are_plain_numbers(raw[name]):
            reading = "codes, since numbers would lose digits"
        elif dtype.is_numeric() and name in spelling.units:
            reading = f"numbers in {spelling.units[name]}"
        elif dtype.is_numeric() and name in spelling.decimals:
            reading = f"numbers with {spelling.decimals[name]!r} before the decimals"
        else:
            continue
        columns_by_reading.setdefault(reading, []).append(name)
    return [f"Read {listed(names, len(names))} as {reading}." for reading, names in columns_by_reading.items()]


def _parsed(converter: Converter, text: pl.Series) -> pl.Series:
    """The column as numbers, booleans or times. Labels stay as they are written."""
    if converter.dates.fits_given_format(text):
        return converter.dates.parse(text)
    if are_plain_numbers(text):
        return text if has_code_digits(text) else _numbers(text, converter)
    distinct = converter.file.present(text.unique(maintain_order=True)).drop_nulls()
    if distinct.is_empty():
        return text
    if len(distinct) <= _SAMPLE_VALUES and distinct.str.to_lowercase().is_in(["true", "false"]).all():
        return converter.booleans(text)
    if converter.dates.choose_format(distinct):
        return converter.dates.parse(text)
    return _numbers(text, converter) if _holds_numbers(distinct, text) else text


def _numbers(text: pl.Series, converter: Converter) -> pl.Series:
    digits, floats = converter.numbers.parse(text)
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == digits.null_count() else floats.fill_nan(None)


def _holds_numbers(distinct: pl.Series, text: pl.Series) -> bool:
    """Whether the column is meant as numbers, so that any other value in it is a slip to point out."""
    if distinct.head(_SAMPLE_VALUES).str.contains(r"\d").sum() < min(len(distinct), _SAMPLE_VALUES) / 2:
        return False
    bare, units, powers = numbers.split_units(distinct)
    numeric = numbers.fits(bare, ".") | numbers.fits(bare, ",")
    units = units.set(~numeric, None)
    usual_unit = units.drop_nulls().mode().sort()[0] if units.count() >= len(units) / 2 else None
    numeric &= numbers.is_same_unit(units, usual_unit)
    others = distinct.filter(~numeric)
    if not numeric.any() or has_code_digits(bare.filter(numeric)):
        return False
    is_word = usual_unit is not None and usual_unit.isalpha()
    if is_word and numeric.sum() == 1 and len(others):
        return False  # each word has a number of its own, as in "1 Yes" and "2 No"
    if powers.count() and usual_unit is None:
        # Without a currency, "4K" and "12B" are often labels, so suffixes need more proof.
        is_varied = powers.n_unique() > 1 or len(distinct) > _MOST_LABELS
        if not is_varied or not distinct.str.contains(r"\d ?(k|K|M|mn|bn|thousand|[mb]illion)$").any():
            numeric &= powers.is_null()
            others = distinct.filter(~numeric)
    if others.is_empty():
        return True
    if others.str.contains(_CODE).sum() >= max(_LEAST_CODES, len(others) / 4):
        return False
    share_of_rows = text.str.strip_chars().is_in(others.implode()).sum() / text.count()
    return share_of_rows <= _SLIP_SHARE or max(share_of_rows, len(others) / len(distinct)) <= 1 - MOSTLY
