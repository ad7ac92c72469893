"""The paths that a search follows: those of the links, and else those of the keys that tables share with the rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foldwise.engines.batch import Batch
from foldwise.engines.history.events import table_named
from foldwise.errors import FoldwiseError, Message, listed
from foldwise.program.builders import from_input
from foldwise.program.operations import Type
from foldwise.program.roles import Links
from foldwise.program.scope import Scope
from foldwise.program.values import encode
from foldwise.search.profile import is_code_name
from foldwise.steps.history.pairing import check_link_of_rows
from foldwise.tables.linked import LinkedTable
from foldwise.tables.paths import Path, link_name, paths, with_parents
from foldwise.tables.table import Table, listed_links

_MOST_PATHS = 40  # the shortest ones
_MOST_KEYS = 2  # that one table is read by, where there are no links


async def check_links(scope: Scope) -> None:
    """Refuses any link that matches nothing or leads to a repeated key, even if no chosen feature would follow it."""
    tables = scope.roles.tables
    for link in listed_links(scope.roles.links):
        await check_link_of_rows(scope, link)
    for name, table in tables.items():
        for link in table.timing.links:
            LinkedTable(name, tables).check_link((link,))


def paths_to_search(scope: Scope, rows: Batch) -> list[Path]:
    """The paths to every table that no earlier step reads. A table that cannot be reached raises."""
    roles = scope.roles
    tables = {name: table_named(name, roles.tables) for name in roles.tables}
    already_read = {getattr(step, "table", "") for step in scope.state.steps}
    found = paths(tables, roles.links) if roles.links else _by_implied_links(scope, rows)
    for name in tables:
        if not any(path.table == name for path in found):
            found += _by_shared_keys(name, scope, rows)
    reached = with_parents({*(path.table for path in found), *(already_read & tables.keys())}, tables)
    found += [_whole(name, tables) for name in tables if name not in reached]
    found = [path for path in found if path.table not in already_read]
    if on_spark := sorted({path.table for path in found if tables[path.table].source.kind == "spark"}):
        raise FoldwiseError(
            f"the rows of {listed(on_spark)} are on Spark, and are never collected to be searched. "
            "Fit on some of the entities in memory, and then give the recipe the Spark tables with fw.bind"
        )
    if roles.time is None and (timed := sorted({x.table for x in found if not tables[x.table].timing.static})):
        raise FoldwiseError(
            f"the rows of {listed(timed)} happen over time, so each row needs a time to read them up to. Pass "
            + Message("time= to the recipe", "--time")
        )
    # The search follows each link from one table's latest event alone, so names need not say which.
    found = [replace(path, prefix=path.prefix.replace(f"latest_{path.latest}_", "latest_", 1)) for path in found]
    return sorted(found, key=lambda path: path.latest is not None)[:_MOST_PATHS]


def _by_implied_links(scope: Scope, rows: Batch) -> list[Path]:
    """The paths of rows that declare no links, but share a column with a table that declares it to be one."""
    tables = scope.roles.tables
    links: Links = {
        columns[0]: parent
        for table in tables.values()
        for columns, parent in table.timing.links
        if len(columns) == 1 and columns[0] in _shared_keys(table, scope, rows)
    }
    # A step can follow a dotted name from the rows only by the recipe's own links.
    return [path for path in paths(tables, links) if path.by.keys() <= links.keys()]


def _by_shared_keys(name: str, scope: Scope, rows: Batch) -> list[Path]:
    """A path for each key that a table shares with the rows, or else that one of its parents does."""
    table = scope.roles.tables[name]
    keys = {key: key for key in _shared_keys(table, scope, rows)}
    for link in () if keys else table.timing.links:
        keys |= {key: f"{link_name(link)}.{key}" for key in _shared_keys(scope.roles.tables[link[1]], scope, rows)}
    found = []
    for own, other in list(keys.items())[:_MOST_KEYS]:
        single = own == other and table.timing.static and _is_unique(table, own)
        found.append(Path(name, {own: other}, f"{name}_by_{own}" if len(keys) > 1 else name, 1, single))
    return found


def _whole(name: str, tables: Mapping[str, Table]) -> Path:
    """The path to events that concern every row, as the weather does. A table that has keys is refused."""
    table = tables[name]
    others = {column for other in tables if other != name for column in tables[other].inputs} - {table.timing.time}
    has_keys = any(is_code_name(column) or column in others for column in table.inputs)
    if table.timing.static or table.timing.links or has_keys:
        raise FoldwiseError(
            f"no link leads from the rows to table {name!r}, and they share no key. "
            + Message(
                "Pass links= to the recipe and the tables, or let fw.infer_links find them",
                f"Add one with --link, or leave the table out with --table-skip {name}",
            )
        )
    return Path(name, {}, name, 1, False)


def _shared_keys(table: Table, scope: Scope, rows: Batch) -> list[str]:
    """Shared columns of text or codes, those with the most levels first."""
    roles, levels = scope.roles, {}
    for name in [*scope.state.features, *filter(None, [roles.group, roles.id]), *roles.keep]:
        if name not in table.inputs or name in (table.timing.time, table.timing.known_at, roles.target):
            continue
        x = scope.column(name)
        is_key = x.type is Type.TEXT or name in (roles.group, roles.id, *table.timing.key) or is_code_name(name)
        if x.type is table.inputs[name].type and x.type in (Type.TEXT, Type.NUMBER):
            count = len(rows.grouping((x,)).occurring)
            only_link = x.type is Type.NUMBER and len(table.inputs.keys() & scope.state.features.keys()) == 1
            if is_key or (only_link and not np.any(rows.numbers(x) % 1 > 0)):
                levels[name] = count
    varying = [name for name, count in levels.items() if count > 1]
    return sorted(varying or levels, key=lambda name: -levels[name])


def _is_unique(table: Table, key: str) -> bool:
    (values,) = table.events({}).values([from_input(table.inputs[key])])
    return len(np.unique(encode(values).codes)) == len(values)
