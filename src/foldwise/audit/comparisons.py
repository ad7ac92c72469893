"""A two-class target that is decided by comparing two columns, as a win is by two scores."""

from collections.abc import Collection, Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import LEAST_SIGNIFICANCE, best_cuts

_MOST_COLUMNS = 200  # since every pair is screened
_SCREENING_ROWS = 40  # of each class
_MOST_CANDIDATES = 20  # pairs that are then tested on all rows
_MOST_ERROR = 0.005  # balanced, of a pair that gives the class
_LEAST_ERROR_ALONE = 0.05  # balanced, of each column by itself

_FIX = "Drop both columns, or the one that is not known when you predict."


def compared_columns(audited: AuditedTable, known_leaks: Collection[str]) -> Iterator[Finding]:
    """Finds pairs of columns whose comparison, sum or difference gives the class."""
    if not audited.has_classes or audited.target.levels != 2:
        return
    columns = [c for c in audited.numbers if c.levels > 2 and c.name not in known_leaks][:_MOST_COLUMNS]
    if len(columns) < 2:
        return
    random, labels = audited.random(), audited.target.codes
    samples = [random.choice(np.flatnonzero(labels == code), _SCREENING_ROWS) for code in (1, 2)]
    by_class = [np.array([column.values[rows] for column in columns]) for rows in samples]
    for sign in (-1, 1):
        # For each class, the difference or the sum of each pair of columns in each sampled row.
        one, other = (values[:, None] + sign * values for values in by_class)
        is_below = np.fmax.reduce(one, axis=2) < np.fmin.reduce(other, axis=2)
        is_above = np.fmin.reduce(one, axis=2) > np.fmax.reduce(other, axis=2)
        for first, second in np.argwhere(np.triu(is_below | is_above, 1))[:_MOST_CANDIDATES]:
            yield from _confirm(columns[first], columns[second], sign, labels)


def _confirm(first: Column, second: Column, sign: int, labels: np.ndarray) -> Iterator[Finding]:
    rows = first.present & second.present
    combined, labels = (first.values + sign * second.values)[rows], labels[rows]
    cuts, found = best_cuts(combined, labels)
    if found.significance < 2 * LEAST_SIGNIFICANCE or found.balanced_error > _MOST_ERROR:
        return
    if any(best_cuts(column.values[rows], labels)[1].balanced_error < _LEAST_ERROR_ALONE for column in (first, second)):
        return  # one column does it alone, and the other is a bystander
    cut = cuts[0]
    plain_comparison = sign < 0 and cut <= 0 <= combined[combined > cut].min()
    evidence = (
        f"Whether {first.name} {'-' if sign < 0 else '+'} {second.name} exceeds {cut:.4g} gives the target in {found}."
    )
    yield Finding((first.name, second.name), "formula", "leak" if plain_comparison else "suspect", evidence, _FIX)
