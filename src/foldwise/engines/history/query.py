"""What a history step asks of a table, as plain data that every engine understands.

A row at time T sees an event if their keys are equal and not null, and the event's `known` is strictly before T.
Events are ordered by time, then by `known`, then by their values, so the order of a table's rows never matters.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from foldwise.program.expression import Expr
from foldwise.program.operations import Type
from foldwise.program.roles import Span
from foldwise.program.values import Floats

# "count" is of events, and the others skip null values. "position" finds the oldest event of a full window.
STATISTICS = ("count", "sum", "mean", "min", "max", "std", "distinct", "position")
# These read each value with its time: a mean that fades by `half_life`, a least-squares slope, the latest value, and a
# sum and a count of values that have faded until the row's time.
TIMED_STATISTICS = ("ewm", "slope", "last", "ewm_sum", "ewm_count")
TIME, KNOWN, FIRST_VALUE = range(3)  # the columns of a matrix of events


@dataclass(frozen=True)
class Timing:
    """A table's own account of when its rows happened and became known. Fit fixes it."""

    time: str | None = None
    known_at: str | None = None
    delay: Span | None = None
    static: bool = False
    # Fit writes what it makes of these into its expressions, so they are not compared.
    key: tuple[str, ...] = field(default=(), compare=False)
    links: tuple[tuple[tuple[str, ...], str], ...] = field(default=(), compare=False)  # columns, and their table
    times_of_day: bool = field(default=False, compare=False)  # in a kernel: fit took the times for exact, not for days

    def __str__(self) -> str:
        compared = {"time": self.time, "known_at": self.known_at, "delay": self.delay, "static": self.static or None}
        given = {name: value for name, value in compared.items() if value is not None}
        return ", ".join(f"{name}={value!r}" for name, value in given.items()) or "no time of its own"


@dataclass(frozen=True, eq=False)
class EventQuery:
    """Expressions on a table's columns. An event whose key, time or `known` is null is never seen."""

    keys: tuple[Expr, ...]
    time: Expr
    known: Expr  # never before the time
    values: tuple[Expr, ...]
    ordered: bool  # whether the order of tied events matters
    counted: tuple[int, ...] = ()  # the values whose distinct levels are counted

    @property
    def expressions(self) -> list[Expr]:
        """The keys, and then the columns of the event matrix."""
        return [*self.keys, self.time, self.known, *self.values]

    @property
    def is_timeless(self) -> bool:
        """Whether all events have one time, as the rows of a static table do."""
        return self.time.op == "literal"

    @cached_property
    def coded(self) -> list[int]:
        """The columns of the event matrix that hold codes for values, not the values themselves."""
        return [FIRST_VALUE + n for n, x in enumerate(self.values) if x.type is Type.TEXT or n in self.counted]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EventQuery) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        """Equal expressions are one object, and comparing them with == would build another."""
        return len(self.keys), self.ordered, self.counted, *map(id, self.expressions)


@dataclass(frozen=True)
class Measure:
    """A statistic of the latest `most` events that a row sees, among those at most `length` before it."""

    statistic: str
    column: int
    length: float = math.inf
    most: float = math.inf
    start: int | None = None  # for a calendar span: which of the row's window starts it has. `length` is then a bound
    half_life: float = math.inf


Plans = dict[float | None, Floats]


def plans_of(measures: Sequence[Measure]) -> Plans:
    """The sweeps to make: one, under None, for plain statistics, and one for each half-life of the timed ones.

    A plan has a row for each window: its column of events, the column of the rows that it is measured back from, its
    length and its most events, and then for each statistic the output column or -1.
    """
    plans: dict[float | None, dict[tuple[float, ...], list[int]]] = {}
    # A count needs no values, so it comes last and shares the pass of any other statistic of its span.
    for output, measure in sorted(enumerate(measures), key=lambda pair: pair[1].statistic == "count"):
        timed = measure.statistic in TIMED_STATISTICS
        windows = plans.setdefault(float(measure.half_life) if timed else None, {})
        reach = (TIME, measure.length) if measure.start is None else (FIRST_VALUE + measure.start, 0)
        window: tuple[float, ...] = measure.column, *reach, measure.most
        if measure.statistic == "count":
            window = next((other for other in windows if other[1:] == window[1:]), window)
        slot = (TIMED_STATISTICS if timed else STATISTICS).index(measure.statistic)
        windows.setdefault(window, [-1] * len(STATISTICS))[slot] = output
    return {
        half_life: np.array([[*window, *outputs] for window, outputs in windows.items()], dtype=np.float64)
        for half_life, windows in plans.items()
    }
