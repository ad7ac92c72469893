"""Where each related table is: the files of a folder or the tables of a database, and those named one by one."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from foldwise.errors import FoldwiseError, option
from foldwise.io import is_database_url, without_password
from foldwise.io.databases import DatabaseTable
from foldwise.io.paths import FORMAT_BY_SUFFIX, NOT_TABLES, compression_of, format_of, plain_suffix, split_table_name
from foldwise.workflow.arguments import by_table, is_file
from foldwise.workflow.options import File, FitOptions, TableOptions, as_list

_OUTPUTS = ("predictions.csv", "features.parquet")  # what the commands write unless told otherwise


def table_sources(options: TableOptions) -> dict[str, Any]:
    """Each related table's file, frame or `fw.Table`, by name. One given as `table` replaces the folder's own."""
    given = options.tables
    if given is not None and not (is_file(given) or isinstance(given, Mapping)):
        raise FoldwiseError(option("tables") + f" takes a folder, a database or a dict, not a {type(given).__name__}.")
    if given is not None and not isinstance(given, Mapping):
        given = _tables_in(given)
    return {**(given or {}), **by_table("table", options.table)}


def with_tables_listed(options: FitOptions) -> FitOptions:
    """The options with a folder's tables named one by one, so that a file added later changes nothing.

    The training and test tables are not among them. `link` is a list from then on, which asks for links to be inferred.
    """
    skipped = [name for text in as_list(options.table_skip) for name in text.split(",")]
    sources = table_sources(options)
    by_table("table_skip", dict.fromkeys(skipped), sources)  # refuses a name that is no table's
    if not (is_file(options.tables) or skipped):
        return options
    rows = [_identity(source, options.from_) for source in (options.data, options.test) if is_file(source)]
    named = by_table("table", options.table)
    tables = {
        name: source
        for name, source in sources.items()
        if name not in skipped and (name in named or not is_file(source) or _identity(source) not in rows)
    }
    if not tables:
        raise FoldwiseError(option("tables") + " has no table but the rows' own and those left out.")
    return replace(options, table=tables, tables=None, table_skip=None, link=options.link or [])


def _tables_in(source: File) -> dict[str, str]:
    """Where each table of a database or a folder is, by name."""
    path = Path(source).expanduser()
    database = None
    if is_database_url(source):
        database = DatabaseTable("postgres", str(source), None)
    elif path.is_file() and (format := format_of(path)) in ("duckdb", "sqlite"):
        database = DatabaseTable(format, str(path), None)
    if database:
        return {name: f"{source}#{name}" for name in database.names()}
    if not path.is_dir():
        advice = " For a single file, pass " + option("table", "NAME=FILE") + "."
        raise FoldwiseError(option("tables") + f": There is no folder or database {without_password(source)}." + advice)
    found: dict[str, str] = {}
    for entry in sorted(filter(_is_table, path.iterdir())):
        name = entry.name if entry.is_dir() else (entry.with_suffix("") if compression_of(entry) else entry).stem
        if name in found:
            raise FoldwiseError(option("tables") + f": Both {found[name]} and {entry} would be the table {name!r}.")
        found[name] = str(entry)
    return found


def _is_table(entry: Path) -> bool:
    """A file in a known format, or a folder of Parquet parts. A JSON file of one object describes something else."""
    if entry.name.startswith(NOT_TABLES) or entry.name in _OUTPUTS:
        return False
    if entry.is_dir():
        return any(entry.glob("*.parquet")) or any(entry.glob("*=*/"))
    if entry.suffix.lower() == ".json":
        try:
            content = json.loads(entry.read_bytes())
        except ValueError:
            return True  # JSON Lines, or a fault for the reader to name
        return not isinstance(content, dict) or all(isinstance(column, list) for column in content.values())
    return plain_suffix(entry) in FORMAT_BY_SUFFIX


def _identity(source: File, selection: str | None = None) -> tuple[str, str]:
    """What tells that two spellings name one table."""
    address, table = split_table_name(source)
    place = address if is_database_url(address) else str(Path(address).expanduser().resolve())
    return place, (table or selection or "").casefold()
