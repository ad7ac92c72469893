"""A mergeable summary of some numbers, compiled by Numba.

Summaries are only ever added, never subtracted, so a huge value leaves no trace once it is out of a window. A sum
carries its rounding error, and squares are about the minimum, so the order of merging barely shows in the result.

Given a `half_life`, the same seven fields hold a timed summary instead. Numba compiles the two cases apart.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from foldwise.engines.history.query import STATISTICS, TIMED_STATISTICS
from foldwise.engines.jit import inlined

Array: TypeAlias = np.ndarray[Any, Any]  # a C-contiguous NumPy array; another layout would be compiled again
# The count, the sum, its rounding error, the minimum, the maximum, and the sums of the values' excess over the minimum
# and of its square.
Summary = tuple[float, float, float, float, float, float, float]
Slots = tuple[int, ...]  # for each statistic, its column of the output, or -1
EMPTY: Summary = (0.0, 0.0, 0.0, math.inf, -math.inf, 0.0, 0.0)
FIELDS = len(EMPTY)
COUNT, SUM, MEAN, MIN, MAX, STD, DISTINCT, POSITION = range(len(STATISTICS))
EWM, SLOPE, LAST, EWM_SUM, EWM_COUNT = range(len(TIMED_STATISTICS))


@inlined
def summary_of(value: float, time: float, half_life: float | None) -> Summary:
    """The summary of one value, which is empty if the value is null."""
    if half_life is not None:
        return EMPTY if math.isnan(value) else (1.0, time, value, value, 0.0, 0.0, 0.0)
    return EMPTY if math.isnan(value) else (1.0, value, 0.0, value, value, 0.0, 0.0)


@inlined
def merge(a: Summary, b: Summary, with_spread: bool, half_life: float | None) -> Summary:
    """The summary of the values of two summaries."""
    if half_life is not None:
        return _merge_timed(a, b, half_life)
    a_count, a_total, a_error, a_low, a_high, a_excess, a_squares = a
    b_count, b_total, b_error, b_low, b_high, b_excess, b_squares = b
    # Knuth's two-sum gives the rounding error of the total exactly.
    total = a_total + b_total
    part = total - a_total
    error = (a_total - (total - part)) + (b_total - part) + (a_error + b_error)
    low = a_low if a_low < b_low else b_low
    high = a_high if a_high > b_high else b_high
    excess = squares = 0.0
    if with_spread:
        a_shift = a_low - low if a_count else 0.0
        b_shift = b_low - low if b_count else 0.0
        excess = a_excess + a_count * a_shift + b_excess + b_count * b_shift
        squares = (
            a_squares
            + a_shift * (2 * a_excess + a_count * a_shift)
            + b_squares
            + b_shift * (2 * b_excess + b_count * b_shift)
        )
    return a_count + b_count, total, error, low, high, excess, squares


@inlined
def _merge_timed(a: Summary, b: Summary, half_life: float) -> Summary:
    """Merges two timed summaries, whose weights and ages are as of their latest times.

    The fields are the weight, the latest time and value, the mean value and age, and the centred sums of age times age
    and of age times value.
    """
    if a[0] == 0 or b[0] == 0:
        return a if b[0] == 0 else b
    new, old = (a, b) if a[1] > b[1] or (a[1] == b[1] and a[2] > b[2]) else (b, a)
    new_weight, new_time, new_value, new_mean, new_age, new_squares, new_products = new
    old_weight, old_time, _, old_mean, old_age, old_squares, old_products = old
    fading = np.exp2((old_time - new_time) / half_life) if half_life < math.inf and old_time != new_time else 1.0
    weight = new_weight + old_weight * fading
    share = old_weight * fading / weight
    value_gap, age_gap = old_mean - new_mean, old_age + (new_time - old_time) - new_age
    squares = new_squares + old_squares * fading + age_gap * age_gap * new_weight * share
    products = new_products + old_products * fading + age_gap * value_gap * new_weight * share
    return weight, new_time, new_value, new_mean + value_gap * share, new_age + age_gap * share, squares, products


@inlined
def write_timed_statistics(
    out: Array, row: int, slots: Slots, summary: Summary, moment: float, half_life: float
) -> None:
    """Writes each timed statistic that has a slot. No values give null, or 0 for a total. A slope needs two times."""
    weight, latest, last, mean, _, squares, products = summary
    if slots[EWM_SUM] >= 0 or slots[EWM_COUNT] >= 0:
        faded = weight * np.exp2((latest - moment) / half_life) if weight else 0.0
        for slot, value in ((slots[EWM_SUM], faded * mean if weight else 0.0), (slots[EWM_COUNT], faded)):
            if slot >= 0:
                out[row, slot] = value if math.isfinite(value) else math.nan
    for slot, value in ((slots[EWM], mean), (slots[SLOPE], 0.0 - products / squares), (slots[LAST], last)):
        if slot >= 0:
            out[row, slot] = value if weight and math.isfinite(value) else math.nan


@inlined
def load_summary(store: Array, at: int) -> Summary:
    """The summary in one row of a store."""
    return store[at, 0], store[at, 1], store[at, 2], store[at, 3], store[at, 4], store[at, 5], store[at, 6]


@inlined
def save_summary(store: Array, at: int, summary: Summary) -> None:
    """Writes a summary into one row of a store."""
    store[at, 0], store[at, 1], store[at, 2], store[at, 3], store[at, 4], store[at, 5], store[at, 6] = summary


@inlined
def slots_of(x: Array) -> Slots:
    """Each statistic's output column, as a tuple, which stays in registers."""
    return int(x[0]), int(x[1]), int(x[2]), int(x[3]), int(x[4]), int(x[5]), int(x[6]), int(x[7])


@inlined
def write_statistics(
    out: Array, row: int, slots: Slots, summary: Summary, count: float, distinct: float, position: float
) -> None:
    """Writes each statistic that has a slot. No values give a sum of 0, and null for the rest."""
    values, total, error, low, high, excess, squares = summary
    if slots[COUNT] >= 0:
        out[row, slots[COUNT]] = count
    if slots[SUM] >= 0:
        out[row, slots[SUM]] = total + error
    if slots[MEAN] >= 0:
        out[row, slots[MEAN]] = (total + error) / values
    if slots[MIN] >= 0:
        out[row, slots[MIN]] = low if values else math.nan
    if slots[MAX] >= 0:
        out[row, slots[MAX]] = high if values else math.nan
    if slots[STD] >= 0:
        variance = (squares - excess * (excess / values)) / (values - 1)
        out[row, slots[STD]] = math.sqrt(variance) if variance < math.inf else math.nan
    if slots[DISTINCT] >= 0:
        out[row, slots[DISTINCT]] = distinct
    if slots[POSITION] >= 0:
        out[row, slots[POSITION]] = position
