"""The paths by which links lead from the rows to each table, spelt as a history step's `by`."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foldwise.engines.history.events import table_named
from foldwise.errors import FoldwiseError, did_you_mean, listed
from foldwise.program.operations import Type
from foldwise.program.roles import Links
from foldwise.tables.table import ForeignKey, listed_links

MOST_LINKS = 3  # that are followed in one direction
LATEST = re.compile(r"latest\((.+?)\)\.(.+)", re.DOTALL)  # a column of the latest event of a table


@dataclass(frozen=True)
class Path:
    """A way from the rows to a table.

    Attributes:
        table: The table at its end.
        by: The key, as `Window`, `Lag`, `AsOf` and `Join` take it.
        prefix: A name for its features, which no other path has.
        hops: How many links it follows.
        single: A row finds at most one row there, to `Join` if the table is static and otherwise to take `AsOf`.
        latest: The table whose latest event it goes through, if any.
    """

    table: str
    by: dict[str, str]
    prefix: str
    hops: int
    single: bool
    latest: str | None = None


@dataclass(frozen=True)
class _Parent:
    """A table in which some columns, by their dotted names, pick out one row."""

    table: str
    columns: tuple[str, ...]
    passed: tuple[str, ...]  # the names of the links on the way


def paths(tables: Mapping[str, Any], links: Links | None) -> list[Path]:
    """Every path from rows with these links, shortest first, and those through a latest event last.

    A path goes up to a parent of the rows, or of their latest event in some table. It stops there, or goes down to
    that parent's children or grandchildren.
    """
    direct = [path for parent in _parents(listed_links(links), tables) for path in _from_parent(parent, tables)]
    direct.sort(key=lambda path: path.hops)
    through_latest = [path for start in direct for path in _through_latest(start, direct, tables)]
    found = [*direct, *sorted(through_latest, key=lambda path: path.hops)]
    # A table's one shortest path goes by the table's name alone.
    plain = [shortest[0] for name in tables if len(shortest := _shortest(direct, name)) == 1]
    return [replace(path, prefix=path.table) if path in plain else path for path in found]


def _through_latest(path: Path, direct: Sequence[Path], tables: Mapping[str, Any]) -> Iterator[Path]:
    """The paths that go on from the latest event at the end of this one, if it leads to the events of a parent."""
    timing = tables[path.table].timing
    if path.hops != 2 or path.single or timing.static or len(_shortest(direct, path.table)) > 1:
        return
    for parent in _parents(timing.links, tables, most=1):
        if set(parent.columns) != set(path.by.values()):
            columns = tuple(f"latest({path.table}).{name}" for name in parent.columns)
            start = _Parent(parent.table, columns, ("latest", path.table, *parent.passed))
            yield from (replace(onward, latest=path.table) for onward in _from_parent(start, tables))


def path_to(name: str, tables: Mapping[str, Any], links: Links | None) -> Path:
    """The one shortest path to a table."""
    table_named(name, tables)
    found = paths(tables, links)
    shortest = _shortest([path for path in found if path.latest is None], name)
    if len(shortest) == 1:
        return shortest[0]
    if choices := shortest or [path for path in found if path.table == name]:
        shown = " or ".join(f"by={path.by!r}" for path in choices[:4])
        raise FoldwiseError(f"no single path of links leads from the rows to table {name!r}. Choose {shown}")
    raise FoldwiseError(
        f"table {name!r} cannot be reached from the rows by links. Add a link, or name a key in by=, "
        "or pass by=[] to read every event"
    )


def value_columns(name: str, tables: Mapping[str, Any]) -> dict[str, Type]:
    """The type of each column that describes a table's rows: its own and, by dotted names, those of its parents."""
    table = table_named(name, tables)
    found = {}
    for parent in [_Parent(name, (), ()), *_parents(table.timing.links, tables)]:
        timing = tables[parent.table].timing
        used = {timing.time, timing.known_at, *timing.key, *(x for columns, _ in timing.links for x in columns)}
        for column, stored in tables[parent.table].inputs.items():
            if column not in used and stored.type is not Type.OTHER:
                found[".".join([*parent.passed, column])] = stored.type
    return found


def with_parents(names: Collection[str], tables: Mapping[str, Any]) -> set[str]:
    """Some tables, and those that their links lead to."""
    return {*names, *(parent.table for name in names for parent in _parents(tables[name].timing.links, tables))}


def check_reachable(tables: Mapping[str, Any], links: Links | None) -> None:
    """Refuses tables that no path reaches, either at its end or as a parent of the table there."""
    reached = with_parents({path.table for path in paths(tables, links)}, tables)
    if lost := [name for name in tables if name not in reached]:
        raise FoldwiseError(f"No link leads from the rows to {listed(lost)}. Add a link, or leave the table out.")


def link_name(link: ForeignKey) -> str:
    """What a dotted name calls a link: its column, or its columns joined by "+"."""
    return "+".join(link[0])


def first_link(name: str, links: Sequence[ForeignKey]) -> tuple[ForeignKey, str] | None:
    """The link that a dotted name starts with, and the rest. Its table's name will do, if no other link leads there."""
    counts = Counter(table for _, table in links)
    spellings = [*((link_name(x), x) for x in links), *((x[1], x) for x in links if counts[x[1]] == 1)]
    for spelling, link in spellings:
        if str(name).startswith(f"{spelling}."):
            return link, name[len(spelling) + 1 :]
    return None


def _parents(links: Sequence[ForeignKey], tables: Mapping[str, Any], most: int = MOST_LINKS) -> Iterator[_Parent]:
    """The tables that these links lead to, and those that theirs do."""
    counts = Counter(table for _, table in links)
    for link in links:
        columns, name = link
        if name not in tables:
            raise FoldwiseError(
                f"the link from {listed(columns)} leads to {name!r}, which is no table.{did_you_mean(name, tables)}"
            )
        step = name if counts[name] == 1 else link_name(link)
        yield _Parent(name, columns, (step,))
        if most == 1:
            continue
        for above in _parents(table_named(name, tables).timing.links, tables, most - 1):
            yield _Parent(above.table, tuple(f"{step}.{x}" for x in above.columns), (step, *above.passed))


def _from_parent(start: _Parent, tables: Mapping[str, Any]) -> Iterator[Path]:
    """The paths that end at a parent of the rows, or go down from it."""
    hops, key = len(start.passed), tables[start.table].timing.key
    if len(key) != len(start.columns):
        has = f"its key is {listed(key)}" if key else "it has no key. Give it key="
        raise FoldwiseError(f"table {start.table!r} is linked to by {listed(start.columns)}, but {has}")
    yield Path(start.table, dict(zip(start.columns, key, strict=True)), "_".join(start.passed), hops, True)
    for name in tables:
        timing = table_named(name, tables).timing
        ways = [x for x in _parents(timing.links, tables) if x.table == start.table and len(x.columns) == len(key)]
        for way in ways:
            # The way down is named only where there is a choice of them.
            prefix = "_".join([*start.passed, name, *(("by", *way.passed) if len(ways) > 1 else ())])
            by, single = dict(zip(start.columns, way.columns, strict=True)), way.columns == timing.key
            yield Path(name, by, prefix, hops + len(way.passed), single)


def _shortest(found: Sequence[Path], table: str) -> list[Path]:
    """Those of the paths to a table that follow the fewest links."""
    own = [path for path in found if path.table == table]
    return [path for path in own if path.hops == min(other.hops for other in own)]
