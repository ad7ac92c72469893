"""A raw column cut into a few readable bins: its common levels, or ranges of about equal size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from foldwise.engines.column_types import input_of_column
from foldwise.engines.columns import stored
from foldwise.engines.entry import cast_column
from foldwise.evaluate.result import formatted
from foldwise.program.binning import commonest, range_starts, sums_by
from foldwise.program.clock import moment_at
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.values import Floats, Positions, encode, label, plain


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """A column cut into bins: `codes` gives each row's bin, as a position in `labels`."""

    codes: Positions
    labels: list[str]
    is_ordered: bool

    @classmethod
    def of(cls, column: pl.Series, ranges: int = 10, levels: int = 12) -> Self:
        """Cuts a column into bins, of which some may be empty. Rarer levels share one, and nulls have the last."""
        found = input_of_column(column.name, raw := stored(column))
        value = cast_column(raw, found)
        if found.type is Type.TEXT:
            return cls(*_of_levels(value, levels), is_ordered=False)
        return cls(*_of_ranges(plain(value), ranges, found.type), is_ordered=True)

    def sums(self, values: Floats | None = None) -> Floats:
        """The sum of the values in each bin, or without values its number of rows."""
        return sums_by(self.codes, values, len(self.labels))


def value_labels(values: Sequence[Any], type: Type) -> list[str]:
    """An engine's values of a column as people would write them, with enough digits to tell them apart."""
    for digits in (4, 6, 9, 17):
        labels = [_value_label(value, type, digits) for value in values]
        if len(set(labels)) == len(set(values)):
            break
    return labels


def _value_label(value: Any, type: Type, digits: int) -> str:
    if value is None or value != value:
        return label(None)
    if type in TEMPORAL:
        return moment_at(value, type).isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if type is Type.BOOLEAN:
        return label(bool(value))
    if type is Type.TEXT or (value.is_integer() and abs(value) < 1e15):
        return label(value)
    return formatted(value, digits).replace(",", "")


def _of_levels(value: Any, most: int) -> tuple[Positions, list[str]]:
    coded = encode(value)
    is_text = coded.levels.is_valid().to_numpy(zero_copy_only=False)
    counts = np.bincount(coded.codes, minlength=len(is_text)) * is_text
    common = commonest(counts, most)[: np.count_nonzero(counts)]
    bin = np.where(is_text, len(common), len(common) + 1)
    bin[common] = np.arange(len(common))
    return bin[coded.codes], [*coded.levels.take(common).to_pylist(), "(rarer levels)", label(None)]


def _of_ranges(numbers: Floats, most: int, type: Type) -> tuple[Positions, list[str]]:
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if not len(values):
        return np.zeros(len(numbers), np.intp), [label(None)]
    # A very common value, such as 0, stands alone.
    alone = np.flatnonzero(counts[:-1] > 2 * counts.sum() / most)
    starts = np.unique([0, *range_starts(counts, most), *alone, *alone + 1])
    codes = np.searchsorted(values[starts], numbers, side="right") - 1
    codes[np.isnan(numbers)] = len(starts)
    ends = [*starts[1:] - 1, len(values) - 1]
    texts = value_labels(values[[*starts, *ends]].tolist(), type)
    labels = [" to ".join(dict.fromkeys(texts[bin :: len(starts)])) for bin in range(len(starts))]
    return codes, [*labels, label(None)]
