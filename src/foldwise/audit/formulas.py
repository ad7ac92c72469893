"""The target as a formula of other columns, up to their rounding."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from foldwise.audit.audited_table import AuditedTable
from foldwise.audit.columns import Column
from foldwise.audit.findings import Finding
from foldwise.audit.sparse_fit import exact_terms

_MOST_ROWS = 3_000  # that formulas are fitted on
_LEAST_ROWS = 20
_MOST_FORMULAS = 3  # that are looked for in turn, each without the columns of those before
_MOST_COLUMNS_TO_PAIR = 24  # since each pair's product is a term
_LEAST_AGREEMENT = 0.93  # the share of rows in which an exact formula holds; the rest may have been edited
# The errors of an exact formula, in deviations of the rounding: the largest that agrees, and their mean square.
_MOST_ERROR = 3.5
_MOST_MEAN_SQUARE = 1.5
_NEAR_MISS = 5e-4  # the share of variance that a formula with a small part missing leaves unexplained
_MOST_TERMS_IN_A_NEAR_MISS = 5

_FIX = "Drop these columns. If some are known when you predict, keep only those."


@dataclass(frozen=True)
class _Term:
    """A column, its logarithm or a product of two. `step` is the width of its rounding in each row."""

    columns: tuple[Column, ...]
    values: np.ndarray
    step: np.ndarray

    @property
    def name(self) -> str:
        return " * ".join(column.name for column in self.columns)


@dataclass(frozen=True)
class _Formula:
    columns: list[Column]
    exact: bool
    evidence: str


def target_formulas(audited: AuditedTable, known_leaks: Collection[str]) -> Iterator[Finding]:
    """Finds columns that give the target by a formula. It skips `known_leaks`, which would stand in for any."""
    if audited.has_classes and audited.target.levels != 2:
        return
    target = audited.target
    if audited.has_classes:
        target = Column(target.series.rank("dense") - 1)
    columns = [c for c in audited.features if not c.is_text and c.levels > 1 and c.name not in known_leaks]
    if audited.time:
        columns.append(audited.columns[audited.time])
    rows = audited.random().permutation(len(target.values))[:_MOST_ROWS]
    for _ in range(_MOST_FORMULAS):
        formula = _search(columns, target, rows, sums_only=audited.has_classes)
        if formula is None:
            return
        yield from _findings(formula, target, audited.time)
        columns = [column for column in columns if column not in formula.columns]


def _findings(formula: _Formula, target: Column, time: str | None) -> Iterator[Finding]:
    names = tuple(column.name for column in formula.columns if column.name != time)
    if not names:
        return
    # A round target was not worked out from one column with finer decimals: that column was worked out from it.
    finer = [column.name for column in formula.columns if column.is_number and column.step < target.step]
    if formula.exact and len(finer) == 1 and len(names) > 1:
        evidence = f"{formula.evidence} Only {finer[0]} has more decimals than the target, so it is the derived one."
        yield Finding((finer[0],), "formula", "leak", evidence, "Drop the column.")
        others = tuple(name for name in names if name not in finer)
        yield Finding(others, "formula", "suspect", formula.evidence, "Keep those that are known when you predict.")
    else:
        yield Finding(names, "formula", "leak" if formula.exact else "suspect", formula.evidence, _FIX)


def _search(columns: list[Column], target: Column, rows: np.ndarray, sums_only: bool) -> _Formula | None:
    """The first kind of formula that is exact, or else the first that is nearly so."""
    near_miss = None
    forms = [_sum] if sums_only else [_sum, _product, _sum_of_products]
    for form in forms:
        formula = form(columns, target, rows)
        if formula and formula.exact:
            return formula
        near_miss = near_miss or formula
    return near_miss


def _term(column: Column, rows: np.ndarray, rounded: bool) -> _Term:
    """A column as a term. A gap counts as zero, as it does in a spreadsheet's sum."""
    values = np.nan_to_num(column.values[rows])
    return _Term((column,), values, np.abs(values) * column.precision + (column.step if rounded else 0))


def _sum(columns: list[Column], target: Column, rows: np.ndarray) -> _Formula | None:
    # Whole numbers are exact counts, unless they are parts of a total that was rounded in the same way.
    amounts = target.levels > 2
    terms = [_term(column, rows, amounts and (column.step < 1 or target.step == 1)) for column in columns]
    return _fit(terms, _term(target, rows, amounts), _write_sum)


