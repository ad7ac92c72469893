"""Tables in memory, whatever their library: their columns on the way in, and the same kind of table on the way out."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines.entry import Stored, declared, enter, from_objects
from foldwise.engines.threads import in_threads
from foldwise.errors import FoldwiseError, listed
from foldwise.program.node import Input
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.values import Plain, plain

_THREADED_ROWS = 500_000
# Neighbouring outputs: their names, and either a matrix with a row for each name or one Arrow array.
Run = tuple[Sequence[str], Any]


class Frame:
    """Rows pair with each other by position, and the caller's table is never changed."""

    kind: str  # the `output=` that gives the same kind of table

    def __init__(self, native: Any, names: Sequence[Any]) -> None:
        self.native = native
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
        return self.native[self.native.columns[self.position[name]]]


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
        columns = table if isinstance(table, Mapping) else _by_column(table)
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


def _by_column(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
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
        if vector.dtype in (pl.Object, pl.Int128, pl.UInt128):
            return from_objects(vector.to_list())
        if vector.dtype.is_float() or (vector.dtype.is_integer() and not vector.has_nulls()):
            return vector.to_numpy()
        return vector.to_arrow(compat_level=pl.CompatLevel.newest())
    if _is_pandas(vector, "Series") and not isinstance(vector.dtype, np.dtype):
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
    if array.dtype.kind == "c":
        raise FoldwiseError("Complex data not supported.")
    return (
        array
        if array.dtype.kind in "biuf"
        else from_objects(array.astype(object) if array.dtype.kind == "S" else array)
    )


def build_frame(kind: str, runs: Sequence[Run], like: Frame, carried: Sequence[str] = ()) -> Any:
    """A table of the given kind, starting with the carried columns. pandas keeps the index of a pandas input."""
    untouched = {
        name: like.native_column(name) if kind == like.kind else _to_arrow(like.column(name)) for name in carried
    }
    if kind == "pandas":
        return _build_pandas([*(([name], column) for name, column in untouched.items()), *runs], like)
    columns = untouched | {name: x for names, data in runs for name, x in zip(names, _columns_of(data), strict=True)}
    if kind == "arrow":
        return pa.table({name: _to_arrow(column) for name, column in columns.items()})
    return _polars_frame(columns, like.height)


def _build_pandas(runs: Sequence[Run], like: Frame) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise FoldwiseError("pandas output needs pandas: pip install pandas") from None

    def part(names: Sequence[str], data: Any) -> Any:
        if isinstance(data, np.ndarray):
            return pd.DataFrame(data.T, columns=names, copy=False)
        series = data.reset_index(drop=True) if isinstance(data, pd.Series) else _to_arrow(data).to_pandas()
        return series.to_frame(names[0])

    parts = [part(*run) for run in runs] or [pd.DataFrame(index=range(like.height))]
    frame = pd.concat(parts, axis=1) if len(parts) > 1 else parts[0]
    if like.kind == "pandas":
        frame.index = like.native.index
    return frame


def typed(values: Plain, type: Type | None, labels: Sequence[str] = ()) -> Any:
    """An engine's values as the Arrow array that users see."""
    if type is Type.TEXT:
        return values
    array = pa.array(values, from_pandas=True)
    if type in TEMPORAL:
        return array.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC" if type is Type.INSTANT else None))
    if type is Type.CATEGORY:
        return Labelled(pa.DictionaryArray.from_arrays(array.cast(pa.int32()), pa.array(labels, pa.large_string())))
    return array


class Labelled:
    """A categorical output, whose levels are fixed by fit, unlike those of a column that is only carried along."""

    def __init__(self, array: pa.DictionaryArray) -> None:
        self.array = array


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
    return _polars_frame(columns, frame.height)


def to_series(vector: Any) -> pl.Series:
    name = getattr(vector, "name", None)
    return vector if isinstance(vector, pl.Series) else _to_polars("" if name is None else str(name), stored(vector))


def _is_pandas(value: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _columns_of(data: Any) -> Any:
    return data if isinstance(data, np.ndarray) else [data]


def _to_arrow(column: Any) -> Any:
    if isinstance(column, Labelled):
        return column.array
    return pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column


def _polars_frame(columns: Mapping[str, Any], height: int) -> pl.DataFrame:
    each: Any = in_threads if height > _THREADED_ROWS else map
    series = each(lambda name: _to_polars(name, columns[name]), list(columns))
    return pl.DataFrame(list(series) or None, height=height)


def _to_polars(name: str, column: Any) -> pl.Series:
    if isinstance(column, Labelled):
        levels = pl.Series(name, column.array.dictionary)
        return levels.cast(pl.Enum(levels)).gather(pl.Series(column.array.indices))
    if isinstance(column, np.ndarray):
        return pl.Series(name, column, nan_to_null=column.dtype.kind == "f" and bool(np.isnan(column.min(initial=0))))
    return pl.Series(name, column)
