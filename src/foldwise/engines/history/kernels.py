"""The kernels behind history steps. They name a table and say how to read it, but never hold its rows."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from foldwise.engines.history import sql
from foldwise.engines.history.events import EventTable, table_named
from foldwise.engines.history.index import Index, SortedRows
from foldwise.engines.history.query import (
    FIRST_VALUE,
    STATISTICS,
    TIME,
    TIMED_STATISTICS,
    EventQuery,
    Measure,
    Timing,
    plans_of,
)
from foldwise.engines.history.serving import RowIndex
from foldwise.engines.threads import over_rows
from foldwise.errors import FoldwiseError, Message, listed
from foldwise.program.builders import Kernel
from foldwise.program.clock import DAY, moment_at
from foldwise.program.expression import Expr
from foldwise.program.node import walk
from foldwise.program.operations import TEMPORAL, Type
from foldwise.program.times import span_length
from foldwise.program.values import TEXT, Coded, Floats, Grouping, Positions, Value, blank, plain, positions

if TYPE_CHECKING:
    from foldwise.engines.sql.query import KernelQuery


_NO_STARTS = np.empty(0)
_REORDERING = frozenset({"kernel", "date_part", "local_time"})  # operations that may put an earlier time later


class HistoryKernel(Kernel):
    """Work that reads a table. Its arguments are a row's keys, its time, and the starts of its calendar windows."""

    step: str
    table: str
    timing: Timing
    reading: EventQuery
    patience: float  # how long after the table's end a row may be, unless the table says otherwise

    @property
    def time_arguments(self) -> int:
        """How many arguments follow the keys."""
        return 1

    def arrange(self, values: Sequence[Value]) -> Any:
        """The rows, arranged for `compute`. This runs while the table is being indexed."""
        keys = len(self.reading.keys)
        if len(values) != keys + self.time_arguments:  # the compiled sweep checks no bounds
            raise FoldwiseError("a history step is malformed.")
        return SortedRows.of(values[:keys], values[keys:])

    def compute(self, index: Index, queries: Any) -> Value:
        """The kernel's value for rows that `arrange` gave, from the table's index."""
        raise NotImplementedError

    def batch(self, values: Sequence[Value], tables: Mapping[str, Any]) -> Value:
        with self.naming():
            table = self.table_in(tables)
            events = table.events(tables)
            if (allowed := self.allowed(table)) < math.inf:
                self.check_batch(values, events.end(self.reading), allowed)
            sorts: list[Callable[[], Any]] = [partial(events.index, self.reading), partial(self.arrange, values)]
            return self.compute(*over_rows(operator.call, sorts, len(values[-1])))

    def table_in(self, tables: Mapping[str, Any]) -> EventTable:
        """The kernel's table, after checking that it is timed and linked as at fit."""
        table = table_named(self.table, tables)
        if table.timing != self.timing:
            raise FoldwiseError(f"it had {self.timing} at fit, but has {table.timing} now. Keep to those, or refit.")
        if lost := [name for _, name in self.timing.links if name not in dict(table.timing.links).values()]:
            raise FoldwiseError(f"it linked to {listed(lost)} at fit, but does not now. Give it links=, or refit.")
        return table

    def allowed(self, table: EventTable | None) -> float:
        """How long after the table's end a row may be."""
        if table is None or table.stale_after == "auto" or self.timing.static or not self.time_arguments:
            return self.patience
        return math.inf if table.stale_after is None else span_length(table.stale_after, self.reading.time.type)

    def check_batch(self, values: Sequence[Value], end: float, allowed: float) -> None:
        """Refuses rows that come more than `allowed` after the table's `end`."""
        if allowed < math.inf:
            self._check_fresh(plain(values[len(self.reading.keys)]).max(initial=-math.inf), end, allowed)

    def _check_fresh(self, moment: float, end: float, allowed: float) -> None:
        if moment == -math.inf or moment - end <= allowed:
            return
        clock = self.reading.time.type
        gap = "it holds no events"
        if end > -math.inf and clock in TEMPORAL:
            gap = f"it ends at {moment_at(end, clock)}, {(moment - end) / DAY:,.1f} days before a row that is scored"
        elif end > -math.inf:
            gap = f"it ends at {end:,.15g}, but a row at {moment:,.15g} is scored"
        raise FoldwiseError(
            f"{gap}, so recent events would seem not to have happened. "
            "Bind newer rows, or allow the gap with " + Message("stale_after= (a span, or None).", "--allow-stale.")
        )

    @contextmanager
    def naming(self) -> Iterator[None]:
        """A context in which errors gain the names of the step and the table."""
        try:
            yield
        except FoldwiseError as error:
            raise FoldwiseError(f"{self.step}, reading table {self.table!r}: " + error.message) from None

    def _sweeper(self, measures: Sequence[Measure], tables: Mapping[str, Any]) -> tuple[RowIndex, Callable[..., Any]]:
        """A function of one row's arguments that gives its measures, and the events that they were taken from."""
        from foldwise.engines.history.sweep import sweep_one

        with self.naming():
            table = self.table_in(tables)
            serving, allowed = table.serving(self.reading, tables), self.allowed(table)
        plans, width, late = list(plans_of(measures).items()), len(measures), self._may_be_late
        keys, starts_wanted = len(self.reading.keys), range(1, self.time_arguments)

        def measure(*args: Any) -> tuple[Floats, Floats]:
            if args[keys] - serving.end > allowed:
                with self.naming():
                    self._check_fresh(args[keys], serving.end, allowed)
            out, events = np.empty(width), serving.events_of(args[:keys])
            starts = np.array([args[keys + number] for number in starts_wanted]) if starts_wanted else _NO_STARTS
            for half_life, plan in plans:
                sweep_one(events, late, serving.most_levels, args[keys], starts, plan, half_life, out)
            return out, events

        return serving, measure

    def _measure(self, measures: Sequence[Measure], index: Index, queries: SortedRows) -> Floats:
        return index.measure(queries, self._may_be_late, plans_of(measures), len(measures))

    @property
    def _may_be_late(self) -> bool:
        """Whether events may become known in another order than they happened."""
        return self.timing.known_at is not None or any(x.op in _REORDERING for x in walk([self.reading.known]))