def _product(columns: list[Column], target: Column, rows: np.ndarray) -> _Formula | None:
    rows = rows[target.values[rows] != 0]

    def logarithm(term: _Term) -> _Term:
        size = np.where(term.values == 0, 1, np.abs(term.values))
        return _Term(term.columns, np.log(size), term.step / size)

    terms = [logarithm(_term(column, rows, column.step < 1)) for column in columns if column.is_number]
    return _fit(terms, logarithm(_term(target, rows, True)), _write_product)


def _sum_of_products(columns: list[Column], target: Column, rows: np.ndarray) -> _Formula | None:
    if not 2 <= len(columns) <= _MOST_COLUMNS_TO_PAIR:
        return None
    terms = [_term(column, rows, False) for column in columns if column.is_number]
    products = [
        _Term(a.columns + b.columns, a.values * b.values, np.abs(a.values) * b.step + np.abs(b.values) * a.step)
        for a, b in combinations(terms, 2)
    ]
    return _fit(terms + products, _term(target, rows, True), _write_sum)


def _fit(terms: list[_Term], target: _Term, write: Callable[[list[_Term], np.ndarray, float], str]) -> _Formula | None:
    """The formula of these terms that gives the target exactly or very nearly, if there is one."""
    rows = len(target.values)
    if not terms or rows < _LEAST_ROWS:
        return None
    fit = exact_terms(np.array([term.values for term in terms]).T, target.values)
    if fit is None:
        return None
    terms = [terms[index] for index in fit.chosen]
    # Rounding a column that the formula then magnifies would excuse real noise, so only weights up to 1 count.
    steps = [
        weight * (term.step if abs(weight) < 1.05 else np.abs(term.values) * term.columns[0].precision)
        for term, weight in zip(terms, fit.weights, strict=True)
    ]
    rounding = np.sqrt((target.step**2 + np.square(steps).sum(axis=0)) / 12)  # the deviation of uniform errors
    errors = np.abs(fit.residuals) / (rounding + 1e-7 * target.values.std())
    agree = errors <= _MOST_ERROR
    unusual = target.values != np.median(target.values)
    exact = (
        min(agree.mean(), agree[unusual].mean()) >= _LEAST_AGREEMENT
        and np.mean(errors[agree] ** 2) <= _MOST_MEAN_SQUARE
    )
    # A term smaller than the rounding is a bystander that happens to predict the rounding.
    needed = [
        term
        for term, weight in zip(terms, fit.weights, strict=True)
        if abs(weight) * term.values.std() >= np.median(rounding) / 2
    ]
    columns = list(dict.fromkeys(column for term in needed for column in term.columns))
    equation = f"{target.name} = {write(terms, fit.weights, fit.intercept)}"
    if exact:
        return _Formula(columns, True, f"{equation}, up to rounding, in {agree.sum():,} of {rows:,} rows tried.")
    unexplained = fit.residuals.var() / target.values.var()
    if unexplained <= _NEAR_MISS and 2 <= len(terms) <= _MOST_TERMS_IN_A_NEAR_MISS:
        return _Formula(columns, False, f"{equation} explains {1 - unexplained:.3%} of the target's variance.")
    return None


def _write_sum(terms: list[_Term], weights: np.ndarray, intercept: float) -> str:
    parts = [f"{weight:.3g} * {term.name}" for term, weight in zip(terms, weights, strict=True)]
    typical = max(abs(weight) * term.values.std() for term, weight in zip(terms, weights, strict=True))
    if abs(intercept) > 0.01 * typical:
        parts.append(f"{intercept:.4g}")
    return " + ".join(part.removeprefix("1 * ") for part in parts).replace("+ -1 * ", "- ").replace("+ -", "- ")


def _write_product(terms: list[_Term], powers: np.ndarray, intercept: float) -> str:
    parts = [f"{term.name} ^ {power:.3g}".removesuffix(" ^ 1") for term, power in zip(terms, powers, strict=True)]
    return " * ".join([f"{np.exp(intercept):.3g}", *parts]).removeprefix("1 * ")
