"""`Table`: a handle on the rows that history steps read. `LiveTable` also accepts new events."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, Literal, NoReturn, Self
from weakref import WeakKeyDictionary

from foldwise.engines.frames import to_polars
from foldwise.engines.history.events import Events, EventTable
from foldwise.engines.history.query import EventQuery, Timing
from foldwise.engines.history.serving import RowIndex, is_null
from foldwise.engines.sources import Source, open_source
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.node import Input
from foldwise.program.roles import Links, Span
from foldwise.tables.feed import WRITE_LOCK, Feed, deliver

ForeignKey = tuple[tuple[str, ...], str]  # some columns, and the table whose key they hold
_KEPT_VIEWS = 3  # sets of linked tables whose indexes are kept


class Table(EventTable):
    """Rows for `Window`, `Lag`, `AsOf` and `Join` to read. Clones of a recipe share it, and `save` leaves it out.

    Args:
        rows: A pandas, Polars or Arrow frame, a LazyFrame or a Spark frame, in any order.
        time: The column that says when each event happened: a date, a time or a sequence number. A table that has
            `links` may leave it out: each of its rows then happens with the row that it refers to.
        known_at: The column that says when each event became known, if later. Null means not yet.
        delay: How long after its time, or after `known_at`, an event becomes known, such as "2h".
        static: The rows never change, so they have no time.
        key: The column, or columns, that tell its rows apart. Other tables' links refer to it.
        links: The table that each column refers to. A tuple of columns refers to a key of several.
        stale_after: How long after the table's last event a row may still be scored. "auto" judges that by the
            table's own gaps at fit, and None allows any.

    Examples:
        >>> import foldwise as fw
        >>> fw.Table({"id": [1], "day": [3], "customer": ["a"]}, time="day", key="id", links={"customer": "customers"})
        Table(<3 columns>, time='day', key='id', links={'customer': 'customers'})
    """

    rows: Any
    _appended: list[dict[str, Any]]  # the events that a live table has taken
    _views: dict[tuple[tuple[str, "Table"], ...], tuple[list[int], Events]]  # with how many events each had appended
    _feeds: WeakKeyDictionary[RowIndex, Feed]
    _children: WeakKeyDictionary[RowIndex, list[tuple[str, Feed]]]  # feeds that link here, and by which name

    def __init__(
        self,
        rows: Any,
        *,
        time: str | None = None,
        known_at: str | None = None,
        delay: Span | None = None,
        static: bool = False,
        key: str | Sequence[str] = (),
        links: Links | None = None,
        stale_after: Span | Literal["auto"] | None = "auto",
    ) -> None:
        timing = Timing(time, known_at, delay, bool(static), _names(key), listed_links(links))
        if static and timing != Timing(static=True):
            raise FoldwiseError("A static Table has no time, known_at or delay.")
        if not static and time is None and (known_at is not None or not timing.links):
            raise FoldwiseError("A Table needs time=, the column of its events' times, or static=True for a lookup.")
        if isinstance(stale_after, bool):
            raise FoldwiseError("stale_after is a span such as '60d', 'auto', or None to allow any gap.")
        if isinstance(rows, str | PathLike):
            raise FoldwiseError(f"A Table takes a frame, not the path {str(rows)!r}. Read or scan the file first.")
        # Frames in memory can be changed in place, which a shallow copy does not follow.
        held = copy.copy(rows) if hasattr(rows, "shape") else rows
        self.__setstate__({"rows": held, "timing": timing, "stale_after": stale_after})
        self._require_columns("time", [time])
        self._require_columns("known_at", [known_at])
        self._require_columns("key", timing.key)
        self._require_columns("links", [name for columns, _ in timing.links for name in columns])

    @classmethod
    def with_timing(cls, rows: Any, timing: Timing, stale_after: Span | None = "auto") -> Self:
        """A table of other rows with these options. Rows for serving may lack a key or link that nothing reads."""
        table = cls(rows, static=True, stale_after=stale_after)
        table._require_columns("time", [timing.time])
        table._require_columns("known_at", [timing.known_at])
        vars(table)["timing"] = timing
        return table

    def live(self) -> "LiveTable":
        """A table that starts with these rows and accepts new events through `append`."""
        return LiveTable.with_timing(self.rows, self.timing, self.stale_after)

    def append(self, events: Any) -> None:
        """Refuses, since only a live table changes."""
        raise FoldwiseError("A Table never changes. Bind `table.live()` to the recipe, and append to that.")

    @cached_property
    def source(self) -> Source:
        """The rows, opened for an engine."""
        return open_source(self.rows, {})

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """The table's columns by name, with their types."""
        return {column.name: column for column in self.source.inputs()}

    def events(self, tables: Mapping[str, Any]) -> Events:
        """The rows as history kernels read them, with their parents among these tables."""
        parents = self._ancestors(tables)
        identity, sizes = tuple(parents.items()), [len(table._appended) for table in (self, *parents.values())]
        kept = self._views.get(identity)
        if kept is None or kept[0] != sizes:
            source = open_source(self.rows, parents) if parents else self.source
            kept = sizes, Events(source, self.timing.time, self._appended[: sizes[0]], parents)
            latest = list(self._views.items())[1 - _KEPT_VIEWS :]
            vars(self)["_views"] = dict([*latest, (identity, kept)])  # a new dict, since other threads may be reading
        return kept[1]

    def serving(self, query: EventQuery, tables: Mapping[str, Any]) -> RowIndex:
        """The index that answers this query for one row at a time."""
        with WRITE_LOCK:
            events = self.events(tables)
            index = RowIndex(events.index(query), events.end(query))
            live = {name: table for name, table in self._ancestors(tables).items() if isinstance(table, LiveTable)}
            if live or isinstance(self, LiveTable):
                self._feeds[index] = feed = Feed(query, tables, live.keys(), self.timing.time)
                feed.hold_orphans(self.rows, events)
                for name, parent in live.items():
                    parent._children.setdefault(index, []).append((name, feed))
        return index

    def _ancestors(self, tables: Mapping[str, Any]) -> dict[str, "Table"]:
        """The tables that its links lead to, directly or not."""
        found: dict[str, Table] = {}
        waiting = [self]
        while waiting:
            for _, name in waiting.pop().timing.links:
                if name not in found and isinstance(parent := tables.get(name), Table):
                    found[name] = parent
                    waiting.append(parent)
        return found

    def _require_columns(self, option: str, names: Iterable[str | None]) -> None:
        for name in names:
            if name is not None and name not in (own := self.source.names):
                raise FoldwiseError(f"The Table has no column {name!r} for {option}.{did_you_mean(str(name), own)}")

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        caches: dict[str, Any] = {"_views": {}, "_feeds": WeakKeyDictionary(), "_children": WeakKeyDictionary()}
        vars(self).update({"_appended": [], **state, **caches})

    def __getstate__(self) -> dict[str, Any]:
        appended = self._appended.copy()
        return {"rows": self.rows, "timing": self.timing, "stale_after": self.stale_after, "_appended": appended}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Table never changes. Make a new one, and pass it to fw.bind.")

    def __repr__(self) -> str:
        timing, shown = self.timing, [f"<{len(self.source.names)} columns>"]
        if timing != Timing():
            shown.append(str(timing))
        if timing.key:
            shown.append(f"key={as_option(timing.key)!r}")
        if timing.links:
            shown.append(f"links={ {as_option(columns): name for columns, name in timing.links}!r}")
        if self.stale_after != "auto":
            shown.append(f"stale_after={self.stale_after!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


class LiveTable(Table):
    """A table that accepts new events, which every recipe bound to it sees as soon as `append` returns.

    Threads may share it.
    """

    def append(self, events: Any) -> None:
        """Adds one event as a dict, or several as a list of dicts or a frame. If any is refused, none is added."""
        events, time = _as_dicts(events), self.timing.time
        if self.timing.static:
            raise FoldwiseError("A static Table takes no events. Make a new one, and pass it to fw.bind.")
        if time is not None and any(is_null(event.get(time)) for event in events):
            raise FoldwiseError(f"A new event needs a time, in {time!r}.")
        with WRITE_LOCK:
            deliver(events, self._feeds, self._children)
            self._appended.extend(events)

    def live(self) -> "LiveTable":
        """The table itself, which is live already."""
        return self


def listed_links(links: Links | None) -> tuple[ForeignKey, ...]:
    """A `links=` option as pairs of columns and table."""
    if not isinstance(links or {}, Mapping) or not all(isinstance(name, str) for name in (links or {}).values()):
        raise FoldwiseError("links= names the table that each column refers to, as in {'customer': 'customers'}.")
    return tuple((_names(columns), name) for columns, name in (links or {}).items())


def as_option(columns: tuple[str, ...]) -> str | tuple[str, ...]:
    """Columns as a user would write them in `key=` or `links=`."""
    return columns[0] if len(columns) == 1 else columns


def _names(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns or ())


def _as_dicts(events: Any) -> list[dict[Any, Any]]:
    if isinstance(events, Mapping):
        return [dict(events)]
    return [dict(event) for event in events] if isinstance(events, list | tuple) else to_polars(events).to_dicts()
