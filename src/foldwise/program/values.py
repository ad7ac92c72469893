"""How a column of values is held in memory, and how rows are grouped by key.

Numbers, booleans and times are float64 arrays with NaN for null. Text is an Arrow array. Either may be `Coded`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Positions = NDArray[np.integer]
Plain = Any  # Floats or a pyarrow LargeStringArray; a constant is a scalar of either library
Value = Any  # Plain, Coded, Scattered, or a kernel's dense or CSR matrix
TEXT = pa.large_string()
_POOLED_BYTES = 2**20
_FEW_ROWS = 2_000


@dataclass(eq=False, slots=True)
class Coded:
    """A column as `levels[codes]`, so that work on it is done once a level. Null is a level like any other.

    The levels of a coded block are the rows of a matrix.
    """

    codes: Positions
    levels: Plain
    distinct: bool = False  # no level is repeated
    complete: bool = False  # every level occurs

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Positions) -> "Coded":
        return Coded(self.codes[rows], self.levels, self.distinct)


@dataclass(frozen=True, eq=False)
class Scattered:
    """A block with a few (position, value) entries in each row."""

    width: int
    entries: list[tuple[Value, Value]]


@dataclass(frozen=True, eq=False)
class Levels:
    """Distinct keys: one array for each key column."""

    columns: tuple[Plain, ...]

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Levels":
        """The levels of one key column, from distinct Python values."""
        if any(isinstance(value, str) for value in values):
            return cls((pa.array(values, TEXT),))
        return cls((np.array(values, dtype=np.float64),))

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 1

    def take(self, rows: Positions) -> "Levels":
        """The levels at these positions."""
        return Levels(tuple(take(column, rows) for column in self.columns))

    def order(self) -> Positions:
        """The positions that sort the levels by value, null last."""
        if not self.columns:
            return np.zeros(1, np.intp)
        if len(self.columns) == 1:
            (column,) = self.columns
            if isinstance(column, np.ndarray):
                return column.argsort()
            return pc.array_sort_indices(column).to_numpy().view(np.intp)
        table = pa.table({str(number): column for number, column in enumerate(self.columns)})
        return pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy().view(np.intp)

    @cached_property
    def keys(self) -> list[Any]:
        """Python values with None for null; tuples of them where there are several key columns."""
        columns = [as_arrow(column).to_pylist() for column in self.columns]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    @property
    def labels(self) -> list[str]:
        """Each level as text, for the names of outputs."""
        if len(self.columns) > 1:
            return ["_".join(map(label, key)) for key in self.keys]
        return [key if isinstance(key, str) else label(key) for key in self.keys]

    def positions_of(self, other: "Levels") -> Positions:
        """Where each of the other levels stands among these, or `len(self)` if it does not."""
        if len(self.columns) == 1 and isinstance(self.columns[0], pa.Array):
            return pc.index_in(other.columns[0], self.columns[0]).fill_null(len(self)).to_numpy()
        both = Grouping.of([concatenate(pair) for pair in zip(self.columns, other.columns, strict=True)])
        position = np.full(len(both.levels), len(self))
        position[both.codes[: len(self)]] = np.arange(len(self))
        return position[both.codes[len(self) :]]


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's position among some distinct keys, all of which occur if it is `complete`."""

    codes: Positions
    levels: Levels
    complete: bool = True

    @classmethod
    def of(cls, keys: Sequence[Value], height: int = 0) -> "Grouping":
        """The rows grouped by their keys. With no keys, all `height` rows are one group."""
        if not keys:
            return cls(np.zeros(height, np.intp), Levels(()))
        first, *others = map(encode, keys)
        codes, levels = first.codes, Levels((first.levels,))
        for key in others:
            base = max(len(key.levels), 1)
            pairs = pc.dictionary_encode(codes.astype(np.int64) * base + key.codes)
            earlier, latest = np.divmod(pairs.dictionary.to_numpy(), base)
            codes, levels = pairs.indices.to_numpy(), Levels((*levels.take(earlier).columns, take(key.levels, latest)))
        return cls(codes, levels, complete=bool(others) or first.complete)

    @cached_property
    def occurring(self) -> Positions:
        """The positions of the levels that some row has."""
        if self.complete:
            return np.arange(len(self.levels))
        return np.flatnonzero(np.bincount(self.codes, minlength=len(self.levels)))


