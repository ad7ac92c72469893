"""Tables in memory, whatever their library, as columns of NumPy numbers or Arrow arrays."""

from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines.column_types import input_of_type, level_order
from foldwise.engines.columns import ArrowColumn, Stored, is_pandas, is_sparse, stored, unwrapped
from foldwise.engines.containers import native_table
from foldwise.engines.entry import cast_column, cast_unwidened
from foldwise.engines.threads import over_rows
from foldwise.engines.zones import zone_name
from foldwise.errors import FoldwiseError, listed
from foldwise.program.node import Input
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.values import TEXT, Plain, Value, as_arrow, plain

_OUTPUT_TYPES = {Type.TEXT: TEXT, Type.TIME: pa.timestamp("us"), Type.INSTANT: pa.timestamp("us", "UTC")}
# Polars takes an offset only in whole hours, so another is shown as the zone that keeps it all year.
_ZONES_BY_OFFSET = {
    "-09:30": "Pacific/Marquesas",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
}


class Frame:
    """A table's columns by name. Rows pair with each other by position, and the caller's table is never changed."""

    kind: str  # the `output=` that gives the same kind of table

    def __init__(self, native: Any, names: Sequence[Any], height: int | None = None) -> None:
        self.native = native
        self._labels = names
        self.height = len(native) if height is None else height
        self.position = {str(name): number for number, name in enumerate(names)}
        if len(self.position) < len(names):
            repeated = [name for name, times in Counter(map(str, names)).items() if times > 1]
            raise FoldwiseError(f"The table has more than one column named {listed(repeated)}. Rename or drop one.")
        self._columns: dict[str, Stored] = {}

    @property
    def names(self) -> list[str]:
        """The columns' names, as text."""
        return list(self.position)

    def column(self, name: str) -> Stored:
        """A column as NumPy numbers or an Arrow array."""
        if name not in self._columns:
            self._columns[name] = stored(self.native_column(name))
        return self._columns[name]

    def read(self, wanted: Input) -> Value:
        """A column as the type that it had at fit."""
        return cast_unwidened(self.column(wanted.name), wanted)

    def as_output(self, wanted: Input, output: str) -> Stored | None:
        """A column of text or times, if it is stored as that output would be, and so can pass through unread."""
        column = self.column(wanted.name) if wanted.name in self.position else None
        stored_as = getattr(column, "type", None)
        is_view = output == "polars" and wanted.type is Type.TEXT and stored_as == pa.string_view()
        return column if is_view or (wanted.type in _OUTPUT_TYPES and stored_as == _OUTPUT_TYPES[wanted.type]) else None

    def attach(self, name: str, vector: Any) -> None:
        """Adds a column beside the table, such as the target."""
        column = stored(vector)
        if len(column) != self.height:
            raise FoldwiseError(f"X and y have inconsistent numbers of samples: {self.height:,} and {len(column):,}.")
        self.position[name], self._columns[name] = -1, column

    def native_column(self, name: str) -> Any:
        """A column as the table's own library holds it."""
        return self.native[self._labels[self.position[name]]]


class ArrowFrame(Frame):
    """An Arrow table or record batch."""

    kind = "arrow"


class _Pandas(Frame):
    kind = "pandas"


class _Polars(Frame):
    kind = "polars"

    def native_column(self, name: str) -> Any:
        return self.native.get_column(name)


class _Columns(Frame):
    """A dict of columns."""

    kind = "polars"

    def __init__(self, table: Mapping[Any, Any]) -> None:
        columns = {name: stored(values) for name, values in table.items()}
        lengths = [len(column) for column in columns.values()]
        if len(set(lengths)) > 1:
            raise FoldwiseError(f"The columns differ in length: {listed(lengths)}.")
        super().__init__(columns, list(columns), max(lengths, default=0))


class _Array(Frame):
    kind = "numpy"

    def native_column(self, name: str) -> Any:
        return self.native[:, self.position[name]]


