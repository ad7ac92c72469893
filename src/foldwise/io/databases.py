"""A table or a query of a DuckDB file, an SQLite file or a PostgreSQL server, read without the right to write."""

import importlib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

import polars as pl

from foldwise.errors import FoldwiseError, Message, did_you_mean, listed
from foldwise.io.addresses import split_passwords, without_password
from foldwise.io.delimited import batch_rows

FROM = Message("from_=", "--from")

_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|from|values|table)\s)", re.IGNORECASE)
_TABLES = (
    "SELECT table_schema, table_name FROM information_schema.tables "
    "WHERE table_schema NOT IN ('information_schema', 'pg_catalog') ORDER BY 1, 2"
)
_SQLITE_TABLES = (
    "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 2"
)
# A server that does not answer would otherwise hold a command for minutes.
_CONNECT_SECONDS = 15
_POSTGRES_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(["int2", "int4", "int8"], pl.Int64()),
    **dict.fromkeys(["float4", "float8", "numeric"], pl.Float64()),
    "bool": pl.Boolean(),
    "date": pl.Date(),
    "time": pl.Time(),
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
    "interval": pl.Duration("us"),
    "bytea": pl.Binary(),
}


@dataclass(frozen=True)
class DatabaseTable:
    """The rows that `selection`, a table's name or a query, picks from the database at `address`."""

    format: str
    address: str = field(repr=False)
    selection: str | None

    def __str__(self) -> str:
        return without_password(self.address)

    def batches(self, number_cells: dict[str, set[str]]) -> Iterator[pl.DataFrame]:
        """The rows, in at least one batch. Numbers that share an SQLite column with text join `number_cells`."""
        if self.format == "sqlite":
            return self._sqlite_batches(number_cells)
        return self._duckdb_batches() if self.format == "duckdb" else self._postgres_batches()

    def names(self) -> list[str]:
        """The database's tables and views. One whose name is in several schemas is named with its schema."""
        listing = replace(self, selection=_SQLITE_TABLES if self.format == "sqlite" else _TABLES)
        tables = [row for batch in listing.batches({}) for row in batch.rows()]
        bare = [name for _, name in tables]
        return [name if bare.count(name) == 1 else f"{schema}.{name}" for schema, name in tables]

    def _query(self, tables: Sequence[tuple[str, str]]) -> str:
        """One SELECT. The user's query is nested in it, where no other kind of statement is valid."""
        wanted = self.selection
        if wanted is not None and _QUERY.match(wanted):
            return f"SELECT * FROM (\n{wanted.strip().rstrip(';')}\n) AS selected"
        spellings = {table: (table[1], ".".join(table)) for table in tables}
        found = [table for table, names in spellings.items() if wanted is None or wanted in names]
        if wanted and not found:
            found = [table for table, names in spellings.items() if wanted.lower() in map(str.lower, names)]
        if len(found) == 1:
            return "SELECT * FROM " + ".".join('"' + part.replace('"', '""') + '"' for part in found[0])
        if not tables:
            raise FoldwiseError("It holds no table.")
        if not found:
            raise FoldwiseError(f"It has no table {wanted!r}.{did_you_mean(wanted or '', [x[1] for x in tables])}")
        has_one_schema = len({schema for schema, _ in found}) == 1
        names = [name if has_one_schema else f"{schema}.{name}" for schema, name in found]
        raise FoldwiseError(f"It has several tables. Name one of {listed(names)}, or give a query, with " + FROM + ".")

    def _duckdb_batches(self) -> Iterator[pl.DataFrame]:
        duckdb = _driver("duckdb", "duckdb")
        try:
            with duckdb.connect(self.address, read_only=True, config={"autoinstall_known_extensions": False}) as link:
                link.execute("SET TimeZone = 'UTC'")  # otherwise the model would depend on this machine's zone
                rows = link.sql(self._query(link.execute(_TABLES).fetchall()))
                reader = rows.to_arrow_reader(batch_rows(len(_distinct(rows.columns))))
                yield pl.DataFrame(reader.schema.empty_table())
                yield from map(pl.DataFrame, reader)
        except duckdb.Error as error:
            raise _refusal(error) from None

    def _sqlite_batches(self, number_cells: dict[str, set[str]]) -> Iterator[pl.DataFrame]:
        uri = Path(self.address).resolve().as_uri() + "?mode=ro"
        try:
            # Polars may ask for each batch from another thread, though never from two at once.
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as link:
                cursor = link.execute(self._query(link.execute(_SQLITE_TABLES).fetchall()))
                names = _distinct([column[0] for column in cursor.description])
                rows = cursor.fetchmany(batch_rows(len(names)))
                if not rows:
                    yield pl.DataFrame(schema=names)
                while rows:
                    columns = zip(names, zip(*rows, strict=True), strict=True)
                    yield pl.DataFrame([_sqlite_column(name, values, number_cells) for name, values in columns])
                    rows = cursor.fetchmany(batch_rows(len(names)))
        except sqlite3.Error as error:
            raise _refusal(error) from None

    def _postgres_batches(self) -> Iterator[pl.DataFrame]:
        psycopg = _driver("psycopg", "postgres")
        url, settings = split_passwords(re.sub(r"^[^:]+", "postgresql", self.address))
        if "connect_timeout" not in url:
            settings["connect_timeout"] = str(_CONNECT_SECONDS)
        try:
            link = psycopg.connect(url, **settings)
        except psycopg.Error as error:
            advice = " A password is never saved: put it in PGPASSWORD or ~/.pgpass, or in the URL."
            raise _refusal(error, advice if "password" in str(error) else "") from None
        try:
            with link, link.cursor(name="foldwise") as cursor:  # a named cursor leaves the rows on the server
                link.read_only = True
                cursor.execute(self._query(link.execute(_TABLES).fetchall()))
                names = _distinct([column.name for column in cursor.description])
                types = [_postgres_type(column.type_display, column.scale) for column in cursor.description]
                yield pl.DataFrame(schema=list(zip(names, types, strict=True)))
                while rows := cursor.fetchmany(batch_rows(len(names))):
                    yield pl.DataFrame(list(map(_postgres_column, names, zip(*rows, strict=True), types)))
        except psycopg.Error as error:
            raise _refusal(error) from None