class WindowKernel(HistoryKernel):
    """The kernel that gives statistics of windows of events, as a block with a column for each measure."""

    measures: tuple[Measure, ...]

    @property
    def time_arguments(self) -> int:
        return 1 + len({measure.start for measure in self.measures} - {None})

    def compute(self, index: Index, queries: SortedRows) -> Value:
        return self._measure(self.measures, index, queries)

    def row(self, tables: Mapping[str, Any]) -> Callable[..., Any]:
        _, measure = self._sweeper(self.measures, tables)
        return lambda *args: measure(*args)[0]

    def sql(self, query: "KernelQuery") -> str:
        """The SELECT that computes the windows."""
        return sql.select_windows(self, self.measures, query)

    def check(self) -> None:
        """Refuses a loaded kernel that is unsound, since the compiled sweep checks no bounds."""
        for measure in self.measures:
            _check_measure(measure, self.reading, self.time_arguments - 1)


class FetchKernel(HistoryKernel):
    """The kernel that gives values of the latest events that a row sees: a block of numbers, or one text column."""

    wanted: tuple[tuple[int, int], ...]  # a lag, and a column of the event matrix
    tolerance: float = math.inf

    @property
    def lags(self) -> list[int]:
        """The distinct lags that are wanted, in order."""
        return sorted({lag for lag, _ in self.wanted})

    @property
    def gives_text(self) -> bool:
        """Whether the result is one column of text."""
        _, column = self.wanted[0]
        return column >= FIRST_VALUE and self.reading.values[column - FIRST_VALUE].type is Type.TEXT

    def compute(self, index: Index, queries: Any) -> Value:
        found = dict(zip(self.lags, self._positions(index, queries), strict=True))
        columns = blank((len(self.wanted), len(found[self.lags[0]])))
        fills = [
            partial(index.values_at, found[lag], column, out)
            for (lag, column), out in zip(self.wanted, columns, strict=True)
        ]
        over_rows(operator.call, fills, columns.shape[1])
        if not self.gives_text:
            return columns.T
        levels = index.levels[self.wanted[0][1]]
        return Coded(positions(columns[0], null=len(levels)), pa.concat_arrays([levels, pa.nulls(1, TEXT)]))

    def row(self, tables: Mapping[str, Any]) -> Callable[..., Any]:
        serving, find = self._finder(tables)
        wanted, text = [(self.lags.index(lag), column) for lag, column in self.wanted], self.gives_text

        def fetch(*args: Any) -> Any:
            found, events = find(*args)
            values = [math.nan if math.isnan(found[n]) else events[int(found[n]), column] for n, column in wanted]
            return serving.decoded(wanted[0][1], values[0]) if text else np.array(values)

        return fetch

    def sql(self, query: "KernelQuery") -> str:
        """The SELECT that finds the events' values."""
        return sql.select_lags(self, self.wanted, self.tolerance, query)

    def check(self) -> None:
        """Refuses a loaded kernel that is unsound, since the compiled sweep checks no bounds."""
        for measure in self._searches:
            _check_measure(measure, self.reading, 0)

    @property
    def _searches(self) -> list[Measure]:
        return [Measure("position", TIME, self.tolerance, lag) for lag in self.lags]

    def _positions(self, index: Index, queries: Any) -> list[Positions]:
        return [positions(column, null=-1) for column in self._measure(self._searches, index, queries).T]

    def _finder(self, tables: Mapping[str, Any]) -> tuple[RowIndex, Callable[..., Any]]:
        return self._sweeper(self._searches, tables)


