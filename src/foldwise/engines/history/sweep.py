"""Window statistics in one pass over a key's events and rows, both in order of time. Importing this imports Numba.

Neither method costs more for a longer window. Where events become known in order, a window is a range that only moves
forward, at constant cost an event. Otherwise events enter a Fenwick tree as they become known, at logarithmic cost.
"""

import math

import numpy as np

from foldwise.engines.history.query import KNOWN, TIME
from foldwise.engines.history.summary import (
    DISTINCT,
    EMPTY,
    FIELDS,
    LAST,
    POSITION,
    SLOPE,
    STD,
    Array,
    Slots,
    load_summary,
    merge,
    save_summary,
    slots_of,
    summary_of,
    write_statistics,
    write_timed_statistics,
)
from foldwise.engines.jit import compiled, inlined

# A tree node is a summary, a count of its events, and a count of those that are the latest with their value.
_EVENTS, _LATEST, _NODE_FIELDS = range(FIELDS, FIELDS + 3)
_AHEAD = 4  # events that are tested at once for leaving a window


@compiled
def sweep(
    events: Array, late: bool, levels: int, queries: Array, groups: Array,
    plan: Array, half_life: float | None, out: Array,
) -> None:  # fmt: skip
    """Fills `out` by one plan. A query is a time, the row of `out` to fill, and its calendar windows' starts.

    A group is a range of `events` and a range of `queries`. Only if `late` may events become known out of order.
    `levels` bounds the codes in any column whose distinct values are counted.
    """
    tallest = 0
    for group in groups:
        tallest = max(tallest, group[1] - group[0])
    store, latest = np.empty((tallest + 1, _NODE_FIELDS)), np.empty(levels, np.int64)
    for group in groups:
        first, last, start, end = group[0], group[1], group[2], group[3]
        if start == end:
            continue
        own, times, targets = events[first:last], queries[start:end, 0], queries[start:end, 1]
        own = own[: _first_at(own, TIME, times[-1])]
        in_order = not late or _known_in_order(own, times[0])
        for window in plan:
            column, origins = int(window[0]), queries[start:end, int(window[1])]
            length, most, slots = window[2], window[3], slots_of(window[4:])
            if in_order and length == most == math.inf and _only_fades(slots, half_life):
                _fade(own, column, times, targets, slots, half_life, out)
            # A month before 30 March and before 31 March is the same day, so a calendar window can start earlier.
            elif in_order and (window[1] == TIME or _ascends(origins)):
                if max(slots[:DISTINCT]) >= 0 or slots[POSITION] >= 0:
                    _slide(own, first, column, length, most, times, origins, targets, slots, half_life, store, out)
                if slots[DISTINCT] >= 0:
                    _count_distinct(own, column, length, most, times, origins, targets, slots[DISTINCT], latest, out)
            else:
                _sweep_late_events(
                    own, first, column, length, most, times, origins, targets, slots, half_life, store, latest, out
                )


@compiled
def sweep_one(
    events: Array, late: bool, levels: int, moment: float, starts: Array,
    plan: Array, half_life: float | None, out: Array,
) -> None:  # fmt: skip
    """Fills `out`, a vector, for one row and the events of its key."""
    groups, queries = np.zeros((1, 4), np.int64), np.zeros((1, 2 + len(starts)))
    for number in range(len(starts)):
        queries[0, 2 + number] = starts[number]
    groups[0, 1], groups[0, 3], queries[0, 0] = len(events), 1, moment
    sweep(events, late, levels, queries, groups, plan, half_life, out.reshape(1, len(out)))


@inlined
def _first_at(events: Array, column: int, moment: float) -> int:
    """The position of the first event whose column is at or after the moment."""
    low, high = 0, len(events)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if events[middle, column] < moment else (low, middle)
    return low


@inlined
def _ascends(times: Array) -> bool:
    falls = 0
    for number in range(1, len(times)):
        falls += times[number] < times[number - 1]
    return falls == 0