def _driver(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise FoldwiseError(f"Reading it needs the {module} package: pip install 'foldwise[{extra}]'.") from None


def _refusal(error: Exception, advice: str = "") -> FoldwiseError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return FoldwiseError(f"The database cannot be read ({cause}).{advice}")


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise FoldwiseError(f"The query gives more than one column {repeated!r}. Rename one with AS.")
    return names


def _sqlite_column(name: str, values: Sequence[object], number_cells: dict[str, set[str]]) -> pl.Series:
    """A column from values that each have a type of their own, as a workbook's cells do. Mixed ones become text."""
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1:
        return pl.Series(name, values)
    if types == {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    number_cells.setdefault(name, set()).update(str(value) for value in values if isinstance(value, float))
    return _as_text(name, values)


def _postgres_type(declared: str, scale: int | None) -> pl.DataType:
    if declared.endswith("]"):
        return pl.String()
    if declared.startswith("numeric") and scale == 0:
        return pl.Decimal(38, 0)  # often an id, which a float would round
    return _POSTGRES_TYPES.get(declared.partition("(")[0], pl.String())


def _postgres_column(name: str, values: Sequence[object], dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Float64:
        return pl.Series(name, [None if value is None else float(value) for value in values], dtype)  # type: ignore[arg-type]
    return _as_text(name, values) if dtype == pl.String else pl.Series(name, values, dtype)


def _as_text(name: str, values: Sequence[object]) -> pl.Series:
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
