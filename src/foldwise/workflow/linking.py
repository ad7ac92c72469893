"""The links of a fit's related tables: those that the user gives, and the rest as inferred."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from foldwise.errors import FoldwiseError, Message, did_you_mean, listed, option
from foldwise.program.operations import TEMPORAL
from foldwise.recipe.linking import wants_links
from foldwise.recipe.recipe import Recipe
from foldwise.tables.inference import ROWS, Schema, inferred_schema
from foldwise.tables.paths import paths
from foldwise.tables.table import ForeignKey, Table, as_option, listed_links
from foldwise.workflow.arguments import by_table, column_for
from foldwise.workflow.options import FitOptions
from foldwise.workflow.recipe_file import UserRecipe
from foldwise.workflow.related import untimed_tables

_NO_TABLE = "none"


def with_links(roles: Recipe, rows: pl.DataFrame, options: FitOptions, user: UserRecipe) -> tuple[Recipe, str]:
    """The recipe with linked tables, and lines that show the links. `rows` has the columns that may be links.

    A recipe of the user's own gets links only if it wants them, or if they are asked for.
    """
    tables = dict(roles.tables or {})
    untimed = untimed_tables(options, tables)
    is_wanted = options.recipe is None or wants_links(roles.steps, user.is_chosen_from_data)
    is_asked = options.link is not None or roles.links or is_wanted
    if not (tables and is_asked) or any(table.source.kind == "spark" for table in tables.values()):
        _refuse_untimed(dict.fromkeys(untimed, "COLUMN"))
        return roles, ""
    others = {options.target, *rows.columns, *user.recipe.keep}
    copies = [name for name in untimed if rows.width > 1 and set(rows.columns) <= tables[name].inputs.keys() <= others]
    tables = {name: table for name, table in tables.items() if name not in copies}
    untimed = [name for name in untimed if name not in copies]
    _refuse_untimed({name: found for name in untimed if (found := _time_columns(tables[name], roles.time))})
    links, barred = _given_links(options, tables, rows.columns, listed_links(roles.links))
    schema = inferred_schema(rows, tables, links, barred, untimed)
    if roles.time is not None:
        _refuse_untimed({name: "COLUMN" for name in untimed if _may_hide_events(name, schema)})
    left_out = [f"{name}: left out, as it has the columns of the rows" for name in copies]
    lines = "".join(f"\n  {line}" for line in [*str(schema).splitlines(), *left_out])
    shown = "\nRelated tables, whose links " + option("link") + " can correct:" + lines
    return roles.set_params(tables=schema.tables or None, links=schema.links), shown


def _time_columns(table: Table, rows_time: str | None) -> str:
    """The columns that may say when a table's rows happened, as a choice."""
    return " or ".join(name for name, column in table.inputs.items() if column.type in TEMPORAL or name == rows_time)


def _may_hide_events(name: str, schema: Schema) -> bool:
    """Whether a table with no time has many rows for one of the rows to read, as a log of events has."""
    if not schema.tables[name].timing.static:
        return False
    own = [path for path in paths(schema.tables, schema.links) if path.table == name]
    is_parent = any(name in dict(table.timing.links).values() for table in schema.tables.values())
    return not (is_parent or any(path.single for path in own))


def _refuse_untimed(columns: Mapping[str, str]) -> None:
    """Names every table whose time is missing at once, each with the columns that it may be."""
    if columns:
        times = " ".join(f"--table-time {name}={found}" for name, found in columns.items())
        raise FoldwiseError(
            f"Say when the rows of {'table' if len(columns) == 1 else 'tables'} {listed(columns, 20)} were known: "
            + Message(f"table_time={dict(columns)!r}", times)
            + ". For a table whose rows never change, pass "
            + option("table_static", "NAME")
            + ", and to leave one out, "
            + option("table_skip", "NAME")
            + "."
        )


def _given_links(
    options: FitOptions, tables: dict[str, Table], row_columns: Collection[str], own: tuple[ForeignKey, ...]
) -> tuple[dict[str | tuple[str, ...], str], set[tuple[str, tuple[str, ...]]]]:
    """Puts the `link` option's links and keys into `tables`. Gives the rows' links, and the columns that are none."""
    links, barred = {as_option(columns): name for columns, name in own}, set()
    for start, end in by_table("link", options.link).items():
        child, names = _split(start, tables, row_columns)
        columns = _columns(names, tables[child].inputs if child else row_columns)
        if end == _NO_TABLE and end not in tables:
            barred.add((child, columns))
            continue
        parent, key = (end, "") if end in tables else _split(end, tables, ())
        if not parent:
            raise FoldwiseError(option("link") + f": There is no table {end!r}.{did_you_mean(end, tables)}")
        if key:
            tables[parent] = _changed(tables[parent], key=_columns(key, tables[parent].inputs))
        if child:
            kept = tuple((dict(tables[child].timing.links) | {columns: parent}).items())
            tables[child] = _changed(tables[child], links=kept)
        else:
            links[as_option(columns)] = parent
    return links, barred


def _split(text: str, tables: Collection[str], row_columns: Collection[str]) -> tuple[str, str]:
    """The table and the rest of "orders.customer". Text that starts with no table's name is about the rows."""
    starts = [name for name in tables if text.startswith(f"{name}.") and text not in row_columns]
    return (name := max(starts, key=len), text[len(name) + 1 :]) if starts else (ROWS, text)


def _columns(text: str, known: Collection[str]) -> tuple[str, ...]:
    return tuple(column_for("link", name, known) for name in ([text] if text in known else text.split("+")))


def _changed(table: Table, **changes: object) -> Table:
    return table.with_timing(table.rows, replace(table.timing, **changes), table.stale_after)  # type: ignore[arg-type]