def encode(value: Value) -> Coded:
    """The value as codes into distinct levels."""
    if isinstance(value, Coded):
        if value.distinct:
            return value
        merged = encode(value.levels)
        unchanged = np.array_equal(merged.codes, np.arange(len(value.levels)))
        return Coded(value.codes if unchanged else merged.codes.take(value.codes), merged.levels, True, value.complete)
    numbers = isinstance(value, np.ndarray)
    if isinstance(value, pa.ChunkedArray) and value.num_chunks == 1:
        value = value.chunk(0)
    # Adding 0 folds -0.0 into 0.0, which Arrow would hash apart.
    encoded = pc.dictionary_encode(as_arrow(value + 0.0) if numbers else value)
    if isinstance(encoded, pa.ChunkedArray):
        if not encoded.num_chunks:
            return Coded(np.zeros(0, np.int32), pa.array([], TEXT), distinct=True, complete=True)
        codes, levels = pa.chunked_array([chunk.indices for chunk in encoded.chunks]), encoded.chunks[-1].dictionary
    else:
        codes, levels = encoded.indices, encoded.dictionary
    levels = levels if numbers or levels.type == TEXT else levels.cast(TEXT)
    # Arrow can encode null as a level itself, but for string views it turns that level into "".
    if codes.null_count:
        codes, levels = codes.fill_null(len(levels)), pa.concat_arrays([levels, pa.nulls(1, levels.type)])
    return Coded(codes.to_numpy(), levels.to_numpy(zero_copy_only=False) if numbers else levels, True, True)


def plain(value: Value) -> Plain:
    """The value with an entry for each row, even if it was `Coded`."""
    return take(value.levels, value.codes) if isinstance(value, Coded) else value


def as_arrow(values: Any) -> Any:
    """A NumPy column as an Arrow array, with null for NaN. Anything else stays as it is."""
    if not isinstance(values, np.ndarray):
        return values
    if len(values) > _FEW_ROWS and values.dtype == np.float64:
        return pl.Series(values, nan_to_null=True).to_arrow()  # many times faster than Arrow at finding them
    return pa.array(values, from_pandas=True)


def take(values: Plain, rows: Positions) -> Plain:
    """The entries at these positions."""
    return values.take(rows) if isinstance(values, pa.Array) or values.ndim == 1 else values[rows]


def concatenate(parts: Sequence[Plain]) -> Plain:
    """Columns of one type, end to end."""
    return pa.concat_arrays(list(parts)) if isinstance(parts[0], pa.Array) else np.concatenate(parts)


def positions(value: Value, null: int, dtype: Any = np.intp) -> Positions:
    """Whole numbers as integers, with `null` in place of NaN."""
    if isinstance(value, Coded):
        small = len(value.levels) <= len(value.codes)
        return (
            take(positions(value.levels, null, dtype), value.codes) if small else positions(plain(value), null, dtype)
        )
    with np.errstate(invalid="ignore"):
        whole = value.astype(dtype)
    whole[np.isnan(value).nonzero()] = null
    return whole


def blank(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """`np.empty`, but from Arrow's pool, which reuses freed pages where malloc has the system clear new ones."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, pa.allocate_buffer(size) if size >= _POOLED_BYTES else None)


def finite(numbers: Floats) -> Floats:
    """The numbers with NaN in place of each infinity."""
    infinite = np.isinf(numbers)
    return np.where(infinite, np.nan, numbers) if np.count_nonzero(infinite) else numbers


def label(value: object) -> str:
    """A level as text. A code reads the same whether it arrives as 1 or as 1.0."""
    if value is None:
        return "missing"
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**63:
        return str(int(value))
    return str(value)


@dataclass(frozen=True, eq=False)
class ByLevel:
    """A number for each level, for notes: unlike a dict, it costs nothing until it is shown."""

    levels: Levels
    values: Floats

    def items(self) -> list[tuple[str, float]]:
        """Each level's label with its number."""
        return list(zip(self.levels.labels, self.values.tolist(), strict=True))
