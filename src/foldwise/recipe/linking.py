"""Inferring links before a fit, for a recipe that searches its tables and was given none."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from foldwise.engines.frames import to_polars
from foldwise.engines.history.query import Timing
from foldwise.engines.sources import MemorySource, open_source
from foldwise.program.polars_columns import without
from foldwise.program.roles import Links
from foldwise.program.step import Step
from foldwise.tables.inference import inferred_schema
from foldwise.tables.table import LiveTable, Table

_notices = logging.getLogger("foldwise.links")


@dataclass(frozen=True, eq=False)
class InferredLinks:
    """The links that a fit found: those of the rows, and by each table's name the timing that holds its own."""

    links: Links
    timings: dict[str, Timing]

    def added_to(self, tables: Mapping[str, Any]) -> dict[str, Any]:
        """The tables with the keys and links that were found."""
        linked = dict(tables)
        for name, found in self.timings.items():
            if _can_be_linked(table := tables.get(name)):
                timing = replace(table.timing, key=found.key, links=found.links)
                linked[name] = table.with_timing(table.rows, timing, table.stale_after)
        return linked


def wants_links(steps: Sequence[Step], were_searched_for: bool = False) -> bool:
    """Whether these steps search the tables, or came from a search, and links would change what none of them reads.

    A history step with no `by` reads all of an unlinked table, but follows the links to a linked one.
    """
    has_no_key = any(hasattr(step, "table") and getattr(step, "by", ()) is None for step in steps)
    return not has_no_key and (were_searched_for or any(step.searches_tables for step in steps))


def inferred_links(X: Any, target: str | None, tables: Mapping[str, Any]) -> InferredLinks | None:
    """The links that names and values show, which are logged. None if there are none, or the rows are not in memory."""
    if not all(_can_be_linked(table) and isinstance(table.source, MemorySource) for table in tables.values()):
        return None
    if not isinstance(open_source(X, {}), MemorySource):
        return None
    schema = inferred_schema(without(to_polars(X), [target]), tables, None, (), ())
    if not schema.matched:
        return None
    _notices.warning("No links were given, so these were inferred. To change one, pass links=.\n%s", schema)
    return InferredLinks(schema.links, {name: table.timing for name, table in schema.tables.items()})


def _can_be_linked(table: Any) -> TypeGuard[Table]:
    """A linked copy of a live table would miss its later events."""
    return isinstance(table, Table) and not isinstance(table, LiveTable)
