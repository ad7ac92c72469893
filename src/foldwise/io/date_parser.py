"""Parsing one file's dates and times, with one format for each column."""

from contextlib import suppress
from datetime import datetime
from functools import cached_property

import polars as pl

from foldwise.errors import FoldwiseError, option
from foldwise.io.file_text import EVIDENCE_ROWS, MOSTLY, FileText
from foldwise.program.date_formats import infer_pattern, parse_times, with_century

_DATE_REMEDY = "Give " + option("date_format")
# Spreadsheets count days from here.
_SERIAL_ORIGIN = datetime(1899, 12, 30)
# From 1927 to 2119. Outside that, a number is more likely a year, a count or a date such as 240131.
_SERIALS = (10_000, 80_000)


class DateParser:
    """Parses columns of text as dates or times, and records their formats in the file's spelling."""

    def __init__(self, file: FileText) -> None:
        self.file = file

    def parse(self, text: pl.Series) -> pl.Series:
        """The text parsed as dates or times, in the column's format."""
        text = self.file.present(text)
        format = self.file.spelling.date_formats.get(text.name) or self.choose_format(text)
        times = parse_times(text, format or self.file.trained.date_formats.get(text.name, "iso"))
        if self.file.like and times.null_count() > text.null_count() and not getattr(times.dtype, "time_zone", None):
            times = times.fill_null(_serial_dates(text))
        if times.null_count() > text.null_count():
            unread = times.is_null() & text.is_not_null()
            self.file.refuse(text, unread, f"dates ({format})" if format else "dates", "date_format")
        return times

    def fits_given_format(self, text: pl.Series) -> bool:
        """Whether the options give a date format that the column is written in."""
        if not self.file.options.date_format:
            return False
        sample = self.file.present(text.drop_nulls().head(EVIDENCE_ROWS)).drop_nulls()
        return parse_times(sample, self.file.options.date_format).count() >= max(1, MOSTLY * len(sample))

    def choose_format(self, text: pl.Series) -> str | None:
        """The column's date format, which is then recorded; or None if it does not hold dates."""
        given, trained = self.file.options.date_format, self.file.trained.date_formats.get(text.name)
        if self.fits_given_format(text):
            format: str | None = given
        else:
            try:
                format = infer_pattern(text, least_share=MOSTLY)
            except FoldwiseError:
                prefer = given or self._file_date_format or trained
                format = infer_pattern(text, prefer=prefer, least_share=MOSTLY, remedy=_DATE_REMEDY)
        if format:
            format = self.file.spelling.date_formats[text.name] = with_century(text, format, trained, _DATE_REMEDY)
        return format

    @cached_property
    def _file_date_format(self) -> str | None:
        """A format whose order of day and month the columns of dates prove, if they agree."""
        by_order = {}
        for column in self.file.first_text:
            with suppress(FoldwiseError):
                format = infer_pattern(column, least_share=MOSTLY)
                if format and format[:2] in ("%d", "%m") and "%m" in format and "%d" in format:
                    by_order[format[:2]] = format
        return by_order.popitem()[1] if len(by_order) == 1 else None


def _serial_dates(text: pl.Series) -> pl.Series:
    """The times that a spreadsheet shows as numbers, such as 45322.5, once a cell has lost its date format."""
    days = pl.lit(text).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    seconds = (pl.when(days.is_between(*_SERIALS)).then(days) * 86_400).round().cast(pl.Int64)
    return pl.select(pl.lit(_SERIAL_ORIGIN) + pl.duration(seconds=seconds)).to_series()
