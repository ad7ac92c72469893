"""Columns that give away one class by having a value at all, or by leaving their usual one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, betaincinv

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import LEAST_SIGNIFICANCE
from foldwise.audit.names import are_numbered_alike

_LEAST_COVERAGE = 0.05  # the share of a class that a rule must give away
_USUAL_SHARE = 0.3  # of the rows, that make a value the usual one
_CONFIDENCE = 0.95
_MOST_EXCEPTIONS = 0.1  # at that confidence, other classes must fall to a tenth of their usual share
_STRAY_SHARE = 0.001  # of their usual share, that other classes may have in rows which still count as pure
_NEVER = math.inf  # a coverage that no rule reaches
_LEAST_FAMILY = 3  # columns that go blank together
_MISSING = "is missing"

_FIX = "If the value is recorded because of the outcome, drop the column: filling its gaps does not hide them."


@dataclass(frozen=True)
class _PresenceRule:
    """Some rows, and how much of a class they must hold to be a leak: with no exceptions, and with a few."""

    rows: np.ndarray
    wording: str
    leak_if_pure: float
    leak_if_nearly_pure: float = _NEVER
    least_coverage: float = _LEAST_COVERAGE


def presence_leaks(audited: AuditedTable) -> Iterator[Finding]:
    """Finds columns whose having a value, or an unusual one, gives a class away."""
    target = audited.target
    if audited.has_classes:
        labels = target.codes
    elif target.counts.max() >= _USUAL_SHARE * len(target.codes):
        # An amount that is often zero has two classes in it: zero (its own level), and anything else (level 0).
        labels = np.where(target.codes == target.counts.argmax(), target.codes, 0)
    else:
        return
    blanks = []
    for column in audited.features:
        for rule in _rules(column):
            for finding in _gives_away(column, rule, labels, target):
                yield finding
                if rule.wording == _MISSING:
                    blanks.append((column, finding))
    if blanks:
        yield from _blank_together(audited, *max(blanks, key=lambda pair: pair[0].counts[0]))


def _blank_together(audited: AuditedTable, last: Column, finding: Finding) -> Iterator[Finding]:
    """Finds repeated measures that stop at the outcome. The early ones have too few gaps to prove that alone."""
    family = [
        column.name
        for column in audited.features
        if column.counts[0]
        and column.present[last.present].all()
        and (are_numbered_alike(column.name, last.name) or _is_nested_beyond_chance(column, last))
    ]
    if len(family) >= _LEAST_FAMILY:
        evidence = f"These {len(family)} columns go blank only in rows where {last.name} is blank. {finding.evidence}"
        yield Finding(tuple(family), "presence", finding.verdict, evidence, _FIX)


def _is_nested_beyond_chance(column: Column, last: Column) -> bool:
    return -column.counts[0] * np.log(last.counts[0] / len(last.codes)) >= LEAST_SIGNIFICANCE / 2


def _rules(column: Column) -> Iterator[_PresenceRule]:
    """The rules to try. An honest value often rules a class out, so an unusual value must prove more than a gap."""
    if column.counts[0]:
        yield _PresenceRule(column.present, "has a value", leak_if_pure=_LEAST_COVERAGE, leak_if_nearly_pure=0.9)
        yield _PresenceRule(~column.present, _MISSING, leak_if_pure=0.5, leak_if_nearly_pure=0.9)
    usual = column.counts[1:].argmax() + 1
    if column.levels > 1 and column.counts[usual] >= _USUAL_SHARE * len(column.codes):
        shown = column.show_level(usual)
        yield _PresenceRule(column.present & (column.codes != usual), f"is not {shown}", leak_if_pure=0.5)
        yield _PresenceRule(column.codes == usual, f"is {shown}", leak_if_pure=0.99, least_coverage=0.9)


def _gives_away(column: Column, rule: _PresenceRule, labels: np.ndarray, target: Column) -> Iterator[Finding]:
    inside = np.bincount(labels[rule.rows])
    label = inside.argmax()
    hits, rows, in_class = int(inside[label]), int(inside.sum()), int((labels == label).sum())
    share, coverage = in_class / len(labels), hits / in_class
    if coverage < rule.least_coverage or bdtrc(hits - 1, rows, share) > np.exp(-LEAST_SIGNIFICANCE):
        return
    most_exceptions = betaincinv(rows - hits + 1, hits, _CONFIDENCE)
    if most_exceptions > _MOST_EXCEPTIONS * (1 - share):
        return
    pure = rows - hits <= _STRAY_SHARE * rows * (1 - share)
    demonstrated = coverage >= (rule.leak_if_pure if pure else rule.leak_if_nearly_pure)
    if rule.leak_if_nearly_pure == _NEVER and share > 0.5:
        demonstrated &= coverage >= 0.9  # a precondition of the rare class rules it out honestly
    outcome = target.show_level(label) if label else f"not {target.show_level(target.counts.argmax())}"
    evidence = (
        f"Where it {rule.wording}, the target is {outcome} in {hits:,} of {rows:,} rows, against {share:.1%} overall. "
        f"That gives away {coverage:.0%} of those outcomes."
    )
    yield Finding((column.name,), "presence", "leak" if demonstrated else "suspect", evidence, _FIX)