@inlined
def _known_in_order(events: Array, start: float) -> bool:
    """Whether, from `start` on, the events that are known are always the earliest ones."""
    for event in range(1, len(events)):
        if events[event - 1, KNOWN] > events[event, KNOWN] and events[event - 1, KNOWN] >= start:
            return False
    return True


@compiled
def _slide(
    events: Array, offset: int, column: int, length: float, most: float,
    moments: Array, origins: Array, rows: Array, slots: Slots, half_life: float | None,
    older: Array, out: Array,
) -> None:  # fmt: skip
    """Slides the window `[low, high)`. `older[i]` summarises `[i, middle)`, and `newer` the events after those."""
    with_spread, limit = slots[STD] >= 0, int(min(most, len(events) + 1))
    high = _first_at(events, KNOWN, moments[0])
    low = high = middle = max(min(_first_at(events, TIME, origins[0] - length), high), high - limit)
    newer = EMPTY
    for row in range(len(rows)):
        moment, since = moments[row], origins[row] - length
        if high < len(events) and events[high, TIME] < since:  # the window has jumped past all that it held
            while high < len(events) and events[high, TIME] < since and events[high, KNOWN] < moment:
                high += 1
            low, middle, newer = high, high, EMPTY
        while high < len(events) and events[high, KNOWN] < moment:
            newer = merge(
                newer, summary_of(events[high, column], events[high, TIME], half_life), with_spread, half_life
            )
            high += 1
        low = max(low, high - limit)
        if low + _AHEAD <= high:  # a few events leave at each row, and counting them has no branch to mispredict
            leaving = 0
            for event in range(_AHEAD):
                leaving += events[low + event, TIME] < since
            low += leaving
        while low < high and events[low, TIME] < since:
            low += 1
        if low > middle:
            tail = newer = EMPTY
            middle = high
            for event in range(high - 1, low - 1, -1):
                one = summary_of(events[event, column], events[event, TIME], half_life)
                tail = merge(tail, one, with_spread, half_life)
                save_summary(older, event, tail)
        summary = merge(load_summary(older, low), newer, with_spread, half_life) if low < middle else newer
        if half_life is None:
            oldest = offset + low if high - low == limit else math.nan
            write_statistics(out, int(rows[row]), slots, summary, high - low, 0.0, oldest)
        else:
            write_timed_statistics(out, int(rows[row]), slots, summary, moment, half_life)


@inlined
def _only_fades(slots: Slots, half_life: float | None) -> bool:
    return half_life is not None and slots[SLOPE] < 0 and slots[LAST] < 0


@compiled
def _fade(
    events: Array, column: int, moments: Array, rows: Array, slots: Slots, half_life: float | None, out: Array
) -> None:
    """Faded statistics of all history. No event ever leaves, so two running totals are all that they need."""
    if half_life is None:
        return
    high, weight, total, latest = 0, 0.0, 0.0, 0.0
    for row in range(len(rows)):
        while high < len(events) and events[high, KNOWN] < moments[row]:
            value, time = events[high, column], events[high, TIME]
            high += 1
            if math.isnan(value):
                continue
            if weight and time != latest:
                fading = np.exp2((latest - time) / half_life)
                weight, total = weight * fading, total * fading
            weight, total, latest = weight + 1, total + value, time
        summary = weight, latest, 0.0, total / weight, 0.0, 0.0, 0.0
        write_timed_statistics(out, int(rows[row]), slots, summary, moments[row], half_life)


