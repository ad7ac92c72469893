"""Any column as numbers, with the few summaries that the checks share."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.program.date_formats import infer_format, parse_times
from foldwise.program.polars_columns import holds_numbers

_MICROSECONDS_A_DAY = 86_400e6
_MOST_DECIMALS = 6  # values with more count as not rounded
_LARGEST = 1e100  # squares and products of anything smaller stay finite
_PEEK = 20  # first values, which turn most text away before all of it is parsed as numbers
_LONGEST_LABEL = 40  # characters that a finding shows


@dataclass(eq=False)
class Column:
    """A series of numbers, dates or text. What is missing or infinite is NaN in `values` and level 0 in `codes`."""

    series: pl.Series

    @property
    def name(self) -> str:
        return self.series.name

    @property
    def is_text(self) -> bool:
        return self.series.dtype == pl.String

    @property
    def is_date(self) -> bool:
        return self.series.dtype in (pl.Date, pl.Datetime)

    @property
    def is_number(self) -> bool:
        """Whether it holds numbers or booleans."""
        return not (self.is_text or self.is_date)

    @property
    def is_calendar(self) -> bool:
        """Whether it holds dates, or numbers such as 2024, 202401 or 20240131."""
        if not (self.is_number and self.step == 1):
            return self.is_date
        values = self.values[self.present]
        spellings = [(values, 1), np.divmod(values, 100), np.divmod(values // 100, 100)]
        return any(np.all((year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12)) for year, month in spellings)

    @cached_property
    def values(self) -> np.ndarray:
        """Dates count days, and text counts levels in alphabetical order."""
        if self.is_text:
            return np.where(self.codes > 0, self.codes, np.nan)
        if self.is_date:
            return self.series.dt.epoch("us").cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY
        values = self.series.cast(pl.Float64).to_numpy()
        return np.where(np.abs(values) < _LARGEST, values, np.nan)

    @cached_property
    def present(self) -> np.ndarray:
        """Whether each row has a value."""
        return ~np.isnan(self.values)

    @cached_property
    def codes(self) -> np.ndarray:
        """Levels numbered from 1 in rising order."""
        series = self.series
        if series.dtype.is_float():
            series = pl.Series(self.values, nan_to_null=True)
        return series.rank("dense").fill_null(0).to_numpy().astype(np.int64)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows at each level, the missing ones first."""
        return np.bincount(self.codes, minlength=1)

    @property
    def levels(self) -> int:
        """The number of different values."""
        return len(self.counts) - 1

    @cached_property
    def ranks(self) -> np.ndarray:
        """Ties share their average rank."""
        counts = self.counts[1:]
        return np.r_[np.nan, counts.cumsum() - (counts - 1) / 2][self.codes]

    @cached_property
    def step(self) -> float:
        """The unit that the values were rounded to: 1 for whole numbers, 0.01 for cents, 0 if they were not."""
        values = self.values[self.present]
        slack = np.abs(values) * self.precision
        for decimals in range(_MOST_DECIMALS + 1):
            if np.all(np.abs(values - values.round(decimals)) <= slack):
                return 10.0**-decimals
        return 0.0

    @cached_property
    def precision(self) -> float:
        """The relative error of storage. Values that fit single precision have probably been through it."""
        values = self.values[self.present]
        single = np.array_equal(values, values.astype(np.float32)) and not np.array_equal(values, values.round())
        return 2e-7 if single else 1e-13

    def show(self, row: int | np.integer) -> str:
        """One row's value, as a person would search for it."""
        value = self.series[int(row)]
        if isinstance(value, str):
            return repr(value[:_LONGEST_LABEL])
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    def show_level(self, code: int | np.integer) -> str:
        """A level's value, as `show` writes it."""
        return self.show(np.argmax(self.codes == code))

    def take(self, rows: np.ndarray) -> "Column":
        """The column at these positions, or where a mask is true."""
        return Column(self.series.gather(np.flatnonzero(rows) if rows.dtype == bool else rows))


def is_auditable(dtype: pl.DataType) -> bool:
    """Whether a column of this type holds plain values."""
    return not (dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Null))


def read_column(series: pl.Series) -> Column:
    """A series as a `Column`, typed by its content: numbers and dates that are stored as text count as such."""
    if series.dtype in (pl.Duration, pl.Time):
        return Column(series.to_physical())
    if holds_numbers(series) or series.dtype.is_temporal():
        return Column(series)
    text = series.cast(pl.String)
    first = text.drop_nulls().head(_PEEK)
    if not first.cast(pl.Float64, strict=False).has_nulls():
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() == text.null_count() and numbers.n_unique() == text.n_unique():
            return Column(numbers)
    # Ambiguous dates stay text: the step that needs them as dates will ask for their format.
    with suppress(FoldwiseError):
        if format := infer_format(text):
            return Column(parse_times(text, format))
    return Column(text)
