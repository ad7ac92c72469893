"""The kernel behind series steps. It reads the same index of events as the other history kernels, by period."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.engines.history.index import Index, SortedRows
from foldwise.engines.history.kernels import HistoryKernel
from foldwise.engines.history.query import FIRST_VALUE
from foldwise.engines.series import sql
from foldwise.engines.series.measures import HALF_LIVES, MOST_PERIODS, PERIOD, SERIES_STATISTICS, PeriodMeasure
from foldwise.errors import FoldwiseError
from foldwise.program.values import Floats, Positions, Value, blank

if TYPE_CHECKING:
    from foldwise.engines.sql.query import KernelQuery

_REPEATED = (
    "a series has one row a period, but {series} has several in one. Add them up first, or check by= and every=."
)


class SeriesKernel(HistoryKernel):
    """The kernel that gives a column for each measure, from a row's keys, its time and the latest period to read.

    Attributes:
        measures: Sorted by column.
        stride: The periods from one value of a measure to the next: 1, or the length of a season.
        difference: If not 0, each value is less that of so many periods earlier.
    """

    measures: tuple[PeriodMeasure, ...]
    stride: int
    difference: int

    @property
    def time_arguments(self) -> int:
        return 2

    def compute(self, index: Index, queries: SortedRows) -> Value:
        repeats = _repeats(index.events)
        repeats = repeats[~np.isin(repeats, index.starts)]  # a series' first event repeats nothing
        if len(repeats):
            key = np.searchsorted(index.starts, repeats[:1], side="right") - 1
            series = repr(index.keys.take(key).labels[0]) if index.keys.columns else "the table"
            raise FoldwiseError(_REPEATED.format(series=series))
        found = index.positions_of(queries.keys)
        groups = np.column_stack(
            [index.starts[found], index.starts[found + 1], queries.starts[:-1], queries.starts[1:]]
        )
        return self._measured(index.events, queries.rows, groups)

    def row(self, tables: Mapping[str, Any]) -> Callable[..., Any]:
        with self.naming():
            table = self.table_in(tables)
            serving, allowed = table.serving(self.reading, tables), self.allowed(table)

        def measure(*args: Any) -> Floats:
            *key, moment, latest = args
            events = serving.events_of(tuple(key))
            with self.naming():
                self._check_fresh(moment, serving.end, allowed)
                if len(_repeats(events)):
                    raise FoldwiseError(_REPEATED.format(series="this row's"))
            return self._measured(events, np.array([[moment, 0.0, latest]]), np.array([[0, len(events), 0, 1]]))[0]

        return measure

    def sql(self, query: "KernelQuery") -> str:
        """The SELECT that computes the measures."""
        return sql.select_measures(self, query)

    def check(self) -> None:
        """Refuses a loaded kernel that is unsound, since the compiled loop checks no bounds."""
        columns, periods = range(PERIOD + 1, FIRST_VALUE + len(self.reading.values)), range(MOST_PERIODS + 1)
        sound = [
            x.statistic in SERIES_STATISTICS
            and x.column in columns
            and x.count in range(1, MOST_PERIODS * HALF_LIVES + 1)
            and x.skip in periods
            for x in self.measures
        ]
        if not (sound and all(sound) and self.stride in periods[1:] and self.difference in periods):
            raise FoldwiseError("a series step is malformed.")

    @cached_property
    def _plan(self) -> Positions:
        plan = [(SERIES_STATISTICS.index(x.statistic), x.column, x.count, x.skip) for x in self.measures]
        return np.array(plan, dtype=np.int64)

    def _measured(self, events: Floats, queries: Floats, groups: Positions) -> Floats:
        from foldwise.engines.series.loops import measure_rows

        out = blank((len(queries), len(self.measures)))
        measure_rows(events, queries, groups, int(self.stride), int(self.difference), self._plan, out)
        return out


def _repeats(events: Floats) -> Positions:
    """The events whose period is no later than that of the one before."""
    return np.flatnonzero(~(events[1:, PERIOD] > events[:-1, PERIOD])) + 1
