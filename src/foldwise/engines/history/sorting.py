"""Sorting by key and then by time. Columns move with their rows, so memory is read in order and mostly in cache."""

import math

import numpy as np

from foldwise.engines.history.query import FIRST_VALUE, KNOWN, TIME
from foldwise.engines.history.summary import Array
from foldwise.engines.jit import compiled, inlined

_FEW = 12  # events, which insertion sorts fastest


@compiled
def first_places(codes: Array, groups: int, rows: Array) -> Array:
    """Where each group of the listed rows will start, at `places[code + 1]`."""
    places = np.zeros(groups + 2, np.int64)
    for row in rows:
        places[codes[row] + 2] += 1
    _accumulate(places)
    return places


@compiled
def place_by_group(
    codes: Array, rows: Array, time: Array, known: Array, values: Array, places: Array, events: Array
) -> None:
    """Writes each listed row into its group's next free place. Once all are taken, `places[code]` is its start."""
    for row in rows:
        place = _take_place(places, codes[row])
        events[place, TIME], events[place, KNOWN] = time[row], known[row]
        for number in range(len(values)):
            events[place, FIRST_VALUE + number] = values[number, row]


@compiled
def sort_times(events: Array, starts: Array) -> None:
    """Sorts each group by time, with a bucket sort: equal spans of time hold about an event each, or are cut again."""
    tallest = np.diff(starts).max() if len(starts) > 1 else 0
    spare, all_places = np.empty((tallest, events.shape[1])), np.empty(tallest + 2, np.int64)
    waiting = [(starts[group], starts[group + 1]) for group in range(len(starts) - 1)]
    while waiting:
        start, end = waiting.pop()
        own, places = events[start:end], all_places[: end - start + 2]
        first, last = _extremes(own)
        if first == last:
            continue
        scale = (len(own) - 1) / (last - first)
        if len(own) <= _FEW or not 0 < scale < math.inf:
            _shell_sort(events, start, end, TIME + 1)
            continue
        places[:] = 0
        for event in range(len(own)):
            places[int((own[event, TIME] - first) * scale) + 2] += 1
            _copy(own, event, spare, event)
        _accumulate(places)
        for event in range(len(own)):
            _copy(spare, event, own, _take_place(places, int((spare[event, TIME] - first) * scale)))
        for bucket in range(len(own)):
            if places[bucket + 1] - places[bucket] > _FEW:
                waiting.append((start + places[bucket], start + places[bucket + 1]))
            else:
                _shell_sort(own, places[bucket], places[bucket + 1], TIME + 1)


@compiled
def sort_ties(events: Array, starts: Array) -> None:
    """Puts each group's events of one time in order of their other columns."""
    for group in range(len(starts) - 1):
        first = starts[group]
        for event in range(first + 1, starts[group + 1] + 1):
            if event == starts[group + 1] or events[event, TIME] != events[first, TIME]:
                _shell_sort(events, first, event, events.shape[1])
                first = event


@compiled
def write_offsets(keys: Array, lowest: float, codes: Array) -> bool:
    """Writes each key's distance from the lowest, and says whether all of them are whole."""
    whole = True
    for row in range(len(keys)):
        codes[row] = keys[row] - lowest
        whole &= codes[row] + lowest == keys[row]
    return whole


@inlined
def _extremes(events: Array) -> tuple[float, float]:
    """The first and the last time, of which the first is NaN if any is null."""
    first, last, nulls = math.inf, -math.inf, 0.0
    for event in range(len(events)):
        time = events[event, TIME]
        first, last = min(first, time), max(last, time)
        nulls += time * 0  # NaN from the first null on, with no branch
    return first + nulls, last


@inlined
def _shell_sort(events: Array, start: int, end: int, columns: int) -> None:
    """Sorts a span of events in place by their first so many columns."""
    gap = end - start
    while gap > 1:
        gap = (gap * 5 // 11) | 1 if gap > _FEW else 1  # odd, and smaller by Gonnet's ratio
        for event in range(start + gap, end):
            while event - gap >= start and _is_earlier(events, event, event - gap, columns):
                for column in range(events.shape[1]):
                    value = events[event, column]
                    events[event, column], events[event - gap, column] = events[event - gap, column], value
                event -= gap


@inlined
def _is_earlier(events: Array, one: int, other: int, columns: int) -> bool:
    """Whether one event sorts before another. Null comes first, so a tied event with a value is the later."""
    for column in range(columns):
        a, b = events[one, column], events[other, column]
        if a != b and not (math.isnan(a) and math.isnan(b)):
            return a < b or math.isnan(a)
    return False


@inlined
def _copy(source: Array, row: int, target: Array, place: int) -> None:
    for column in range(source.shape[1]):
        target[place, column] = source[row, column]


@inlined
def _accumulate(counts: Array) -> None:
    for number in range(1, len(counts)):
        counts[number] += counts[number - 1]


@inlined
def _take_place(places: Array, code: int) -> int:
    places[code + 1] += 1
    return places[code + 1] - 1
