"""Reading an incoming column as the type that fit fixed for it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.errors import FoldwiseError
from foldwise.program.date_formats import ISO, parse_times
from foldwise.program.node import Input
from foldwise.program.operations import NUMERIC, TEMPORAL, Type
from foldwise.program.roles import TARGET_VECTOR
from foldwise.program.values import TEXT, Coded, Floats, Plain, Value, encode, finite, label, plain

Stored = Any  # a NumPy array of numbers or booleans, or any Arrow array, chunked or not
EXACT_INTEGERS = 2**53
_WORDS_FOR_TRUTH = {"true": "1", "false": "0"}


def declared(name: str, stored_as: pa.DataType) -> Input:
    """A column's type, judged by how it is stored."""
    types = pa.types
    if types.is_boolean(stored_as):
        return Input(name, Type.BOOLEAN)
    if types.is_timestamp(stored_as) or types.is_date(stored_as):
        zone = getattr(stored_as, "tz", None)
        return Input(name, Type.INSTANT if zone else Type.TIME, zone)
    if any(test(stored_as) for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_temporal)):
        return Input(name, Type.NUMBER, seconds=types.is_temporal(stored_as))
    if any(
        test(stored_as) for test in (types.is_string, types.is_large_string, types.is_string_view, types.is_dictionary)
    ):
        return Input(name, Type.TEXT)
    return Input(name, Type.NUMBER, empty=True) if types.is_null(stored_as) else Input(name, Type.OTHER)


def inspected(name: str, column: Stored) -> Input:
    """A column's type, judged with its values at hand."""
    found = _declared(name, column)
    if _has_long_integers(column):
        return Input(name, Type.TEXT)  # codes that a float would round into each other
    return replace(found, empty=True) if found.type is not Type.TEXT and _is_empty(column) else found


def enter(column: Stored, wanted: Input) -> Value:
    found = _declared(wanted.name, column).type
    if Type.OTHER in (found, wanted.type):
        raise FoldwiseError(f"{_named(wanted)} is stored as {column.type}, which cannot be a feature. Drop it.")
    if wanted.type is Type.TEXT:
        return _texts(column)
    if found is Type.TEXT:
        return _parsed(_texts(column), wanted)
    if found is wanted.type or (found in NUMERIC and wanted.type in NUMERIC):
        numbers = _numbers(column, wanted)
        if wanted.type is Type.BOOLEAN and found is Type.NUMBER:
            _refuse((numbers != 0) & (numbers != 1) & ~np.isnan(numbers), numbers, wanted)
        return numbers
    if wanted.empty or _is_empty(column):
        return np.full(len(column), np.nan)
    advice = " Give both a time zone, or neither." if {found, wanted.type} == TEMPORAL else ""
    raise FoldwiseError(f"{_named(wanted)} held {wanted.type} at fit, but holds {found} now.{advice}")


