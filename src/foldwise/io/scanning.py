"""Streaming new rows from any source, typed as the training table was."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from foldwise.errors import FoldwiseError, did_you_mean, listed
from foldwise.io.addresses import SourceName
from foldwise.io.batches import Part, RawFile, blaming, open_raw, parts_of
from foldwise.io.conversion import Converter
from foldwise.io.names import renames
from foldwise.io.options import DEFAULTS, ExpectedSchema, ReadOptions, Spelling, kind_of, schema_like
from foldwise.io.reading import notices

_RAISED_IN_SCANS: deque[FoldwiseError] = deque(maxlen=8)  # the latest, for `scan_errors`


@contextmanager
def scan_errors() -> Iterator[None]:
    """Spans the collecting of a scan. Polars 1 keeps only the text of an error raised in one, so this restores it."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise next((own for own in reversed(_RAISED_IN_SCANS) if str(own) in str(error)), error) from None


@contextmanager
def _remembering_errors() -> Iterator[None]:
    try:
        yield
    except FoldwiseError as error:
        _RAISED_IN_SCANS.append(FoldwiseError(error.message))  # without the traceback, which holds rows
        raise


def scan_table(source: SourceName, options: ReadOptions = DEFAULTS, *, like: ExpectedSchema) -> pl.LazyFrame:
    """The table in bounded memory, with the columns of `like` named, typed and spelt as in training.

    Every row is kept, blank ones too. Other columns stay as the file holds them, which in CSV is text.
    A bad value raises when its batch is reached.
    """
    parts = parts_of(source, options)
    if not like.spelling.from_text and (typed := _typed_scan(parts, options, like)) is not None:
        return typed
    schema = _converted_schema(parts[0], options, like)
    told: set[str] = set()

    def stream(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = pl.Schema({name: schema[name] for name in columns}) if columns else schema
        for part in parts:
            notes: list[str] = []
            for batch in _converted(part, options, like, wanted, notes):
                batch = batch if rows is None else batch.head(rows)
                yield batch if predicate is None else batch.filter(predicate)
                if rows is not None and (rows := rows - batch.height) == 0:
                    return
            for note in notes:
                if (message := f"{part}: " + note) not in told:  # a query may read the source more than once
                    told.add(message)
                    notices.warning(message)

    return register_io_source(stream, schema=schema, is_pure=True)


def read_like(
    source: SourceName, frame: pl.DataFrame, spelling: Spelling, options: ReadOptions = DEFAULTS
) -> pl.DataFrame:
    """A whole table read as `frame` was, such as a test set beside a training set."""
    with scan_errors():
        return scan_table(source, options, like=schema_like(frame, spelling)).collect()


def _typed_scan(parts: list[Part], options: ReadOptions, like: ExpectedSchema) -> pl.LazyFrame | None:
    """Polars' own scan, for Parquet files that agree with each other and with the training data's types."""
    if options.reinterprets or any(part.format != "parquet" or part.partition for part in parts):
        return None
    files = [Path(str(part)) for part in parts]
    schemas = []
    for path in files:
        with blaming(path):
            schemas.append(pl.scan_parquet(path, glob=False).collect_schema())
    scan = pl.scan_parquet(files, glob=False).rename(renames(schemas[0].names(), like.names))
    kinds = {name: kind_of(dtype) for name, dtype in scan.collect_schema().items()}
    as_trained = all(name in kinds and kind in (kinds[name], "unchanged") for name, kind in like.kinds.items())
    return scan if as_trained and all(schema == schemas[0] for schema in schemas) else None


def _converted_schema(part: Part, options: ReadOptions, like: ExpectedSchema) -> pl.Schema:
    """The types of the converted columns. Only times need their values parsed, to tell whether they have a zone."""
    times = {name for name, kind in like.kinds.items() if kind == "time"}
    with blaming(part):
        raw = _open(part, options, like, None, [])
        first = next(raw.batches) if times or raw.header is None else raw.header
        _require(first.columns, like.kinds, like)
        converter = Converter(first, raw.separator, options, like, raw.number_cells)
        columns = converter.convert_all([x if x.name in times else x.clear() for x in first], like.kinds)
    return pl.Schema({column.name: column.dtype for column in columns})


def _converted(
    part: Part, options: ReadOptions, like: ExpectedSchema, schema: pl.Schema, notes: list[str]
) -> Iterator[pl.DataFrame]:
    with _remembering_errors(), blaming(part):
        raw = _open(part, options, like, schema, notes)
        converter = None
        for batch in raw.batches:
            if converter is None:
                _require(batch.columns, like.kinds.keys() & schema.keys(), like)
                converter = Converter(batch, raw.separator, options, like, raw.number_cells)
            columns = converter.convert_all([_column(batch, name) for name in schema], like.kinds)
            yield pl.DataFrame(list(map(_as_type, columns, schema.dtypes())))


def _open(
    part: Part, options: ReadOptions, like: ExpectedSchema, only: Collection[str] | None, notes: list[str]
) -> RawFile:
    label_columns = [name for name, kind in like.kinds.items() if kind == "text"]
    with_markers = replace(options, missing=[*like.spelling.markers, *options.missing])
    return open_raw(part, with_markers, [*like.names, *(only or ())], notes, only, label_columns)


def _require(columns: list[str], needed: Collection[str], like: ExpectedSchema) -> None:
    if absent := sorted(set(needed).difference(columns)):
        spare = [name for name in columns if name not in like.optional and name not in like.kinds]
        hint = did_you_mean(absent[0], spare) if spare and len(absent) == 1 else ""
        raise FoldwiseError(f"It lacks {listed(absent)}, which the model needs.{hint if 'Did you' in hint else ''}")


def _column(batch: pl.DataFrame, name: str) -> pl.Series:
    """JSON leaves out the keys that have no value, so a whole batch may lack one."""
    column = batch.get_column(name, default=None)
    return pl.repeat(None, batch.height, eager=True).alias(name) if column is None else column


def _as_type(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The first batch fixes each type, and later ones must fit it without loss."""
    if column.dtype == dtype:
        return column
    cast = column.cast(dtype, strict=False)
    if cast.null_count() > column.null_count() or (dtype.is_integer() and (cast.cast(column.dtype) != column).any()):
        raise FoldwiseError(f"Column {column.name!r} starts as {dtype} and goes on as {column.dtype}.")
    return cast
