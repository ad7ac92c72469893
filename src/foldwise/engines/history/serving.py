"""An index that answers one row at a time, and takes new events one at a time."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise.engines.history.index import Index
from foldwise.engines.history.query import KNOWN, TIME
from foldwise.program.values import Floats, Levels

Key = tuple[Any, ...]


class RowIndex:
    """An index of events that finds one key's at a time, and takes new ones.

    Readers need no lock, since an array that has been handed out is never changed. Writers must take turns.
    """

    def __init__(self, index: Index, end: float) -> None:
        self.end = end  # when the latest event became known
        self.levels = {column: list(Levels((found,)).keys) for column, found in index.levels.items()}
        self.most_levels = max(map(len, self.levels.values()), default=0)
        self.unique = False  # set by a lookup, which needs one event for each key
        self._index = index
        keys = index.keys.keys if index.keys.columns else [()]
        self._position = {key if isinstance(key, tuple) else (key,): number for number, key in enumerate(keys)}
        self._codes: dict[int, dict[Any, int]] = {}
        self._grown: dict[Key, tuple[Floats, Floats]] = {}  # a key's events, and the larger buffer that they start

    def events_of(self, key: Key) -> Floats:
        """The rows of the event matrix for one key."""
        if key in self._grown:
            return self._grown[key][0]
        position = self._position.get(key, -2)  # the last two starts are equal, so an unknown key gets no events
        starts = self._index.starts
        return self._index.events[starts[position] : starts[position + 1]]

    def add(self, key: Key, values: Sequence[Any]) -> None:
        """Adds an event. `values` are its time, when it became known, and its values, with NaN or None for null."""
        if values[KNOWN] > self.end:
            self.end = values[KNOWN]
        if any(map(is_null, (*key, values[TIME], values[KNOWN]))):
            return
        event = [self._code(column, x) if column in self.levels else x for column, x in enumerate(values)]
        events = self.events_of(key)
        buffer = self._grown[key][1] if key in self._grown else events
        at = count = len(events)
        if count and event[TIME] <= events[-1, TIME]:
            at = bisect_right(events, self._rank(event), key=self._rank)
        if at < count or count == len(buffer):
            buffer = np.empty((count + count // 4 + 4, len(event)))
            buffer[:at], buffer[at + 1 : count + 1] = events[:at], events[at:]
        buffer[at] = event
        self._grown[key] = buffer[: count + 1], buffer

    def decoded(self, column: int, number: float) -> Any:
        """The value that a number in the matrix stands for."""
        if column not in self.levels:
            return number
        return None if math.isnan(number) else self.levels[column][int(number)]

    def _code(self, column: int, value: Any) -> float:
        if is_null(value):
            return math.nan
        levels = self.levels[column]
        if column not in self._codes:
            self._codes[column] = {level: code for code, level in enumerate(levels)}
        code = self._codes[column].setdefault(value, len(levels))
        if code == len(levels):
            levels.append(value)
            self.most_levels = max(self.most_levels, len(levels))
        return code

    def _rank(self, event: Any) -> list[tuple[Any, ...]]:
        """A key that sorts events as the index does: by each column's value in turn, with null first."""
        return [() if math.isnan(x) else (self.decoded(column, x),) for column, x in enumerate(event)]


def is_null(value: Any) -> bool:
    """Whether a Python value is None or NaN."""
    return value is None or value != value
