"""One column of any library, as NumPy numbers or an Arrow array."""

import sys
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foldwise.errors import FoldwiseError
from foldwise.program.values import TEXT, label

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray
Stored: TypeAlias = NDArray[Any] | ArrowColumn  # NumPy holds only booleans, and numbers that floats can hold
EXACT_INTEGERS = 2**53  # a float holds every whole number up to here
_AS_NUMPY = frozenset(
    {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8}
)
_AS_OBJECTS = frozenset({pl.Object, pl.Int128, pl.UInt128})
_ARROW_UNITS = ("s", "ms", "us", "ns")
_NUMBERS = (Real, Decimal, np.bool_)


def stored(vector: Any) -> Stored:
    """A column of any library as NumPy numbers or an Arrow array, without a copy where that can be done."""
    vector = unwrapped(vector)
    if isinstance(vector, pa.Array | pa.ChunkedArray):
        return _from_arrow(vector)
    if isinstance(vector, pl.Series):
        return _from_polars(vector)
    if is_pandas(vector, "Series") or (type(vector).__module__.startswith("pandas") and hasattr(vector, "dtype")):
        return _from_pandas(vector)
    if isinstance(vector, list | tuple) and not (vector and isinstance(vector[0], list | tuple | np.ndarray)):
        return from_objects(vector)
    array = vector if isinstance(vector, np.ma.MaskedArray) else np.asarray(vector)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 0:
        raise FoldwiseError(
            f"Expected one value for each row, got a single {type(vector).__name__}. "
            "A table of one row is a list of one dict, and predict_one and transform_one take the dict itself."
        )
    if array.ndim != 1:
        raise FoldwiseError(f"Expected one value for each row, got an array of shape {array.shape}.")
    return from_objects(array.tolist()) if isinstance(array, np.ma.MaskedArray) else from_numpy(array)


def unwrapped(value: Any) -> Any:
    """The frame or series inside a Narwhals wrapper, or else the value itself."""
    return value.to_native() if type(value).__module__.startswith("narwhals.") else value


def is_pandas(value: Any, kind: str) -> bool:
    """Whether the value is of the named pandas class. pandas is optional, so this never imports it."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def is_sparse(value: object) -> bool:
    """Whether the value is a SciPy sparse matrix. SciPy is slow to load, so this never imports it."""
    return hasattr(value, "tocsr")


def from_numpy(array: Any) -> Stored:
    """A 1-D NumPy array as a column."""
    kind = array.dtype.kind
    if kind == "c":
        raise FoldwiseError("Complex data not supported.")
    # One pass settles it for the usual column, which has no negative numbers.
    doubtful = kind in "iu" and array.itemsize == 8 and not 0 <= np.bitwise_or.reduce(array) <= EXACT_INTEGERS
    if doubtful and not within_exact(array.min(), array.max()):
        return pa.array(array)
    if kind in "biuf":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if kind in "mM":
        if np.datetime_data(array.dtype)[0] not in _ARROW_UNITS:
            by_day = kind == "M" and np.datetime_data(array.dtype)[0] in "YMWD"
            array = array.astype("M8[D]" if by_day else f"{kind}8[us]")
        return pa.array(array, from_pandas=True)
    return from_objects(array if kind in "OU" else array.astype(object))


def from_objects(values: Any) -> Stored:
    """Python objects as a column, whose type does not depend on their order.

    None, NaN, NA and NaT are all missing. Numbers of several types are numbers, dates beside times are times, times in
    several zones are in UTC, and any other mixture is text.
    """
    column = _inferred(values)
    if column is not None and column.type in (pa.string(), pa.null()):
        return column.cast(TEXT) if column.type == pa.null() else column
    # Arrow goes by the first value that it meets, and forces the others into its type.
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1:
        kinds = {type(value) for value in values if not is_missing(value)}
    if column is not None and len(kinds) == 1 and not pa.types.is_timestamp(column.type):
        return _from_arrow(column)
    column = _unified([None if is_missing(value) else value for value in values], kinds)
    return pa.array(map(text_of, values), TEXT) if column is None else _from_arrow(column)


def text_of(value: object) -> str | None:
    """A value as a level, or None if it is missing. A number reads the same whatever type holds it."""
    if is_missing(value):
        return None
    if isinstance(value, Decimal) and value.is_finite():
        return label(int(value) if value == value.to_integral_value() else float(value))
    return label(value)


def is_missing(value: object) -> bool:
    """Whether it is None, or any library's NaN, NA or NaT."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, float | np.generic | Decimal) and bool(value != value)