@compiled
def _count_distinct(
    events: Array, column: int, length: float, most: float,
    moments: Array, origins: Array, rows: Array, slot: int, tallies: Array, out: Array,
) -> None:  # fmt: skip
    """Counts distinct codes in the window `[low, high)`, keeping each code's count in `tallies`."""
    limit = int(min(most, len(events) + 1))
    low = high = min(_first_at(events, TIME, origins[0] - length), _first_at(events, KNOWN, moments[0]))
    for event in range(low, len(events)):
        if not math.isnan(events[event, column]):
            tallies[int(events[event, column])] = 0
    distinct = 0
    for row in range(len(rows)):
        while high < len(events) and events[high, KNOWN] < moments[row]:
            code = events[high, column]
            if not math.isnan(code):
                distinct += tallies[int(code)] == 0
                tallies[int(code)] += 1
            high += 1
        while low < high and (events[low, TIME] < origins[row] - length or high - low > limit):
            code = events[low, column]
            if not math.isnan(code):
                tallies[int(code)] -= 1
                distinct -= tallies[int(code)] == 0
            low += 1
        out[int(rows[row]), slot] = distinct


@compiled
def _sweep_late_events(
    events: Array, offset: int, column: int, length: float, most: float,
    moments: Array, origins: Array, rows: Array, slots: Slots, half_life: float | None,
    tree: Array, latest: Array, out: Array,
) -> None:  # fmt: skip
    """Measures windows of late events in a Fenwick tree, which starts at the newest, so that a window is a prefix."""
    with_spread, counting, end = slots[STD] >= 0, slots[DISTINCT] >= 0, len(events)
    start = _first_at(events, TIME, origins.min() - length)
    size = end - start
    for node in range(1, size + 1):
        save_summary(tree, node, EMPTY)
        tree[node, _EVENTS] = tree[node, _LATEST] = 0.0
        if counting and not math.isnan(events[end - node, column]):
            latest[int(events[end - node, column])] = size + 1
    first_seen, next_seen = _arrivals(events[start:], moments)
    for row in range(len(rows)):
        arrival = first_seen[row]
        while arrival >= 0:
            node, value = size - arrival, events[start + arrival, column]
            event = summary_of(value, events[start + arrival, TIME], half_life)
            if counting and not math.isnan(value) and node < latest[int(value)]:
                _add(tree, size, latest[int(value)], _LATEST, -1.0)
                _add(tree, size, node, _LATEST, 1.0)
                latest[int(value)] = node
            while node <= size:
                save_summary(tree, node, merge(load_summary(tree, node), event, with_spread, half_life))
                tree[node, _EVENTS] += 1
                node += node & -node
            arrival = next_seen[arrival]
        reach = end - _first_at(events, TIME, origins[row] - length)
        if most < size + 1:
            reach = min(reach, _nth(tree, size, most))
        summary, count, distinct, node = EMPTY, 0.0, 0.0, reach
        while node:
            summary = merge(summary, load_summary(tree, node), with_spread, half_life)
            count, distinct = count + tree[node, _EVENTS], distinct + tree[node, _LATEST]
            node -= node & -node
        if half_life is None:
            oldest = offset + end - reach if count == most else math.nan
            write_statistics(out, int(rows[row]), slots, summary, count, distinct, oldest)
        else:
            write_timed_statistics(out, int(rows[row]), slots, summary, moments[row], half_life)


@inlined
def _arrivals(events: Array, moments: Array) -> tuple[Array, Array]:
    """For each row, a linked list of the events that it is the first to see."""
    first_seen, next_seen = np.full(len(moments) + 1, -1), np.empty(len(events), np.int64)
    for event in range(len(events)):
        low, high = 0, len(moments)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if events[event, KNOWN] < moments[middle] else (middle + 1, high)
        next_seen[event], first_seen[low] = first_seen[low], event
    return first_seen, next_seen


@inlined
def _add(tree: Array, size: int, node: int, field: int, amount: float) -> None:
    while node <= size:
        tree[node, field] += amount
        node += node & -node


@inlined
def _nth(tree: Array, size: int, wanted: float) -> int:
    """The shortest prefix that holds that many events, or one past the end."""
    node, step = 0, 1
    while step * 2 <= size:
        step *= 2
    while step:
        if node + step <= size and tree[node + step, _EVENTS] < wanted:
            node += step
            wanted -= tree[node, _EVENTS]
        step //= 2
    return node + 1
