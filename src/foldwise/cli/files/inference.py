"""Deciding, from a whole training file, what each column of text really holds."""

from collections import Counter

import polars as pl

from foldwise.cli.files import numbers
from foldwise.cli.files.conversion import MOSTLY, Converter, each_column
from foldwise.cli.files.grid import UNNAMED, match_column, notices
from foldwise.cli.files.labels import ALWAYS_MISSING, MARKERS, NOT_AVAILABLE, are_two_letter_codes, respellings
from foldwise.cli.files.options import ReadOptions, Spelling

_SAMPLE_VALUES = 1_000
_SLIP_SHARE = 0.01
_LEAST_CODES = 3
# Leading zeros, or more digits than a float holds.
_CODE_DIGITS = r"^\s*(0\d|\d{17,}\s*$)"
_CODE = r"^[\w./-]*(\p{L}[\w./-]*\d|\d[\w./-]*\p{L})[\w./-]*$"


def infer_types(raw: pl.DataFrame, separator: str | None, options: ReadOptions) -> tuple[pl.DataFrame, Spelling]:
    raw = raw.drop(column.name for position, column in enumerate(raw) if _is_filler(column, position))
    verbatim = [match_column(name, raw.columns) for name in options.text]
    converter = Converter(raw.drop(verbatim), separator, options, None)
    converter.spelling.verbatim = verbatim
    texts = [column for column in raw if column.dtype == pl.String and column.name not in verbatim]
    counted: dict[str, pl.DataFrame] = {}
    attempts = each_column(lambda text: _typed(text, converter, counted), texts)
    typed = {values.name: values for values in attempts if values is not None}
    counts = {
        text.name: counted[text.name] if text.name in counted else _counts(text)
        for text in texts
        if text.name not in typed
    }
    missing = _missing_markers(raw, typed, counts, options)
    labels = [_labels(raw[name], counts[name], missing[name]) for name in counts]
    converter.spelling.missing = {
        name: sorted(found - ALWAYS_MISSING) for name, found in missing.items() if found - ALWAYS_MISSING
    }
    table = raw.with_columns(*typed.values(), *labels, *(raw[name].cast(pl.String) for name in verbatim))
    table = table.with_columns([converter.without_markers(column) for column in table if column.dtype.is_numeric()])
    return table, converter.spelling


def _is_filler(column: pl.Series, position: int) -> bool:
    """A column without a name that is empty, or is the row numbers that pandas and R write first."""
    if not column.name.startswith(UNNAMED):
        return False
    numbered = column.cast(pl.Int64, strict=False).drop_nulls()
    return not column.count() or (position == 0 and numbered.n_unique() == len(column))


def _counts(text: pl.Series) -> pl.DataFrame:
    values = text.drop_nulls().to_frame("value")
    return values.group_by("value", maintain_order=True).len("count")


def _is_plain_numbers(text: pl.Series) -> bool:
    return text.cast(pl.Float64, strict=False).null_count() == text.null_count()


def _typed(text: pl.Series, converter: Converter, counts: dict[str, pl.DataFrame]) -> pl.Series | None:
    """The column as numbers, booleans or times, or None if it is text. Leaves in `counts` the values it counted."""
    if not text.count():
        return None
    if converter.fits_given_format(text):
        return converter.times(text)
    if not (_is_plain_numbers(text.head(_SAMPLE_VALUES)) and _is_plain_numbers(text)):
        counts[text.name] = _counts(text)
        distinct = converter.present(counts[text.name]["value"]).drop_nulls().alias(text.name)
        if distinct.is_empty():
            return None
        if len(distinct) <= _SAMPLE_VALUES and distinct.str.to_lowercase().is_in(["true", "false"]).all():
            return converter.booleans(text)
        if converter.date_format(distinct):
            return converter.times(text)
        if not _holds_numbers(distinct, text):
            return None
    elif text.str.contains(_CODE_DIGITS).any():
        return None
    digits, floats = converter.numbers(text)
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == digits.null_count() else floats.fill_nan(None)


def _holds_numbers(distinct: pl.Series, text: pl.Series) -> bool:
    """Whether the column is meant as numbers, so that any other value in it is a slip to point out."""
    if distinct.head(_SAMPLE_VALUES).str.contains(r"\d").sum() < min(len(distinct), _SAMPLE_VALUES) / 2:
        return False
    bare, units = numbers.split_units(distinct)
    usual_unit = units.drop_nulls().mode().sort()[0] if units.count() >= len(units) / 2 else None
    numeric = (numbers.fits(bare, ".") | numbers.fits(bare, ",")) & (units.is_null() | units.eq_missing(usual_unit))
    others = distinct.filter(~numeric)
    if not numeric.any() or bare.filter(numeric).str.contains(_CODE_DIGITS).any():
        return False
    if others.is_empty():
        return True
    if others.str.contains(_CODE).sum() >= max(_LEAST_CODES, len(others) / 4):
        return False
    share_of_rows = text.str.strip_chars().is_in(others.implode()).sum() / text.count()
    return share_of_rows <= _SLIP_SHARE or max(share_of_rows, len(others) / len(distinct)) <= 1 - MOSTLY


def _missing_markers(
    raw: pl.DataFrame, typed: dict[str, pl.Series], counts: dict[str, pl.DataFrame], options: ReadOptions
) -> dict[str, set[str]]:
    """The markers that mean missing in each text column. "NA" or "None" is a level unless the file shows otherwise."""
    levels = {name: counted["value"].str.strip_chars() for name, counted in counts.items()}
    if options.missing:
        return {name: set(values.filter(values.is_in(options.missing))) for name, values in levels.items()}
    found = {name: set(values.filter(values.is_in(MARKERS))) for name, values in levels.items()}
    habits: set[str] = set()
    for name, values in typed.items():
        if values.null_count() > raw[name].null_count():
            habits.update(raw[name].filter(values.is_null()).drop_nulls().str.strip_chars().unique())
    if not any(column.has_nulls() for column in raw):
        uses = Counter(marker for markers in found.values() for marker in markers & NOT_AVAILABLE)
        habits.update(marker for marker, columns in uses.items() if columns > 1)
    return {
        name: markers
        & (ALWAYS_MISSING if raw[name].has_nulls() or are_two_letter_codes(levels[name]) else ALWAYS_MISSING | habits)
        for name, markers in found.items()
    }


def _labels(text: pl.Series, counts: pl.DataFrame, missing: set[str]) -> pl.Series:
    changes = respellings(counts, missing)
    if recased := sorted(
        old for old, new in changes.items() if new and old.strip().lower() == new.lower() and old.strip() != new
    ):
        notices.warning(
            "Column %r: merged labels that differ only in letter case, such as %r and %r. --text keeps them apart.",
            text.name,
            recased[0],
            changes[recased[0]],
        )
    return text.replace(changes) if changes else text
