"""Tables in memory, whatever their library, as columns of NumPy numbers or Arrow arrays."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines.entry import Stored, declared, enter, from_numpy, from_objects
from foldwise.engines.threads import over_rows
from foldwise.errors import FoldwiseError, listed
from foldwise.program.node import Input
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.values import Plain, as_arrow, plain

_AS_NUMPY = frozenset(
    {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8}
)
_AS_OBJECTS = frozenset({pl.Object, pl.Int128, pl.UInt128})


class Frame:
    """Rows pair with each other by position, and the caller's table is never changed."""

    kind: str  # the `output=` that gives the same kind of table

    def __init__(self, native: Any, names: Sequence[Any]) -> None:
        self.native = native
        self._labels = names
        self.height = len(native)
        self.position = {str(name): number for number, name in enumerate(names)}
        if len(self.position) < len(names):
            repeated = [name for name, times in Counter(map(str, names)).items() if times > 1]
            raise FoldwiseError(f"The table has more than one column named {listed(repeated)}. Rename or drop one.")
        self._columns: dict[str, Stored] = {}

    @property
    def names(self) -> list[str]:
        return list(self.position)

    def column(self, name: str) -> Stored:
        if name not in self._columns:
            self._columns[name] = stored(self.native_column(name))
        return self._columns[name]

    def strings(self, name: str, output: str) -> Stored | None:
        """The column, if it is stored as a text output would be, and so can pass through without being read."""
        column = self.column(name) if name in self.position else None
        usable = (pa.large_string(), pa.string_view()) if output == "polars" else (pa.large_string(),)
        return column if getattr(column, "type", None) in usable else None

    def attach(self, name: str, vector: Any) -> None:
        """Adds a column beside the table, such as the target."""
        column = stored(vector)
        if len(column) != self.height:
            raise FoldwiseError(f"X and y have inconsistent numbers of samples: {self.height:,} and {len(column):,}.")
        self.position[name], self._columns[name] = -1, column

    def native_column(self, name: str) -> Any:
        raise NotImplementedError


class _Pandas(Frame):
    kind = "pandas"

    def native_column(self, name: str) -> Any:
        return self.native[self._labels[self.position[name]]]


class _Polars(Frame):
    kind = "polars"

    def native_column(self, name: str) -> Any:
        return self.native.get_column(name)


class _Arrow(Frame):
    kind = "arrow"

    def native_column(self, name: str) -> Any:
        return self.native.column(name)


class _Array(Frame):
    kind = "numpy"

    def native_column(self, name: str) -> Any:
        return self.native[:, self.position[name]]


def open_frame(table: Any, array_names: Sequence[str] | None = None) -> Frame:
    """An array's columns take `array_names`, or else are x0, x1 and so on."""
    if isinstance(table, pl.DataFrame):
        return _Polars(table, table.columns)
    if isinstance(table, pa.Table | pa.RecordBatch):
        return _Arrow(table, table.column_names)
    if _is_pandas(table, "DataFrame"):
        return _Pandas(table, table.columns.tolist())
    if hasattr(table, "tocsr"):
        raise FoldwiseError("A sparse matrix is not supported as input. Pass a data frame, or call .toarray().")
    if isinstance(table, Mapping) or (isinstance(table, list) and table and isinstance(table[0], Mapping)):
        columns = table if isinstance(table, Mapping) else _as_columns(table)
        series = {str(name): to_series(values) for name, values in columns.items()}
        if len({len(column) for column in series.values()}) > 1:
            raise FoldwiseError(f"The columns differ in length: {listed(map(len, series.values()))}.")
        return open_frame(pl.DataFrame(series))
    array = np.asarray(table)
    if array.dtype.kind in "US" and not isinstance(table, np.ndarray):
        array = np.asarray(table, dtype=object)  # or the numbers beside the text would turn into text
    if array.ndim != 2:
        raise FoldwiseError(
            f"Expected a data frame or a 2-D array, got a {array.ndim}-D {type(table).__name__}. Reshape your data."
        )
    if array_names is not None and len(array_names) != array.shape[1]:
        raise FoldwiseError(
            f"X has {array.shape[1]} features, but Recipe is expecting {len(array_names)} features as input."
        )
    return _Array(array, [f"x{number}" for number in range(array.shape[1])] if array_names is None else array_names)


def _as_columns(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def named_if_column(table: Any, y: Any) -> Any:
    """The target's name in place of a vector that is one of the table's own columns, which must not be a feature."""
    name = getattr(y, "name", None)
    in_memory = isinstance(table, pl.DataFrame) or _is_pandas(table, "DataFrame")
    if name is None or not in_memory or name not in table.columns:
        return y
    return str(name) if to_series(open_frame(table).column(str(name))).equals(to_series(y)) else y


def stored(vector: Any) -> Stored:
    """A column of any library as NumPy numbers or an Arrow array, without a copy where that can be done."""
    if isinstance(vector, pa.Array | pa.ChunkedArray):
        return vector
    if isinstance(vector, pl.Series):
        if type(vector.dtype) in _AS_NUMPY and not vector.has_nulls():
            return from_numpy(vector.to_numpy())
        if type(vector.dtype) in _AS_OBJECTS:
            return from_objects(vector.to_list())
        return vector.to_arrow(compat_level=pl.CompatLevel.newest())
    if _is_pandas(vector, "Series"):
        if isinstance(vector.dtype, np.dtype):
            return from_numpy(vector.values)
        if getattr(getattr(vector.dtype, "categories", None), "inferred_type", None) == "interval":
            vector = vector.cat.rename_categories(str)  # as pd.cut makes
        try:
            return pa.array(vector.array, from_pandas=True)
        except (pa.ArrowException, TypeError):
            return from_objects(vector.to_numpy(dtype=object))
    if isinstance(vector, list | tuple) and not (vector and isinstance(vector[0], list | tuple | np.ndarray)):
        return from_objects(vector)
    array = np.asarray(vector)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise FoldwiseError(f"Expected one value for each row, got an array of shape {array.shape}.")
    return from_numpy(array)


def typed(values: Plain, type: Type | None) -> Any:
    """An engine's values as the Arrow array that users see. A category shows as its code."""
    array = as_arrow(values)
    if type in TEMPORAL:
        return array.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC" if type is Type.INSTANT else None))
    return array


def to_polars(table: Any, target: Any = None) -> pl.DataFrame:
    """Polars has categoricals of text alone, so other levels become text, except those of the named target."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.collect() if isinstance(table, pl.LazyFrame) else table
    frame = open_frame(table)
    columns = {name: frame.column(name) for name in frame.names}
    for name, column in columns.items():
        levels = getattr(getattr(column, "type", None), "value_type", None)
        coded = levels is not None and pa.types.is_dictionary(column.type) and declared(name, levels).type != Type.TEXT
        if coded and not (isinstance(target, str) and name == target):
            columns[name] = plain(enter(column, Input(name, Type.TEXT)))
    return polars_frame(columns, frame.height)


def to_series(vector: Any) -> pl.Series:
    name = getattr(vector, "name", None)
    return vector if isinstance(vector, pl.Series) else _to_polars("" if name is None else str(name), stored(vector))


def _is_pandas(value: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def polars_frame(columns: Mapping[str, Any], height: int) -> pl.DataFrame:
    series = over_rows(lambda name: _to_polars(name, columns[name]), list(columns), height, light=True)
    return pl.DataFrame(series or None, height=height)


def _to_polars(name: str, column: Any) -> pl.Series:
    return pl.Series(name, column, nan_to_null=isinstance(column, np.ndarray))