def open_frame(table: Any, array_names: Sequence[str] | None = None) -> Frame:
    """Any table in memory as a `Frame`. An array's columns take `array_names`, or else are x0, x1 and so on."""
    table = native_table(table)
    if isinstance(table, pl.DataFrame):
        return _Polars(table, table.columns)
    if isinstance(table, pa.Table | pa.RecordBatch):
        return ArrowFrame(table, table.column_names)
    if is_pandas(table, "DataFrame"):
        return _Pandas(table, table.columns.tolist())
    if is_sparse(table):
        raise FoldwiseError("A sparse matrix is not supported as input. Pass a data frame, or call .toarray().")
    if isinstance(table, Mapping):
        return _Columns(table)
    if isinstance(table, str | PathLike):
        raise FoldwiseError("Expected a data frame, not a path. Read the file first, with fw.read.")
    if type(table).__module__.startswith("pyspark"):
        raise FoldwiseError("This needs rows in memory, not on Spark. Pass a sample, as in frame.limit(n).toArrow().")
    array = table if isinstance(table, np.ma.MaskedArray) else np.asarray(table)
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


def named_if_column(table: Any, y: Any) -> Any:
    """The target's name in place of a vector that is one of the table's own columns, which must not be a feature."""
    name, table = getattr(y, "name", None), unwrapped(table)
    in_memory = isinstance(table, pl.DataFrame) or is_pandas(table, "DataFrame")
    if name is None or not in_memory or name not in table.columns:
        return y
    return str(name) if to_series(open_frame(table).column(str(name))).equals(to_series(y)) else y


def typed(values: Plain, type: Type | None) -> Any:
    """An engine's values as the Arrow array that users see. A category shows as its code."""
    array = as_arrow(values)
    if type in TEMPORAL:
        return array.cast(pa.int64(), safe=False).cast(_OUTPUT_TYPES[type])
    return array


def to_polars(table: Any, target: Any = None) -> pl.DataFrame:
    """Any table as a Polars frame. A categorical whose levels have an order becomes an Enum.

    Polars has categoricals of text alone, so other levels become text, except those of the named target.
    """
    table = native_table(table)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.collect() if isinstance(table, pl.LazyFrame) else table
    frame = open_frame(table)
    columns = {name: frame.column(name) for name in frame.names}
    for name, column in columns.items():
        if _is_categorical(column) and not (isinstance(target, str) and name == target):
            columns[name] = _with_text_levels(column)
    return polars_frame(columns, frame.height)


def to_series(vector: Any) -> pl.Series:
    """Any column as a Polars series, under its own name if it has one."""
    name = getattr(vector, "name", None)
    return vector if isinstance(vector, pl.Series) else _to_polars("" if name is None else str(name), stored(vector))


def polars_frame(columns: Mapping[str, Any], height: int) -> pl.DataFrame:
    """NumPy, Arrow or Polars columns as a Polars frame."""
    series = over_rows(lambda name: _to_polars(name, columns[name]), list(columns), height, light=True)
    return pl.DataFrame(series or None, height=height)


def _is_categorical(column: Any) -> bool:
    return isinstance(getattr(column, "type", None), pa.DictionaryType)


def _has_text_levels(column: ArrowColumn) -> bool:
    return input_of_type("", column.type.value_type).type is Type.TEXT


def _with_text_levels(column: Stored) -> Any:
    order = level_order(column)
    if not order and _has_text_levels(column):
        return column
    texts = pl.Series(plain(cast_column(column, Input("", Type.TEXT))))
    return texts.cast(pl.Enum(order)) if order else texts


def _to_polars(name: str, column: Any) -> pl.Series:
    if _is_categorical(column):
        column = _with_text_levels(column) if _has_text_levels(column) else column.cast(column.type.value_type)
    if zone := getattr(getattr(column, "type", None), "tz", None):
        zone = zone_name(zone)
        if zone[0] in "+-" and not zone.endswith(":00"):
            zone = _ZONES_BY_OFFSET.get(zone, "UTC")
        column = column.cast(pa.timestamp(column.type.unit, zone))
    return pl.Series(name, column, nan_to_null=isinstance(column, np.ndarray))
