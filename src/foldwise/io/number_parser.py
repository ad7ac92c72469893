"""Parsing one file's numbers, with one decimal mark and one unit for each column."""

import math
from functools import cached_property

import polars as pl

from foldwise.errors import FoldwiseError, option
from foldwise.io import numbers
from foldwise.io.file_text import EVIDENCE_ROWS, FileText

_EVIDENCE_VALUES = 20  # of each column, from which the file's decimal mark is judged
# After a space these are units, but beside bare numbers they could be thousands or millions.
_UNITS_OR_SCALES = ("K", "M", "B")


class NumberParser:
    """Parses columns of text as numbers, and records their decimal marks and units in the file's spelling."""

    def __init__(self, file: FileText) -> None:
        self.file = file

    def parse(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The numbers as plain digits, and as floats."""
        name = text.name
        floats = text.cast(pl.Float64, strict=False)
        if floats.null_count() > text.null_count():
            text = self.file.present(text)
            floats = text.cast(pl.Float64, strict=False)
        is_plain = floats.null_count() == text.null_count()
        if is_plain and (self._presumed_decimal(name) == "." or not text.str.contains(".", literal=True).any()):
            self.check_scale(text, floats, None)
            return text, floats
        written = self.file.as_typed_in(text)
        bare, units, powers = numbers.split_units(written)
        digits = numbers.plain_digits(bare, self._decimal(bare.alias(name)))
        if powers.count():
            digits = (digits + "e" + powers.cast(pl.String)).zip_with(powers.is_not_null(), digits)
        digits = digits.zip_with(written.is_not_null(), text).alias(name)
        floats = digits.cast(pl.Float64, strict=False)
        unit = self._unit(name, units.filter(floats.is_not_null()))
        unread = text.is_not_null() & (floats.is_null() | ~numbers.is_same_unit(units, unit))
        if unread.any():
            self.file.refuse(text, unread, f"numbers in {unit}" if unit else "numbers", "decimal")
        self.check_scale(text, floats, units)
        return digits, floats

    def check_scale(self, shown: pl.Series, values: pl.Series, units: pl.Series | None) -> None:
        """Refuses a bare number that may be on another scale than its column, as 0.12 is beside "12%"."""
        name = shown.name
        unit = self.file.spelling.units.get(name) or self.file.trained.units.get(name)
        if unit not in ("%", "‰", *_UNITS_OR_SCALES):
            return
        sizes = values.abs()
        bare = sizes if units is None else sizes.set(units.is_not_null(), None)
        if unit in _UNITS_OR_SCALES:
            limit = math.inf
        elif self.file.like:
            limit = self.file.trained.fraction_limits.get(name, 1.0)
        else:
            largest = max([100.0, *sizes.filter(bare.is_null() & sizes.is_finite()).top_k(1)])
            limit = self.file.spelling.fraction_limits[name] = 10.0 ** math.ceil(math.log10(largest / 100))
        if (doubtful := (bare > 0) & (bare <= limit)).any():
            position = doubtful.arg_true()[0]
            raise FoldwiseError(
                f"Column {name!r} holds numbers in {unit}, but data row {self.file.rows_before + position + 1} has "
                f"{str(shown[position])!r}, which may be on another scale. Write every value with its {unit}."
            )

    def _unit(self, name: str, units: pl.Series) -> str | None:
        """The column's unit, which is then recorded: that of training, or else the commonest of these."""
        if self.file.like:
            # A currency sign is only formatting. Any other new unit may mean another scale.
            signs = units.filter(units.str.contains(r"^\p{Sc}$"))
            usual = self.file.trained.units.get(name) or (signs[0] if len(signs) else None)
        else:
            usual = units.drop_nulls().mode().sort()[0] if units.count() else None
        return self.file.spelling.units.setdefault(name, usual) if usual else self.file.spelling.units.get(name)

    def _settled_decimal(self, name: str) -> str | None:
        return self.file.options.decimal or self.file.spelling.decimals.get(name)

    def _trained_decimal(self, name: str) -> str | None:
        """The column's mark in the training file. One with another separator may come from another locale."""
        trained = self.file.trained
        return trained.decimals.get(name) if trained.separator == self.file.spelling.separator else None

    def _presumed_decimal(self, name: str) -> str | None:
        """The mark to use where the column's own values prove nothing."""
        known = self._settled_decimal(name) or self._file_decimal or self._trained_decimal(name)
        return known or (None if self.file.spelling.separator == ";" else ".")

    def _decimal(self, bare: pl.Series) -> str:
        """The column's decimal mark, which is then recorded. Raises if a value is ambiguous and nothing settles it."""
        name = bare.name
        decimal = (
            self._settled_decimal(name)
            or numbers.proven_decimal(bare)
            or self._file_decimal
            or self._trained_decimal(name)
        )
        if decimal:
            return self.file.spelling.decimals.setdefault(name, decimal)
        doubtful_marks = "," if self._presumed_decimal(name) else "[.,]"
        doubtful = bare.filter(numbers.fits(bare, ".") & bare.str.contains(doubtful_marks))
        if len(doubtful):
            raise FoldwiseError(
                f"Column {name!r} has ambiguous numbers: the mark in {doubtful[0]!r} could start the decimals or "
                "group the thousands. Give the decimal mark: "
                + option("decimal", ".")
                + " or "
                + option("decimal", ",")
                + "."
            )
        return "."

    @cached_property
    def _file_decimal(self) -> str | None:
        """The mark that the columns of numbers prove, if they agree."""
        head = self.file.first_text.head(EVIDENCE_ROWS)
        if head.is_empty():
            return None
        cells = pl.DataFrame(
            {
                "column": pl.int_range(head.width * head.height, eager=True) // head.height,
                "text": pl.concat(head.get_columns()),
            }
        )
        marked = pl.col("text").str.contains(r"\d[.,]\d")
        cells = cells.filter(marked).group_by("column").head(_EVIDENCE_VALUES)
        bare = numbers.split_units(cells["text"])["bare"]
        fitting = cells.with_columns(point=numbers.fits(bare, "."), comma=numbers.fits(bare, ","))
        columns = fitting.group_by("column").agg(pl.col("point", "comma").all())
        proofs = columns.filter(pl.col("point") != pl.col("comma"))["point"].unique()
        if len(proofs) != 1:
            return None
        return "." if proofs[0] else ","