class JoinKernel(FetchKernel):
    """The kernel that gives values of the one row with a key. It ignores time, which its caller sees to."""

    @property
    def time_arguments(self) -> int:
        return 0

    def sql(self, query: "KernelQuery") -> str:
        return sql.select_joined_row(self, self.wanted, query)

    def arrange(self, values: Sequence[Value]) -> Grouping:
        return Grouping.of(values)

    def compute(self, index: Index, queries: Grouping) -> Value:
        return Coded(queries.codes, plain(super().compute(index, queries)))

    def _positions(self, index: Index, queries: Grouping) -> list[Positions]:
        _check_unique(index)
        found = index.positions_of(queries.levels)
        first = index.starts[found]
        return [np.where(index.starts[found + 1] > first, first, -1)]

    def _finder(self, tables: Mapping[str, Any]) -> tuple[RowIndex, Callable[..., Any]]:
        with self.naming():
            table = self.table_in(tables)
            _check_unique(table.events(tables).index(self.reading))
            serving = table.serving(self.reading, tables)
        serving.unique = True

        def find(*key: Any) -> Any:
            events = serving.events_of(key)
            return (0 if len(events) else math.nan,), events

        return serving, find


def _check_unique(index: Index) -> None:
    sizes = np.diff(index.starts)
    if len(repeated := np.flatnonzero(sizes > 1)):
        keys = listed(index.keys.take(repeated).labels, 3)
        raise FoldwiseError(
            f"a lookup needs one row for each key, but there are several for {keys}. "
            "Remove the repeats, or give the table a time and use AsOf."
        )


def _check_measure(measure: Measure, reading: EventQuery, starts: int) -> None:
    """Refuses a measure that would make the sweep read out of bounds. A row has so many calendar `starts`."""
    is_sound = (
        measure.statistic in (*STATISTICS, *TIMED_STATISTICS)
        and measure.column in range(FIRST_VALUE + len(reading.values))
        and (measure.statistic != "distinct" or measure.column in reading.coded)
        and measure.length >= 0
        and measure.most >= 1
        and measure.start in (None, *range(starts))
        and measure.half_life > 0
    )
    if not is_sound:
        raise FoldwiseError("a history step is malformed.")


def kernels_in(roots: Iterable[Expr]) -> Iterator[HistoryKernel]:
    """The history kernels in some expressions, and those through which their tables follow links."""
    for node in walk(roots):
        if isinstance(kernel := node.params.get("kernel"), HistoryKernel):
            yield kernel
            yield from kernels_in(kernel.reading.expressions)
