"""Finding the keys and links of some tables from their columns' names and values."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError, listed
from foldwise.program.date_formats import infer_pattern
from foldwise.program.polars_columns import holds_text
from foldwise.program.roles import Links
from foldwise.tables.paths import check_reachable
from foldwise.tables.table import ForeignKey, Table, as_option, listed_links

ROWS = ""  # stands for the recipe's rows among the names of tables
_LEAST_NAMED_SHARE = 0.5  # of a column's distinct values that a key must hold, where their names agree
_LEAST_SHARE = 0.9  # the same, where they do not
_LEAST_MATCHES = 3  # distinct texts that must match, where names do not
_FIRST_ROWS = 10_000  # enough to show that a column holds dates, and for most columns to repeat a value
_LEAST_DATE_SHARE = 0.75  # of a column's texts; the rest may be words such as "never"
_GENERIC_NAMES = ("id", "key", "code", "no", "number", "index", "name")


class _Agreement(IntEnum):
    """How strongly a column's name says that it links to a table."""

    NONE = 0
    NAMED_AS_KEY = 1
    NAMED_AFTER_TABLE = 2
    GIVEN = 3  # the user declared the link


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
    frames = {name: _Columns.of(name, table) for name, table in tables.items()}
    for name, frame in frames.items():
        if frame.key and tables[name].timing.static:
            _refuse_repeats(name, pl.DataFrame([frame.frame[column] for column in frame.key]).drop_nulls())
    children = {ROWS: _Columns(ROWS, to_polars(rows), (), listed_links(links), ()), **frames}
    found = _FoundLinks(
        links={name: list(child.links) for name, child in children.items()},
        keys={name: frame.key for name, frame in frames.items() if frame.key},
    )
    candidates = [x for child in children.values() for parent in frames.values() for x in _candidates(child, parent)]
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

    def consider(self, candidate: "_Candidate") -> None:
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
        return infer_pattern(column.drop_nulls().head(_FIRST_ROWS), least_share=_LEAST_DATE_SHARE) is not None
    except FoldwiseError:  # they are dates, in an ambiguous format or in several
        return True


@dataclass(frozen=True, eq=False)
class _Columns:
    """A table's columns that could be a key or a link."""

    name: str
    frame: pl.DataFrame
    key: tuple[str, ...]
    links: tuple[ForeignKey, ...]
    times: tuple[str | None, ...]

    @classmethod
    def of(cls, name: str, table: Table) -> "_Columns":
        if table.source.kind == "spark":
            raise FoldwiseError(f"Table {name!r} is on Spark, and is never collected. Give it key= and links=.")
        timing = table.timing
        return cls(name, to_polars(table.rows), timing.key, timing.links, (timing.time, timing.known_at))

    @cached_property
    def codes(self) -> dict[str, pl.Series]:
        """The columns of text or whole numbers, as text or integers."""
        found = {}
        for column in self.frame:
            if holds_text(column):
                found[column.name] = column.cast(pl.String)
            elif column.dtype.is_integer() or (column.dtype.is_float() and (column.drop_nans() % 1 == 0).all()):
                found[column.name] = column.cast(pl.Int64, strict=False)
        return {name: column for name, column in found.items() if name not in self.times}

    @cached_property
    def single_keys(self) -> list[tuple[str, ...]]:
        return [(name,) for name in self.codes if self.is_key((name,))]

    def is_key(self, names: tuple[str, ...]) -> bool:
        values = self._values(names)
        parts = (values.head(_FIRST_ROWS), values)
        return not values.is_empty() and all(part.drop_nulls().n_unique() == part.height for part in parts)

    def is_own_key(self, names: tuple[str, ...]) -> bool:
        """Whether a column tells this table's rows apart and is named after it, so is no link to another."""
        return names in self.single_keys and _agreement(names[0], self.name, names[0]) is _Agreement.NAMED_AFTER_TABLE

    def distinct(self, names: tuple[str, ...]) -> pl.DataFrame:
        return self._values(names).drop_nulls().unique().cast(pl.String)

    def _values(self, names: tuple[str, ...]) -> pl.DataFrame:
        return pl.DataFrame({str(number): self.codes[name] for number, name in enumerate(names)})


@dataclass(frozen=True)
class _Candidate:
    """A possible link from a child's columns to a parent's key, which holds this `share` of their values."""

    child: str
    columns: tuple[str, ...]
    parent: str
    key: tuple[str, ...]
    share: float
    rank: tuple[float, ...]  # a greater one is taken first


def _candidates(child: _Columns, parent: _Columns) -> Iterator[_Candidate]:
    """The links from the child to the parent that their names and values support."""
    if child is parent:
        return
    for columns, key in _pairings(child, parent):
        if (columns, parent.name) in child.links:
            agreement = _Agreement.GIVEN
        elif child.is_own_key(columns):
            continue
        else:
            agreement = min(_agreement(a, parent.name, b) for a, b in zip(columns, key, strict=True))
        # Small integers are in any key by chance, and text that is a table's own key says little about others.
        is_text = all(
            codes.dtype == pl.String for codes in (*map(child.codes.__getitem__, columns), parent.codes[key[0]])
        )
        if agreement is _Agreement.NONE and (not is_text or columns in child.single_keys):
            continue
        values = child.distinct(columns)
        matches = values.join(parent.distinct(key), on=values.columns, how="semi").height
        share = matches / max(values.height, 1)
        if agreement is _Agreement.NONE:
            is_supported = share >= _LEAST_SHARE and matches >= _LEAST_MATCHES
        else:
            is_supported = agreement is _Agreement.GIVEN or share >= _LEAST_NAMED_SHARE
        if is_supported:
            rank = (-len(columns), agreement, round(share, 1), parent.frame.height)
            yield _Candidate(child.name, columns, parent.name, key, share, rank)


def _pairings(child: _Columns, parent: _Columns) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """The child's columns with each key that the parent may have. A key of several columns goes by their names."""
    keys = [parent.key] if parent.key else parent.single_keys
    shared = tuple(name for name in parent.codes if name in child.codes)
    if not keys and len(shared) > 1 and parent.is_key(shared) and (child.name == ROWS or not child.is_key(shared)):
        keys = [shared]
    for key in keys:
        if not set(key) <= parent.codes.keys():
            continue
        if len(key) == 1:
            yield from (((name,), key) for name in child.codes)
        elif set(key) <= child.codes.keys():
            yield key, key


def _agreement(column: str, table: str, key: str) -> _Agreement:
    """How a column's name agrees with those of a table and of its key, whatever their case and punctuation."""
    column, table, key = (re.sub(r"[\W_]", "", name).casefold() for name in (column, table, key))
    stems = {table, table.removesuffix("s"), table.removesuffix("es"), re.sub("ies$", "y", table)}
    is_usual_key = key in (column, *_GENERIC_NAMES) or key.startswith(tuple(stems))
    if is_usual_key:
        if any(column.endswith(stem + ending) for stem in stems for ending in ("", key, *_GENERIC_NAMES) if stem):
            return _Agreement.NAMED_AFTER_TABLE
    elif any(column == stem + ending for stem in stems for ending in ("", key, "id")):
        return _Agreement.NAMED_AS_KEY
    return _Agreement.NAMED_AS_KEY if column == key and column not in _GENERIC_NAMES else _Agreement.NONE
