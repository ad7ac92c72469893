"""A table's events at one moment, with the indexes built on them, and what the kernels need of a `fw.Table`."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
import pyarrow as pa

from foldwise.engines.batch import Batch
from foldwise.engines.frames import Frame, open_frame
from foldwise.engines.history.gaps import EventGaps
from foldwise.engines.history.index import Index
from foldwise.engines.history.query import EventQuery, Timing
from foldwise.engines.history.serving import RowIndex
from foldwise.errors import FoldwiseError, did_you_mean
from foldwise.program.builders import from_input
from foldwise.program.expression import Expr
from foldwise.program.node import Input, inputs_of
from foldwise.program.roles import Span
from foldwise.program.statistic import Statistic, complete
from foldwise.program.values import Grouping, Positions, Value, concatenate, plain

if TYPE_CHECKING:
    from foldwise.engines.protocol import Source

_Item = TypeVar("_Item")
_RECENT_QUERIES = 4  # their indexes outlive the recipes that used them, so that the next fold finds them
TOO_CLOSE = (
    "two events with one key are under a microsecond apart, and times are kept to the microsecond, so their order "
    "would be lost. Use a sequence number as the time, or round the times yourself."
)


class Events:
    """The rows of a table, those appended so far, and the tables that its links lead to. It never changes."""

    def __init__(
        self, source: "Source", time: str | None, appended: Sequence[Mapping[str, Any]], parents: Mapping[str, Any]
    ) -> None:
        self.source = source
        self.appended = appended
        self._time, self._parents = time, parents
        self._indexes: WeakKeyDictionary[EventQuery, Index] = WeakKeyDictionary()
        self._recent: deque[EventQuery] = deque(maxlen=_RECENT_QUERIES)
        self._kept: dict[Hashable, Any] = {}

    def answer(self, request: Awaitable[_Item]) -> _Item:
        """Awaits statistics of these events, as a step awaits those of the training rows."""
        return complete(request, self._scan)

    def once(self, key: Hashable, compute: Callable[[], _Item]) -> _Item:
        """The result of `compute`, kept for the next step or fold that asks."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    @property
    def height(self) -> int:
        """How many events there are."""
        return self.once("height", lambda: self._opened([])[1].height)

    def end(self, query: EventQuery) -> float:
        """When the latest event became known."""
        return self.answer(EventGaps(query.known)).end

    def index(self, query: EventQuery) -> Index:
        """The events, grouped by key and sorted by time."""
        index = self._indexes.get(query)
        if index is None:
            frame, batch = self._opened(query.expressions)
            values = batch.values(query.expressions)
            if query.ordered and self._time is not None and self._time in frame.position:
                _check_apart(frame.column(self._time), values[: len(query.keys) + 1])
            index = self._indexes[query] = Index.of(query, values)
            self._recent.append(query)
        return index

    def values(self, expressions: Sequence[Expr], positions: Positions | None = None) -> list[Value]:
        """The expressions' values for every event, or for those at some positions, in memory."""
        batch = self._opened(expressions)[1]
        return (batch if positions is None else batch.take(positions)).values(expressions)

    def _scan(self, statistics: list[Statistic[Any]]) -> list[Any]:
        def scan() -> list[Any]:
            if not self.appended:
                return self.source.scan(statistics)
            return [statistic.of_all(self._opened(statistic.reads)[1]) for statistic in statistics]

        if len(statistics) == 1 and isinstance(gaps := statistics[0], EventGaps):
            return self.once(("gaps", id(gaps.known)), lambda: (gaps, scan()))[1]
        return scan()

    def _opened(self, expressions: Sequence[Expr]) -> tuple[Frame, Batch]:
        """The table's first rows, and a batch of those and the appended ones."""
        source, names = cast(Any, self.source), {column.name for column in inputs_of(expressions)}
        if source.kind == "spark":
            raise FoldwiseError("Its rows are on Spark, and are never collected. Pass a Spark frame to transform too.")
        if source.kind != "lazy":
            frame, first = source.frame, source.batch
        else:
            # By position, because Polars would read a name such as "^a$" as a pattern.
            wanted = pl.nth([number for number, name in enumerate(source.names) if name in names] or [0])
            frame = open_frame(source.table.select(wanted).collect(engine="streaming"))
            first = Batch.of(frame, self._parents)
        if not self.appended:
            return frame, first

        def both(column: Input) -> Value:
            later = open_frame({column.name: [event.get(column.name) for event in self.appended]})
            return concatenate([plain(batch.kept(from_input(column))) for batch in (first, Batch.of(later, {}))])

        return frame, Batch(first.height + len(self.appended), both, self._parents)


class EventTable(ABC):
    """A table as the kernels see it. `foldwise.tables` provides it."""

    timing: Timing
    stale_after: Span | None

    @abstractmethod
    def events(self, tables: Mapping[str, Any]) -> Events:
        """Its events as of now. `tables` has those that its links lead to."""

    @abstractmethod
    def serving(self, query: EventQuery, tables: Mapping[str, Any]) -> RowIndex:
        """Its events, ready to be found one key at a time, and kept up to date if it is live."""


def _check_apart(times: Any, keys_and_time: Sequence[Value]) -> None:
    """Refuses events that only digits past the microsecond would put in order."""
    if isinstance(times, np.ndarray):
        return
    if getattr(times.type, "unit", None) == "ns":
        beyond = pl.Series(times.cast(pa.int64())) % 1000
    elif times.type in (pa.string(), pa.large_string(), pa.string_view()):
        beyond = pl.Series(times).str.extract(r":\d\d[.,]\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64)
    else:
        return
    if beyond.max():
        *keys, time = (value[: len(beyond)] for value in keys_and_time)
        events = pl.DataFrame({"tie": Grouping.of([*keys, time]).codes, "beyond": beyond.fill_null(0)})
        if events.filter(~np.isnan(plain(time))).unique()["tie"].is_duplicated().any():
            raise FoldwiseError(TOO_CLOSE)


def table_named(name: str, tables: Mapping[str, Any]) -> Any:
    """The `fw.Table` of that name among a recipe's tables."""
    if not isinstance(name, str):
        raise FoldwiseError(
            f"a table is named here and given in the recipe's tables=, but this is a {type(name).__name__}"
        )
    if not isinstance(tables, Mapping):
        raise FoldwiseError(f"the recipe's tables= must be a dict, as in tables={{{name!r}: fw.Table(...)}}.")
    if name not in tables:
        advice = did_you_mean(name, tables) or " Pass tables= to the recipe, to fw.bind or to fw.load."
        raise FoldwiseError(f"there is no table {name!r}.{advice}")
    if not isinstance(tables[name], EventTable):
        raise FoldwiseError(f"table {name!r} does not say when its rows were known. Wrap it: fw.Table(rows, time=...).")
    return tables[name]
