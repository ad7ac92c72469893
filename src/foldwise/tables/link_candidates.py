"""The links that may lead from one table to another, by the names and the values of their columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.errors import FoldwiseError
from foldwise.program.polars_columns import holds_text
from foldwise.tables.table import ForeignKey, Table

ROWS = ""  # stands for the recipe's rows among the names of tables
_LEAST_NAMED_SHARE = 0.5  # of a column's distinct values that a key must hold, where their names agree
_LEAST_SHARE = 0.9  # the same, where they do not
_LEAST_MATCHES = 3  # distinct texts that must match, where names do not
_FIRST_ROWS = 10_000  # most columns repeat a value within so many
_GENERIC_NAMES = ("id", "key", "code", "no", "number", "index", "name")


class _Agreement(IntEnum):
    """How strongly a column's name says that it links to a table."""

    NONE = 0
    NAMED_AS_KEY = 1
    NAMED_AFTER_TABLE = 2
    GIVEN = 3  # the user declared the link


@dataclass(frozen=True, eq=False)
class KeyColumns:
    """A table's columns that could be a key or a link."""

    name: str
    frame: pl.DataFrame
    key: tuple[str, ...]
    links: tuple[ForeignKey, ...]
    times: tuple[str | None, ...]

    @classmethod
    def of(cls, name: str, table: Table) -> "KeyColumns":
        """The columns of a related table, which must be in memory or lazy."""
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
        """The columns that tell the rows apart by themselves."""
        return [(name,) for name in self.codes if self.is_key((name,))]

    def is_key(self, names: tuple[str, ...]) -> bool:
        """Whether these columns together have a different value in every row."""
        values = self._values(names)
        parts = (values.head(_FIRST_ROWS), values)
        return not values.is_empty() and all(part.drop_nulls().n_unique() == part.height for part in parts)

    def is_own_key(self, names: tuple[str, ...]) -> bool:
        """Whether a column tells this table's rows apart and is named after it, so is no link to another."""
        return names in self.single_keys and _agreement(names[0], self.name, names[0]) is _Agreement.NAMED_AFTER_TABLE

    def distinct(self, names: tuple[str, ...]) -> pl.DataFrame:
        """The different values of these columns, as text."""
        return self._values(names).drop_nulls().unique().cast(pl.String)

    def _values(self, names: tuple[str, ...]) -> pl.DataFrame:
        return pl.DataFrame({str(number): self.codes[name] for number, name in enumerate(names)})


@dataclass(frozen=True)
class LinkCandidate:
    """A possible link from a child's columns to a parent's key, which holds this `share` of their values."""

    child: str
    columns: tuple[str, ...]
    parent: str
    key: tuple[str, ...]
    share: float
    rank: tuple[float, ...]  # a greater one is taken first


def link_candidates(child: KeyColumns, parent: KeyColumns) -> Iterator[LinkCandidate]:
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
            yield LinkCandidate(child.name, columns, parent.name, key, share, rank)


def _pairings(child: KeyColumns, parent: KeyColumns) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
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
