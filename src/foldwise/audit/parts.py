"""Parts of a numeric target: columns that never exceed it, and shares whose weighted mean it is."""

from collections.abc import Iterator

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.measures import LEAST_SIGNIFICANCE, correlation
from foldwise.audit.names import are_numbered_alike, is_named_after

_STRAY_SHARE = 0.005  # of rows that may break a bound, as typing errors do
# A part's correlation with the target: at least, at least if it is named after the target, and for a leak.
_LEAST_CORRELATION = 0.7
_LEAST_NAMED_CORRELATION = 0.3
_LEAK_CORRELATION = 0.97
_LEAST_USUAL_SHARE = 0.3  # of the target, for a large part that is never all of it

_LEAST_SHARES = 4  # columns in a histogram
_MOST_COLUMNS = 200
_DIRECTIONS = 4  # of least variance, in which a steady total is looked for
_MOST_SPREAD = 0.25  # of the shares' total, against that of as many unrelated columns
_LEAST_EXPLAINED = 0.9  # of the target's variance, by the histogram's mean
_LEAST_NUMBERED_EXPLAINED = 0.6  # where the names number the grades
_LEAST_EVENNESS = 0.97  # the correlation of the fitted weights with evenly spaced ones

_PART_FIX = "Drop it if it counts or measures part of the outcome. A floor that is set beforehand can stay."
_SHARES_FIX = "Drop these columns: they describe the outcome's own distribution."


def bounded_parts(audited: AuditedTable) -> Iterator[Finding]:
    """Columns that rise with the target and never exceed it. An upper bound, such as a population, is honest."""
    target = audited.target
    if audited.has_classes or not target.is_number or target.values.min() < 0:
        return
    for column in audited.numbers:
        part, whole = column.values[column.present], target.values[column.present]
        if part.min() < 0 or np.mean(part > whole) > _STRAY_SHARE:
            continue
        agreement = max(correlation(column.ranks, target.ranks), correlation(column.values, target.values))
        # A column of small numbers lies below any large target, so count the rows that chance would put above it.
        by_chance = np.searchsorted(np.sort(whole), part).mean()
        is_tight = by_chance >= LEAST_SIGNIFICANCE + 10 * np.sum(part > whole)
        is_named = is_named_after(column.name, target.name)
        if is_named:
            found = agreement >= (_LEAST_NAMED_CORRELATION if is_tight else _LEAST_CORRELATION)
        else:
            found = is_tight and agreement >= _LEAST_CORRELATION and _has_the_unit_of(column, target)
        if found:
            evidence = (
                f"It is at most the target in {np.sum(part <= whole):,} of {len(part):,} rows, makes up "
                f"{part.sum() / whole.sum():.0%} of it, and rises with it (correlation {agreement:.2f})."
            )
            demonstrated = is_tight and agreement >= _LEAK_CORRELATION
            yield Finding((column.name,), "part", "leak" if demonstrated else "suspect", evidence, _PART_FIX)


def _has_the_unit_of(column: Column, target: Column) -> bool:
    """Whether both are rounded alike, and the column comes close to all of the target in some rows."""
    shares = (column.values / target.values)[column.present & (target.values > 0)]
    return column.step == target.step and len(shares) > 0 and np.quantile(shares, 0.99) >= _LEAST_USUAL_SHARE


def weighted_shares(audited: AuditedTable) -> Iterator[Finding]:
    """A histogram spread over columns, such as the share of votes for each grade, beside its mean as the target."""
    target = audited.target
    columns = [c for c in audited.numbers if c.levels > 2 and c.present.all() and c.values.min() >= 0][:_MOST_COLUMNS]
    if audited.has_classes or len(columns) < _LEAST_SHARES:
        return
    values = np.column_stack([column.values for column in columns])
    for group in _groups_with_a_steady_total(values):
        shares = values[:, group] / values[:, group].sum(axis=1, keepdims=True)
        rows = np.isfinite(shares).all(axis=1)
        weights = np.linalg.lstsq(shares[rows], target.values[rows])[0]
        grades = weights.argsort().argsort().astype(float)
        explained = correlation(shares[rows] @ grades, target.values[rows]) ** 2
        names = tuple(columns[group[position]].name for position in weights.argsort())
        are_numbered = all(are_numbered_alike(name, names[0]) for name in names)
        is_close = explained >= (_LEAST_NUMBERED_EXPLAINED if are_numbered else _LEAST_EXPLAINED)
        if is_close and correlation(weights, grades) >= _LEAST_EVENNESS:
            evidence = (
                f"They are shares of one total. Their mean with evenly spaced weights, from {names[0]} up to "
                f"{names[-1]}, explains {explained:.0%} of the target's variance."
            )
            yield Finding(names, "part", "suspect", evidence, _SHARES_FIX)
            return


def _groups_with_a_steady_total(values: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of columns whose plain sum hardly varies. They show as directions of least variance with equal weights."""
    _, directions = np.linalg.eigh(np.corrcoef(values, rowvar=False))
    for direction in directions.T[:_DIRECTIONS]:
        weights = direction / values.std(axis=0)
        relative = weights / weights[np.abs(direction).argmax()]
        group = np.flatnonzero((relative > 0.5) & (relative < 2) & (np.abs(direction) > 0.1 * np.abs(direction).max()))
        total_variance = values[:, group].sum(axis=1).var()
        if len(group) >= _LEAST_SHARES and total_variance <= _MOST_SPREAD * values[:, group].var(axis=0).sum():
            yield group
