"""Stable counting sorts by key, which carry their columns along so that memory is read once and in order.

Those of events and of rows write the rows listed in `order` into their last arguments. They give where each of the
`groups` starts and the last one ends.
"""

import numpy as np

from foldwise.engines.history.reading import FIRST_VALUE, KNOWN, TIME
from foldwise.engines.history.summary import Array, compiled, inlined


@compiled
def sort_events(
    codes: Array, groups: int, order: Array, time: Array, known: Array, values: Array, events: Array
) -> Array:
    places = _places(codes, groups, order)
    for row in order:
        place = _take_place(places, codes[row])
        events[place, TIME], events[place, KNOWN] = time[row], known[row]
        for number in range(len(values)):
            events[place, FIRST_VALUE + number] = values[number, row]
    return places[:-1]


@compiled
def sort_rows(codes: Array, groups: int, order: Array, time: Array, rows: Array, moments: Array) -> Array:
    places = _places(codes, groups, order)
    for row in order:
        place = _take_place(places, codes[row])
        rows[place], moments[place] = row, time[row]
    return places[:-1]


@compiled
def sort_ties(events: Array, starts: Array) -> None:
    """Puts each group's events of one time in order of their other columns."""
    for group in range(len(starts) - 1):
        first = starts[group]
        for event in range(first + 1, starts[group + 1] + 1):
            if event == starts[group + 1] or events[event, TIME] != events[first, TIME]:
                _shell_sort(events, first, event)
                first = event


@inlined
def _shell_sort(events: Array, start: int, end: int) -> None:
    gap = end - start
    while gap > 1:
        gap = gap * 5 // 11 | 1
        for event in range(start + gap, end):
            while event - gap >= start and _is_earlier(events, event, event - gap):
                for column in range(KNOWN, events.shape[1]):
                    events[event, column], events[event - gap, column] = (
                        events[event - gap, column],
                        events[event, column],
                    )
                event -= gap


@inlined
def _is_earlier(events: Array, one: int, other: int) -> bool:
    """Null comes first, so among tied events one with a value counts as the later."""
    for column in range(KNOWN, events.shape[1]):
        a, b = events[one, column], events[other, column]
        if a != b and (a == a or b == b):
            return a < b or a != a
    return False


@compiled
def offsets(keys: Array, lowest: float, codes: Array) -> bool:
    """Writes each key's distance from the lowest, and says whether all of them are whole."""
    whole = True
    for row in range(len(keys)):
        codes[row] = keys[row] - lowest
        whole &= codes[row] + lowest == keys[row]
    return whole


@inlined
def _places(codes: Array, groups: int, order: Array) -> Array:
    """`places[code + 1]` is a group's next free place. Once all are taken, `places[code]` is its start."""
    places = np.zeros(groups + 2, np.int64)
    if len(order) == len(codes):
        for code in codes:
            places[code + 2] += 1
    else:
        for row in order:
            places[codes[row] + 2] += 1
    for group in range(groups):
        places[group + 2] += places[group + 1]
    return places


@inlined
def _take_place(places: Array, code: int) -> int:
    places[code + 1] += 1
    return places[code + 1] - 1
