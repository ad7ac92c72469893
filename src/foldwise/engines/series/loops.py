"""Statistics of a series' periods, one row at a time. Importing this imports Numba.

A period is found by its distance from the latest event, and is searched for only if a gap lies between them.
"""

import math

import numpy as np

from foldwise.engines.history.query import KNOWN
from foldwise.engines.history.summary import Array
from foldwise.engines.jit import compiled, inlined
from foldwise.engines.series.measures import HALF_LIVES, PERIOD

# In the order of SERIES_STATISTICS.
_MEAN, _SUM, _COUNT, _MIN, _MAX, _STD, _MEDIAN, _MEAN_ABS, _LAST, _EWM, _NONZERO, _SINCE_NONZERO = range(12)


@compiled
def measure_rows(
    events: Array, queries: Array, groups: Array, stride: int, difference: int, plan: Array, out: Array
) -> None:
    """Fills a row of `out` for each of `queries`: a time, the row to fill, and the latest period to read.

    A group is a range of `events` and a range of `queries`. A row of `plan` is a statistic, a column, a count of
    periods and a number to skip. The plan's rows are sorted by column.
    """
    values, scratch = np.empty((plan[:, 2] + plan[:, 3]).max()), np.empty(plan[:, 2].max())
    for group in groups:
        own = events[group[0] : group[1]]
        for row in range(group[2], group[3]):
            moment, target, latest = queries[row, 0], int(queries[row, 1]), queries[row, 2]
            if row > group[2] and moment == queries[row - 1, 0] and latest == queries[row - 1, 2]:
                for number in range(len(plan)):
                    out[target, number] = out[int(queries[row - 1, 1]), number]
                continue
            end, found = _events_until(own, len(own), latest), 0
            for number in range(len(plan)):
                statistic, column, count, skip = plan[number, 0], plan[number, 1], plan[number, 2], plan[number, 3]
                if number == 0 or column != plan[number - 1, 1]:
                    found = _read(own, end, column, moment, latest, stride, difference, values)
                out[target, number] = _summarize(statistic, values, skip, min(skip + count, found), count, scratch)


@inlined
def _events_until(events: Array, end: int, period: float) -> int:
    """How many of the first `end` events are of this period or an earlier one."""
    if end == 0 or not period >= events[0, PERIOD]:
        return 0
    # Each event has a period of its own, so the answer is no less than it would be without gaps.
    low, high = int(max(end - max(events[end - 1, PERIOD] - period, 0), 0)), end
    if low == high or events[low, PERIOD] > period:
        return low
    while low < high:
        middle = (low + high) // 2
        if events[middle, PERIOD] <= period:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _value_at(events: Array, end: int, column: int, moment: float, period: float) -> float:
    """The value of the last of the first `end` events, if it is of this period and known by the moment."""
    if end and events[end - 1, PERIOD] == period and events[end - 1, KNOWN] < moment:
        return events[end - 1, column]
    return math.nan


@inlined
def _read(
    events: Array, end: int, column: int, moment: float, latest: float, stride: int, difference: int, values: Array
) -> int:
    """Fills `values` from the latest period back, with NaN for gaps. Gives how many it filled before history ended."""
    if end and events[end - 1, PERIOD] == latest and latest - events[0, PERIOD] == end - 1:  # there is no gap
        count = min(len(values), max(end - difference + stride - 1, 0) // stride)
        for age in range(count):
            event = end - 1 - age * stride
            is_known = events[event, KNOWN] < moment and events[event - difference, KNOWN] < moment
            value = events[event, column] - events[event - difference, column] if difference else events[event, column]
            values[age] = value if is_known else math.nan
        return count
    earlier = end
    for age in range(len(values)):
        period = latest - age * stride
        end = _events_until(events, end, period)
        if end == 0:
            return age
        values[age] = _value_at(events, end, column, moment, period)
        if difference:
            earlier = _events_until(events, earlier, period - difference)
            values[age] -= _value_at(events, earlier, column, moment, period - difference)
    return len(values)


@inlined
def _summarize(statistic: int, values: Array, start: int, stop: int, count: int, scratch: Array) -> float:
    """The statistic of the values from `start` to `stop` that are not NaN."""
    if statistic == _LAST or statistic == _SINCE_NONZERO:  # noqa: SIM109
        for age in range(start, stop):
            if not math.isnan(values[age]) and (statistic == _LAST or values[age] != 0):
                return _finite(values[age]) if statistic == _LAST else age + 1.0
        return math.nan
    if statistic == _EWM:
        total, weights, weight, decay = 0.0, 0.0, 1.0, 0.5 ** (HALF_LIVES / count)
        for age in range(start, stop):
            if not math.isnan(values[age]):
                total, weights = total + weight * values[age], weights + weight
            weight *= decay
        return _finite(total / weights)
    size = 0
    total = 0.0
    for age in range(start, stop):
        value = values[age]
        if not math.isnan(value):
            scratch[size] = value
            size += 1
            if statistic == _NONZERO:
                total += 0.0 if value == 0 else 1.0
            else:
                total += abs(value) if statistic == _MEAN_ABS else value
    if statistic == _COUNT:
        return float(size)
    if size == 0:
        return 0.0 if statistic == _SUM else math.nan
    if statistic == _MIN:
        return _finite(scratch[:size].min())
    if statistic == _MAX:
        return _finite(scratch[:size].max())
    if statistic == _MEDIAN:
        return _finite(float(np.median(scratch[:size])))
    if statistic == _STD:
        squares = 0.0
        for position in range(size):
            squares += (scratch[position] - total / size) ** 2
        return _finite(math.sqrt(squares / (size - 1))) if size > 1 else math.nan
    return _finite(total if statistic == _SUM else total / size)


@inlined
def _finite(value: float) -> float:
    return value if math.isfinite(value) else math.nan
