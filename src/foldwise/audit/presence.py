"""Columns that give away one class by having a value at all, or by leaving their usual one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, betaincinv

from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import LEAST_SURPRISE
from foldwise.audit.subject import Subject

_LEAST_COVERAGE = 0.05
_USUAL_SHARE = 0.3
_CONFIDENCE = 0.95
_MOST_EXCEPTIONS = 0.1  # at that confidence, other classes must fall to a tenth of their usual share
_STRAY_SHARE = 0.001
_NEVER = 2.0

_FIX = "If the value is recorded because of the outcome, drop the column: filling its gaps does not hide them."


@dataclass(frozen=True)
class _Sign:
    """Some rows, and how much of a class they must hold to be a leak: with no exceptions, and with a few."""

    rows: np.ndarray
    wording: str
    leak_if_pure: float
    leak_if_nearly_pure: float
    least_coverage: float = _LEAST_COVERAGE


def presence(subject: Subject) -> Iterator[Finding]:
    target = subject.target
    if subject.has_classes:
        labels = target.codes
    elif target.counts.max() >= _USUAL_SHARE * len(target.codes):
        # An amount that is often zero has two classes in it: zero (its own level), and anything else (level 0).
        labels = np.where(target.codes == target.counts.argmax(), target.codes, 0)
    else:
        return
    for column in subject.features:
        for sign in _signs(column):
            yield from _gives_away(column, sign, labels, target)


def _signs(column: Column) -> Iterator[_Sign]:
    """Honest columns often have a value that rules a class out, so an unusual value must prove more than a gap."""
    if column.counts[0]:
        yield _Sign(column.present, "has a value", _LEAST_COVERAGE, 0.9)
        yield _Sign(~column.present, "is missing", 0.5, 0.9)
    usual = column.counts[1:].argmax() + 1
    if column.levels > 1 and column.counts[usual] >= _USUAL_SHARE * len(column.codes):
        shown = column.show_level(usual)
        yield _Sign(column.present & (column.codes != usual), f"is not {shown}", 0.5, _NEVER)
        yield _Sign(column.codes == usual, f"is {shown}", 0.99, _NEVER, least_coverage=0.9)


def _gives_away(column: Column, sign: _Sign, labels: np.ndarray, target: Column) -> Iterator[Finding]:
    inside = np.bincount(labels[sign.rows])
    label = inside.argmax()
    hits, rows, in_class = int(inside[label]), int(inside.sum()), int((labels == label).sum())
    share, coverage = in_class / len(labels), hits / in_class
    if coverage < sign.least_coverage or bdtrc(hits - 1, rows, share) > np.exp(-LEAST_SURPRISE):
        return
    most_exceptions = betaincinv(rows - hits + 1, hits, _CONFIDENCE)
    if most_exceptions > _MOST_EXCEPTIONS * (1 - share):
        return
    pure = rows - hits <= _STRAY_SHARE * rows * (1 - share)
    demonstrated = coverage >= (sign.leak_if_pure if pure else sign.leak_if_nearly_pure)
    if sign.leak_if_nearly_pure == _NEVER and share > 0.5:
        demonstrated &= coverage >= 0.9  # a precondition of the rare class rules it out honestly
    outcome = target.show_level(label) if label else f"not {target.show_level(target.counts.argmax())}"
    evidence = (
        f"Where it {sign.wording}, the target is {outcome} in {hits:,} of {rows:,} rows, against {share:.1%} overall. "
        f"That gives away {coverage:.0%} of those outcomes."
    )
    yield Finding((column.name,), "presence", "leak" if demonstrated else "suspect", evidence, _FIX)
