"""Finding the keys and links of some tables from their columns' names and values."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError, listed
from foldwise.program.date_formats import infer_pattern
from foldwise.program.roles import Links
from foldwise.tables.link_candidates import ROWS, KeyColumns, LinkCandidate, link_candidates
from foldwise.tables.paths import check_reachable
from foldwise.tables.table import ForeignKey, Table, as_option, listed_links

_DATE_SAMPLE = 10_000  # the first values of a column of text, which show whether it holds dates
_LEAST_DATE_SHARE = 0.75  # of a column's texts; the rest may be words such as "never"


@dataclass(frozen=True)
class Schema:
    """Tables with their keys and links. Printing it shows them, to be checked by eye.

    Attributes:
        tables: For the recipe's `tables=`.
        links: For the recipe's `links=`.
        matched: For each link that was inferred, by its table and itself, the share of its values that the key holds.
    """

    tables: dict[str, Table]
    links: Links
    matched: dict[tuple[str, ForeignKey], float]

    def __str__(self) -> str:
        lines = ["the rows", *self._shown(ROWS, listed_links(self.links))]
        for name, table in self.tables.items():
            timing = table.timing
            if timing.static:
                when = "static"
            else:
                when = f"time {timing.time}" if timing.time else "known with what it links to"
            key = f", key {' + '.join(timing.key)}" if timing.key else ""
            lines += [f"{name}: {when}{key}", *self._shown(name, timing.links)]
        return "\n".join(lines)

    def _shown(self, name: str, links: tuple[ForeignKey, ...]) -> Iterator[str]:
        for link in links:
            share = self.matched.get((name, link))
            inferred = "" if share is None else f" (inferred: {share:.0%} of its values match)"
            yield f"  {' + '.join(link[0])} -> {link[1]}{inferred}"


def infer_links(rows: Any, tables: Mapping[str, Any], links: Links | None = None) -> Schema:
    """Finds each table's key and links, and the rows' links. Those that are given are kept.

    A column links to a table if that table's key holds its values, and their names agree or the values are text. A time
    is never guessed: a bare frame with a column of dates is refused. A bare frame with none is known with the rows that
    it links to, or else static.

    Args:
        rows: The rows that a recipe will be fitted on.
        tables: By name, each a `fw.Table` or a bare frame.
        links: The rows' links, as far as they are known.

    Examples:
        >>> import foldwise as fw
        >>> shops = {"id": [1, 2], "area": [40, 90]}
        >>> sales = fw.Table({"shop_id": [1, 1, 2], "day": [1, 2, 2]}, time="day")
        >>> print(fw.infer_links({"shop_id": [1, 2], "day": [3, 3]}, {"shops": shops, "sales": sales}))
        the rows
          shop_id -> shops (inferred: 100% of its values match)
        shops: static, key id
        sales: time day
          shop_id -> shops (inferred: 100% of its values match)
    """
    for name, table in tables.items():
        if not isinstance(table, Table):
            _refuse_dates(name, to_polars(table))
    wrapped = {name: x if isinstance(x, Table) else Table(x, static=True) for name, x in tables.items()}
    untimed = [name for name, table in tables.items() if not isinstance(table, Table)]
    schema = inferred_schema(rows, wrapped, links, (), untimed)
    check_reachable(schema.tables, schema.links)
    return schema


def inferred_schema(
    rows: Any,
    tables: Mapping[str, Table],
    links: Links | None,
    barred: Collection[tuple[str, tuple[str, ...]]],
    untimed: Collection[str],
) -> Schema:
    """`infer_links`, for tables that need not all be reached.

    Args:
        barred: Each a table's name, or `ROWS`, with columns that are no link.
        untimed: The static tables that are instead known with the rows that they link to, if those have times.
    """
    frames = {name: KeyColumns.of(name, table) for name, table in tables.items()}
    for name, frame in frames.items():
        if frame.key and tables[name].timing.static:
            _refuse_repeats(name, pl.DataFrame([frame.frame[column] for column in frame.key]).drop_nulls())
    children = {ROWS: KeyColumns(ROWS, to_polars(rows), (), listed_links(links), ()), **frames}
    found = _FoundLinks(
        links={name: list(child.links) for name, child in children.items()},
        keys={name: frame.key for name, frame in frames.items() if frame.key},
    )
    candidates = [
        x for child in children.values() for parent in frames.values() for x in link_candidates(child, parent)
    ]
    for candidate in sorted(candidates, key=lambda x: x.rank, reverse=True):
        if (candidate.child, candidate.columns) not in barred:
            found.consider(candidate)

    linked, timed = {}, [name for name, table in tables.items() if not table.timing.static]
    for name, table in tables.items():
        takes_linked_time = name in untimed and any(found.lead(name, other) for other in timed)
        static = table.timing.static and not takes_linked_time
        # A static table with one row for each of its parent's is joined, not aggregated.
        unique_links = (columns for columns, _ in found.links[name] if static and columns in frames[name].single_keys)
        key = found.keys.get(name) or next(unique_links, ())
        timing = replace(table.timing, static=static, key=key, links=tuple(found.links[name]))
        linked[name] = table.with_timing(table.rows, timing, table.stale_after)
    return Schema(linked, {as_option(columns): name for columns, name in found.links[ROWS]}, found.matched)


@dataclass
class _FoundLinks:
    """Each table's links and key so far. `matched` is as in `Schema`."""

    links: dict[str, list[ForeignKey]]
    keys: dict[str, tuple[str, ...]]
    matched: dict[tuple[str, ForeignKey], float] = field(default_factory=dict)

    def consider(self, candidate: LinkCandidate) -> None:
        """Takes a link and the key that it refers to, unless they contradict those found so far or close a circle."""
        child, columns, parent = candidate.child, candidate.columns, candidate.parent
        parents = dict(self.links[child])
        if parents.get(columns, parent) != parent or self.keys.get(parent, candidate.key) != candidate.key:
            return
        is_new = columns not in parents
        # Two tables that both link to the same others are siblings, and neither is the other's parent.
        is_sibling = is_new and len(columns) > 1 and all((name,) in parents for name in columns)
        if is_sibling or self.lead(parent, child):
            return
        self.keys[parent] = candidate.key
        if is_new:
            self.links[child].append((columns, parent))
            self.matched[child, (columns, parent)] = candidate.share

    def lead(self, start: str, end: str) -> bool:
        """Whether the links lead from one table to another."""
        reached, waiting = {start}, [start]
        while waiting:
            parents = {name for _, name in self.links.get(waiting.pop(), ())} - reached
            reached |= parents
            waiting += parents
        return end in reached


def _refuse_repeats(name: str, keys: pl.DataFrame) -> None:
    if not (repeated := keys.filter(keys.is_duplicated())).is_empty():
        raise FoldwiseError(
            f"The key {listed(keys.columns)} of table {name!r} must tell its rows apart, "
            f"but several have {listed(repeated.row(0))}."
        )


def _refuse_dates(name: str, frame: pl.DataFrame) -> None:
    if dates := [column.name for column in frame if _holds_dates(column)]:
        raise FoldwiseError(
            f"Table {name!r} has dates in {listed(dates)}. Say which one is when its rows happened, with "
            f"fw.Table(rows, time={dates[0]!r}), or that its rows never change, with static=True."
        )


def _holds_dates(column: pl.Series) -> bool:
    """Whether a column holds dates or times, even as the text that pandas leaves them in when it reads a CSV file."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column.dtype in (pl.Date, pl.Datetime)
    try:
        return infer_pattern(column.drop_nulls().head(_DATE_SAMPLE), least_share=_LEAST_DATE_SHARE) is not None
    except FoldwiseError:  # they are dates, in an ambiguous format or in several
        return True
