"""Follow-up times, which stop when the outcome happens: a row that was followed only briefly had the event."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import LEAST_SIGNIFICANCE, correlation, group_means
from foldwise.audit.names import names_a_duration, names_an_event

_MOST_OUTCOMES = 5  # such as alive, died of the disease, and died of something else
_LEAST_LEVELS = 10  # of a duration
_MANY_LEVELS = 30  # more than a menu of terms, such as a loan has
_SHORT_SHARES = (0.05, 0.1, 0.2)  # of the rows, each tried as the briefly followed ones
_LATEST_START = 0.1  # a clock starts near zero: this share of the way to its usual end

# How much rarer rows without the event must be among the briefly followed, and how far beyond chance. A column that
# is named as a duration needs less.
_NAMED_DEPLETION = 0.6
_NAMED_SIGNIFICANCE = 6.0
_NAMED_Z = 2.5  # enough where the target, too, is named as an event
_CLEAR_DEPLETION = 0.85
_MOST_SKEW = 0.5  # a study's end cuts off the times of those without the event; a measurement has a long tail

_FIX = "If it runs until the outcome or the end of the study, it is part of the target: drop it."


@dataclass(frozen=True)
class _Shortest:
    """The rows with the lowest values. `depletion` is how much rarer than usual a row without the event is there."""

    limit: float
    rows: int
    events: int
    depletion: float
    significance: float

    @classmethod
    def of(cls, values: np.ndarray, had_event: np.ndarray, share: float) -> Self:
        limit, rate = np.quantile(values, share, method="lower"), had_event.mean()
        rows, events = int(np.sum(values <= limit)), int(had_event[values <= limit].sum())
        return cls(limit, rows, events, 1 - (1 - events / rows) / (1 - rate), -np.log(bdtrc(events - 1, rows, rate)))

    def rank(self) -> tuple[bool, float]:
        """A key that puts first the most depleted of those that are beyond chance."""
        return self.significance >= _NAMED_SIGNIFICANCE, self.depletion


def follow_up_times(audited: AuditedTable) -> Iterator[Finding]:
    """Finds durations that are short almost only where the event happened."""
    target = audited.target
    if target.levels > _MOST_OUTCOMES:
        return
    for column in audited.numbers:
        if column.levels >= _LEAST_LEVELS and _starts_near_zero(column):
            yield from _ends_at_the_event(column.take(column.present), target.take(column.present))


def _starts_near_zero(column: Column) -> bool:
    values = column.values[column.present]
    is_a_share = values.max() <= 1
    return not is_a_share and 0 <= values.min() <= max(_LATEST_START * np.quantile(values, 0.95), column.step)


def _ends_at_the_event(column: Column, target: Column) -> Iterator[Finding]:
    longest = int(group_means(target.codes, column.ranks).argmax())
    had_event = target.codes != longest
    rate = had_event.mean()
    if target.levels < 2 or (target.levels == 2 and longest == 2 and rate > 0.5):
        return  # short values go with the common first class, which is the absence of an event
    short = max((_Shortest.of(column.values, had_event, share) for share in _SHORT_SHARES), key=_Shortest.rank)
    is_named = names_a_duration(column.name)
    if is_named:
        is_clear = short.depletion >= _NAMED_DEPLETION and short.significance >= _NAMED_SIGNIFICANCE
        z = -correlation(column.ranks, had_event.astype(float)) * np.sqrt(len(had_event))
        found = is_clear or (names_an_event(target.name) and column.levels >= _MANY_LEVELS and z >= _NAMED_Z)
    else:
        is_clear = short.depletion >= _CLEAR_DEPLETION and short.significance >= 2 * LEAST_SIGNIFICANCE
        found = is_clear and rate < 0.5 and _is_cut_off(column.values[~had_event])
    if found:
        evidence = (
            f"It looks like a time that ends at the outcome. Where it is at most {short.limit:.4g}, the target is "
            f"{target.show_level(longest)} in {short.rows - short.events:,} of {short.rows:,} rows, "
            f"against {1 - rate:.0%} overall. Its mean is {column.values[~had_event].mean():.4g} in such rows, "
            f"and {column.values[had_event].mean():.4g} in the others."
        )
        demonstrated = is_named and short.depletion >= _CLEAR_DEPLETION and short.significance >= LEAST_SIGNIFICANCE
        yield Finding((column.name,), "follow-up", "leak" if demonstrated else "suspect", evidence, _FIX)


def _is_cut_off(values: np.ndarray) -> bool:
    centred = values - values.mean()
    return np.mean(centred**3) <= _MOST_SKEW * centred.std() ** 3
