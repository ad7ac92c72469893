"""Columns worked out from the target and one or two honest columns, by a smooth formula of any form."""

from collections.abc import Collection, Iterator
from itertools import combinations, combinations_with_replacement

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding

_MOST_COLUMNS = 30  # since every triple is screened
_LEAST_LEVELS = 8  # a polynomial passes through fewer values whatever they are
_LEAST_ROWS = 150  # several for each term of the polynomial
_MOST_ROWS = 1_500
_SHORTLIST = 6  # pairs and triples that are tested after screening
_MOST_ERROR_OF_SUBSET = 0.4  # a group's error, as a share of that of its best subset
_DEGREE = 4  # of the polynomial that tests them
_TRIMMED_SHARE = 0.03  # of rows, since a polynomial cannot follow a formula to its poles
# The shares of a column's variance that may be left, for a suspect and for a leak.
_MOST_UNEXPLAINED = 2e-3
_LEAK_UNEXPLAINED = 2e-4
_LEAST_RATIO = 30  # of the error without the target to that with it

_FIX = "Drop it if it was worked out from the target. If the target was worked out from it, keep what is known in time."


def derived_columns(audited: AuditedTable, known_leaks: Collection[str]) -> Iterator[Finding]:
    """Finds columns made from the target. A quadratic screens pairs and triples, and a richer polynomial tests them."""
    target = audited.target
    columns = [c for c in audited.numbers if c.levels >= _LEAST_LEVELS and c.name not in known_leaks]
    columns = sorted((c for c in columns if c.present.mean() > 0.5), key=lambda c: (-c.levels, c.name))[:_MOST_COLUMNS]
    rows = audited.random().permutation(len(target.values))[:_MOST_ROWS]
    if audited.has_classes or target.levels < _LEAST_LEVELS or len(columns) < 2 or len(rows) < _LEAST_ROWS:
        return
    values = np.column_stack([_standardised(column.values[rows]) for column in [*columns, target]])
    named: set[str] = set()
    for group in _shortlist(np.nan_to_num(values)):
        members = [columns[position] for position in group]
        if named.isdisjoint(column.name for column in members):
            for finding in _confirm(members, target, values[:, [*group, -1]]):
                named.update(finding.columns)
                yield finding


def _standardised(values: np.ndarray) -> np.ndarray:
    """Standardised, in logs if the values are all positive, which makes products and powers plain sums."""
    values = np.log(values) if np.nanmin(values) > 0 else np.arcsinh(values / (3 * np.nanmean(np.abs(values))))
    return (values - np.nanmean(values)) / np.nanstd(values)


def _shortlist(values: np.ndarray) -> list[tuple[int, ...]]:
    """The pairs and triples of columns that best explain the last column, each far better than its subsets do."""
    x, y = np.c_[values[:, :-1], np.ones(len(values))], values[:, -1]
    constant = x.shape[1] - 1
    first, second = np.triu_indices(x.shape[1])
    position = np.zeros((x.shape[1], x.shape[1]), int)
    position[first, second] = np.arange(len(first))
    products = x[:, first] * x[:, second]
    gram, xy = products.T @ products, products.T @ y
    errors: dict[tuple[int, ...], float] = {}
    for size in range(1, min(constant, 3) + 1):
        groups = list(combinations(range(constant), size))
        members, (a, b) = np.array([(*group, constant) for group in groups]), np.triu_indices(size + 1)
        terms = position[members[:, a], members[:, b]]
        systems = gram[terms[:, :, None], terms[:, None, :]] + 1e-6 * np.eye(len(a))
        weights = np.linalg.solve(systems, xy[terms][..., None])[..., 0]
        errors.update(zip(groups, 1 - (weights * xy[terms]).sum(axis=1) / (y @ y), strict=True))
    needed = [
        group
        for group, error in errors.items()
        if len(group) > 1
        and error < _MOST_ERROR_OF_SUBSET * min(errors[subset] for subset in combinations(group, len(group) - 1))
    ]
    return sorted(needed, key=errors.__getitem__)[:_SHORTLIST]


def _confirm(columns: list[Column], target: Column, values: np.ndarray) -> Iterator[Finding]:
    """Tests whether one column follows from the others with the target, which is last in `values`, and not without."""
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < _LEAST_ROWS:
        return
    # Arithmetic leaves more digits than measuring does, so the column with the most is taken for the derived one.
    position = max(range(len(columns)), key=lambda position: _digits(columns[position]))
    derived, others = values[:, position], np.delete(values, position, axis=1)
    unexplained = _unexplained(others, derived)
    if unexplained > _MOST_UNEXPLAINED or _unexplained(others[:, :-1], derived) < _LEAST_RATIO * unexplained:
        return
    column = columns[position]
    partners = [other for other in [*columns, target] if other is not column]
    evidence = (
        f"It is a smooth function of {', '.join(other.name for other in partners[:-1])} and the target, "
        f"which explain {1 - unexplained:.2%} of its variance on unseen rows. A model can work back to the target."
    )
    demonstrated = unexplained <= _LEAK_UNEXPLAINED and _digits(column) > 10 * max(map(_digits, partners))
    yield Finding((column.name,), "formula", "leak" if demonstrated else "suspect", evidence, _FIX)


def _digits(column: Column) -> float:
    """The column's spread in units of its rounding."""
    return np.nanstd(column.values) / column.step if column.step else np.inf


def _unexplained(x: np.ndarray, y: np.ndarray) -> float:
    """The share of variance that a polynomial fitted on two thirds of the rows leaves in most of the rest."""
    x = np.c_[x, np.ones(len(x))]
    powers = combinations_with_replacement(range(x.shape[1]), _DEGREE)
    terms, split = np.column_stack([x[:, factors].prod(axis=1) for factors in powers]), 2 * len(y) // 3
    train = np.arange(split)
    for _ in range(2):
        errors = np.square(y - terms @ np.linalg.lstsq(terms[train], y[train])[0])
        train = np.flatnonzero(errors[:split] <= np.quantile(errors[:split], 1 - _TRIMMED_SHARE))
    unseen = np.sort(errors[split:])
    return float(unseen[: int(len(unseen) * (1 - 2 * _TRIMMED_SHARE))].mean() / y.var())
