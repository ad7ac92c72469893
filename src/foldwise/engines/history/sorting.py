"""Stable counting sorts by key, which carry their columns along so that memory is read once and in order.

Each writes the rows listed in `order` into its last arguments, and gives where each of the `groups` starts and the last one ends.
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
