"""The related tables of a fit, and of the rows that a saved model is applied to."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from foldwise.errors import FoldwiseError, listed, option
from foldwise.io import ExpectedSchema, Spelling, scan_table
from foldwise.tables.bind import bind, tables_needed
from foldwise.tables.table import Table
from foldwise.workflow.arguments import by_table, column_for, span
from foldwise.workflow.expected_columns import KINDS
from foldwise.workflow.options import FitOptions, PredictOptions, as_list
from foldwise.workflow.reading import cleaned_table, read_input
from foldwise.workflow.table_files import table_sources


def tables_for_fit(options: FitOptions) -> dict[str, Table]:
    """Each related table, with the options that say when its rows were known. One with none is static for now."""
    given = table_sources(options)
    times, shared = _time_options(options, given)
    known_at = by_table("table_known_at", options.table_known_at, given)
    delays = by_table("table_delay", options.table_delay, given)
    static = by_table("table_static", dict.fromkeys(_static(options)), given)
    tables = {}
    for name, data in given.items():
        if isinstance(data, Table):
            tables[name] = data
            continue
        read = read_input(data, options.for_related_tables())
        rows = cleaned_table(read.frame, read.spelling)
        time = times.get(name) or next((x for x in shared if x in rows.columns and name not in static), None)
        tables[name] = Table(
            rows,
            time=time and column_for("table_time", time, rows.columns),
            known_at=known_at.get(name) and column_for("table_known_at", known_at[name], rows.columns),
            delay=span(delays.get(name)),
            static=name in static or not (time or name in known_at or name in delays),
            stale_after=None if options.allow_stale else "auto",
        )
    for column in shared:
        column_for(
            "table_time", column, {name for table in tables.values() for name in table.inputs}
        )  # some table must have it
    return tables


def _time_options(options: FitOptions, names: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """The time column of each table that `table_time` names, and the columns that it gives for any table."""
    if isinstance(options.table_time, Mapping):
        return by_table("table_time", options.table_time, names), []
    texts = as_list(options.table_time)
    return by_table("table_time", [x for x in texts if "=" in x], names), [x for x in texts if "=" not in x]


def untimed_tables(options: FitOptions, tables: Mapping[str, Table]) -> list[str]:
    """The tables that are static only because nothing says when their rows were known."""
    given = table_sources(options)
    return [
        name
        for name, data in given.items()
        if not isinstance(data, Table) and tables[name].timing.static and name not in _static(options)
    ]


def _static(options: FitOptions) -> list[str]:
    return [name for text in as_list(options.table_static) for name in text.split(",")]


def with_table_files(fitted: Any, options: PredictOptions, markers: Sequence[str]) -> Any:
    """A copy of a saved model or recipe that reads those of the related tables that it needs.

    `markers` are those that meant a missing value at fit.
    """
    spelling = Spelling(markers=[*markers, *as_list(options.missing)])
    needed, files = tables_needed(fitted), table_sources(options)
    if absent := sorted(needed.keys() - files.keys()):
        ways = option("table", f"{absent[0]}=FILE") + ", or " + option("tables", "FOLDER") + " with a file of each name"
        raise FoldwiseError(f"The model reads {listed(absent)}. Pass " + ways + ".")
    tables = {}
    for name, columns in needed.items():
        like = ExpectedSchema({column.name: KINDS[column.type] for column in columns}, spelling=spelling)
        rows = scan_table(files[name], options.for_related_tables(), like=like)
        tables[name] = cleaned_table(rows.collect(), spelling)
    return bind(fitted, tables, stale_after=None if options.allow_stale else "auto")
