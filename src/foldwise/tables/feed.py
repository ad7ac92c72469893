"""Keeping a row index up to date as live tables take new events."""

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldwise.engines.frames import to_polars
from foldwise.engines.history.events import TOO_CLOSE, Events
from foldwise.engines.history.kernels import JoinKernel
from foldwise.engines.history.query import KNOWN, TIME, EventQuery
from foldwise.engines.history.serving import Key, RowIndex, is_null
from foldwise.engines.row import compile_row
from foldwise.engines.row_functions import RowFunction
from foldwise.errors import FoldwiseError, listed
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import Type
from foldwise.program.program import Program
from foldwise.program.values import plain

Event = Mapping[str, Any]
WRITE_LOCK = threading.RLock()  # one for all tables, since an event of one can complete those of another


@dataclass(eq=False)
class _Orphan:
    """An event that is not known until a row that it refers to arrives."""

    event: Event
    retried: bool = False


class Feed:
    """Reads new events as one query does. It holds back those whose parent, in a live table, has not come yet."""

    def __init__(self, query: EventQuery, tables: Mapping[str, Any], live: Collection[str], time: str | None) -> None:
        self._query, self._time = query, time
        self._read = _compiled(query.expressions, tables)
        # For each link to a live table: its name, a child's side of the key, and a parent's side.
        self._links = [
            (kernel.table, _compiled(node.args, tables), _compiled(kernel.reading.keys, {}))
            for node in walk([query.known])
            if isinstance(kernel := node.params.get("kernel"), JoinKernel) and kernel.table in live
        ]
        self._orphans: dict[tuple[int, Key], list[_Orphan]] = defaultdict(list)

    def hold_orphans(self, rows: Any, events: Events) -> None:
        """Finds the events so far that wait for a parent."""
        if not self._links:
            return
        unknown = np.isnan(plain(events.values([self._query.known])[0]))
        first = len(unknown) - len(events.appended)
        orphans = [event for event, waits in zip(events.appended, unknown[first:], strict=True) if waits]
        if unknown[:first].any():
            frame = rows.collect() if isinstance(rows, pl.LazyFrame) else to_polars(rows)
            orphans += frame.filter(unknown[:first]).to_dicts()
        for event in orphans:
            self._hold(event)

    def read(self, event: Event) -> tuple[Key, list[Any]]:
        """An event's key, and its time, when it became known, and its values."""
        values, keys = self._read(event).tolist(), len(self._query.keys)
        return tuple(values[:keys]), values[keys:]

    def check(self, index: RowIndex, events: Sequence[Event], readings: Sequence[tuple[Key, list[Any]]]) -> None:
        """Refuses a repeat of a key that other tables refer to, and events too close to put in order."""
        keys: set[Key] = set()
        times: set[tuple[Key, float]] = set()
        for event, (key, values) in zip(events, readings, strict=True):
            if index.unique and not any(map(is_null, key)) and (key in keys or len(index.events_of(key))):
                raise FoldwiseError(f"The table already has a row with the key {listed(key)}.")
            has_nanoseconds = getattr(event.get(str(self._time)), "nanosecond", 0) > 0
            if (
                has_nanoseconds
                and self._query.ordered
                and ((key, values[TIME]) in times or values[TIME] in index.events_of(key)[:, TIME])
            ):
                raise FoldwiseError(TOO_CLOSE)
            keys.add(key)
            times.add((key, values[TIME]))

    def add(self, index: RowIndex, event: Event, key: Key, values: Sequence[Any]) -> None:
        """Adds an event to the index, or holds it back until its parent arrives."""
        if is_null(values[KNOWN]):
            self._hold(event)
        else:
            index.add(key, values)

    def release(self, index: RowIndex, table: str, parents: Sequence[Event]) -> None:
        """Tries again the events that waited for these new rows of a table."""
        for number, (name, _, parent_key) in enumerate(self._links):
            if name != table or not self._orphans:
                continue
            for parent in parents:
                for orphan in self._orphans.pop((number, tuple(parent_key(parent).tolist())), ()):
                    if not orphan.retried:
                        orphan.retried = True
                        self.add(index, orphan.event, *self.read(orphan.event))

    def _hold(self, event: Event) -> None:
        orphan = _Orphan(event)
        for number, (_, child_key, _) in enumerate(self._links):
            if not any(map(is_null, key := tuple(child_key(event).tolist()))):
                self._orphans[number, key].append(orphan)


def deliver(
    events: Sequence[Event], feeds: Mapping[RowIndex, Feed], children: Mapping[RowIndex, list[tuple[str, Feed]]]
) -> None:
    """Adds a table's new events to its indexes, or to none if one is refused, and then wakes their children."""
    readings = [(index, feed, [feed.read(event) for event in events]) for index, feed in feeds.items()]
    for index, feed, read in readings:
        feed.check(index, events, read)
    for index, feed, read in readings:
        for event, (key, values) in zip(events, read, strict=True):
            feed.add(index, event, key, values)
    for index, linked in children.items():
        for name, feed in linked:
            feed.release(index, name, events)


def _compiled(expressions: Sequence[Expr], tables: Mapping[str, Any]) -> RowFunction:
    outputs = tuple(x if x.type is Type.TEXT else x.retyped(Type.NUMBER) for x in expressions)
    return compile_row(Program(tuple(map(str, range(len(outputs)))), outputs), tables)