def from_objects(values: Any) -> Stored:
    """Python objects as a column. None, NaN, NA and NaT are all missing, and a mixture of types is text."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if _is_missing(value) else label(value) for value in values], TEXT)
    return column.cast(TEXT) if pa.types.is_null(column.type) else column


def read_numbers(texts: Plain) -> Floats:
    """The numbers that text spells, and NaN where it spells none."""
    return finite(pl.Series(texts).str.strip_chars(" \t\r\n").cast(pl.Float64, strict=False).to_numpy())


def read_times(texts: Plain, format: str, type: Type | None) -> Floats:
    """The times that text spells; NaN where it spells none, or has an offset that the type lacks, or the reverse."""
    times = parse_times(pl.Series(texts), format, zoned=type is Type.INSTANT)
    return times.to_physical().to_numpy().astype(np.float64, copy=False)


def as_labels(values: Any) -> Plain:
    """Numbers, booleans or other Arrow values as text."""
    objects = pa.array(values, from_pandas=True).to_pylist() if isinstance(values, np.ndarray) else values.to_pylist()
    return pa.array([None if _is_missing(value) else label(value) for value in objects], TEXT)


def _declared(name: str, column: Stored) -> Input:
    if isinstance(column, np.ndarray):
        return Input(name, Type.BOOLEAN if column.dtype == bool else Type.NUMBER)
    return declared(name, column.type)


def _numbers(column: Stored, wanted: Input) -> Floats:
    if _has_long_integers(column):
        raise FoldwiseError(
            f"{_named(wanted)} holds integers beyond 2**53, which a float would round. Cast it to text."
        )
    if not isinstance(column, np.ndarray):
        if pa.types.is_temporal(column.type):
            return _clock_readings(column, wanted)
        if not pa.types.is_integer(column.type):
            # Arrow's direct cast from decimal is not correctly rounded.
            column = (column.cast(TEXT) if pa.types.is_decimal(column.type) else column).cast(pa.float64())
        column = column.to_numpy(zero_copy_only=False)
    numbers = column.astype(np.float64, copy=False)
    return finite(numbers) if column.dtype.kind == "f" else numbers


def _clock_readings(column: Stored, wanted: Input) -> Floats:
    """Dates and times as microseconds; durations and times of day as seconds."""
    unit = pa.timestamp("us", getattr(column.type, "tz", None))
    if wanted.type in NUMERIC:
        unit = pa.duration("us") if pa.types.is_duration(column.type) else pa.time64("us")
    micros = column.cast(unit, safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False).astype(np.float64)
    return micros / 1e6 if wanted.type in NUMERIC else micros


def _texts(column: Stored) -> Coded:
    if isinstance(column, np.ndarray):
        column = pa.array(column, from_pandas=True)
    if _declared("", column).type is Type.TEXT and not pa.types.is_dictionary(column.type):
        return encode(column)
    if pa.types.is_null(column.type):
        return encode(column.cast(TEXT))
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    if isinstance(column, pa.ChunkedArray):
        if pa.types.is_string_view(column.type.value_type) and column.num_chunks > 1:
            column = pa.chunked_array([_with_text_levels(chunk) for chunk in column.chunks])
        column = column.chunks[0] if column.num_chunks == 1 else column.combine_chunks()
    column = _with_text_levels(column)
    codes = column.indices.cast(pa.int32()).fill_null(len(column.dictionary)).to_numpy()
    return encode(Coded(codes, pa.concat_arrays([column.dictionary, pa.nulls(1, TEXT)])))


def _with_text_levels(column: pa.DictionaryArray) -> pa.DictionaryArray:
    levels = column.dictionary
    texts = levels.cast(TEXT) if declared("", levels.type).type is Type.TEXT else as_labels(levels)
    return pa.DictionaryArray.from_arrays(column.indices, texts, safe=False)


def _parsed(texts: Coded, wanted: Input) -> Floats:
    spellings = pl.Series(texts.levels).str.strip_chars().str.to_lowercase()
    if wanted.type in TEMPORAL:
        numbers = read_times(texts.levels, ISO, wanted.type)
    else:
        numbers = read_numbers(spellings.replace(_WORDS_FOR_TRUTH).to_arrow())
    if not wanted.empty:
        blank = spellings.is_in(["", "nan", "inf", "-inf"]).fill_null(True).to_numpy()
        wrong = ~np.isin(numbers, [0, 1]) if wanted.type is Type.BOOLEAN else np.isnan(numbers)
        _refuse((wrong & ~blank).take(texts.codes), texts, wanted)
    return numbers.take(texts.codes)


def _refuse(wrong: Any, values: Value, wanted: Input) -> None:
    if wrong.any():
        (value,) = pa.array(plain(values[np.flatnonzero(wrong)[:1]])).to_pylist()
        raise FoldwiseError(f"{_named(wanted)} held {wanted.type} at fit, but now holds {value!r}.")


def _has_long_integers(column: Stored) -> bool:
    if isinstance(column, np.ndarray):
        wide = column.dtype.kind in "iu" and column.itemsize == 8
        return wide and bool(column.max(initial=0) > EXACT_INTEGERS or column.min(initial=0) < -EXACT_INTEGERS)
    wide = column.type in (pa.int64(), pa.uint64())
    return wide and any(abs(extreme or 0) > EXACT_INTEGERS for extreme in pc.min_max(column).as_py().values())


def _is_empty(column: Stored) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "f" and bool(np.isnan(column[:1]).all() and np.isnan(column).all())
    return bool(column.null_count == len(column))


def _is_missing(value: object) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or (value != value) is True


def _named(column: Input) -> str:
    return "The target" if column.name == TARGET_VECTOR else f"Column {column.name!r}"
