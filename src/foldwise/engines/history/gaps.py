"""When a table's history ends, and how long a silence after that means that it is out of date."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.program.expression import Expr
from foldwise.program.statistic import Rows, Statistic
from foldwise.program.values import Floats

_KEPT_TIMES = 20_000  # bounds a summary's size
_EARLY_SHARE = 0.1  # stray dates and a slow start say nothing about the table's pace today
_LEAST_MARGIN = 2.0  # times the longest gap so far
_ENOUGH_GAPS = 100  # with few gaps, the longest so far is a poor bound on the next, so the margin grows


@dataclass(frozen=True, eq=False)
class EventTimes:
    """How many events a table has, when the latest became known, and a sample of their times."""

    count: int
    end: float  # minus infinity if there are no events
    some: Floats  # distinct and ascending; thinning them can only lengthen the gaps

    @property
    def unusual_silence(self) -> float:
        """The length of a gap after the latest event that the table's own gaps make unlikely."""
        gaps = np.diff(self.some[int(len(self.some) * _EARLY_SHARE) :])
        return float(gaps.max() * max(_LEAST_MARGIN, _ENOUGH_GAPS / len(gaps))) if len(gaps) else math.inf


class EventGaps(Statistic[EventTimes]):
    """The statistic that gives the `EventTimes` of a table."""

    known: Expr

    def summarise(self, rows: Rows) -> EventTimes:
        times = rows.numbers(self.known)
        return EventTimes(rows.height, float(np.fmax.reduce(times, initial=-math.inf)), _thinned(times))

    def merge(self, parts: Sequence[EventTimes]) -> EventTimes:
        some = _evenly(np.unique(np.concatenate([part.some for part in parts])))
        return EventTimes(sum(part.count for part in parts), max(part.end for part in parts), some)


def _thinned(times: Floats) -> Floats:
    """The distinct times of a bounded sample."""
    # At random, since a fixed stride could fall in step with a table that repeats its dates for each key.
    some = times if len(times) <= _KEPT_TIMES else np.random.default_rng(0).choice(times, _KEPT_TIMES)
    return np.unique(some[~np.isnan(some)])


def _evenly(times: Floats) -> Floats:
    """Keeps one time in each of many equal periods, so that repeated merging does not wear the early ones out."""
    if len(times) <= _KEPT_TIMES:
        return times
    return times[np.unique((times - times[0]) // ((times[-1] - times[0]) / _KEPT_TIMES), return_index=True)[1]]