def within_exact(lowest: int, highest: int) -> bool:
    """Whether a float holds every integer in the range."""
    return int(lowest) >= -EXACT_INTEGERS and int(highest) <= EXACT_INTEGERS


def _inferred(values: Any) -> pa.Array | None:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None


def _unified(values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
    """The values in the one type that holds them all, or None if only text does."""

    def all_are(*types: type) -> bool:
        return all(issubclass(kind, types) for kind in kinds)

    if all_are(timedelta, np.timedelta64):
        return _inferred([x.astype("m8[us]").item() if isinstance(x, np.timedelta64) else x for x in values])
    if all_are(int, np.integer, np.bool_):
        return _inferred(values if all_are(bool, np.bool_) else [None if x is None else int(x) for x in values])
    if all_are(*_NUMBERS):
        exact = all(within_exact(int(x), int(x)) for x in values if isinstance(x, int | np.integer))
        return pa.array([None if x is None else float(x) for x in values], pa.float64()) if exact else None
    if all(issubclass(kind, date | np.datetime64) or kind.__name__ == "Period" for kind in kinds):
        return _times([None if x is None else _as_datetime(x) for x in values])
    return _inferred(values) if all_are(list, tuple, np.ndarray, dict) else None


def _as_datetime(value: Any) -> datetime:
    if isinstance(value, np.datetime64):
        return value.astype("M8[us]").item()
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    return value.start_time


def _times(moments: Sequence[datetime | None]) -> pa.Array | None:
    """Times with and without a zone cannot be compared, so a mixture of them gives None."""
    examples = {id(moment.tzinfo): moment for moment in moments if moment is not None}
    zones = {pa.scalar(moment).type.tz for moment in examples.values()}
    if len(zones) == 1:
        return pa.array(moments, pa.timestamp("us", *zones))
    return None if None in zones else pa.array(moments, pa.timestamp("us", UTC))


def _from_polars(series: pl.Series) -> Stored:
    if type(series.dtype) in _AS_NUMPY and not series.has_nulls():
        return from_numpy(series.to_numpy())
    if type(series.dtype) in _AS_OBJECTS:
        return from_objects(series.to_list())
    return _from_arrow(series.to_arrow(compat_level=pl.CompatLevel.newest()))


def _from_pandas(column: Any) -> Stored:
    if isinstance(column.dtype, np.dtype):
        return from_numpy(np.asarray(column))
    array = getattr(column, "array", column)
    if is_pandas(array.dtype, "PeriodDtype"):
        return _period_starts(array)
    if is_pandas(array.dtype, "SparseDtype"):
        return from_numpy(np.asarray(array))
    if is_pandas(array, "Categorical"):
        codes = pa.array(array.codes, mask=array.codes < 0)
        levels = stored(array.categories)
        levels = levels.combine_chunks() if isinstance(levels, pa.ChunkedArray) else levels
        if is_pandas(array.categories, "PeriodIndex"):
            return levels.take(codes)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=bool(array.ordered), safe=False)
    converted = None if is_pandas(array.dtype, "IntervalDtype") else _inferred(array)
    return from_objects(array.to_numpy(dtype=object)) if converted is None else _from_arrow(converted)


def _period_starts(periods: Any) -> pa.Array:
    """A period of a day or more is its first date, and a shorter one its first moment."""
    starts = periods.to_timestamp(how="start")
    times = pa.array(np.asarray(starts), from_pandas=True)
    return times.cast(pa.date32()) if periods.freqstr[0] in "YAQMWDB" else times


def _from_arrow(column: Any) -> Stored:
    """Extension types and run-length encoding, as the plain types that they stand for."""
    if pa.types.is_run_end_encoded(column.type):
        return _from_arrow(pc.run_end_decode(column))
    if not isinstance(column.type, pa.BaseExtensionType):
        return column
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    match column.type.extension_name:
        case "arrow.uuid":
            return pa.array([None if x is None else str(UUID(bytes=x)) for x in array.storage.to_pylist()], TEXT)
        case "pandas.period" | "pandas.interval":
            return _from_pandas(array.to_pandas())
        case "arrow.bool8":
            return array.storage.cast(pa.bool_())
    return array.storage
